"""Shorten a formula's description by small changes to the whole of it.

The climbs change one term at a time, and see neither simple numbers nor other ways to write the
same function. These moves do, and each is taken only if the description gets shorter.
"""

import math
from collections.abc import Iterator

import numpy as np

from deap_gepx.additive import settings
from deap_gepx.additive.formulas import Formula, FormulaFitter
from deap_gepx.additive.simple_numbers import simple_nats, simple_near
from deap_gepx.additive.terms import variances
from deap_gepx.engine.fitting.marquardt import Problem
from deap_gepx.ir.expression import Prefix, from_batch, from_prefix, in_order, to_prefix
from deap_gepx.ir.lowering import prefix_batch


def _is_shorter(found: Formula | None, formula: Formula) -> bool:
    return found is not None and found.length < formula.length - settings.LEAST_NATS


class Tidier:
    def __init__(self, fitter: FormulaFitter) -> None:
        self._fitter, self._table = fitter, fitter.table

    def _iterations(self, formula: Formula) -> int:
        is_precise = self._fitter.unexplained(formula) < settings.PRECISE
        return settings.TIDY_ITERATIONS[is_precise]

    def tidied(self, formula: Formula) -> Formula:
        """Return the shortest description that these moves lead to."""
        is_exact = (
            formula.error <= settings.NEARLY_EXACT * self._fitter.objectives[formula.noise].floor
        )
        for _ in range(settings.REWRITES[is_exact]):
            if not _is_shorter(found := self._rewritten(formula), formula):
                break
            formula = found or formula
            if not is_exact and self._fitter.runner.budget.reason_to_stop():
                break
        formula = self._converged(formula, settings.SETTLING_ITERATIONS)
        return self._with_simple_numbers(formula)._replace(is_tidy=True)

    def finished(self, formula: Formula) -> Formula:
        """Return it with its constants at their optimum, to the last digit."""
        formula = self._converged(formula, settings.FINAL_ITERATIONS)
        if (simpler := self._with_simple_numbers(formula)) is not formula:
            formula = self._converged(simpler, settings.FINAL_ITERATIONS)
        return formula._replace(is_tidy=True)

    def _with_simple_numbers(self, formula: Formula) -> Formula:
        while not formula.is_shrunk and _is_shorter(found := self._snapped(formula), formula):
            formula = found or formula
        return formula

    def smaller(self, formula: Formula) -> Formula | None:
        """Return the best smaller formula that setting one constant to 0 or ±1 gives, if any."""
        prefix, table, found = to_prefix(formula.expression), self._table, []
        for at, (code, value) in enumerate(prefix):
            for simple in (0.0, math.copysign(1.0, value)) if code == table.literal else ():
                changed = from_prefix((*prefix[:at], (code, simple), *prefix[at + 1 :]), table)
                found.append(self._fitter.fitted(changed, self._iterations(formula)))
        smaller = [each for each in found if each is not None and each.size < formula.size]
        return min(smaller, key=lambda each: each.length, default=None)

    def _converged(self, formula: Formula, iterations: int) -> Formula:
        """Tune further, under each noise model that could be the best."""
        if formula.is_shrunk:
            return formula
        fitter, outputs = self._fitter, self._fitter.outputs(formula)
        found = [
            fitter.fitted(formula.expression, iterations, noise, keeps_simple=True)
            for noise, objective in enumerate(fitter.objectives)
            if np.mean(objective.loss(outputs, objective.target) < np.inf) > settings.SUITED_SHARE
        ]
        best = min(filter(None, found), key=lambda each: each.length, default=formula)
        # Stopping short of the optimum is no way to save nats.
        return best if best.length < formula.length + settings.SHORT_OF_OPTIMUM else formula

    def _snapped(self, formula: Formula) -> Formula | None:
        """Return it with simple numbers in place of one constant or of several, if that pays."""
        fitter, program = self._fitter, self._fitter.program(formula)
        objective, measured = fitter.objectives[formula.noise], list(formula.measured)
        slopes = fitter.runner.derivatives(program, measured, fitter.columns)
        slopes *= program.values[measured, None]  # so the variances are relative
        slopes *= objective.root_information(fitter.outputs(formula), formula.deviance)
        is_pow = program.nodes[:, 0] == self._table.builtin_codes.get("pow")
        exponents, trials = program.nodes[is_pow, 2], []
        for node, variance in zip(measured, variances(slopes)):
            value, is_exponent = float(program.values[node]), node in exponents
            for simple in simple_near(value):
                # Refitting is dear, so first see what the standard error promises.
                lost = np.square(1 - simple / value) / (2 * variance) if variance else 0.0
                nats = simple_nats(simple, is_exponent) if simple else 0.0
                saved = 0.5 * math.log1p(1 / variance) if variance else math.inf
                slack = settings.SNAP_SLACK[abs(simple) in (0, 1)]
                if nats is not None and lost + nats < saved + slack:
                    trials.append((lost + nats - min(saved, 30), node, simple))
        trials.sort()
        at_once = {node: simple for _, node, simple in reversed(trials)}
        is_exact = formula.error <= settings.NEARLY_EXACT * objective.floor
        singly = [{node: simple} for _, node, simple in trials[: settings.SNAP_TRIALS]]
        for changes in [at_once] * (is_exact and len(at_once) > 1) + singly:
            values = program.values.copy()
            values[list(changes)] = list(changes.values())
            (changed,) = from_batch(program._replace(values=values))
            found = fitter.fitted(changed, self._iterations(formula), formula.noise, True)
            if _is_shorter(found, formula):
                return found
        return None

    def _variants(self, formula: Formula) -> Iterator[Prefix]:
        """Yield it with a part cut down, or with one more constant, or with another function."""
        fitter, table, codes = self._fitter, self._table, self._table.builtin_codes
        prefix, parts = to_prefix(formula.expression), in_order(formula.expression)
        nodes, few = range(len(parts) - 1, -1, -1), fitter.columns[:, : settings.SCALE_ROWS].copy()
        values = fitter.runner.inner_values(fitter.program(formula), nodes, few)
        typical = np.nan_to_num(np.sort(values, axis=1)[:, few.shape[1] // 2]).tolist()
        grows = fitter.unexplained(formula) > settings.PRECISE
        unary = [code for code in range(table.n_functions) if table.arities[code] == 1]
        for at, part in enumerate(parts):
            if part.value is not None:
                continue
            end = at + part.size
            own, pieces = prefix[at:end], list[Prefix]([((table.literal, typical[at]),)])
            for inner in range(at + 1, end):
                if parts[inner].value is None and parts[inner].size > part.size - settings.CUT:
                    pieces.append(prefix[inner : inner + parts[inner].size])
            pieces += [to_prefix(operand) for operand in part.operands if operand.value is None]
            if grows:
                pieces.append(((codes["mul"], 0.0), (table.literal, 1.0), *own))
                pieces.append(((codes["add"], 0.0), *own, (table.literal, 1e-3 * typical[at])))
                if "pow" in codes and values[at].min() > 0:
                    pieces.append(((codes["pow"], 0.0), *own, (table.literal, 1.001)))
                if len(part.operands) == 1:
                    pieces += [((code, 0.0), *own[1:]) for code in unary if code != part.code]
            yield from ((*prefix[:at], *piece, *prefix[end:]) for piece in pieces)

    def _promising(self, formula: Formula) -> Iterator[Prefix]:
        """Tune all variants together on some rows, and yield the best few."""
        fitter, table = self._fitter, self._table
        objective = fitter.objectives[formula.noise]
        variants = list(dict.fromkeys(self._variants(formula)))
        if not variants:
            return
        is_precise = fitter.unexplained(formula) < settings.PRECISE
        whole, rows = objective.problem(fitter.outputs(formula)), settings.VARIANT_ROWS[is_precise]
        problem = Problem(*(np.ascontiguousarray(array[..., :rows]) for array in whole))
        variants.append(to_prefix(formula.expression))
        codes, values = zip(*(symbol for variant in variants for symbol in variant))
        batch = prefix_batch(table, codes, np.array(values), list(map(len, variants)))
        batch = fitter.tunable(batch, keeps_simple=False)
        errors = fitter.runner.least_squares(batch, problem, settings.VARIANT_ITERATIONS)
        errors = np.maximum(errors, settings.SAME_ERROR * errors[-1] + objective.floor * is_precise)
        each = fitter.code.prices(objective.n_cases, fitter.unexplained(formula))[list(codes)]
        prices = np.add.reduceat(each, batch.starts[:-1])
        n_cases = min(objective.n_cases, rows)
        fits = np.log(errors) if objective.loss.is_regression else errors / errors[-1]
        lengths = np.nan_to_num(
            n_cases / 2 * fits + prices * n_cases / objective.n_cases, nan=np.inf
        )
        limit = lengths[-1] + settings.VARIANT_SLACK * (not is_precise)
        for index in np.argsort(lengths[:-1], kind="stable")[: settings.VARIANTS_FITTED]:
            if lengths[index] < limit:
                tuned = batch.values[batch.starts[index] : batch.starts[index + 1]][::-1]
                yield tuple(zip((code for code, _ in variants[index]), tuned.tolist()))

    def _rewritten(self, formula: Formula) -> Formula | None:
        """Return its best variant, or the best other way to write it."""
        fitter, expression = self._fitter, formula.expression
        plain, others = fitter.algebra.simplified(expression), fitter.algebra.rewritings(expression)
        others = (other for other in others if other.size <= settings.LONGER * (formula.size + 5))
        options = self._iterations(formula), formula.noise
        found = [
            fitter.fitted(each, *options, True) for each in dict.fromkeys(others) if each != plain
        ]
        # Its gain may lie in a constant that has become simple.
        near = (f for f in found if f and f.length < formula.length + settings.CLOSE_NATS)
        found += [self._with_simple_numbers(each) for each in near]
        for prefix in self._promising(formula):
            found.append(fitter.fitted(from_prefix(prefix, self._table), *options))
        return min(filter(None, found), key=lambda each: each.length, default=None)
