"""Non-dominated sorting and NSGA-II selection (Deb, Pratap, Agarwal and Meyarivan, 2002)."""

import numpy as np

from deap_gepx._jit.policy import inline, kernel
from deap_gepx.operators.dispatch import array_operator
from deap_gepx.operators.order import has_own_dominance, ranks_by_dominance
from deap_gepx.operators.selection import Candidates, Scored, checked_count, picked, weighted_values


@inline
def _dominates(wvalues: np.ndarray, a: int, b: int) -> bool:
    better = False
    for k in range(wvalues.shape[1]):
        if wvalues[a, k] < wvalues[b, k]:
            return False
        better |= wvalues[a, k] > wvalues[b, k]
    return better


@kernel
def _ranks(wvalues: np.ndarray, best_first: np.ndarray) -> np.ndarray:
    """In this order nobody is dominated by a later one, so each finds its front by bisection."""
    n = len(best_first)
    ranks, last, previous = np.empty(n, np.int64), np.full(n, -1), np.empty(n, np.int64)
    n_fronts = 0
    for i in best_first:
        low, high = 0, n_fronts
        while low < high:
            middle = (low + high) // 2
            member = last[middle]
            while member >= 0 and not _dominates(wvalues, member, i):
                # With two objectives, a front's last member dominates whoever any of them does.
                member = previous[member] if wvalues.shape[1] > 2 else -1
            low, high = (middle + 1, high) if member >= 0 else (low, middle)
        ranks[i], previous[i], last[low] = low, last[low], i
        n_fronts = max(n_fronts, low + 1)
    return ranks


def best_first(wvalues: np.ndarray) -> np.ndarray:
    """Return positions in DEAP's order of fitness. Ties keep their order."""
    return np.lexsort(-wvalues.T[::-1])


def pareto_ranks(wvalues: np.ndarray) -> np.ndarray:
    """Return the number of each individual's front, from 0."""
    return _ranks(np.ascontiguousarray(wvalues), best_first(wvalues))


def crowding(wvalues: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """Return each individual's crowding distance within its front, as DEAP scales it."""
    distances = np.zeros(len(wvalues))
    for values in wvalues.T:
        order = np.lexsort((-values, ranks))
        ordered, fronts = values[order], ranks[order]
        first = np.flatnonzero(np.diff(fronts, prepend=-1))
        last = np.append(first[1:], len(order)) - 1
        with np.errstate(all="ignore"):
            spans = (ordered[first] - ordered[last])[fronts] * wvalues.shape[1]
            gaps = np.nan_to_num((np.roll(ordered, 1) - np.roll(ordered, -1)) / spans, posinf=0)
        gaps[first] = gaps[last] = np.inf
        distances[order] += gaps
    return distances


@array_operator
def selNSGA2(individuals: Candidates, k: int) -> Candidates:
    """Select the `k` best by Pareto rank and then by crowding distance, without replacement.

    Like DEAP's, it sets ``fitness.crowding_dist``, which `deap.tools.selTournamentDCD` reads. A
    fitness that holds NaN counts as the worst. One with its own ``dominates`` is ranked by that.
    """
    if not checked_count(individuals, k):
        return picked(individuals, np.empty(0, np.int64))
    wvalues = weighted_values(individuals)
    if isinstance(individuals, Scored) or not has_own_dominance(individuals[0].fitness):
        ranks = pareto_ranks(wvalues)
    else:
        ranks = ranks_by_dominance([individual.fitness for individual in individuals])
    distances = crowding(wvalues, ranks)
    if not isinstance(individuals, Scored):
        for individual, distance in zip(individuals, distances.tolist()):
            individual.fitness.crowding_dist = distance
    return picked(individuals, np.lexsort((-distances, ranks))[:k])
