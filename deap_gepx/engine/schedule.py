"""Give nodes registers, so that inputs cost nothing and the working set stays in the L1 cache.

A step is a row: a symbol's code, then the offsets of its target and its operands. A `FILL` step
has in place of an operand the index of the constant to fill its target with.
"""

import numpy as np

from deap_gepx._jit.intrinsics import keep_alive, pointer_to, select
from deap_gepx._jit.policy import Pointer, allocating, helper, inline
from deap_gepx.primitives.table import INPUT

FILL = -1


@inline
def _maker(offset: int, first: int, stride: int) -> int:
    return int(np.uint32(offset - first) // np.uint32(stride))


@helper
def reuse_registers(
    steps: np.ndarray, ends: np.ndarray, outputs: np.ndarray, symbols: np.ndarray,
    first: int, stride: int, work: np.ndarray,
) -> int:  # fmt: skip
    """Rename registers, now one per step, so that each serves again once it is dead.

    Row p of `outputs` is read once the steps before ``ends[p]`` have run. Return the offset past
    the last register in use.
    """
    home, readers, free = work[0], work[1], work[2]
    for index in range(len(steps)):
        readers[index] = 0
        for k in range(symbols[steps[index, 0]].arity if steps[index, 0] != FILL else 0):
            if steps[index, 2 + k] >= first:
                readers[_maker(steps[index, 2 + k], first, stride)] += 1
    for program in range(len(ends)):
        for k in range(outputs.shape[1]):
            if outputs[program, k] >= first:
                readers[_maker(outputs[program, k], first, stride)] += 1
    n_free, end, index = 0, first, 0
    for program in range(len(ends)):
        while index < ends[program]:
            # The target is taken before any operand is released, so they never overlap.
            target = select(n_free > 0, np.int64(free[max(n_free - 1, 0)]), end)
            steps[index, 1] = home[index] = target
            end, n_free = end + stride * (n_free == 0), max(n_free - 1, 0)
            arity = symbols[steps[index, 0]].arity if steps[index, 0] != FILL else 0
            n_free = _read(steps[index, 2 : 2 + arity], first, stride, work, n_free)
            index += 1
        n_free = _read(outputs[program], first, stride, work, n_free)
    return end


@inline
def _read(offsets: np.ndarray, first: int, stride: int, work: np.ndarray, n_free: int) -> int:
    """Rename the registers that are read, and free those that are read for the last time."""
    home, readers, free = work[0], work[1], work[2]
    for k in range(len(offsets)):
        if offsets[k] >= first:
            maker = _maker(offsets[k], first, stride)
            offsets[k] = free[n_free] = home[maker]
            readers[maker] -= 1
            n_free += readers[maker] == 0
    return n_free


@helper
def _one_register_each(
    nodes: Pointer, width: int, base: int, count: int, kinds: Pointer, first: int, stride: int,
    home: Pointer, steps: Pointer,
) -> int:  # fmt: skip
    """Write one program's steps and return how many. No branch depends on the program."""
    n_steps = 0
    for index in range(count):
        node, step = (
            pointer_to(nodes, (base + index) * width),
            pointer_to(steps, n_steps * (width + 1)),
        )
        arity, input_offset = kinds[2 * node[0]], kinds[2 * node[0] + 1]
        target = first + n_steps * stride
        step[0], step[1] = select(arity > 0, np.int64(node[0]), FILL), target
        step[2] = select(arity > 0, home[select(arity > 0, node[1], np.int32(0))], base + index)
        for k in range(1, width - 1):
            step[2 + k] = home[select(arity > k, node[1 + k], np.int32(0))]
        home[index] = select(input_offset < 0, target, input_offset)
        n_steps += input_offset < 0
    return n_steps


@allocating
def schedule(
    nodes: np.ndarray, starts: np.ndarray, outputs: np.ndarray, chosen: np.ndarray,
    symbols: np.ndarray, stride: int, budget: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:  # fmt: skip
    """Schedule the `chosen` programs, in rising order, on registers `stride` items apart.

    A program reuses registers only if it would otherwise need more than `budget` items. Return the
    steps, where each program's steps start, the offsets of its outputs, the offset of each input
    symbol (-1 if it need not be loaded) and the number of items that registers need.
    """
    n_programs, width = len(chosen), nodes.shape[1]
    # Each symbol's arity, and its offset if it is an input.
    kinds = np.zeros((len(symbols), 2), np.int64)
    longest = n_nodes = 0
    for program in chosen:
        longest = max(longest, starts[program + 1] - starts[program])
        n_nodes += starts[program + 1] - starts[program]
    if n_programs > 8 * len(symbols):  # loading every input then costs less than looking
        kinds[:, 1] = 1
    else:
        for node in range(starts[chosen[0]], starts[chosen[-1] + 1]):
            kinds[np.uint32(nodes[np.uint64(node), 0]), 1] = 1
    steps, step_starts = (
        np.empty((n_nodes + 1, width + 1), np.int32),
        np.zeros(n_programs + 1, np.int64),
    )
    output_offsets = np.empty((n_programs, outputs.shape[1]), np.int32)
    home, work = np.zeros(longest + 1, np.int64), np.empty((3, longest + 1), np.int32)
    first = 0
    for code in range(len(symbols)):
        is_read = kinds[code, 1] and symbols[code].role == INPUT
        kinds[code, 0], kinds[code, 1] = symbols[code].arity, first if is_read else -1
        first += stride if is_read else 0
    if first + longest * stride >= 2**31:
        raise MemoryError("a program is too long to run on this many rows at once")

    needed, ends = first, np.empty(1, np.int64)
    for program in range(n_programs):
        base, at = starts[chosen[program]], step_starts[program]
        n_steps = _one_register_each(
            pointer_to(nodes, 0), width, base, starts[chosen[program] + 1] - base,
            pointer_to(kinds, 0), first, stride,
            pointer_to(home, 0), pointer_to(steps, at * (width + 1)),
        )  # fmt: skip
        step_starts[program + 1] = at + n_steps
        for k in range(outputs.shape[1]):
            output_offsets[program, k] = home[outputs[chosen[program], k]]
        end = first + n_steps * stride
        if n_steps * stride > budget:
            own, ends[0] = steps[at : at + n_steps], n_steps
            end = reuse_registers(
                own, ends, output_offsets[program : program + 1], symbols, first, stride, work
            )
        needed = max(needed, end)
    keep_alive(home)
    return steps, step_starts, output_offsets, kinds[:, 1].copy(), needed
