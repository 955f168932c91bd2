"""The gate to the archive: each formula that a search finds is fitted, tidied and judged."""

import dataclasses
import math

from deap_gepx.additive import settings
from deap_gepx.additive.archive import Archive
from deap_gepx.additive.constraints import Constraints
from deap_gepx.additive.formulas import Formula, FormulaFitter
from deap_gepx.additive.objective import Objective
from deap_gepx.additive.shrinkage import linear_path
from deap_gepx.additive.simple_numbers import formula_text
from deap_gepx.additive.tidying import Tidier
from deap_gepx.additive.transforms import weighted_sum
from deap_gepx.algorithms.budget import Budget
from deap_gepx.ir.expression import Expression, to_batch


@dataclasses.dataclass
class Task:
    """All that defines a search. There is an objective for each noise model."""

    objectives: list[Objective]
    constraints: Constraints
    n_threads: int


class Offers:
    def __init__(self, task: Task, budget: Budget, archive: Archive | None = None) -> None:
        self.task, self.budget, self.archive = task, budget, archive or Archive()
        self._constraints = task.constraints
        self.fitter = FormulaFitter(task.objectives, task.constraints, budget)
        self.tidier, self._tidying_work = Tidier(self.fitter), 0.0

    @property
    def unexplained(self) -> float:
        """The share of a constant's error that the best formula leaves."""
        return self.fitter.unexplained(self.archive.best) if self.archive.formulas else 1.0

    @property
    def is_exact(self) -> bool:
        """Whether the best formula leaves only rounding, on small targets as on large ones."""
        best, objectives = self.archive.best, self.task.objectives
        if best.error > objectives[best.noise].floor:
            return False
        relative, outputs = objectives[-1], self.fitter.outputs(best)
        return (
            len(objectives) == 1
            or relative.error(outputs) < settings.ROUGHLY_EXACT * relative.floor
        )

    def offer(self, expression: Expression, iterations: int = settings.FIT_ITERATIONS) -> float:
        """Fit a formula, keep it if it is among the best, and return its length."""
        if (formula := self.fitter.fitted(expression, iterations)) is None:
            return math.inf
        self.keep(formula)
        unexplained, n_cases = self.fitter.unexplained(formula), self.task.objectives[0].n_cases
        if not formula.is_shrunk and n_cases < settings.SHRINKS_BELOW * unexplained * formula.size:
            self.keep(self.fitter.shrunk(formula))
        if formula.size > 1 and self._is_worth_tidying(formula, unexplained, n_cases):
            started = self.budget.work
            self.keep(formula := self.tidier.tidied(formula))
            self._tidying_work += self.budget.work - started
        smaller = formula if formula.size <= settings.SMALL + 1 else None
        while smaller and smaller.size > self._constraints.max_size:
            self.keep(smaller := self.tidier.smaller(smaller))
        return formula.length

    def _is_worth_tidying(self, formula: Formula, unexplained: float, n_cases: float) -> bool:
        behind = formula.length - self.archive.best.length if self.archive.formulas else 0
        can_afford = self._tidying_work < settings.TIDYING_SHARE * self.budget.work
        if unexplained < settings.PRECISE:  # it may be exact
            return can_afford or behind <= 0
        # Variants are screened on few rows, on which small gains do not show.
        can_screen = unexplained < (1 if n_cases <= settings.VARIANT_ROWS[0] else settings.NOISY)
        is_late = self.archive.n_climbs >= settings.FIRST_CLIMBS
        return is_late and can_afford and can_screen and behind < settings.CLOSE_NATS

    def keep(self, formula: Formula | None) -> None:
        if formula and self._constraints.allow_size(formula.size, len(formula.measured)):
            self.archive.add(formula)

    def keep_as_given(self, expression: Expression) -> None:
        """Fit a user's formula, and keep it whatever else is found."""

        def fitted(nats: float) -> Formula | None:
            noises = range(len(self.task.objectives))
            found = (self.fitter.as_given(expression, noise, nats) for noise in noises)
            return min(filter(None, found), key=lambda formula: formula.length, default=None)

        # The user has said what its form is, so that costs little, unless a part does nothing.
        if (best := fitted(settings.START_NATS)) is None:
            text = formula_text(to_batch(expression, self._constraints.table))
            raise ValueError(
                f"the starting formula {text} has no finite loss on some rows; "
                "give it constants under which it has"
            )
        if plain := self.fitter.fitted(best.expression, settings.FIT_ITERATIONS, best.noise):
            self.keep(plain := self.tidier.tidied(plain))
            if plain.size < best.size and plain.deviance <= best.deviance + settings.FORMULA_GAIN:
                best = fitted(math.inf) or best
        self.archive.starts.append(best)

    def try_linear(self, every_size: bool = True) -> None:
        """Offer shrunken linear models, the largest first, since no climb adds many weak terms."""
        (objective, *_), first = self.task.objectives, self._constraints.table.n_functions
        # Log odds are shrunk anyway, and tuning would only drive them up first.
        iterations = settings.FIT_ITERATIONS * objective.loss.is_regression
        for inputs, weights in linear_path(objective, self.budget):
            fits = len(inputs) * (1 + settings.TERM_OVERHEAD) < self._constraints.max_size
            if fits:
                terms = zip(weights, (Expression(first + int(k)) for k in inputs))
                self.offer(weighted_sum(self.fitter.algebra, terms, weights[-1]), iterations)
            if (fits and not every_size) or self.budget.reason_to_stop():
                break
