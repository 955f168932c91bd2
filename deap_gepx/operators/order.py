"""Fitness classes with an order of their own, such as `deap.base.ConstrainedFitness`."""

import operator
from collections.abc import Sequence

import numpy as np
from deap import base

_STOCK = base.Fitness
_comparisons = operator.attrgetter("__lt__", "__le__", "__gt__", "__ge__")


def has_own_comparison(fitness: base.Fitness) -> bool:
    return isinstance(fitness, _STOCK) and _comparisons(type(fitness)) != _comparisons(_STOCK)


def has_own_dominance(fitness: base.Fitness) -> bool:
    return isinstance(fitness, _STOCK) and type(fitness).dominates is not _STOCK.dominates


def is_infeasible(fitness: base.Fitness) -> bool:
    """Tell whether a fitness records a violated constraint, which can stand in for values."""
    violations = getattr(fitness, "constraint_violation", None)
    return violations is not None and bool(np.sum(violations) > 0)


def is_scored(fitness: base.Fitness) -> bool:
    return fitness.valid or is_infeasible(fitness)


def holds_nan(fitness: base.Fitness) -> bool:
    return any(value != value for value in fitness.wvalues)


def undominated(fitnesses: Sequence[base.Fitness]) -> np.ndarray:
    """Return the positions of the first front, by their own `dominates`. NaN comes last."""
    sound = [k for k, fitness in enumerate(fitnesses) if not holds_nan(fitness)]
    front: list[int] = []
    for k in sound or range(len(fitnesses)):
        if not any(fitnesses[j].dominates(fitnesses[k]) for j in front):
            front = [*(j for j in front if not fitnesses[k].dominates(fitnesses[j])), k]
    return np.array(front)


def ranks_by_dominance(fitnesses: Sequence[base.Fitness]) -> np.ndarray:
    """Return the number of each one's front, by their own `dominates`. NaN comes last."""
    beats = np.array([[a is not b and a.dominates(b) for b in fitnesses] for a in fitnesses], bool)
    broken = np.array(list(map(holds_nan, fitnesses)))
    beats[broken], beats[np.ix_(~broken, broken)] = False, True
    ranks, n_better = np.full(len(beats), -1), beats.sum(axis=0)
    while (left := ranks < 0).any():
        # The least is 0 unless the relation has a cycle, and the loop must end even then.
        front = left & (n_better == n_better[left].min())
        ranks[front] = ranks.max() + 1
        n_better -= beats[front].sum(axis=0)
    return ranks
