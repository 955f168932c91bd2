"""Run control, written once for all our loops: the order of events, and the reasons to stop."""

import contextlib
import copy
import dataclasses
import math
import os
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from deap_gepx._checks import is_number, whole_number
from deap_gepx.algorithms import halls
from deap_gepx.algorithms.audit import are_current, has_drifted
from deap_gepx.algorithms.budget import Budget, Spend, checked_limit, say
from deap_gepx.algorithms.checkpoint import Checkpoint, Snapshot
from deap_gepx.algorithms.loop import Loop, State
from deap_gepx.algorithms.pools import Pool, checked_population, first_of, pool_of
from deap_gepx.algorithms.reporting import add_record, new_logbook, summary
from deap_gepx.algorithms.revision import Change, Loan
from deap_gepx.algorithms.toolbox_scorer import ToolboxScorer

# Checkpoints take at most about this share of a run's time.
_CHECKPOINT_SHARE = 0.05


class _OutOfEvaluations(Exception):
    pass


@dataclasses.dataclass(kw_only=True)
class Run:
    """A run in progress. Its fields are the run control options of every loop.

    A callback is given this object, and can read `generation`, `n_evals`, `seconds`, `best`,
    `population` and `logbook`. The run goes on from `population` as the callback leaves it:
    members that it has edited, added or invalidated are scored again.

    Parameters
    ----------
    stats : deap.tools.Statistics, optional
        Adds to the default log: the best and median first objective, the mean expressed size and
        the share of individuals that failed.
    halloffame : deap.tools.HallOfFame or ParetoFront, optional
    verbose : bool
        Print the log.
    progress : bool, optional
        Show a progress bar. By default there is one on terminals and in notebooks.
    max_time : float, optional
        Start no generation that is expected to end after this many seconds of this call.
    max_evals : int, optional
        Score no more individuals than this, though always the first population. Checks of old
        scores, and scoring for the hall of fame, are not counted.
    target : float, optional
        Stop once the best first objective is at least this good.
    patience : int, optional
        Stop after this many generations without a better one.
    callback : callable, optional
        Called with the run after each generation. A true result stops it.
    checkpoint : path, optional
        Save the run here as it goes. If the file exists, the run resumes from it.
    """

    stats: Any = None
    halloffame: Any = None
    verbose: bool = False
    progress: bool | None = None
    max_time: float | None = None
    max_evals: int | None = None
    target: float | None = None
    patience: int | None = None
    callback: Callable[["Run"], Any] | None = None
    checkpoint: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        self._budget = Budget(self.max_time, self.max_evals, self.callback)
        checked_limit("patience", self.patience)
        if self.target is not None and not (is_number(self.target) and self.target >= -math.inf):
            raise ValueError(f"target={self.target!r} must be a number")
        self.logbook = new_logbook(self.stats)
        # The last complete generation. An interrupted one is forgotten.
        self._now = Snapshot(State({}))
        # The same, once what has changed in it has been scored again.
        self._rescored: Snapshot | None = None
        # The same before its callback, if that has changed the toolbox and nothing else.
        self._before_callback: Snapshot | None = None
        self._spent = self._reserved = 0
        self._in_callback = False
        # The kernels that gave the present scores, if nothing else had a say.
        self._code: Any = None
        self._loan: tuple[Loan, Pool] | None = None

    @property
    def generation(self) -> int:
        return self._now.generation

    @property
    def n_evals(self) -> int:
        return self._now.n_evals

    @property
    def seconds(self) -> float:
        return self._budget.seconds

    @property
    def population(self) -> list[Any]:
        state = self._now.state
        if not self._in_callback:
            return self._loop.reported(state).individuals()
        if self._loan is None:
            self._loan = Loan(self._loop.shown(state)), self._leader()
        return self._loan[0].members

    @population.setter
    def population(self, individuals: Sequence[Any]) -> None:
        self.population[:] = individuals

    @property
    def best(self) -> Any:
        return (self._loan[1] if self._loan else self._leader()).individuals()[0]

    def _leader(self) -> Pool:
        pool = self._loop.reported(self._now.state)
        return pool.take(pool.best(1))

    def spend(self, n_evals: int) -> None:
        """Count evaluations that are about to be made, or end the run if they are too many."""
        self._budget.check_interrupt()
        total = self.n_evals + self._spent + self._reserved + n_evals
        if self.generation >= 0 and total > self._budget.max_work:
            raise _OutOfEvaluations
        self._spent += n_evals

    def _generators(self) -> Any:
        return None if self.checkpoint is None else (random.getstate(), np.random.get_state())

    def _finish(self, before: Snapshot, state: State, n_generations: int) -> None:
        """Record a generation, and make it the last complete one."""
        pool, scorer, hall = self._loop.reported(state), self._loop.scorer, self.halloffame
        generation, n_evals = before.generation + n_generations, before.n_evals + self._spent
        first = pool.wvalues[:, 0]
        top, champion = _top(pool, first)
        record = {"gen": generation, "nevals": self._spent}
        record |= summary(first, top, pool.weights[0], pool.sizes(scorer.pset))  # type: ignore[arg-type]
        if self.stats is not None:
            record.update(self.stats.compile(pool.individuals()))
        winners, next_contest = None, before.next_contest
        if hall is not None and self._is_stochastic and n_evals >= next_contest:
            winners, next_contest = halls.hold_contest(hall, pool, scorer, n_evals)
        now = before._replace(state=state, generation=generation, n_evals=n_evals)
        now = _with_record(now._replace(change=Change.NOTHING), top, champion)
        with self._budget:
            if winners is not None:
                halls.refill(hall, winners)
            elif hall is not None and not self._is_stochastic:
                halls.update(hall, pool)
            add_record(self.logbook, record)
            self._now = now._replace(generators=self._generators(), next_contest=next_contest)
            self._spent, self._rescored, self._before_callback = 0, None, None
        if self.verbose:
            say(self.logbook.stream)

    def _review(self) -> bool:
        """Call back, and invalidate what is no longer true. Return whether to stop."""
        stop = False
        if self.callback is not None:
            self._in_callback, operators = True, self._loop.operators()
            try:
                stop = self._budget.call_back(self)
            finally:
                with self._budget.held():
                    self._take_back(self._loop.replaced_since(operators))
            self._budget.check_interrupt()
        if self._can_drift and self._now.change < Change.PROBLEM:
            self._notice_drift(everyone=False)
        return bool(stop)

    def _take_back(self, registered: list[str]) -> None:
        loan, self._loan, self._in_callback = self._loan, None, False
        loop, now = self._loop, self._now
        self._before_callback = now._replace(pending=registered) if registered else None
        if self.checkpoint is not None:  # the callback may have drawn numbers
            self._now = now = now._replace(generators=self._generators())
        if loan is not None:
            groups, change = loan[0].returned(loop.scorer.clone)
            if change:
                self._now = now._replace(state=loop.revised(now.state, groups), change=change)
                self._before_callback = None
            if change is Change.PROBLEM:
                self._invalidate(spared=groups)
        if loop.toolbox.evaluate is not loop.scorer.evaluate:
            self._invalidate()
        elif registered:
            loop.renew()

    def _invalidate(self, spared: Any = ()) -> None:
        state = self._loop.invalidated(self._now.state, spared)
        self._now, self._rescored = self._now._replace(state=state, change=Change.PROBLEM), None

    def _notice_drift(self, *, everyone: bool) -> None:
        """Invalidate everyone if the state of a user's primitive or rubric has changed."""
        pool, scorer = self._loop.reported(self._now.state), self._loop.scorer
        before, self._code = self._code, scorer.compiled_code(self._model)
        if (before is not None and before is self._code) or not (scored := pool.is_scored).any():
            return
        pool = pool if scored.all() else pool.take(np.flatnonzero(scored))
        if everyone:
            pools = [pool, *halls.members_of(self.halloffame, scorer)]
            drifted = any(has_drifted(each, np.arange(len(each)), scorer) for each in pools)
        else:
            # The best may not use what has changed. The first is the oldest, the largest uses most.
            witnesses = [pool.best(1)[0], 0, pool.sizes(scorer.pset).argmax()]
            drifted = has_drifted(pool, np.unique(np.array(witnesses)), scorer)
        if drifted:
            with self._budget:
                self._invalidate()

    def _current(self, spend: Spend) -> Snapshot:
        """Return the last generation, with whatever has changed in it scored again."""
        now, loop, hall = self._now, self._loop, self.halloffame
        if now.change < Change.MEMBERS:
            return now
        if self._rescored is not None:
            return self._rescored
        if now.change is Change.PROBLEM:
            loop.renew()
            loop.forget()
        state = loop.rescored(now.state, now.generation, spend)
        pool = loop.reported(state)
        top, champion = _top(pool, pool.wvalues[:, 0])
        if now.change is Change.PROBLEM:
            now = now._replace(best=top, champion=champion, next_contest=0)
        else:
            now = _with_record(now, top, champion)
        is_kept = hall is not None and not self._is_stochastic
        is_stale = is_kept and now.change is Change.PROBLEM
        famous = halls.rescored_members(hall, loop.scorer) if is_stale else []
        with self._budget:
            for members in famous:
                halls.refill(hall, members)
            if is_kept:
                halls.update(hall, pool)
            self._rescored = now = now._replace(state=state, change=Change.NOTHING)
        return now

    def _has_reached(self, target: float, now: Snapshot) -> bool:
        bar = target * self._weight
        if now.champion is None:
            return now.best >= bar
        fitness = now.champion.fitness
        # A deep copy may lack the attributes that hold a violation, and then stands for none.
        goals = copy.copy(fitness), copy.deepcopy(fitness)
        for goal in goals:
            goal.wvalues = (bar, *fitness.wvalues[1:])
        return fitness.valid and not any(fitness < goal for goal in goals)

    def _reason_to_stop(self, ngen: int | None, last_step: float) -> str | None:
        now = self._now
        if self.target is not None and self._has_reached(self.target, now):
            if now.change is not Change.PROBLEM:
                return "target"
            if self._has_reached(self.target, self._current(self.spend)):
                return "target"
        if ngen is not None and now.generation >= ngen:
            return "ngen"
        if self.patience is not None and now.generation - now.improved_at >= self.patience:
            return "patience"
        # A generation counts as at least one, or a run that varies nothing would never end.
        self._budget.work = max(now.n_evals, now.generation)
        return self._budget.reason_to_stop(last_step)

    def _evolve(self, ngen: int | None, saved: Checkpoint | None) -> str:
        step_time = next_save = 0.0
        with self._budget.progress_bar(ngen, self.progress, self.verbose):
            while True:
                if saved is not None and self.seconds >= next_save:
                    began = self.seconds
                    saved.write(self._before_callback or self._now)
                    next_save = began + (self.seconds - began) / _CHECKPOINT_SHARE
                self._budget.show(self.generation, self._now.best / self._weight)
                began = self.seconds
                if reason := self._reason_to_stop(ngen, step_time):
                    return reason
                count = self._loop.stride - self.generation % self._loop.stride
                count = count if ngen is None else min(count, ngen - self.generation)
                self._reserved = 0
                now = self._current(self.spend)
                # As many will probably have to be scored again before they can be returned.
                self._reserved = self._spent
                state = self._loop.advance(now.state, self.generation, count, self.spend)
                self._finish(now, state, count)
                step_time = self.seconds - began
                if self._review():
                    return "callback"

    def _begin(self, pools: list[Pool], saved: Checkpoint | None) -> bool:
        """Resume, or score the first generation. Return whether to stop at once."""
        scorer, hall = self._loop.scorer, self.halloffame
        if saved is not None and (resumed := saved.read()):
            self._now, operators = resumed._replace(pending=()), self._loop.operators()
            if resumed.pending:
                self._review()
                saved.check_operators(excused=self._loop.replaced_since(operators))
            if "evaluate" in resumed.pending:
                self._invalidate()
            return False
        if scorer.evaluators and not self._is_stochastic:  # which are scored again anyway
            if not are_current(pools, scorer):
                pools = [pool.invalidated() for pool in pools]
            if not are_current(halls.members_of(hall, scorer), scorer):
                (famous,) = halls.rescored_members(hall, scorer)
                with self._budget:
                    halls.refill(hall, famous)
        self._finish(self._now, self._loop.start(pools, self.spend), 1)
        return self._review()

    def _conclude(self, saved: Checkpoint | None) -> None:
        """Save, and only then do what a run that went on would not have done."""
        if self._can_drift and self.callback is not None and self._now.change < Change.PROBLEM:
            self._notice_drift(everyone=True)
        if saved is not None:
            saved.write(self._before_callback or self._now)
        self._now = now = self._current(lambda _: self._budget.check_interrupt())
        if not self._is_stochastic:
            return
        loop, hall = self._loop, self.halloffame
        if hall is not None:
            pool = loop.reported(now.state)
            winners, _ = halls.hold_contest(hall, pool, loop.scorer, now.n_evals, is_last=True)
            with self._budget:
                halls.refill(hall, winners)
        state = loop.without_luck(now.state, now.n_evals)
        with self._budget:
            self._now = now._replace(state=state)

    def drive(self, loop: Loop, populations: Sequence[list[Any]], ngen: int | None) -> State | None:
        """Run `loop`, and return its last state, or None if the first was never complete.

        However the run ends, the `populations` are left with the last complete generation.
        """
        limits = (self.max_time, self.max_evals, self.target, self.patience, self.callback)
        if ngen is not None:
            whole_number("ngen", ngen, 0, 2**62)
        elif all(limit is None for limit in limits):
            raise ValueError("ngen=None needs max_time, max_evals, target, patience or callback")
        self._loop, scorer = loop, loop.scorer
        pools = [_first_pool(population, scorer) for population in populations]
        model = first_of(pools[0])
        self._weight = model.fitness.weights[0]
        self._is_stochastic = scorer.is_stochastic(model)
        if self._is_stochastic and loop.memory is not None:
            raise ValueError(
                "cache=True would keep each program's first score, which is a matter of luck under "
                "rescore=True, a random order or a random function"
            )
        self._can_drift = not self._is_stochastic and scorer.runs_users_code(model)
        self._model, self._code = model, scorer.compiled_code(model) if self._can_drift else None
        saved = None if self.checkpoint is None else Checkpoint(self, loop, pools, self._budget)
        try:
            self.logbook.stop_reason = "interrupt"
            try:
                with contextlib.suppress(KeyboardInterrupt), self._budget.watching():
                    stop = self._begin(pools, saved)
                    del pools
                    self.logbook.stop_reason = "callback" if stop else self._evolve(ngen, saved)
            except _OutOfEvaluations:
                self.logbook.stop_reason = "max_evals"
            if self.generation < 0:
                return None
            try:
                with self._budget.watching():
                    self._conclude(saved)
            except KeyboardInterrupt:
                self.logbook.stop_reason = "interrupt"
            return self._now.state
        finally:
            if self.generation >= 0:
                loop.leave(self._now.state, populations)


def _top(pool: Pool, first: np.ndarray) -> tuple[float, Any]:
    """Return the best's weighted first objective, and a copy of it if its order is its own."""
    if not pool.has_own_order:
        return float(first.max()), None
    best = pool.best(1)
    return float(first[best[0]]), pool.take(best).individuals()[0]


def _with_record(now: Snapshot, top: float, champion: Any) -> Snapshot:
    """Take note of this generation's best, if it is the best so far."""
    if champion is None:
        is_record = top > now.best
    else:
        is_record = now.champion is None or now.champion.fitness < champion.fitness
    if not is_record:
        return now
    return now._replace(best=top, champion=champion, improved_at=now.generation)


def _first_pool(population: list[Any], scorer: ToolboxScorer) -> Pool:
    checked_population(population)
    if scorer.evaluator:
        scorer.evaluator.check_fitness(population[0].fitness)
    return pool_of(population, scorer.clone)
