"""The estimators' search: many short climbs, under whichever transforms have done best.

Two kinds of climb take turns. One allows few terms at a high price per symbol and starts mostly
from nothing, which is how an exact formula is found. The other goes on from the best model at the
price that statistics sets, which is how noisy data is fitted. The worse the best fit so far, the
more of the second there is.
"""

import dataclasses
import math

import numpy as np

from deap_gepx.additive import settings
from deap_gepx.additive.climbing import Climber, Model
from deap_gepx.additive.constraints import Constraints
from deap_gepx.additive.edits import grammar_of
from deap_gepx.additive.formulas import Formula, FormulaFitter
from deap_gepx.additive.objective import Objective
from deap_gepx.additive.probes import likely_rows
from deap_gepx.additive.terms import Term, Terms
from deap_gepx.additive.transforms import Transform, transforms_of
from deap_gepx.algorithms.budget import Budget
from deap_gepx.ir.expression import Expression, to_prefix
from deap_gepx.primitives.pset import function_entry


@dataclasses.dataclass
class Archive:
    """What a search has found. It holds no data, and two of them can be merged."""

    # The best formula of each size, apart for those with a pole.
    formulas: dict[tuple[int, bool], Formula] = dataclasses.field(default_factory=dict)
    # For each transform, the best model of each size.
    models: dict[tuple[int, int], Model] = dataclasses.field(default_factory=dict)
    # For each transform, the lowest cost of a formula that came from it.
    costs: dict[int, float] = dataclasses.field(default_factory=dict)
    n_climbs: int = 0

    def merge(self, other: "Archive") -> None:
        for name in ("formulas", "models"):
            own = getattr(self, name)
            for key, found in getattr(other, name).items():
                if key not in own or found.error < own[key].error:
                    own[key] = found
        for index, cost in other.costs.items():
            self.costs[index] = min(cost, self.costs.get(index, cost))
        self.n_climbs = max(self.n_climbs, other.n_climbs)


@dataclasses.dataclass
class Task:
    """All that defines a search."""

    objective: Objective
    n_cases: float
    constraints: Constraints
    n_threads: int


class Search:
    def __init__(self, task: Task, budget: Budget, archive: Archive | None = None) -> None:
        self.task, self.budget, self.archive = task, budget, archive or Archive()
        self.objective, self._constraints = objective, limits = task.objective, task.constraints
        table = limits.table.including(function_entry("plog"))[0]
        length = max(2, min(settings.TERM_LENGTH, limits.max_size))
        self._terms = Terms(table, length, np.arange(len(table.inputs)), budget, task.n_threads)
        self.fitter = FormulaFitter(objective, task.n_cases, limits, budget)
        self._between, self.beyond = likely_rows(objective.columns)
        self._transforms = transforms_of(objective, self._terms)
        # What a symbol must gain, in deviance per row.
        self.price = settings.PRICE * (1 + math.log(max(task.n_cases, 2))) / task.n_cases
        self._max_terms = min(settings.MAX_TERMS, limits.max_constants)

    def cost(self, formula: Formula) -> float:
        return self.objective.deviance(formula.error) + self.price * formula.size

    @property
    def unexplained(self) -> float:
        """The share of a constant's error that the best formula without a pole leaves."""
        return self._lowest_error / max(self.objective.baseline, 1e-300)

    @property
    def is_exact(self) -> bool:
        return self._lowest_error <= self.objective.floor

    @property
    def _lowest_error(self) -> float:
        errors = (each.error for each in self.archive.formulas.values() if not each.has_pole)
        return min(errors, default=math.inf)

    def is_new(self, formula: Formula) -> bool:
        limit = self.objective.deviance(formula.error) + settings.FORMULA_GAIN
        return not any(
            size <= formula.size
            and pole <= formula.has_pole
            and self.objective.deviance(known.error) <= limit
            for (size, pole), known in self.archive.formulas.items()
        )

    def offer(self, expression: Expression) -> float:
        """Fit a formula, keep it if nothing as small is as good, and return its cost."""
        formula = self.fitter.fitted(expression, settings.FIT_ITERATIONS)
        if formula is None:
            return math.inf
        if formula.error < settings.TIDY_AT_ONCE * self.objective.baseline:
            formula = self.fitter.tidied(formula)
        self.keep(formula)
        smaller = formula if formula.size <= settings.SMALL + 1 else None
        while smaller and (smaller := self.fitter.shrunk(smaller)):
            self.keep(smaller)
        return self.cost(formula)

    def keep(self, formula: Formula) -> None:
        if self._constraints.allow_size(formula.expression) and self.is_new(formula):
            formula = formula._replace(has_pole=self.fitter.has_pole(formula, self._between))
            if self.is_new(formula):
                self.archive.formulas[formula.size, formula.has_pole] = formula

    def start_from(self, expression: Expression) -> None:
        """Take in a formula as it is, and its terms as a model to go on from."""
        self.offer(expression)
        parts = filter(None, map(self.fitter.spelled, self.fitter.algebra.summands(expression)))
        fitting = [part for part in parts if part.size <= self._terms.length]
        self._adopt([np.array(to_prefix(part)) for part in fitting])

    def _start_linear(self) -> None:
        """Try a linear model of the likeliest inputs, so that any budget gives a fit."""
        objective, first = self.objective, self._terms.table.n_functions
        columns, target, weights = objective.columns, objective.target, objective.weights
        centred = (v - np.sum(v * weights, -1, keepdims=True) for v in (columns, target))
        x, y = (values * weights**0.5 for values in centred)
        strengths = np.nan_to_num(np.abs(np.sum(x * y, axis=1)) / np.sqrt(np.sum(x * x, axis=1)))
        count = max(1, self._constraints.max_size // (1 + settings.TERM_OVERHEAD))
        strongest = np.argsort(-strengths, kind="stable")[:count]
        self._adopt([np.array([[first + index, 0.0]]) for index in strongest])

    def _adopt(self, terms: list[Term]) -> None:
        climber = self._climber(self._transforms[0], np.random.default_rng(0), grows=True)
        model = climber.fitted(terms[: self._max_terms])
        if model.error < math.inf and self._note(0, climber, model):
            self._publish(0, model)

    def _climber(self, transform: Transform, rng: np.random.Generator, grows: bool) -> Climber:
        """Draw the settings of a climb. They vary, so that no one bias holds the search back."""
        unexplained, n_free = min(self.unexplained, 1.0), len(transform.free)
        is_noisy = unexplained > settings.NOISY
        scaled = settings.SCALED_IF_NOISY if is_noisy else settings.SCALED_IF_GROWING
        scaled = scaled if grows else settings.SCALED_IF_SHORT
        grammar = grammar_of(self._constraints, transform.wrapper, scaled)
        # A small formula may do without the intercept and a weight, which `offer` then removes.
        limit = self._constraints.max_size
        room = max(limit - 1, min(limit + 1 + settings.TERM_OVERHEAD, settings.SMALL)) - 2 * n_free
        limits = self._max_terms, room, self.price, n_free
        climber = Climber(self._terms, transform.objective, grammar, rng, *limits)
        is_late = self.archive.n_climbs > settings.HOPELESS_CLIMBS
        if is_noisy and (grows or (is_late and unexplained > settings.HOPELESS_ERROR)):
            climber.probes = self.beyond
        if grows:
            n_rows = settings.GROWING_ROWS * math.sqrt(unexplained)
            climber.n_rows = int(np.clip(n_rows, *settings.GROWING_ROW_BOUNDS))
            climber.price *= 2 ** rng.uniform(*settings.GROWING_PRICE_EXPONENTS)
            climber.width = settings.GROWING_WIDTH
        else:
            baseline = self.objective.baseline / settings.BASELINE_PER_PRICE
            unit = 1.0 if self.objective.loss.is_regression else baseline
            climber.price = max(unit * settings.SHORT_PRICE * 10 ** rng.random(), self.price)
            climber.max_terms = min(int(rng.choice(transform.n_terms)), self._max_terms)
            climber.n_rows = settings.SHORT_ROWS[n_free > settings.FEW_FREE_TERMS]
        rounds = settings.GROWING_ROUNDS if grows else settings.SHORT_ROUNDS
        climber.rounds = int(rng.integers(*rounds))
        return climber

    def _note(self, index: int, climber: Climber, model: Model) -> bool:
        """Keep a model if it is on its transform's trade-off of error against size."""
        size, models = climber.size(model.terms), self.archive.models
        limit = climber.objective.deviance(model.error) + settings.MODEL_GAIN
        smaller = (known for (i, s), known in models.items() if i == index and s <= size)
        if any(climber.objective.deviance(known.error) <= limit for known in smaller):
            return False
        models[index, size] = Model(model.terms, model.weights, model.error)
        return True

    def _publish(self, index: int, model: Model) -> None:
        transform, costs = self._transforms[index], self.archive.costs
        cost = min(map(self.offer, transform.expressions(model, self._terms, self.fitter.algebra)))
        costs[index] = min(cost, costs.get(index, math.inf))

    def _climb(self, index: int, rng: np.random.Generator, grows: bool) -> None:
        transform = self._transforms[index]
        climber = self._climber(transform, rng, grows)
        known = [model for (i, _), model in self.archive.models.items() if i == index]
        terms = list(transform.free)
        if known and rng.random() > (settings.GROWING_FRESH if grows else settings.SHORT_FRESH):
            from_best = grows or rng.random() < settings.FROM_BEST_SHARE
            start = min(known, key=climber.cost) if from_best else known[rng.integers(len(known))]
            own = list(start.terms[climber.n_free :])
            # Dropping terms is what gets a climb out of where the last one ended.
            drawn = rng.integers(settings.GROWING_DROPS if grows else settings.SHORT_DROPS)
            n_dropped = max(int(drawn), len(own) - climber.max_terms)
            terms += [own[k] for k in sorted(rng.permutation(len(own))[n_dropped:])]
        model = climber.fitted(terms)
        if model.error == math.inf:
            return
        best, tried = model if self._note(index, climber, model) else None, set[int]()
        n_steps = settings.GROWING_STEPS if grows else settings.SHORT_STEPS + 2 * climber.max_terms
        exact = transform.objective.floor * settings.NEARLY_EXACT
        for _ in range(n_steps):
            slot = climber.next_slot(model, tried)
            if slot is None or self.budget.reason_to_stop() or model.error <= exact:
                break
            found = climber.step(model, slot)
            tried = tried | {slot} if found is model else set()
            model = found
            if not tried and self._note(index, climber, model):
                if best is not None and (index == 0 or len(best.terms) == climber.n_free):
                    self._publish(index, best)
                best = model
        if best is not None:
            self._publish(index, best)

    def _next_climb(self, rng: np.random.Generator) -> tuple[int, bool]:
        archive, n_transforms = self.archive, len(self._transforms)
        if archive.n_climbs < n_transforms:
            return (archive.n_climbs + 1) % n_transforms, False
        share = next(share for bar, share in settings.GROWING_SHARES if self.unexplained > bar)
        grows = rng.random() < share
        ranked = sorted(range(n_transforms), key=lambda index: archive.costs.get(index, math.inf))
        if grows:
            return (0 if rng.random() < settings.GROWING_PLAIN_SHARE else ranked[0]), True
        shares = np.array([transform.weight for transform in self._transforms])
        shares[ranked[0]] += settings.BEST_BONUS
        return int(rng.choice(n_transforms, p=shares / shares.sum())), False

    def run(self, seed: int) -> None:
        """Climb until the budget is spent or the fit is exact."""
        rng, budget, objective = np.random.default_rng(seed), self.budget, self.objective
        if not self.archive.formulas:
            constant = objective.loss.constant(np.sum(objective.weights * objective.target))
            self.offer(self.fitter.algebra.number(constant))
        if not self.archive.n_climbs:
            self._start_linear()
        while not self.budget.reason_to_stop():
            index, grows = self._next_climb(rng)
            self._climb(index, rng, grows)
            self.archive.n_climbs += 1
            budget.work += settings.CLIMB_WORK
            if budget.call_back(self):
                break
            if self.is_exact:
                budget.max_work = min(budget.max_work, budget.work + settings.WORK_AFTER_EXACT)
