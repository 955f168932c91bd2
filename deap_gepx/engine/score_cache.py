"""Remember the totals of recent programs.

Much of variation falls on silent material or recreates a relative, so an evolving population
keeps expressing programs that have just been run. A program is known by a 64-bit digest.
"""

from collections.abc import Callable

import numpy as np

from deap_gepx._jit.intrinsics import pointer_to, select, to_bits
from deap_gepx._jit.policy import inline, kernel
from deap_gepx._jit.randomness import GOLDEN, scramble
from deap_gepx.ir.batch import Batch, BatchArrays
from deap_gepx.primitives.table import INPUT

_MAX_SLOTS = 1 << 14
_MAX_BYTES = 4 << 20


@inline
def _digest(batch: BatchArrays, program: int) -> np.uint64:
    nodes, values, starts, outputs, symbols = batch
    digest, start, width = np.uint64(0), starts[program], nodes.shape[1]
    own_values = pointer_to(values, start)
    for index in range(starts[program + 1] - start):
        node = pointer_to(nodes, (start + index) * width)
        symbol = symbols[np.uint32(node[0])]
        word = select(symbol.role > INPUT, to_bits(own_values[index]), 0)
        for k in range(width - 1):
            word = word * 1_000_003 + select(symbol.arity > k, node[1 + k], np.int32(0))
        digest += scramble(np.uint64(word) + GOLDEN * np.uint64((index << 24) + node[0] + 1))
    for k in range(outputs.shape[1]):
        digest = scramble(digest + np.uint64(outputs[program, k]))
    return digest | np.uint64(1)


@kernel
def _recall(
    batch: BatchArrays, keys: np.ndarray, known: np.ndarray, totals: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    digests, missing, count = np.empty(len(totals), np.uint64), np.empty(len(totals), np.int64), 0
    for program in range(len(totals)):
        digests[program] = _digest(batch, program)
    for program in range(len(totals)):
        slot = digests[program] >> np.uint64(1) & np.uint64(len(keys) - 1)
        for k in range(totals.shape[1]):
            totals[program, k] = known[slot, k]
        missing[count] = program
        count += keys[slot] != digests[program]
    return digests, missing[:count]


@kernel
def _store(
    digests: np.ndarray, missing: np.ndarray, found: np.ndarray,
    keys: np.ndarray, known: np.ndarray, totals: np.ndarray,
) -> None:  # fmt: skip
    for i in range(len(missing)):
        slot = digests[missing[i]] >> np.uint64(1) & np.uint64(len(keys) - 1)
        keys[slot] = digests[missing[i]]
        for k in range(totals.shape[1]):
            known[slot, k] = totals[missing[i], k] = found[i, k]


class ScoreCache:
    """A fixed number of slots, in which a newcomer replaces whatever was there."""

    def __init__(self, width: int) -> None:
        n_slots = min(_MAX_SLOTS, 1 << (_MAX_BYTES // (8 * width) | 1).bit_length() - 1)
        self._keys, self._known = np.zeros(n_slots, np.uint64), np.zeros((n_slots, width))

    def totals(self, batch: Batch, compute: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return every program's totals, calling `compute` with the numbers of the unknown ones."""
        totals = np.empty((batch.n_programs, self._known.shape[1]))
        digests, missing = _recall(batch.arrays, self._keys, self._known, totals)
        if len(missing):
            _store(digests, missing, compute(missing), self._keys, self._known, totals)
        return totals
