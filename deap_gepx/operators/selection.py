"""Selection by fitness: tournaments and the roulette wheel."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from deap_gepx._checks import WORST, has_failed, whole_number
from deap_gepx._jit.intrinsics import select, stack_cell
from deap_gepx._jit.policy import inline, kernel
from deap_gepx._jit.randomness import Rng, below, seed_from, uniform
from deap_gepx.genomes.genome import Individual
from deap_gepx.genomes.population import Subpopulation
from deap_gepx.operators.dispatch import array_operator
from deap_gepx.operators.order import has_own_comparison, holds_nan, is_scored


class Scored:
    """A population in arrays, as selection sees it. Given this, selection returns positions."""

    def __init__(
        self, wvalues: np.ndarray, weights: Sequence[float], genomes: Subpopulation | None = None
    ) -> None:
        self.wvalues, self.weights, self.genomes = wvalues, weights, genomes

    def __len__(self) -> int:
        return len(self.wvalues)


# What a selection takes and gives: individuals, or else `Scored` and positions.
Candidates = Any


def weighted_values(individuals: Candidates, *, by_case: bool = False) -> np.ndarray:
    """Return the matrix of weighted fitness values, in which larger is better.

    A NaN makes the whole fitness the worst, or with `by_case` only its own value. So does a
    violated constraint in place of values.
    """
    if isinstance(individuals, Scored):
        return individuals.wvalues
    rows = [individual.fitness.wvalues for individual in individuals]
    width = len(individuals[0].fitness.weights)
    values = np.fromiter(itertools.chain.from_iterable(rows), np.float64)
    if len(values) != width * len(rows):
        if not all(is_scored(individual.fitness) for individual in individuals):
            raise ValueError(
                "selection needs a valid fitness for every individual: evaluate them first"
            )
        values = np.array([row or (-np.inf,) * width for row in rows])
    values = values.reshape(len(rows), width)
    if np.isnan(values).any():
        values[np.isnan(values) if by_case else np.isnan(values).any(axis=1)] = -np.inf
    return values


def picked(individuals: Candidates, positions: np.ndarray) -> Candidates:
    if isinstance(individuals, Scored):
        return positions
    return [individuals[position] for position in positions.tolist()]


def checked_count(individuals: Candidates, k: int) -> int:
    k = whole_number("k", k, 0, 2**31)
    if k and not len(individuals):
        raise ValueError("cannot select from an empty population")
    return k


@inline
def is_better(wvalues: np.ndarray, a: int, b: int) -> bool:
    """Compare as DEAP does: by the first objective that differs."""
    for k in range(wvalues.shape[1] - 1):
        if wvalues[a, k] != wvalues[b, k]:
            return wvalues[a, k] > wvalues[b, k]
    return wvalues[a, wvalues.shape[1] - 1] > wvalues[b, wvalues.shape[1] - 1]


@kernel
def _aspirants(n: int, k: int, size: int, seed: int) -> np.ndarray:
    stream, aspirants = stack_cell(np.uint64(seed)), np.empty((k, size), np.int64)
    for i in range(k):
        for j in range(size):
            aspirants[i, j] = below(stream, n)
    return aspirants


@kernel
def _winners(wvalues: np.ndarray, aspirants: np.ndarray) -> np.ndarray:
    winners = np.empty(len(aspirants), np.int64)
    for i in range(len(aspirants)):
        best = aspirants[i, 0]
        for j in range(1, aspirants.shape[1]):
            best = select(is_better(wvalues, aspirants[i, j], best), aspirants[i, j], best)
        winners[i] = best
    return winners


def _winner(aspirants: list[Individual]) -> Individual:
    sound = [each for each in aspirants if not holds_nan(each.fitness)]
    return max(sound or aspirants, key=operator.attrgetter("fitness"))


@array_operator
def selTournament(
    individuals: Candidates, k: int, *, tournsize: int = 3, rng: Rng = None
) -> Candidates:
    """Select `k` individuals, each the best of `tournsize` drawn with replacement.

    A fitness that holds NaN counts as the worst. One with its own comparison is ordered by that.
    """
    if not checked_count(individuals, k):
        return picked(individuals, np.empty(0, np.int64))
    size = whole_number("tournsize", tournsize, 1)
    aspirants = _aspirants(len(individuals), int(k), size, seed_from(rng))
    if isinstance(individuals, Scored):
        return _winners(individuals.wvalues, aspirants)
    if aspirants.size < len(individuals):
        # Only those who take part are looked at.
        individuals = picked(individuals, aspirants.ravel())
        aspirants = np.arange(aspirants.size).reshape(aspirants.shape)
    if has_own_comparison(individuals[0].fitness):
        return [_winner(picked(individuals, group)) for group in aspirants]
    return picked(individuals, _winners(weighted_values(individuals), aspirants))


@kernel
def _spin(values: np.ndarray, maximize: bool, k: int, seed: int) -> np.ndarray:
    best = np.inf
    for value in values:
        best = min(best, value) if abs(value) < WORST else best
    edges, total = np.empty(len(values)), 0.0
    for i in range(len(values)):
        if abs(values[i]) < WORST:
            value = values[i]
            total += value if maximize else best / (best + value) if best else value == 0
        edges[i] = total
    if total == 0:  # all are equal, unless some have failed
        for i in range(len(values)):
            total += abs(values[i]) < WORST or best == np.inf
            edges[i] = total
    # Starting from a table of where equal parts of the wheel begin makes a spin O(1).
    guide, at = np.empty(len(values), np.int64), 0
    for part in range(len(values)):
        while at < len(values) - 1 and edges[at] <= total * part / len(values):
            at += 1
        guide[part] = at
    stream, chosen = stack_cell(np.uint64(seed)), np.empty(k, np.int64)
    for i in range(k):
        spin = uniform(stream)
        at = guide[int(spin * len(values))]
        while at < len(values) - 1 and edges[at] <= spin * total:
            at += 1
        chosen[i] = at
    return chosen


@array_operator
def selRoulette(individuals: Candidates, k: int, *, rng: Rng = None) -> Candidates:
    """Select `k` individuals with chances that follow their first objective.

    Shares are the fitness when maximising. When minimising they are ``best / (best + error)``, and
    perfect individuals take all. Individuals that have failed get none.
    """
    if not checked_count(individuals, k):
        return picked(individuals, np.empty(0, np.int64))
    weight = (individuals if isinstance(individuals, Scored) else individuals[0].fitness).weights[0]
    values = weighted_values(individuals)[:, 0] / weight
    values[has_failed(values)] = np.inf
    if values.min() < 0:
        raise ValueError(f"selRoulette needs fitness values that are not negative: {values.min()}")
    return picked(individuals, _spin(values, bool(weight > 0), int(k), seed_from(rng)))
