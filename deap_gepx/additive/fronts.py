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
from deap_gepx.additive.archive import Archive
from deap_gepx.additive.choice import candidates, finished, tidy
from deap_gepx.additive.constraints import Constraints
from deap_gepx.additive.noise import ErrorBars, noise_models
from deap_gepx.additive.objective import Objective
from deap_gepx.additive.offers import Task
from deap_gepx.additive.rivals import among_rivals, joint_errors
from deap_gepx.additive.sample import Sample, Table, canonical_sample
from deap_gepx.additive.search import Search
from deap_gepx.additive.simple_numbers import formula_text
from deap_gepx.additive.uncertainty import Uncertainty, uncertainty_of
from deap_gepx.algorithms.budget import Budget, say
from deap_gepx.algorithms.workers import Workers
from deap_gepx.engine.program import Program
from deap_gepx.evaluation.losses import SQUARED_ERROR, LogLoss, Loss
from deap_gepx.ir.expression import Expression
from deap_gepx.primitives.table import SymbolTable

# The fields of a row of the estimators' front.
_Point = tuple[int, float, Program, bool, float, bool, str, Uncertainty]
_warm: weakref.WeakSet[SymbolTable] = weakref.WeakSet()


class Found(NamedTuple):
    """The points of a trade-off, the one to use, and the output that suits an unknown row."""

    rows: list[_Point]
    chosen: int
    constant: float


def _explore(task: Task, archive: Archive, work: float, seconds: float, seed: int) -> Archive:
    with np.errstate(all="ignore"):
        search = Search(task, Budget(max(seconds, 0), work), copy.deepcopy(archive))
        search.run(seed)
    return search.archive


def mean_losses(programs: Sequence[Program], loss: Loss, table: Table) -> list[float]:
    """Return each program's mean loss, a block of rows at a time. It is infinite if one fails."""
    totals, (columns, y, weights, sigma) = np.zeros(len(programs)), table
    for start in range(0, len(y), settings.BLOCK_ROWS):
        rows: np.ndarray | slice = slice(start, start + settings.BLOCK_ROWS)
        rows = rows if weights[rows].all() else start + np.flatnonzero(weights[rows])
        if len(target := y[rows].astype(float)):
            own = loss if sigma is None else ErrorBars(loss, sigma[rows])
            block, shares = np.ascontiguousarray(columns[:, rows]), weights[rows]
            with np.errstate(all="ignore"):
                totals += [np.einsum("i,i", shares, own(each(*block), target)) for each in programs]
    return np.where(np.isfinite(totals), totals / weights.sum(), np.inf).tolist()


@dataclasses.dataclass(kw_only=True)
class SearchPlan:
    """How to search. The options are the estimators', checked."""

    table: SymbolTable
    loss: Loss
    noise: str
    max_size: int
    forbidden: Mapping[str, Sequence[str]]
    # The user's own formulas.
    starts: Sequence[Expression]
    n_islands: int
    n_threads: int
    executor: Executor | None
    verbose: bool
    progress: bool | None
    was_interrupted: bool = False

    def fronts(
        self,
        table: Table,
        n_classes: int,
        earlier: Sequence[Sequence[Expression]],
        budget: Budget,
        seed: int,
    ) -> list[Found]:
        """Return a front for a target, for the second of two classes, or for each of more.

        With classes, the table's target holds their numbers.
        """
        with np.errstate(all="ignore"):
            if budget.max_time < math.inf and (seconds := self._warm_up()) > budget.max_time / 2:
                budget.max_time += seconds  # compiling is no part of the search
            sample = canonical_sample(table, has_classes=n_classes > 0)
            codes = [None] if not n_classes else range(n_classes == 2, n_classes)
            searches = [self._begun(sample, *pair) for pair in zip(codes, earlier)]
            with budget.progress_bar(100, self.progress, self.verbose, unit="%"):
                try:
                    self._search(searches, len(table.target) - len(sample.counts), budget, seed)
                except KeyboardInterrupt:
                    self.was_interrupted = True
            if n_classes > 2:
                for index in list(range(n_classes)) * settings.LAST_TURNS:
                    searches[index] = among_rivals(searches, index)
            else:
                searches[0] = finished(searches[0], sample.counts)
                table = table._replace(target=table.target == 1) if n_classes else table
            return [self._found(search, searches, sample, table) for search in searches]

    def _search(self, searches: list[Search], n_unseen: int, budget: Budget, seed: int) -> None:
        """Give each search its share of the budget."""
        count = len(searches)
        # Scoring the front on rows that the search has not seen takes time too.
        left = max(budget.max_time - budget.seconds, settings.LEAST_TIME * budget.max_time)
        left = max(left - settings.SECONDS_PER_ROW * n_unseen, settings.LEAST_TIME * left)
        halfway, end = budget.seconds + left / 2, budget.seconds + left
        for turn in range(settings.LINEAR_TURNS * count * (count > 1)):
            if budget.seconds < halfway:
                searches[turn % count].budget.max_work = budget.max_work / count / 2
                searches[turn % count] = among_rivals(searches, turn % count, 1)
                searches[turn % count].try_linear(every_size=False)
        for index in range(count):
            if count > 1:
                searches[index] = among_rivals(searches, index, settings.CARRIED)
                searches[index].begin()
                searches[index].start_from(searches[index].archive.best.expression)
            own, seconds = searches[index].budget, (end - budget.seconds) / (count - index)
            own.callback, started = self._reporter(budget, index, count), own.seconds
            own.max_time = started + seconds * (1 - settings.TIDYING_TIME)
            own.max_work = budget.max_work / count
            self._explore(searches[index], seed + index)
            own.max_time, own.max_work = started + seconds, math.inf
            tidy(searches[index])

    def _task(self, loss: Loss, sample: Sample, code: int | None = None) -> Task:
        (columns, y, weights, sigma), n_cases = sample.table, float(sample.counts.sum())
        if code is not None:
            n_cases = sample.cases_for(y := (y == code).astype(np.float64))
        losses = noise_models(loss, self.noise, y, sigma)
        objectives = [Objective(own, columns, y, weights, n_cases) for own in losses]
        constraints = Constraints(self.table, self.max_size, self.forbidden, sample.counts.sum())
        return Task(objectives, constraints, self.n_threads)

    def _begun(self, sample: Sample, code: int | None, earlier: Sequence[Expression]) -> Search:
        search = Search(self._task(self.loss, sample, code), Budget())
        search.begin()
        for expression in self.starts:
            search.keep_as_given(expression)
        for expression in (*self.starts, *earlier):
            search.start_from(expression)
        return search

    def _warm_up(self) -> float:
        """Load or compile every kernel by a tiny search, and return the seconds that it took."""
        budget, n_rows = Budget(), settings.WARM_UP_ROWS
        if self.table not in _warm:
            values = np.random.default_rng(0).uniform(1, 2, (len(self.table.inputs) + 1, n_rows))
            sample = canonical_sample(Table(values[1:], values[0], np.ones(n_rows)))
            search = Search(
                self._task(SQUARED_ERROR, sample._replace(counts=n_rows * sample.counts)), budget
            )
            search.begin()
            budget.max_work = budget.work + settings.WARM_UP_WORK
            search.run(0)
            finished(search, sample.counts)
            _warm.add(self.table)
        return budget.seconds

    def _explore(self, search: Search, seed: int) -> None:
        """Share out the work and the time among islands, which pool their archives in rounds."""
        budget = search.budget
        if self.n_islands == 1 and self.executor is None:
            return search.run(seed)
        share = budget.max_work / settings.ISLAND_ROUNDS
        seeds, work = random.Random(seed), share / self.n_islands
        with Workers(self.executor, search.task) as workers:
            waves = math.ceil(self.n_islands / workers.count)
            for rounds_left in range(settings.ISLAND_ROUNDS, 0, -1):
                seconds = (budget.max_time - budget.seconds) / (rounds_left * waves)
                islands = [(search.archive, work, seconds)] * self.n_islands
                for archive in workers.run_islands(_explore, islands, seeds):
                    search.archive.merge(archive)
                budget.work += share if share < math.inf else 0
                if budget.call_back(search) or search.is_exact:
                    break

    def _reporter(self, whole: Budget, index: int, count: int) -> Callable[[Search], None]:
        """Return a callback that moves the progress bar, and if verbose prints each improvement."""
        least = math.inf

        def report(search: Search) -> None:
            nonlocal least
            best, own = search.archive.best, search.budget
            done = max((index + own.work / own.max_work) / count, whole.seconds / whole.max_time)
            whole.show(int(100 * min(done, 1)), best.error)
            if self.verbose and best.length < least:
                least, text = best.length, formula_text(search.fitter.program(best))
                say(f"{whole.seconds:6.2f} s  error {best.error:<10.4g} {text}")

        return report

    def _found(self, search: Search, searches: list[Search], sample: Sample, table: Table) -> Found:
        fitter, formulas = search.fitter, candidates(search)
        programs = [Program(fitter.program(formula)) for formula in formulas]
        if len(searches) > 1:
            errors = joint_errors(searches, searches.index(search), formulas)
        else:
            errors = mean_losses(
                programs, self.loss if self.loss.is_regression else LogLoss(), table
            )
        # A formula may fail on a row outside the sample.
        best = min(zip(errors, formulas), key=lambda e: (e[0] == math.inf, e[1].length))[1]
        rows, chosen, least = list[_Point](), 0, math.inf
        for formula, program, error in zip(formulas, programs, errors):
            chosen = len(rows) if formula is best else chosen
            if error < least or formula is best or formula.is_start:
                noise = fitter.objectives[formula.noise].loss.noise
                marks = formula.has_pole, formula.length, formula.is_start, noise
                uncertainty = uncertainty_of(fitter, formula, sample.counts)
                rows.append((formula.size, error, program, *marks, uncertainty))
            least = min(least, error)
        return Found(rows, chosen, search.task.objectives[0].constant)
