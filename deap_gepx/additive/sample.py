"""Put a table in a form that depends neither on the order of its rows nor on the scale of its
weights, and say how many independent observations it is worth.
"""

from typing import NamedTuple

import numpy as np

from deap_gepx._jit.policy import kernel
from deap_gepx._jit.randomness import GOLDEN, scramble
from deap_gepx.additive.settings import MAX_ROWS, WEIGHT_BITS


class Table(NamedTuple):
    columns: np.ndarray
    target: np.ndarray
    weights: np.ndarray
    sigma: np.ndarray | None = None


class Sample(NamedTuple):
    table: Table
    # How many observations each row stands for.
    counts: np.ndarray

    def cases_for(self, is_member: np.ndarray) -> float:
        """Return Kish's effective size for a class. A row counts by how surprising its label is."""
        weights = self.table.weights
        misses = weights * np.square(is_member - np.average(is_member, weights=weights)) + 1e-300
        return float(weights.sum() * misses.sum() / np.sum(misses * weights / self.counts))


@kernel
def _add_to_digests(digests: np.ndarray, column: np.ndarray) -> None:
    for row in range(len(digests)):
        bits = np.float64(column[row] + 0.0).view(np.uint64)
        digests[row] = scramble(digests[row] + GOLDEN + bits)


def _importance(weights: np.ndarray, classes: np.ndarray | None) -> np.ndarray:
    """Return each row's claim to be drawn. Classes have equal claims, half of them by weight."""
    if classes is None:
        return weights / weights.mean() + 1
    return weights / np.bincount(classes, weights)[classes] + 1 / np.bincount(classes)[classes]


def canonical_sample(table: Table, has_classes: bool = False) -> Sample:
    """Merge equal rows into one weight, and order rows by a hash, which also shuffles them.

    Past `MAX_ROWS` they are drawn by priority sampling (Duffield, Lund and Thorup), and weighed
    back.
    """
    columns, target, weights, sigma = table
    digests = np.zeros(len(target), np.uint64)
    for column in (*columns, target, *(() if sigma is None else [sigma])):
        _add_to_digests(digests, np.require(column, np.float64, ["C", "W"]))
    rows = np.flatnonzero(weights)
    if len(rows) < len(weights):
        digests, weights = digests[rows], weights[rows]
    importance = _importance(weights, target[rows] if has_classes else None)
    ranks, few = digests / importance, np.arange(len(rows))
    if len(rows) > 4 * MAX_ROWS:  # spares sorting all
        first = np.flatnonzero(ranks <= np.partition(ranks, 2 * MAX_ROWS)[2 * MAX_ROWS])
        few = first if len(np.unique(digests[first])) > MAX_ROWS else few
    _, firsts, groups, counts = np.unique(digests[few], True, True, True)
    merged, firsts = np.bincount(groups, weights[few]), few[firsts]
    if len(firsts) > MAX_ROWS:
        limit = np.partition(ranks[firsts], MAX_ROWS)[MAX_ROWS]
        merged = merged / np.minimum(importance[firsts] * limit / 2.0**64, 1)
        kept = ranks[firsts] < limit
        merged, firsts, counts = merged[kept], firsts[kept], counts[kept]
    # Scaling the weights changes their last bits, and a search would then take another path.
    fractions, exponents = np.frexp(merged / merged.max())
    merged = np.ldexp(np.round(fractions * 2**WEIGHT_BITS), exponents - WEIGHT_BITS)
    chosen = rows[firsts]
    columns, target = columns.take(chosen, axis=1), target[chosen].astype(np.float64)
    # Equal rows are copies, unless every column has so few values that they arise by chance.
    if any(2 * len(np.unique(column)) > max(len(chosen), 4) for column in (target, *columns)):
        counts = np.ones_like(counts)
    drawn = Table(columns, target, merged, None if sigma is None else sigma[chosen])
    return Sample(drawn, counts.astype(np.float64))
