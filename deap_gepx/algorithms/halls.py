"""Keep a hall of fame: offer it only those who could enter, and only with scores that are true."""

import copy

import numpy as np
from deap import tools

from deap_gepx._jit.randomness import undisturbed
from deap_gepx.algorithms.audit import scored_again
from deap_gepx.algorithms.contests import SHARE, aside, contest, n_draws
from deap_gepx.algorithms.pools import ArrayPool, ListPool, Pool, pool_of
from deap_gepx.algorithms.toolbox_scorer import ToolboxScorer
from deap_gepx.genomes.genome import Individual
from deap_gepx.operators.pareto import best_first, pareto_ranks
from deap_gepx.operators.selection import weighted_values

# The fewest of a population who enter a contest, since its very best was probably just lucky.
_CHALLENGERS = 8


def _keeps_members(hall: tools.HallOfFame) -> bool:
    """DEAP's loops take anything with an `update`, but only a real hall can be put right."""
    return hasattr(hall, "clear") and hasattr(hall, "__iter__")


def members_of(hall: tools.HallOfFame, scorer: ToolboxScorer) -> list[Pool]:
    """Return copies of the members as one pool, or no pool if there are none."""
    members = list(hall) if _keeps_members(hall) else []
    return [pool_of(members, scorer.clone)] if members else []


def _usable(pool: Pool) -> np.ndarray:
    return np.flatnonzero(pool.wvalues[:, 0] > -np.inf)  # a NaN would stay in the hall for good


def refill(hall: tools.HallOfFame, pool: Pool) -> None:
    if _keeps_members(hall):
        hall.clear()
    if len(pool):
        hall.update(pool.individuals(_usable(pool)))


def restore(hall: tools.HallOfFame, members: list[Individual]) -> None:
    hall.clear()
    for individual in reversed(members):  # `insert` puts a newcomer before its equals
        hall.insert(individual)


def rescored_members(hall: tools.HallOfFame, scorer: ToolboxScorer) -> list[Pool]:
    with undisturbed():
        return [scored_again(members, scorer) for members in members_of(hall, scorer)]


def hold_contest(
    hall: tools.HallOfFame, pool: Pool, scorer: ToolboxScorer, n_evals: int, is_last: bool = False
) -> tuple[Pool, int]:
    """Return who should be in the hall, and the count of evaluations at which to ask again."""

    def choose(entrants: Pool) -> Pool:
        if not _keeps_members(hall):
            return entrants
        trial = copy.copy(hall)
        for name, value in vars(hall).items():
            if isinstance(value, list | dict | set):
                setattr(trial, name, copy.copy(value))
        refill(trial, entrants)
        return ListPool(list(trial), scorer.clone)

    size = getattr(hall, "maxsize", None)
    if size is None:
        ranks = pareto_ranks(pool.wvalues)
        size, ranked = int(np.count_nonzero(ranks == 0)), np.argsort(ranks, kind="stable")
    else:
        ranked = pool.ranked()
    entrants = pool.take(ranked[: max(size, _CHALLENGERS)])
    for members in members_of(hall, scorer):
        entrants = members.joined(entrants)
    n_means = len(entrants) + min(size, len(entrants))
    count = n_draws(n_evals, n_means, is_last=is_last)
    with aside(pool, f"hall {n_evals} {is_last}"):
        winners = contest(entrants, choose, scorer, count)
    return winners, n_evals + int(count * n_means / SHARE)


def update(hall: tools.HallOfFame, pool: Pool) -> None:
    usable = _usable(pool)
    if not isinstance(pool, ArrayPool) or type(hall) not in (tools.HallOfFame, tools.ParetoFront):
        hall.update(pool.individuals(usable))
        return
    wvalues = pool.wvalues
    if type(hall) is tools.ParetoFront:
        held = [weighted_values(hall.items)] if len(hall) else []
        ranks = pareto_ranks(np.concatenate([wvalues[usable], *held]))[: len(usable)]
        hall.update(pool.individuals(pool.population.distinct(usable[ranks == 0])))
        return
    if hall.maxsize == 0:
        return
    if len(hall) == hall.maxsize:
        bar = hall[-1].fitness.wvalues
        first = wvalues[usable, 0]
        usable = usable[first > bar[0] if len(bar) == 1 else first >= bar[0]]
    ranked = usable[best_first(wvalues[usable])]
    for position in pool.population.distinct(ranked):
        if len(hall) == hall.maxsize and tuple(wvalues[position]) <= hall[-1].fitness.wvalues:
            break
        hall.update(pool.individuals(np.array([position])))
