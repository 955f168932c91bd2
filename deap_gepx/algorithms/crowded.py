"""Let `deap.tools.selTournamentDCD` be a loop's selection."""

import functools
from collections.abc import Callable
from typing import Any

from deap import tools

from deap_gepx.genomes.genome import Individual
from deap_gepx.operators.dispatch import takes_arrays
from deap_gepx.operators.pareto import selNSGA2
from deap_gepx.primitives.user.captured import Captured


def _in_fours(
    select: Callable[..., Any], individuals: list[Individual], count: int
) -> list[Individual]:
    selNSGA2(individuals, 1)  # which sets everyone's crowding_dist
    individuals = individuals * 4 if len(individuals) < 4 else individuals
    chosen: list[Individual] = []
    while (missing := count - len(chosen)) > 0:
        chosen += select(individuals, 4 * min(-(-missing // 4), len(individuals) // 4))
    return chosen[:count]


def adapted(select: Callable[..., Any]) -> Callable[..., Any]:
    """Return `select`, with crowding distances and counts in fours if it is or calls DEAP's."""
    if takes_arrays(select) or not any(
        v is tools.selTournamentDCD for v in Captured(select).values
    ):
        return select
    return functools.partial(_in_fours, select)
