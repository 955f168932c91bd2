"""Islands: populations that evolve apart and now and then pass their best along a ring."""

import contextlib
import functools
import random
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any

from deap_gepx._checks import whole_number
from deap_gepx._jit.randomness import Rng, seed_from, undisturbed
from deap_gepx.algorithms.budget import Spend
from deap_gepx.algorithms.control import Run
from deap_gepx.algorithms.dask_loops import has_workers_here, paused, running_loops, uses_dask
from deap_gepx.algorithms.gep import GepLoop, eaGEP
from deap_gepx.algorithms.loop import Loop, State
from deap_gepx.algorithms.memory import Memory, Result
from deap_gepx.algorithms.messy import MessyLoop, eaMessy
from deap_gepx.algorithms.pareto import ParetoLoop, eaPareto
from deap_gepx.algorithms.pools import Pool
from deap_gepx.algorithms.workers import Workers
from deap_gepx.primitives.portable import dumps

_LOOPS: dict[Any, Any] = {eaGEP: GepLoop, eaPareto: ParetoLoop, eaMessy: MessyLoop}


def _rivals(loop: Loop, state: State) -> list[Any]:
    """Return the event loops that must pause, or they would take an island's random numbers."""
    loops = running_loops()
    if not loops or not loop.draws_globally(state):
        return []
    steps = [*loop.operators().values(), loop.toolbox.map]
    return [] if any(map(uses_dask, steps)) else loops


def _evolve(
    make_loop: Callable[[], Loop], state: State, known: Memory | None, generation: int, count: int,
    seed: int,
) -> tuple[State, int, dict[str, Result]]:  # fmt: skip
    """Start an island, or take it `count` generations on. Return it, its evaluations and its news.

    With a `count` of 0, score those who have lost their fitness.
    """
    loop, counts = make_loop(), list[int]()
    rivals, loop.memory = _rivals(loop, state), None if known is None else Memory(known)
    for done in range(generation, generation + max(count, 1)):
        # A seed for each generation makes a run independent of where it is interrupted.
        own_seed = random.Random(f"{seed} {done}" + " again" * (count == 0)).getrandbits(63)
        with paused(rivals), undisturbed(own_seed):
            if count == 0:
                state = loop.rescored(state, done, counts.append)
            elif done < 0:
                state = loop.start([state.pools["population"]], counts.append)
            else:
                state = loop.advance(state, done, 1, counts.append)
    news = {key: each for key, each in (loop.memory or {}).items() if key not in (known or ())}
    return state, sum(counts), news


@contextlib.contextmanager
def _naming_the_unpicklable(toolbox: Any, executor: Any) -> Iterator[None]:
    try:
        yield
    except Exception:
        for alias, function in vars(toolbox).items() if hasattr(executor, "submit") else ():
            try:
                dumps(function)
            except Exception as error:
                raise TypeError(
                    f"toolbox.{alias} cannot be pickled for the executor ({error}): unregister "
                    "it, or have it open any pool, lock, file or connection when it is called"
                ) from error
        raise


class IslandLoop(Loop):
    def __init__(
        self, inner: Loop, workers: Workers, n_islands: int, interval: int, migrants: int, seed: int
    ) -> None:
        self.inner, self.workers, self.n_islands, self.seed = inner, workers, n_islands, seed
        self.toolbox, self.aliases, self.scorer = inner.toolbox, inner.aliases, inner.scorer
        self.memory = inner.memory
        self.stride, self.migrants = whole_number("interval", interval, 1), migrants

    def settings(self) -> dict[str, Any]:
        own = {"island loop": type(self.inner).__name__, "interval between migrations": self.stride}
        return {**self.inner.settings(), **own, "migrants": self.migrants}

    def islands(self, state: State) -> list[State]:
        islands: list[State] = [State({}) for _ in range(self.n_islands)]
        for name, pool in state.pools.items():
            number, _, part = name.partition(" ")
            if part:
                islands[int(number)].pools[part] = pool
        return islands

    def _whole(self, islands: list[State], seed: int) -> State:
        pools = _numbered(island.pools for island in islands)
        return State({**pools, "everyone": _joined(list(map(self.inner.reported, islands)))}, seed)

    def _evolved(
        self, islands: list[State], generation: int, count: int, seed: int, spend: Spend
    ) -> State:
        # An executor's own threads draw from the global generator, at moments of their own.
        seeds = random.Random(seed)
        # The most that they could use is asked for first, as a worker cannot be stopped halfway.
        pools = [pool for each in islands for pool in each.pools.values()]
        if count:
            bound = sum(map(len, pools)) * count * (1 + len(self.inner.scheduled))
        else:
            bound = sum(int((~pool.is_scored).sum()) for pool in pools)
        spend(bound)
        jobs = [(each, self.memory, generation, count) for each in islands]
        results = self.workers.run_islands(_evolve, jobs, seeds)
        for _, _, news in results:
            if self.memory is not None:
                self.memory.update(news)
        spend(sum(n_evals for _, n_evals, _ in results) - bound)
        return self._whole([island for island, _, _ in results], seed)

    def start(self, pools: list[Pool], spend: Spend) -> State:
        whole_number("migrants", self.migrants, 0, min(map(len, pools)) - 1)
        islands = [State({"population": pool}) for pool in pools]
        return self._evolved(islands, -1, 1, self.seed, spend)

    def advance(self, state: State, generation: int, count: int, spend: Spend) -> State:
        islands = self.islands(state)
        if generation and generation % self.stride == 0 and self.migrants and self.n_islands > 1:
            sources = [self.inner.reported(island) for island in islands]
            leaving = [pool.take(pool.best(min(self.migrants, len(pool)))) for pool in sources]
            for number, (pools, _) in enumerate(islands):
                pools["population"] = self.inner.admitted(pools["population"], leaving[number - 1])
        return self._evolved(islands, generation, count, state.seed, spend)

    def reported(self, state: State) -> Pool:
        return state.pools["everyone"]

    def shown(self, state: State) -> dict[str, Pool]:
        return _numbered(map(self.inner.shown, self.islands(state)))

    def revised(self, state: State, groups: dict[str, list[Any]]) -> State:
        islands = self.islands(state)
        for number, island in enumerate(islands):
            own = {name: groups[f"{number} {name}"] for name in self.inner.shown(island)}
            islands[number] = self.inner.revised(island, own)
        return self._whole(islands, state.seed)

    def invalidated(self, state: State, spared: Container[str] = ()) -> State:
        return self._whole(self.islands(super().invalidated(state, spared)), state.seed)

    def renew(self) -> None:
        self.inner.renew()
        self.scorer = self.inner.scorer
        self.workers.share()

    def rescored(self, state: State, generation: int, spend: Spend) -> State:
        return self._evolved(self.islands(state), generation, 0, state.seed, spend)

    def without_luck(self, state: State, n_evals: int) -> State:
        share = n_evals // self.n_islands
        islands = [self.inner.without_luck(each, share) for each in self.islands(state)]
        return self._whole(islands, state.seed)

    def leave(self, state: State, populations: Sequence[list[Any]]) -> None:
        for population, island in zip(populations, self.islands(state)):
            self.inner.leave(island, [population])


def _numbered(islands: Iterable[dict[str, Pool]]) -> dict[str, Pool]:
    return {f"{k} {name}": pool for k, pools in enumerate(islands) for name, pool in pools.items()}


def _joined(pools: list[Pool]) -> Pool:
    """Join pools by halves, which copies each individual only a few times."""
    half = len(pools) // 2
    return _joined(pools[:half]).joined(_joined(pools[half:])) if half else pools[0]


def eaIslands(
    populations: Sequence[list[Any]],
    toolbox: Any,
    ngen: int | None,
    *,
    executor: Any = None,
    loop: Callable[..., Any] = eaGEP,
    interval: int = 10,
    migrants: int = 1,
    rng: Rng = None,
    **options: Any,
) -> tuple[Sequence[list[Any]], Any]:
    """Run one of our loops on several populations, with ring migration.

    A seed gives the same result here, on a pool and on a cluster. Run control acts between
    migrations, on all islands together: the log has one record per `interval` generations.

    Parameters
    ----------
    populations : list of lists
        Each is updated in place.
    executor : concurrent.futures.Executor or dask.distributed.Client, optional
        Where islands run. The toolbox, with its data, is sent to each worker once.
    loop : eaGEP, eaPareto or eaMessy
    interval : int
        Generations between migrations.
    migrants : int
        How many of an island's best replace the worst of the next.
    rng : int, random.Random or numpy.random.Generator, optional
        The source of the islands' seeds. A Dask client draws from the `random` module in the
        background, so beside one this is more reliable than ``random.seed``. It is required
        if the workers are threads of this process.
    **options
        The options of `loop`, and run control as in `eaGEP`.

    Returns
    -------
    populations : list of lists
        Under `eaPareto`, each island's archive instead.
    logbook : deap.tools.Logbook
    """
    if loop not in _LOOPS:
        raise ValueError(f"loop={loop!r} must be gx.eaGEP, gx.eaPareto or gx.eaMessy")
    if not len(populations) or any(hasattr(population, "fitness") for population in populations):
        raise TypeError("populations must be a list of populations")
    if rng is None and has_workers_here(executor):
        raise ValueError(
            "Dask workers that are threads of this process (processes=False) keep drawing from "
            "the random module, so random.seed cannot repeat a run: pass rng= and make the "
            "populations before the cluster, or use processes=True"
        )
    run = Run(**{name: options.pop(name) for name in Run.__dataclass_fields__ if name in options})
    make_loop, seed = functools.partial(_LOOPS[loop], toolbox, **options), seed_from(rng)
    with _naming_the_unpicklable(toolbox, executor):
        workers = Workers(executor, make_loop, vars(toolbox).values())
    with workers:
        islands = IslandLoop(make_loop(), workers, len(populations), interval, migrants, seed)
        state = run.drive(islands, populations, ngen)
    if state is not None and loop is eaPareto:
        populations = [island.pools["archive"].individuals() for island in islands.islands(state)]
    return populations, run.logbook
