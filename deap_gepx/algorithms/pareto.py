"""Pareto-GP (Smits and Kotanchek, 2005)."""

import copy
import itertools
from typing import Any

import numpy as np
from deap import base, tools

from deap_gepx._checks import whole_number
from deap_gepx._jit.randomness import seed_from
from deap_gepx.algorithms.budget import Spend
from deap_gepx.algorithms.contests import aside, contest, n_draws
from deap_gepx.algorithms.control import Run
from deap_gepx.algorithms.loop import DEFAULT_CROSSOVERS, DEFAULT_MUTATIONS, Loop, Rates, State
from deap_gepx.algorithms.pools import ListPool, Pool, copied
from deap_gepx.genomes.genome import Individual, Pset
from deap_gepx.operators.order import has_own_dominance, undominated
from deap_gepx.operators.pareto import best_first, crowding, pareto_ranks

# For each member of the archive, this many of the population enter its last contest.
_CHALLENGERS = 3


def _with_objectives(fitness: base.Fitness, wvalues: list[float]) -> base.Fitness:
    """Return a copy of a fitness, with the size as a further objective if it has been added."""
    extended = copy.copy(fitness)
    if fitness.valid and len(wvalues) > len(fitness.weights):
        extended.weights, extended.wvalues = (*fitness.weights, -1.0), tuple(wvalues)
    return extended


def _places(pool: ListPool) -> np.ndarray:
    """Return how many steps of the fitness's own order each member is behind the best."""
    ranked, places = pool.ranked(), np.empty(len(pool))
    fitnesses = [each.fitness for each in pool.individuals(ranked)]
    places[ranked] = np.cumsum([0, *(b < a for a, b in itertools.pairwise(fitnesses))])
    return np.where(pool.wvalues[:, 0] > -np.inf, places, np.inf)


def _objectives(pool: Pool, pset: Pset) -> np.ndarray:
    wvalues = pool.wvalues
    return wvalues if wvalues.shape[1] > 1 else np.column_stack([wvalues, -pool.sizes(pset)])


def front_of(pool: Pool, limit: int, pset: Pset) -> np.ndarray:
    """Return the positions of at most `limit` non-dominated individuals, best first."""
    objectives = _objectives(pool, pset)
    if isinstance(pool, ListPool) and has_own_dominance(pool.members[0].fitness):
        fitnesses = [each.fitness for each in pool.members]
        front = undominated(list(map(_with_objectives, fitnesses, objectives.tolist())))
    else:
        if isinstance(pool, ListPool) and pool.has_own_order and len(pool.weights) == 1:
            objectives[:, 0] = -_places(pool)
        front = np.flatnonzero(pareto_ranks(objectives) == 0)
    front = front[best_first(objectives[front])]
    # Of equals the first stays, and newcomers come first, so that the archive can drift.
    front = front[np.append(True, (objectives[front[1:]] != objectives[front[:-1]]).any(axis=1))]
    if len(front) > limit:
        distances = crowding(objectives[front], np.zeros(len(front), np.int64))
        front = front[np.sort(np.argsort(-distances, kind="stable")[:limit])]
    if isinstance(pool, ListPool) and pool.has_own_order:
        front = front[ListPool(pool.individuals(front), pool.clone).ranked()]
    return front


class ParetoLoop(Loop):
    result = "archive"

    def __init__(self, toolbox: base.Toolbox, archive_size: int = 100, **options: Any) -> None:
        super().__init__(toolbox, **options)
        self.archive_size = whole_number("archive_size", archive_size, 1)

    def settings(self) -> dict[str, Any]:
        return {**super().settings(), "archive_size": self.archive_size}

    def _front(self, candidates: Pool) -> Pool:
        return candidates.take(front_of(candidates, self.archive_size, self.scorer.pset))

    def _state(self, population: Pool, candidates: Pool) -> State:
        return State({"population": population, "archive": self._front(candidates)})

    def start(self, pools: list[Pool], spend: Spend) -> State:
        population = self.scored(pools[0], spend)
        return self._state(population, population)

    def advance(self, state: State, generation: int, count: int, spend: Spend) -> State:
        population, archive = state.pools["population"], state.pools["archive"]
        n, n_archived = len(population), len(population) // 2
        drawn = np.random.default_rng(seed_from(None)).integers(len(archive), size=n_archived)
        source, chosen = population.select(self.select, n - n_archived, drawn[:0])
        # Neighbours mate, so each member of the population is followed by one of the archive.
        order = np.empty(n, np.int64)
        order[::2], order[1::2] = chosen, len(source) + drawn
        offspring = self.offspring(source.joined(archive), order, 0, spend)
        offspring = self.polished(offspring, generation + 1, spend)
        rescored = self.scored(copied(archive), spend)
        return self._state(offspring, offspring.joined(rescored))

    def rescored(self, state: State, generation: int, spend: Spend) -> State:
        pools = super().rescored(state, generation, spend).pools
        # Under another problem, members of the population may belong in the archive.
        is_new_problem = not state.pools["population"].is_scored.all()
        population, archive = pools["population"], pools["archive"]
        return self._state(population, population.joined(archive) if is_new_problem else archive)

    def without_luck(self, state: State, n_evals: int) -> State:
        population, archive = state.pools["population"], state.pools["archive"]
        # The next fronts hold those whom a lucky draw has just pushed out.
        ranks = pareto_ranks(_objectives(population, self.scorer.pset))
        challengers = np.argsort(ranks, kind="stable")[: _CHALLENGERS * len(archive)]
        entrants = population.take(challengers).joined(archive)
        count = n_draws(n_evals, len(entrants) + len(archive), is_last=True)
        with aside(population, "archive"):
            return self._state(population, contest(entrants, self._front, self.scorer, count))


def eaPareto(
    population: list[Individual],
    toolbox: base.Toolbox,
    ngen: int | None,
    *,
    mutations: Rates = DEFAULT_MUTATIONS,
    crossovers: Rates = DEFAULT_CROSSOVERS,
    archive_size: int = 100,
    rescore: bool = False,
    cache: bool = False,
    **control: Any,
) -> tuple[list[Individual], tools.Logbook]:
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
    loop = ParetoLoop(
        toolbox,
        archive_size,
        mutations=mutations,
        crossovers=crossovers,
        rescore=rescore,
        cache=cache,
    )
    run = Run(**control)
    state = run.drive(loop, [population], ngen)
    return (state.pools["archive"].individuals() if state else []), run.logbook
