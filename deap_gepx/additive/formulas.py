"""Whole formulas in the units of the data: fitting them, and measuring their descriptions."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deap_gepx.additive import settings
from deap_gepx.additive.constraints import Constraints
from deap_gepx.additive.description import Code, Form, constants_nats, prior_scales
from deap_gepx.additive.hazards import Hazards, hazard_nats
from deap_gepx.additive.objective import Objective
from deap_gepx.additive.runner import FormulaRunner, with_free
from deap_gepx.additive.shrinkage import distinctness, ridge
from deap_gepx.additive.simple_numbers import simple_nats
from deap_gepx.additive.terms import orthogonalise
from deap_gepx.algorithms.budget import Budget
from deap_gepx.ir.algebra import Algebra
from deap_gepx.ir.batch import Batch
from deap_gepx.ir.expression import Expression, from_batch, rewritten, to_batch
from deap_gepx.ir.parser import Unspellable


class Formula(NamedTuple):
    expression: Expression
    # The noise model that it is fitted under, as an index, and its fit there.
    noise: int
    error: float
    deviance: float
    length: float
    has_pole: bool
    # For each measured constant, its node and the scale of the prior that shrank it, or infinity.
    measured: tuple[int, ...]
    shrinkage: tuple[float, ...]
    is_start: bool = False
    is_tidy: bool = False

    @property
    def size(self) -> int:
        return self.expression.size

    @property
    def is_shrunk(self) -> bool:
        return min(self.shrinkage, default=math.inf) < math.inf


class FormulaFitter:
    """`objectives` are the same rows under each noise model."""

    def __init__(
        self, objectives: Sequence[Objective], constraints: Constraints, budget: Budget
    ) -> None:
        self.objectives, self.constraints, self.table = objectives, constraints, constraints.table
        self.columns, self.runner = objectives[0].columns, FormulaRunner(self.table, budget)
        self.algebra, self.code = Algebra(self.table), Code(self.table)
        idle = np.flatnonzero(np.ptp(self.columns, axis=1) == 0).tolist()
        self._idle = {
            self.table.n_functions + k: self.algebra.number(self.columns[k, 0]) for k in idle
        }
        self.hazards = Hazards(self.runner, self.columns)

    @functools.cached_property
    def _distinctness(self) -> float:
        return distinctness(self.columns)

    def program(self, formula: Formula) -> Batch:
        return to_batch(formula.expression, self.table)

    def outputs(self, formula: Formula) -> np.ndarray:
        return self.runner.outputs(self.program(formula), self.columns)

    def misfit(self, formula: Formula) -> float:
        return self.objectives[formula.noise].misfit(formula.deviance)

    def unexplained(self, formula: Formula) -> float:
        return self.objectives[formula.noise].unexplained(formula.deviance)

    def spelled(self, expression: Expression) -> Expression | None:
        """Spell an expression, unless the set lacks a function or forbids a nesting."""
        try:
            spelled = self.algebra.spelled(expression)
        except Unspellable:
            return None
        return spelled if self.constraints.allow_nesting(spelled) else None

    def tunable(self, batch: Batch, keeps_simple: bool) -> Batch:
        """Hold fast zeros, exponents that are whole or halves, and perhaps all simple numbers."""
        nodes, values, table = batch.nodes, batch.values, self.table
        is_free = (nodes[:, 0] == table.literal) & (values != 0)
        powers = np.flatnonzero(nodes[:, 0] == table.builtin_codes.get("pow"))
        exponents = nodes[powers, 2] + batch.starts[batch.starts.searchsorted(powers, "right") - 1]
        is_free[exponents] &= values[exponents] % 0.5 != 0
        free = np.flatnonzero(is_free).tolist()
        if keeps_simple:
            free = [node for node in free if simple_nats(values[node], node in exponents) is None]
        return with_free(batch, free)

    def fitted(
        self,
        expression: Expression,
        iterations: int,
        noise: int | None = None,
        keeps_simple: bool = False,
    ) -> Formula | None:
        """Simplify, spell and tune an expression. Return None if it cannot be used.

        The noise model is by default that which suits it best as it comes.
        """
        self.runner.budget.work += settings.ALGEBRA_WORK
        if self._idle:  # an input that never changes is a number
            expression = rewritten(expression, lambda part: self._idle.get(part.code, part))
        spelled = self.spelled(self.algebra.simplified(expression)) or self.spelled(expression)
        if spelled is None or spelled.size > self.constraints.max_size + settings.UNTIDY_EXCESS:
            return None
        if spelled.value == 0:  # it would stay 0, which need not be the best constant
            spelled = self.algebra.number(self.objectives[0].constant)
        program = self.tunable(to_batch(spelled, self.table), keeps_simple)
        return self._tuned(program, iterations, noise)

    def as_given(self, expression: Expression, noise: int, nats: float) -> Formula | None:
        """Tune a user's formula in its own form. A 1 stays if other constants can do its work.

        Its form costs at most `nats`.
        """
        program = self.tunable(to_batch(expression, self.table), keeps_simple=False)
        nodes, values = program.nodes, program.values
        free = np.flatnonzero((nodes[:, 0] == self.table.literal) & (nodes[:, 1] >= 0))
        order = np.argsort(np.abs(values[free]) == 1, kind="stable")
        slopes = self.runner.derivatives(program, free.tolist(), self.columns)[order]
        is_needed = orthogonalise(np.vstack([slopes, self.columns[:1]])).diagonal()[:-1] > 0
        is_needed |= np.abs(values[free[order]]) != 1
        program = with_free(program, free[order][is_needed].tolist())
        return self._tuned(program, settings.FINAL_ITERATIONS, noise, nats)

    def _tuned(
        self, program: Batch, iterations: int, noise: int | None, given_nats: float | None = None
    ) -> Formula | None:
        outputs = self.runner.outputs(program, self.columns)
        if not np.isfinite(outputs).all():
            return None
        if noise is None:
            misfits = [each.misfit(each.deviance(each.error(outputs))) for each in self.objectives]
            noise = int(np.argmin(misfits))
        objective = self.objectives[noise]
        outputs = self.runner.tune(program, objective, outputs, iterations)
        form = self.code.form(program)
        if given_nats is not None:
            free = np.flatnonzero(program.nodes[:, 0] == self.table.literal)
            measured = free[program.nodes[free, 1] >= 0].tolist()
            form = form._replace(
                nats=min(form.nats, given_nats), measured=measured, subset_nats=0.0
            )
        # Classes that can be separated would otherwise get infinite odds.
        shrinks = not objective.loss.is_regression
        formula = self._described(program, form, noise, outputs, shrinks)
        return formula and formula._replace(is_start=given_nats is not None)

    def shrunk(self, formula: Formula) -> Formula | None:
        """Return it with one prior for all its weights, which draws them towards 0."""
        program = self.program(formula)
        form, outputs = self.code.form(program), self.outputs(formula)
        if len(form.weights) < settings.LEAST_SHRUNK:
            return None
        found = self._described(program, form, formula.noise, outputs, shrinks=True)
        return found and found._replace(is_tidy=True)

    def _described(
        self, program: Batch, form: Form, noise: int, outputs: np.ndarray, shrinks: bool
    ) -> Formula | None:
        objective, nats, measured = self.objectives[noise], form.nats, form.measured
        self.runner.budget.work += settings.DESCRIPTION_WORK
        shrinkage = np.full(len(measured), np.inf)
        slopes = self.runner.derivatives(program, measured, self.columns)
        if shrinks and form.weights:
            at = np.searchsorted(measured, form.weights)
            linear = form.weights + form.intercept
            terms = slopes[np.searchsorted(measured, linear)]
            fit = ridge(objective, terms, program.values[linear], len(at), outputs)
            self.runner.budget.work += fit.work
            program.values[linear], shrinkage[at] = fit.weights, fit.scales
            outputs = self.runner.outputs(program, self.columns)
            slopes = self.runner.derivatives(program, measured, self.columns)
            # Inputs that go together can stand in for each other, so choosing among them says less.
            saved = form.subset_nats * (1 - self._distinctness**settings.STAND_IN_POWER)
            nats += fit.nats - saved - settings.STAND_IN_NATS * len(at) * (1 - self._distinctness)
        error, deviance = objective.error(outputs), objective.deviance_refitted(outputs, slopes)
        if error == math.inf:
            return None
        unexplained, values = objective.unexplained(deviance), program.values[measured]
        slopes *= objective.root_information(outputs, deviance)
        signal = math.sqrt(objective.n_cases * max(1 / unexplained - 1, 0))
        is_own = shrinkage == np.inf
        scales = np.where(is_own, prior_scales(values, slopes, signal), shrinkage)
        nats += constants_nats(values, scales, slopes) + settings.SIZE_NATS * is_own.sum()
        has_pole, strays = self.hazards.of(program)
        nats += hazard_nats(has_pole, strays, objective.n_cases, unexplained)
        if not abs(length := objective.misfit(deviance) + nats) < math.inf:
            return None
        fit_there = noise, error, deviance, float(length), has_pole
        return Formula(from_batch(program)[0], *fit_there, tuple(measured), tuple(shrinkage))
