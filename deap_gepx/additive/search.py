"""The estimators' search: many short climbs, in whichever views have done best.

Two kinds of climb take turns. One allows few terms at a high price per symbol and starts mostly
from nothing, which is how an exact formula is found. The other goes on from the best model at the
price that statistics sets, which is how noisy data is fitted. The worse the best fit so far, the
more of the second there is.
"""

import dataclasses
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from deap_gepx.additive.climbing import JOINT, Climber, Model
from deap_gepx.additive.edits import forbidden_masks, grammar_of
from deap_gepx.additive.formulas import Formula, Workshop
from deap_gepx.additive.objective import Objective
from deap_gepx.additive.probes import likely_rows
from deap_gepx.additive.terms import Terms
from deap_gepx.additive.transforms import View, views_of
from deap_gepx.ir.algebra import Expression, summands
from deap_gepx.primitives.pset import function_entry
from deap_gepx.primitives.table import SymbolTable

_TERM_LENGTH = 28
_MAX_TERMS = 20
_SMALL = 12
# Data counts as noisy while the best formula leaves more than this share of a constant's error.
NOISY = 2e-3


@dataclasses.dataclass
class Findings:
    """What a search has found. It holds no data, and two of them can be merged."""

    # The best formula of each size, apart for those with a pole.
    formulas: dict[tuple[int, bool], Formula] = dataclasses.field(default_factory=dict)
    # For each view, the best model of each size.
    models: dict[tuple[int, int], Model] = dataclasses.field(default_factory=dict)
    # For each view, the lowest cost of a formula that came from it.
    costs: dict[int, float] = dataclasses.field(default_factory=dict)
    n_climbs: int = 0

    def merge(self, other: "Findings") -> None:
        for name in ("formulas", "models"):
            own = getattr(self, name)
            own.update(
                {
                    k: v
                    for k, v in getattr(other, name).items()
                    if k not in own or v.error < own[k].error
                }
            )
        self.costs = {
            k: min(v, self.costs.get(k, v)) for k, v in {**self.costs, **other.costs}.items()
        }
        self.n_climbs = max(self.n_climbs, other.n_climbs)


@dataclasses.dataclass
class Task:
    """All that defines a search."""

    table: SymbolTable
    objective: Objective
    n_cases: float
    max_size: int
    forbidden: Mapping[str, Sequence[str]]
    n_threads: int = 1


class Search:
    def __init__(self, task: Task, findings: Findings | None = None) -> None:
        self.task, self.objective, self.findings = task, task.objective, findings or Findings()
        table = task.table.including(function_entry("plog"))[0]
        length = max(2, min(_TERM_LENGTH, task.max_size))
        self._terms = Terms(table, length, np.arange(len(table.inputs)), task.n_threads)
        self.workshop = Workshop(
            task.table,
            self.objective,
            task.n_cases,
            task.max_size,
            forbidden_masks(task.table, task.forbidden),
        )
        self._between, self.beyond = likely_rows(self.objective.columns, 1024)
        self._views = views_of(self.objective, self._terms)
        # What a symbol must gain. A term of one input has four, and should cost as in the BIC.
        self.price = 0.5 * (1 + math.log(max(task.n_cases, 2))) / task.n_cases
        self._deadline, self._max_work = math.inf, math.inf
        # With a constant for every other row, any data could be fitted.
        self._max_constants = max(2, len(self.objective.target) // 2)
        self._max_terms = min(_MAX_TERMS, self._max_constants)

    @property
    def work(self) -> float:
        return self._terms.work + self.workshop.work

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
        formulas = self.findings.formulas.values()
        return min(
            (formula.error for formula in formulas if not formula.has_pole), default=math.inf
        )

    def is_new(self, formula: Formula) -> bool:
        limit = self.objective.deviance(formula.error) + 1e-6
        return not any(
            size <= formula.size
            and pole <= formula.has_pole
            and self.objective.deviance(known.error) <= limit
            for (size, pole), known in self.findings.formulas.items()
        )

    def offer(self, expression: Expression) -> float:
        """Fit a formula, keep it if nothing as small is as good, and return its cost."""
        formula = self.workshop.fitted(expression)
        if formula is None:
            return math.inf
        if formula.error < 1e-10 * self.objective.baseline:
            formula = self.workshop.tidied(formula)
        self.keep(formula)
        smaller = formula if formula.size <= _SMALL + 1 else None
        while smaller and (smaller := self.workshop.shrunk(smaller)):
            self.keep(smaller)
        return self.cost(formula)

    def keep(self, formula: Formula) -> None:
        n_constants = sum(code == self.task.table.literal for code, _ in formula.pairs)
        fits = formula.size <= self.task.max_size and n_constants <= self._max_constants
        if fits and self.is_new(formula):
            formula = formula._replace(has_pole=self.workshop.has_pole(formula, self._between))
            if self.is_new(formula):
                self.findings.formulas[formula.size, formula.has_pole] = formula

    def start_from(self, expression: Expression) -> None:
        """Take in a formula as it is, and its terms as a model to go on from."""
        self.offer(expression)
        spellings = map(self.workshop.pairs_of, summands(expression))
        terms = [
            np.array(pairs) for pairs in spellings if pairs and len(pairs) <= self._terms.length
        ]
        self._adopt(terms)

    def _start_linear(self) -> None:
        """Try a linear model of the likeliest inputs, so that any budget gives a fit."""
        objective, first = self.objective, self.task.table.n_functions
        x, y = (
            (values - np.sum(values * objective.weights, -1, keepdims=True))
            * objective.weights**0.5
            for values in (objective.columns, objective.target)
        )
        strengths = np.nan_to_num(np.abs(np.sum(x * y, axis=1)) / np.sqrt(np.sum(x * x, axis=1)))
        count = max(1, self.task.max_size // (1 + JOINT))
        strongest = np.argsort(-strengths, kind="stable")[:count]
        self._adopt([np.array([[first + index, 0.0]]) for index in strongest])

    def _adopt(self, terms: list[np.ndarray]) -> None:
        climber = self._climber(self._views[0], np.random.default_rng(0), grows=True)
        model = climber.fitted(terms[: self._max_terms])
        if model.error < math.inf and self._note(0, climber, model):
            self._publish(0, model)

    def _climber(self, view: View, rng: np.random.Generator, grows: bool) -> Climber:
        """Draw the settings of a climb. They vary, so that no one bias holds the search back."""
        unexplained, n_free = min(self.unexplained, 1.0), len(view.free)
        is_noisy = unexplained > NOISY
        scaled = (0.35 if is_noisy else 0.15) if grows else 0.03
        grammar = grammar_of(self._terms.table, self.task.forbidden, view.wrapper, scaled)
        # A small formula may do without the intercept and a weight, which `offer` then removes.
        room = max(self.task.max_size - 1, min(self.task.max_size + 4, _SMALL)) - 2 * n_free
        climber = Climber(
            self._terms, view.objective, grammar, rng, self._max_terms, room, self.price, n_free
        )
        # An exact formula may be wild, so short climbs are curbed only once that hope has faded.
        if is_noisy and (grows or (unexplained > 0.01 and self.findings.n_climbs > 20)):
            climber.probes = self.beyond
        if grows:
            # Noise hides a small gain unless there are many rows.
            climber.n_rows = int(np.clip(5000 * math.sqrt(unexplained), 128, 1024))
            climber.price *= 2 ** rng.uniform(-0.7, 0.5)
            climber.width, climber.rounds = 200, int(rng.integers(2, 4))
            return climber
        unit = 1.0 if self.objective.is_regression else self.objective.baseline / 10
        climber.price = max(unit * 0.03 * 10 ** rng.random(), self.price)
        n_terms = rng.choice([1, 2, 2, 3] if view.name == "log" else [1, 2, 3, 3, 4, 5])
        climber.max_terms = min(int(n_terms), self._max_terms)
        climber.n_rows, climber.rounds = 64 + 32 * (n_free > 5), int(rng.integers(2, 5))
        return climber

    def _note(self, index: int, climber: Climber, model: Model) -> bool:
        """Keep a model if it is on its view's trade-off of error against size."""
        size, models = climber.size(model.terms), self.findings.models
        limit = climber.objective.deviance(model.error) + 1e-4
        if any(
            i == index and s <= size and climber.objective.deviance(m.error) <= limit
            for (i, s), m in models.items()
        ):
            return False
        models[index, size] = model._replace(values=None, outputs=None)
        return True

    def _publish(self, index: int, model: Model) -> None:
        view, costs = self._views[index], self.findings.costs
        cost = min(map(self.offer, view.expressions(model, self._terms)))
        costs[index] = min(cost, costs.get(index, math.inf))

    def _is_spent(self) -> bool:
        return self.work >= self._max_work or time.perf_counter() >= self._deadline

    def _climb(self, index: int, rng: np.random.Generator, grows: bool) -> None:
        view = self._views[index]
        climber = self._climber(view, rng, grows)
        known = [model for (i, _), model in self.findings.models.items() if i == index]
        terms = list(view.free)
        if known and rng.random() > (0.05 if grows else 0.6):
            start = (
                min(known, key=climber.cost)
                if grows or rng.random() < 0.5
                else known[rng.integers(len(known))]
            )
            own = list(start.terms[climber.n_free :])
            # Dropping terms is what gets a climb out of where the last one ended.
            n_dropped = max(int(rng.integers(3 if grows else 2)), len(own) - climber.max_terms)
            terms += [own[k] for k in sorted(rng.permutation(len(own))[n_dropped:])]
        model = climber.fitted(terms)
        if model.error == math.inf:
            return
        best, tried = model if self._note(index, climber, model) else None, set[int]()
        for _ in range(30 if grows else 10 + climber.max_terms * 2):
            slot = climber.next_slot(model, tried)
            if slot is None or self._is_spent() or model.error <= view.objective.floor * 1e6:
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
        findings, n_views = self.findings, len(self._views)
        if findings.n_climbs < n_views:
            return (findings.n_climbs + 1) % n_views, False
        unexplained = self.unexplained
        grows = rng.random() < (
            0.7 if unexplained > 10 * NOISY else 0.3 if unexplained > NOISY else 0.03
        )
        ranked = sorted(range(n_views), key=lambda index: findings.costs.get(index, math.inf))
        if grows:
            return (0 if rng.random() < 0.5 else ranked[0]), True
        shares = np.array([{"plain": 3.0, "log": 2.0}.get(view.name, 1.0) for view in self._views])
        shares[ranked[0]] += 2
        return int(rng.choice(n_views, p=shares / shares.sum())), False

    def run(
        self, seed: int, max_work: float, deadline: float, report: Callable[["Search"], Any] = id
    ) -> None:
        """Climb until this much more work is done, the deadline has passed or the fit is exact."""
        rng = np.random.default_rng(seed)
        self._max_work, self._deadline = self.work + max_work, deadline
        if not self.findings.formulas:
            self.offer(
                float(self.objective.start(np.sum(self.objective.weights * self.objective.target)))
            )
        if not self.findings.n_climbs:
            self._start_linear()
        while not self._is_spent():
            index, grows = self._next_climb(rng)
            self._climb(index, rng, grows)
            self.findings.n_climbs += 1
            self._terms.work += 200
            report(self)
            if self.is_exact:  # a little longer, in case there is a shorter way to write it
                self._max_work = min(self._max_work, self.work + 30_000)
