"""From a table to a front of formulas: the search as the estimators call it."""

import copy
import dataclasses
import math
import random
import weakref
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from deap_gepx.additive import settings
from deap_gepx.additive.choice import choose, tidy_front
from deap_gepx.additive.constraints import Constraints
from deap_gepx.additive.objective import Objective
from deap_gepx.additive.sample import canonical_sample
from deap_gepx.additive.search import Archive, Search, Task
from deap_gepx.additive.simple_numbers import formula_text
from deap_gepx.algorithms.budget import Budget, say
from deap_gepx.algorithms.workers import Workers
from deap_gepx.engine.program import Program
from deap_gepx.evaluation.losses import SQUARED_ERROR, Loss
from deap_gepx.ir.expression import Expression, to_batch
from deap_gepx.primitives.table import SymbolTable

_warm: weakref.WeakSet[SymbolTable] = weakref.WeakSet()


class Found(NamedTuple):
    """The size, error, program and pole of each point of a trade-off, and the one to use."""

    rows: list[tuple[int, float, Program, bool]]
    chosen: int
    constant: float


def _explore(task: Task, archive: Archive, work: float, seconds: float, seed: int) -> Archive:
    with np.errstate(all="ignore"):
        search = Search(task, Budget(max(seconds, 0), work), copy.deepcopy(archive))
        search.run(seed)
    return search.archive


@dataclasses.dataclass(kw_only=True)
class SearchPlan:
    """How to search. The options are the estimators', checked."""

    table: SymbolTable
    loss: Loss
    max_size: int
    forbidden: Mapping[str, Sequence[str]]
    n_islands: int
    n_threads: int
    executor: Executor | None
    verbose: bool

    def fronts(
        self,
        X: np.ndarray,
        targets: Sequence[np.ndarray],
        weights: np.ndarray,
        starts: Sequence[Sequence[Expression]],
        budget: Budget,
        seed: int,
    ) -> list[Found]:
        """Return a front for each target. They share the budget."""
        with np.errstate(all="ignore"):
            if budget.max_time < math.inf and (seconds := self._warm_up()) > budget.max_time / 2:
                budget.max_time += seconds  # compiling is no part of the search
            found, work = [], budget.max_work / len(targets)
            for index, (target, own) in enumerate(zip(targets, starts)):
                task = self._task(self.loss, X.T, target, weights)
                if task.objective.baseline == math.inf:
                    raise ValueError("the loss must be finite on every row for the mean of y")
                search = Search(task, Budget(callback=_reporter() if self.verbose else None))
                for expression in own:
                    search.start_from(expression)
                seconds = (budget.max_time - budget.seconds) / (len(targets) - index)
                # Scoring the front on rows that the search has not seen takes time too.
                spare = settings.SECONDS_PER_ROW * len(X) * (len(X) > len(task.objective.target))
                start = search.budget.seconds - spare
                search.budget.max_time = start + seconds * (1 - settings.TIDYING_TIME)
                self._explore(search, work, seed + index)
                search.budget.max_time, search.budget.max_work = start + seconds, math.inf
                found.append(self._found(search, X, target, weights))
        return found

    def _task(self, loss: Loss, columns: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Task:
        columns, y, weights, n_cases = canonical_sample(columns, y, weights)
        constraints = Constraints(self.table, self.max_size, self.forbidden, len(y))
        return Task(Objective(loss, columns, y, weights), n_cases, constraints, self.n_threads)

    def _warm_up(self) -> float:
        """Load or compile every kernel by a tiny search, and return the seconds that it took."""
        budget, n_rows = Budget(max_work=settings.WARM_UP_WORK), settings.WARM_UP_ROWS
        if self.table not in _warm:
            values = np.random.default_rng(0).uniform(1, 2, (len(self.table.inputs) + 1, n_rows))
            task = self._task(SQUARED_ERROR, values[1:], values[0], np.ones(n_rows))
            Search(dataclasses.replace(task, n_cases=n_rows**2), budget).run(0)
            _warm.add(self.table)
        return budget.seconds

    def _explore(self, search: Search, work: float, seed: int) -> None:
        """Share out the work and the time among islands, which pool their archives in rounds."""
        budget = search.budget
        if self.n_islands == 1 and self.executor is None:
            budget.max_work = budget.work + work
            return search.run(seed)
        seeds, work = random.Random(seed), work / (settings.ISLAND_ROUNDS * self.n_islands)
        with Workers(self.executor, search.task) as workers:
            waves = math.ceil(self.n_islands / workers.count)
            for rounds_left in range(settings.ISLAND_ROUNDS, 0, -1):
                seconds = (budget.max_time - budget.seconds) / (rounds_left * waves)
                islands = [(search.archive, work, seconds)] * self.n_islands
                for archive in workers.run_islands(_explore, islands, seeds):
                    search.archive.merge(archive)
                if budget.call_back(search) or search.is_exact:
                    break

    def _found(self, search: Search, X: np.ndarray, y: np.ndarray, weights: np.ndarray) -> Found:
        formulas = tidy_front(search)
        chosen, errors = choose(search, formulas), [formula.error for formula in formulas]
        programs = [Program(to_batch(formula.expression, self.table)) for formula in formulas]
        if len(search.objective.target) >= settings.MAX_ROWS:
            errors = self._errors(programs, X, y, weights)
            while errors[chosen] == math.inf:  # it fails on a row outside the sample
                chosen = max(k for k in range(chosen) if not formulas[k].has_pole)
        rows = [(f.size, e, p, f.has_pole) for f, e, p in zip(formulas, errors, programs)]
        return Found(rows, chosen, search.objective.constant)

    def _errors(
        self, programs: list[Program], X: np.ndarray, y: np.ndarray, weights: np.ndarray
    ) -> list[float]:
        """Return each program's mean loss on all rows, a block at a time."""
        totals = np.zeros(len(programs))
        for start in range(0, len(X), settings.BLOCK_ROWS):
            if len(rows := start + np.flatnonzero(weights[start : start + settings.BLOCK_ROWS])):
                columns = np.ascontiguousarray(X[rows].T)
                objective = Objective(self.loss, columns, y[rows].astype(float), weights[rows])
                errors = [objective.error(program(*columns)) for program in programs]
                totals += weights[rows].sum() * np.array(errors)
        return (totals / weights.sum()).tolist()


def _reporter() -> Callable[[Search], None]:
    """Return a callback that prints each improvement."""
    least = math.inf

    def report(search: Search) -> None:
        nonlocal least
        best = min(search.archive.formulas.values(), key=search.cost)
        if search.cost(best) < least:
            least = search.cost(best)
            text = formula_text(to_batch(best.expression, search.task.constraints.table))
            say(f"{search.budget.seconds:6.2f} s  error {best.error:<10.4g} {text}")

    return report
