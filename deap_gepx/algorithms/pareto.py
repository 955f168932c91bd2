"""Pareto-GP (Smits and Kotanchek, 2005)."""

from typing import Any

import numpy as np

from deap_gepx._checks import whole_number
from deap_gepx._jit.randomness import seed_from
from deap_gepx.algorithms.gep import run_in_place
from deap_gepx.algorithms.loop import (
    DEFAULT_CROSSOVERS,
    DEFAULT_MUTATIONS,
    Loop,
    Rates,
    Spend,
    State,
)
from deap_gepx.algorithms.pools import Pool
from deap_gepx.operators.pareto import best_first, crowding, pareto_ranks


def _objectives(pool: Pool) -> np.ndarray:
    wvalues = pool.wvalues
    return wvalues if wvalues.shape[1] > 1 else np.column_stack([wvalues, -pool.sizes])


def front_of(pool: Pool, limit: int) -> np.ndarray:
    """Return the positions of at most `limit` non-dominated individuals, best first."""
    objectives = _objectives(pool)
    front = np.flatnonzero(pareto_ranks(objectives) == 0)
    front = front[best_first(objectives[front])]
    # Of equals the first stays, and newcomers come first, so that the archive can drift.
    front = front[np.append(True, (objectives[front[1:]] != objectives[front[:-1]]).any(axis=1))]
    if len(front) > limit:
        distances = crowding(objectives[front], np.zeros(len(front), np.int64))
        front = front[np.sort(np.argsort(-distances, kind="stable")[:limit])]
    return front


class ParetoLoop(Loop):
    def __init__(
        self,
        toolbox: Any,
        mutations: Rates = DEFAULT_MUTATIONS,
        crossovers: Rates = DEFAULT_CROSSOVERS,
        archive_size: int = 100,
    ) -> None:
        super().__init__(toolbox, mutations, crossovers)
        self.archive_size = whole_number("archive_size", archive_size, 1)

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "archive_size": self.archive_size}

    def _state(self, population: Pool, candidates: Pool) -> State:
        archive = candidates.take(front_of(candidates, self.archive_size))
        return State({"population": population, "archive": archive})

    def start(self, pools: list[Pool], spend: Spend) -> State:
        population = self.scored(pools[0], spend)
        return self._state(population, population)

    def advance(self, state: State, generation: int, count: int, spend: Spend) -> State:
        population, archive = state.pools["population"], state.pools["archive"]
        n, n_archived = len(population), len(population) // 2
        drawn = np.random.default_rng(seed_from(None)).integers(len(archive), size=n_archived)
        source, chosen = population.select(self.toolbox.select, n - n_archived, drawn[:0])
        # Neighbours mate, so each member of the population is followed by one of the archive.
        order = np.empty(n, np.int64)
        order[::2], order[1::2] = chosen, len(source) + drawn
        offspring = self.offspring(source.joined(archive), order, 0, spend)
        offspring = self.polished(offspring, generation + 1, spend)
        rescored = self.scored(archive.take(np.arange(len(archive))), spend)
        return self._state(offspring, offspring.joined(rescored))

    def reported(self, state: State) -> Pool:
        return state.pools["archive"]


def eaPareto(
    population: list[Any],
    toolbox: Any,
    ngen: int | None,
    *,
    mutations: Rates = DEFAULT_MUTATIONS,
    crossovers: Rates = DEFAULT_CROSSOVERS,
    archive_size: int = 100,
    **control: Any,
) -> tuple[list[Any], Any]:
    """Evolve the trade-off of error against complexity.

    An archive holds the non-dominated individuals. Each generation pairs its members, drawn
    uniformly, with members of the population, drawn by ``toolbox.select``. The objectives are the
    fitness's, such as ``rubrics=("mse", "complexity")``; if it has only one, the expressed size is
    the second. The other arguments are those of `eaGEP`. The log describes the archive.

    Returns
    -------
    archive : list
        At most `archive_size` individuals, the best on the first objective first.
    logbook : deap.tools.Logbook
    """
    loop = ParetoLoop(toolbox, mutations, crossovers, archive_size)
    state, logbook = run_in_place(loop, population, ngen, control)
    return (state.pools["archive"].individuals() if state else []), logbook
