"""Offer a hall of fame only those who could enter it."""

from typing import Any

import numpy as np
from deap import tools

from deap_gepx.algorithms.pools import ArrayPool, Pool
from deap_gepx.operators.pareto import best_first, pareto_ranks
from deap_gepx.operators.selection import weighted_values


def update_hall(hall: Any, pool: Pool) -> None:
    usable = np.flatnonzero(pool.wvalues[:, 0] > -np.inf)  # a NaN would stay in the hall for good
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
