"""Put a table in a form that depends neither on the order of its rows nor on how it is weighted."""

from typing import NamedTuple

import numpy as np

from deap_gepx._jit.policy import kernel
from deap_gepx._jit.randomness import GOLDEN, scramble
from deap_gepx.additive.settings import MAX_ROWS


class Sample(NamedTuple):
    columns: np.ndarray
    target: np.ndarray
    weights: np.ndarray
    n_cases: float


@kernel
def _add_to_digests(digests: np.ndarray, column: np.ndarray) -> None:
    for row in range(len(digests)):
        bits = np.float64(column[row] + 0.0).view(np.uint64)
        digests[row] = scramble(digests[row] + GOLDEN + bits)


def canonical_sample(columns: np.ndarray, target: np.ndarray, weights: np.ndarray) -> Sample:
    """Merge equal rows into one weight, and order rows by a hash, which also shuffles them."""
    digests = np.zeros(len(target), np.uint64)
    for column in (*columns, target):
        _add_to_digests(digests, np.require(column, np.float64, ["C", "W"]))
    rows = np.flatnonzero(weights)
    if len(rows) > 4 * MAX_ROWS:  # spares sorting all
        few = rows[digests[rows] < 2**64 // len(rows) * 2 * MAX_ROWS]
        rows = few if len(few) > MAX_ROWS and len(np.unique(digests[few])) >= MAX_ROWS else rows
    _, firsts, groups = np.unique(digests[rows], return_index=True, return_inverse=True)
    merged, chosen = np.bincount(groups, weights[rows])[:MAX_ROWS], rows[firsts[:MAX_ROWS]]
    # Whole weights count cases. Others say only how rows compare, and give Kish's effective size.
    counts = bool(np.all(merged == np.round(merged)))
    n_cases = merged.sum() if counts else 1 / np.square(merged / merged.sum()).sum()
    target = target[chosen].astype(np.float64)
    return Sample(columns.take(chosen, axis=1), target, merged, float(n_cases))
