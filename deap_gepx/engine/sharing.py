"""Compute each distinct subexpression of a group of programs once.

Relatives have most of their parts in common. Shared values must outlive their program, and so
leave the L1 cache, which pays only if enough work is saved.
"""

import numpy as np

from deap_gepx._jit.intrinsics import to_bits
from deap_gepx._jit.policy import allocating, helper
from deap_gepx._jit.randomness import scramble
from deap_gepx.engine.schedule import FILL, Bytecode, reuse_registers, schedule
from deap_gepx.ir.batch import BatchArrays

_WORTHWHILE = 0.8  # the most instructions that may be left
_MAX_ITEMS = 1 << 21  # in all registers together


@allocating
def schedule_shared(
    batch: BatchArrays, chosen: np.ndarray, stride: int, budget: int
) -> tuple[Bytecode, bool]:
    """Return what `schedule` does, and whether programs now depend on earlier ones."""
    _, values, _, _, symbols = batch
    # With no budget to keep, instruction k of a program writes its k-th register.
    old, old_starts, offsets, inputs, _ = schedule(batch, chosen, stride, 1 << 40)
    first, n_old = inputs.max() + stride if inputs.max() >= 0 else 0, old_starts[-1]
    if first + n_old * stride < 2**31:
        new, starts = np.zeros_like(old), np.zeros_like(old_starts)
        mask = (4 << int(np.log2(n_old + 1))) - 1
        slots, moved, count = np.full(mask + 1, -1, np.int32), np.empty(n_old, np.int32), 0
        for program in range(len(chosen)):
            own = old_starts[program]
            for index in range(own, old_starts[program + 1]):
                row, code = new[count], old[index, 0]
                row[:] = 0
                row[0], row[1], row[2] = code, first + count * stride, old[index, 2]
                digest = np.uint64(to_bits(values[row[2]]) if code == FILL else code)
                for k in range(2, 2 + (symbols[code].arity if code != FILL else 0)):
                    at = old[index, k]
                    row[k] = at if at < first else moved[own + (at - first) // stride]
                    digest = scramble(digest) + np.uint64(row[k])
                slot = np.int64(scramble(digest)) & mask
                while slots[slot] >= 0 and not _is_same(new[slots[slot]], row, values):
                    slot = (slot + 1) & mask
                if slots[slot] < 0:
                    slots[slot], count = count, count + 1
                moved[index] = new[slots[slot], 1]
            starts[program + 1] = count
            for k in range(offsets.shape[1]):
                if offsets[program, k] >= first:
                    offsets[program, k] = moved[own + (offsets[program, k] - first) // stride]
        if count < _WORTHWHILE * n_old:
            work = np.empty((3, count + 1), np.int32)
            needed = reuse_registers(new[:count], starts[1:], offsets, symbols, first, stride, work)
            if needed < _MAX_ITEMS:
                return Bytecode(new, starts, offsets, inputs, needed), True
    return schedule(batch, chosen, stride, budget), False


@helper
def _is_same(a: np.ndarray, b: np.ndarray, values: np.ndarray) -> bool:
    if a[0] == FILL and b[0] == FILL:
        return to_bits(values[a[2]]) == to_bits(values[b[2]])
    same = a[0] == b[0]
    for k in range(2, len(a)):
        same &= a[k] == b[k]
    return same
