"""Whole formulas in the units of the data: fitting them, tidying them and finding their poles."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from deap_gepx._checks import FLOAT64
from deap_gepx.additive import settings
from deap_gepx.additive.constraints import Constraints
from deap_gepx.additive.objective import Objective
from deap_gepx.additive.simple_numbers import simple_near
from deap_gepx.algorithms.budget import Budget
from deap_gepx.engine.fitting.marquardt import fit_constants
from deap_gepx.engine.tiles import interpret
from deap_gepx.ir.algebra import Algebra
from deap_gepx.ir.batch import Batch
from deap_gepx.ir.expression import Expression, from_batch, from_prefix, to_batch, to_prefix
from deap_gepx.ir.parser import Unspellable


class Formula(NamedTuple):
    expression: Expression
    error: float
    has_pole: bool = False
    is_tidy: bool = False

    @property
    def size(self) -> int:
        return self.expression.size


class FormulaFitter:
    """Works on the formulas of one objective. `n_cases` is how much evidence its rows are."""

    def __init__(
        self, objective: Objective, n_cases: float, constraints: Constraints, budget: Budget
    ) -> None:
        self.objective, self.n_cases = objective, n_cases
        self._constraints, self._budget, self._table = constraints, budget, constraints.table
        self.algebra, self._column_of = Algebra(self._table), np.arange(len(self._table.inputs))

    def _run(self, batch: Batch, columns: np.ndarray) -> np.ndarray:
        node_rows = len(batch.nodes) * columns.shape[1]
        self._budget.work += settings.FORMULA_RUN_WORK + node_rows / settings.NODE_ROWS
        kernels = self._table.row_kernels(FLOAT64, "a search that samples rows")
        return interpret(batch, kernels, columns, self._column_of, keep_outputs=True)[1][0, 0]

    def outputs(self, formula: Formula, columns: np.ndarray) -> np.ndarray:
        return self._run(to_batch(formula.expression, self._table), columns)

    def _tune(self, batch: Batch, iterations: int) -> float:
        """Tune in place, and return the error."""
        objective = self.objective
        outputs = self._run(batch, objective.columns)
        error = objective.error(outputs)
        rounds = 1 if objective.loss.is_quadratic else settings.FORMULA_REWEIGHTINGS
        for _ in range(rounds if iterations and error < np.inf else 0):
            before, problem = batch.values.copy(), objective.problem(outputs)
            fit_constants(batch, problem, self._column_of, 0, iterations, settings.TOLERANCE)
            node_rows = iterations * len(batch.nodes) * len(outputs)
            self._budget.work += settings.FORMULA_TUNE_WORK + node_rows / settings.NODE_ROWS
            outputs = self._run(batch, objective.columns)
            reached = objective.error(outputs)
            if not reached < error:
                batch.values[:] = before
                break
            error = reached
        return error

    def spelled(self, expression: Expression) -> Expression | None:
        """Spell an expression, unless the set lacks a function or forbids a nesting."""
        try:
            spelled = self.algebra.spelled(expression)
        except Unspellable:
            return None
        return spelled if self._constraints.allow_nesting(spelled) else None

    def _tunable(self, expression: Expression) -> Batch:
        """Return a program in which the exponents that are whole or halves stay as they are."""
        table, nodes, values, *_ = batch = to_batch(expression, self._table)
        exponents = nodes[nodes[:, 0] == table.builtin_codes.get("pow"), 2]
        is_fixed = (nodes[exponents, 0] == table.literal) & (values[exponents] % 0.5 == 0)
        nodes[exponents[is_fixed], 1] = -1
        return batch

    def fitted(self, expression: Expression, iterations: int) -> Formula | None:
        """Simplify, spell and tune an expression. Return None if it cannot be used."""
        self._budget.work += settings.ALGEBRA_WORK
        spelled = self.spelled(self.algebra.simplified(expression)) or self.spelled(expression)
        if spelled is None or spelled.size > self._constraints.max_size + settings.UNTIDY_EXCESS:
            return None
        error = self._tune(batch := self._tunable(spelled), iterations)
        return Formula(from_batch(batch)[0], error) if error < np.inf else None

    def shrunk(self, formula: Formula) -> Formula | None:
        """Return the best smaller formula that setting one constant to 0 or ±1 gives, if any."""
        prefix, table, found = to_prefix(formula.expression), self._table, []
        for at, (code, value) in enumerate(prefix):
            for simple in (0.0, math.copysign(1.0, value)) if code == table.literal else ():
                changed = from_prefix((*prefix[:at], (code, simple), *prefix[at + 1 :]), table)
                found.append(self.fitted(changed, settings.SHRINK_ITERATIONS))
        smaller = [each for each in found if each is not None and each.size < formula.size]
        return min(smaller, key=lambda each: each.error, default=None)

    def _may_replace(self, value: float, simple: float, before: float, after: float) -> bool:
        """Judge by the errors with each whether a constant can be taken to be a simple number."""
        objective = self.objective
        chi_squared = self.n_cases * (objective.deviance(after) - objective.deviance(before))
        if simple == 0:
            is_precise = before < settings.PRECISE * objective.baseline
            return chi_squared <= math.log(self.n_cases) * (1 + is_precise)
        distance = abs(simple / value - 1)
        moved = math.sqrt(max(chi_squared, settings.LEAST_CHI_SQUARED))
        if simple % 0.5 and distance > settings.FRACTION_DISTANCE * moved:
            return False
        is_close = distance < settings.CLOSE
        return chi_squared <= (settings.CLOSE_CHI_SQUARED if is_close else settings.FAR_CHI_SQUARED)

    def tidied(self, formula: Formula) -> Formula:
        """Replace each constant by 0 or a simple number, if the data cannot tell the difference."""
        deviance, batch = self.objective.deviance, self._tunable(formula.expression)
        is_exact = int(formula.error <= settings.NEARLY_EXACT * self.objective.floor)
        error = self._tune(batch, settings.TIDY_ITERATIONS[is_exact])
        free = np.flatnonzero((batch.nodes[:, 0] == self._table.literal) & (batch.nodes[:, 1] >= 0))

        def distance(node: int) -> float:
            value = batch.values[node]
            return min(abs(value - simple) / max(abs(simple), 1) for simple in simple_near(value))

        for node in sorted(free.tolist(), key=distance):
            value = batch.values[node]
            for simple in simple_near(value):
                trial = batch._replace(nodes=batch.nodes.copy(), values=batch.values.copy())
                trial.values[node], trial.nodes[node, 1] = simple, -1
                reached = self._tune(trial, settings.TRIAL_ITERATIONS[is_exact])
                if self._may_replace(value, simple, error, reached):
                    batch, error = trial, reached
                    break
        snapped = Formula(from_batch(batch)[0], error)
        shorter = self.fitted(snapped.expression, iterations=0) or snapped
        is_worse = deviance(shorter.error) > deviance(error) + settings.FORMULA_GAIN
        best = snapped if is_worse or shorter.size > snapped.size else shorter
        # Constants that have merged may now be simple, or removable, themselves.
        return self.tidied(best) if best.size < formula.size else best._replace(is_tidy=True)

    def _divisors(self, batch: Batch) -> Iterator[int]:
        """Yield the nodes at whose changes of sign the formula may be infinite."""
        suspects: set[int] = set()
        for node, (code, *operands) in reversed(list(enumerate(batch.nodes.tolist()))):
            if node in suspects:
                yield node
            if record := self._table.records.get(code):
                suspects.update(operands[k] for k in record.zeros if node in suspects)
                suspects.update(() if record.pole is None else [operands[record.pole]])
                if record.flips_at_poles or record.builtin is None:
                    yield node

    def has_pole(self, formula: Formula, probes: np.ndarray) -> bool:
        """Tell whether a formula blows up between the rows.

        Wherever a divisor changes sign from one row to another, bisection finds its zero. The
        formula is tried there, and on `probes`.
        """
        batch, columns = to_batch(formula.expression, self._table), self.objective.columns
        outputs = self._run(batch, columns)
        points, count = [probes], settings.BISECTED
        for node in set(self._divisors(batch)):
            inner = batch._replace(outputs=np.array([[node]], np.int32))
            values = self._run(inner, columns)
            low, high = np.flatnonzero(values < 0)[:count], np.flatnonzero(values > 0)[:count]
            if len(low) and len(high):
                a, b = (columns.take(np.resize(side, count), axis=1) for side in (low, high))
                for _ in range(settings.HALVINGS):
                    middle = (a + b) / 2
                    is_low = self._run(inner, middle) < 0
                    a, b = np.where(is_low, middle, a), np.where(is_low, b, middle)
                points.append(a + settings.BESIDE * (b - a))
        found = self._run(batch, np.concatenate(points, axis=1))
        reach = settings.POLE_REACH * (outputs.max() - outputs.min()) + 1e-9 * np.abs(outputs).max()
        return bool(np.any((found > outputs.max() + reach) | (found < outputs.min() - reach)))
