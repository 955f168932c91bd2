"""Run control, written once for all our loops: the log, the reasons to stop and checkpoints."""

import contextlib
import copy
import dataclasses
import importlib.util
import math
import os
import random
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from deap import base, tools

from deap_gepx._checks import WORST, is_number, whole_number
from deap_gepx.algorithms.checkpoint import Checkpoint, Snapshot
from deap_gepx.algorithms.hall import update_hall
from deap_gepx.algorithms.loop import Loop, State
from deap_gepx.algorithms.pools import Pool, pool_of
from deap_gepx.evaluation.evaluator import evaluator_in

_FIELDS = ["gen", "nevals", "best", "median", "size", "invalid"]
# Checkpoints take at most about this share of a run's time.
_CHECKPOINT_SHARE = 0.05


class _OutOfEvaluations(Exception):
    pass


@dataclasses.dataclass(kw_only=True)
class Run:
    """A run in progress. Its fields are the run control options of every loop.

    A callback is given this object, and can read `generation`, `n_evals`, `seconds`, `best`,
    `population` and `logbook`.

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
        Score no more individuals than this, though always the first population.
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
        for name in ("max_time", "max_evals", "patience", "target"):
            value = getattr(self, name)
            if value is not None and not (
                is_number(value) and value >= (-math.inf if name == "target" else 0)
            ):
                raise ValueError(
                    f"{name}={value!r} must be a number{'' if name == 'target' else ', at least 0'}"
                )
        self._started = time.perf_counter()
        self.logbook = tools.Logbook()
        self.logbook.header = list(
            dict.fromkeys(_FIELDS + (self.stats.fields if self.stats else []))
        )
        if isinstance(self.stats, tools.MultiStatistics):
            for name, chapter in self.stats.items():
                self.logbook.chapters[name].header = list(chapter.fields)
        # The last complete generation. An interrupted one is forgotten.
        self._now = Snapshot(State({}))
        self._spent = 0
        self._interrupts = _Interrupts()

    @property
    def generation(self) -> int:
        return self._now.generation

    @property
    def n_evals(self) -> int:
        return self._now.n_evals

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._started

    @property
    def population(self) -> list[Any]:
        return self._loop.reported(self._now.state).individuals()

    @property
    def best(self) -> Any:
        pool = self._loop.reported(self._now.state)
        return pool.individuals(pool.best(1))[0]

    def spend(self, n_evals: int) -> None:
        """Count evaluations that are about to be made, or end the run if they are too many."""
        total = self.n_evals + self._spent + n_evals
        if self.max_evals is not None and self.generation >= 0 and total > self.max_evals:
            raise _OutOfEvaluations
        self._spent += n_evals

    def _finish(self, state: State, n_generations: int) -> None:
        pool, before = self._loop.reported(state), self._now
        weight = pool.weights[0]
        first = pool.wvalues[:, 0]
        top, middle = (
            float(first.max()),
            np.partition(first, [(len(first) - 1) // 2, len(first) // 2]),
        )
        record = {
            "gen": before.generation + n_generations,
            "nevals": self._spent,
            "best": top / weight,
            "median": float(middle[(len(first) - 1) // 2] + middle[len(first) // 2]) / 2 / weight,
            "size": float(pool.sizes.sum()) / len(first),
            "invalid": np.count_nonzero(first < -0.999 * WORST * abs(weight)) / len(first),
        }
        if self.stats is not None:
            record.update(self.stats.compile(pool.individuals()))
        with self._interrupts:
            if self.halloffame is not None:
                update_hall(self.halloffame, pool)
            self.logbook.record(**record)
            generation = before.generation + n_generations
            self._now = Snapshot(
                state,
                generation,
                before.n_evals + self._spent,
                max(top, before.best),
                generation if top > before.best else before.improved_at,
                (random.getstate(), np.random.get_state()) if self.checkpoint is not None else None,
            )
            self._spent = 0
        if self.verbose:
            print(self.logbook.stream)

    def _reason_to_stop(self, ngen: int | None, last_step: float) -> str | None:
        now = self._now
        weight = self._loop.reported(now.state).weights[0]
        if self.target is not None and now.best >= self.target * weight:
            return "target"
        if ngen is not None and now.generation >= ngen:
            return "ngen"
        if self.patience is not None and now.generation - now.improved_at >= self.patience:
            return "patience"
        # A generation counts as at least one, or a run that varies nothing would never end.
        if self.max_evals is not None and max(now.n_evals, now.generation) >= self.max_evals:
            return "max_evals"
        if self.max_time is not None and self.seconds + last_step >= self.max_time:
            return "max_time"
        return None

    def _evolve(self, ngen: int | None, saved: Checkpoint | None) -> str:
        step_time = next_save = 0.0
        with _progress_bar(ngen, self.progress, self.verbose) as show:
            while True:
                if saved is not None and self.seconds >= next_save:
                    began = self.seconds
                    saved.write(self._now, self.logbook, self.halloffame)
                    next_save = began + (self.seconds - began) / _CHECKPOINT_SHARE
                show(
                    self.generation,
                    self._now.best / self._loop.reported(self._now.state).weights[0],
                )
                began = self.seconds
                if reason := self._reason_to_stop(ngen, step_time):
                    return reason
                count = self._loop.stride - self.generation % self._loop.stride
                count = count if ngen is None else min(count, ngen - self.generation)
                self._finish(
                    self._loop.advance(self._now.state, self.generation, count, self.spend), count
                )
                step_time = self.seconds - began
                if self.callback is not None and self.callback(self):
                    return "callback"

    def drive(self, loop: Loop, populations: Sequence[list[Any]], ngen: int | None) -> State | None:
        """Run `loop`, and return its last state, or None if the first was never complete."""
        limits = (self.max_time, self.max_evals, self.target, self.patience, self.callback)
        if ngen is not None:
            whole_number("ngen", ngen, 0, 2**62)
        elif all(limit is None for limit in limits):
            raise ValueError("ngen=None needs max_time, max_evals, target, patience or callback")
        self._loop, toolbox = loop, loop.toolbox
        pools = [_first_pool(population, toolbox) for population in populations]
        saved = None
        if self.checkpoint is not None:
            saved = Checkpoint(self.checkpoint, loop, pools, self.stats, self.halloffame)
        resumed = saved and saved.read(self.logbook, self.halloffame)
        try:
            with self._interrupts.watching():
                if resumed:
                    self._now = resumed
                else:
                    self._finish(loop.start(pools, self.spend), 1)
                del pools
                stopped = not resumed and self.callback is not None and self.callback(self)
                reason = "callback" if stopped else self._evolve(ngen, saved)
        except _OutOfEvaluations:
            reason = "max_evals"
        except KeyboardInterrupt:
            reason = "interrupt"
        self.logbook.stop_reason = reason
        if self.generation < 0:
            return None
        if saved is not None:
            saved.write(self._now, self.logbook, self.halloffame)
        return self._now.state


def _first_pool(population: list[Any], toolbox: Any) -> Pool:
    if not isinstance(population, list):
        raise TypeError(f"the population must be a list, not a {type(population).__name__}")
    if not population:
        raise ValueError("the population is empty")
    if not isinstance(getattr(population[0], "fitness", None), base.Fitness):
        raise TypeError("individuals need a fitness: make their class with creator.create")
    if evaluator := evaluator_in(toolbox.evaluate):
        evaluator.check_fitness(population[0].fitness)
    return pool_of(population, getattr(toolbox, "clone", copy.deepcopy))


class _Interrupts:
    """Holds Ctrl-C back in a `with` block, so that the hall, the log and the state stay in step."""

    _holding = _pressed = False

    def _handle(self, *_: Any) -> None:
        self._pressed = True
        if not self._holding:
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        is_main = threading.current_thread() is threading.main_thread()
        if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        signal.signal(signal.SIGINT, self._handle)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def __enter__(self) -> None:
        self._holding = True

    def __exit__(self, *_: Any) -> None:
        self._holding = False
        if self._pressed:
            raise KeyboardInterrupt


@contextlib.contextmanager
def _progress_bar(
    total: int | None, wanted: bool | None, verbose: bool
) -> Iterator[Callable[[int, float], None]]:
    in_notebook = "ipykernel" in sys.modules
    if not (not verbose and (in_notebook or sys.stderr.isatty()) if wanted is None else wanted):
        yield lambda generation, best: None
        return
    has_widgets = in_notebook and importlib.util.find_spec("ipywidgets") is not None
    tqdm = importlib.import_module("tqdm.auto" if has_widgets else "tqdm").tqdm
    with tqdm(total=total, unit="gen", delay=0 if wanted else 0.5) as bar:

        def show(generation: int, best: float) -> None:
            bar.set_postfix_str(f"best={best:.6g}", refresh=False)
            bar.update(generation - bar.n)

        yield show
