"""Let `deap.tools.selTournamentDCD` be a loop's selection."""

import functools

from deap import tools

from deap_gepx.genomes.genome import Individual
from deap_gepx.operators.dispatch import Operator, takes_arrays
from deap_gepx.operators.pareto import selNSGA2
from deap_gepx.primitives.user.captured import Captured


def _in_fours(select: Operator, individuals: list[Individual], count: int) -> list[Individual]:
    selNSGA2(individuals, 1)  # which sets everyone's crowding_dist
    individuals = individuals * 4 if len(individuals) < 4 else individuals
    chosen: list[Individual] = []
    while (missing := count - len(chosen)) > 0:
        chosen += select(individuals, 4 * min(-(-missing // 4), len(individuals) // 4))
    return chosen[:count]


def adapted(select: Operator) -> Operator:
    """Return `select`, with crowding distances and counts in fours if it is or calls DEAP's."""
    held = () if takes_arrays(select) else Captured(select).values
    is_crowded = any(value is tools.selTournamentDCD for value in held)
    return functools.partial(_in_fours, select) if is_crowded else select
