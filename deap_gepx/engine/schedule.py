"""Give nodes registers, so that inputs cost nothing and the working set stays in the L1 cache.

An instruction is a row: a symbol's code, then the offsets of its target and its operands. A `FILL`
has in place of an operand the index of the constant to fill its target with.
"""

from typing import NamedTuple

import numpy as np

from deap_gepx._jit.intrinsics import keep_alive, pointer_to, select
from deap_gepx._jit.policy import Pointer, allocating, helper, inline, kernel
from deap_gepx.ir.batch import BatchArrays
from deap_gepx.primitives.table import INPUT

FILL = -1


class Bytecode(NamedTuple):
    """Programs that have been given registers."""

    instructions: np.ndarray
    starts: np.ndarray  # of each program's instructions
    outputs: np.ndarray  # the offsets of each program's outputs
    inputs: np.ndarray  # each symbol's offset, or -1 if it need not be loaded
    n_items: int  # in all registers together


@inline
def _maker(offset: int, first: int, stride: int) -> int:
    return int(np.uint32(offset - first) // np.uint32(stride))


@inline
def _arity(code: int, symbols: np.ndarray) -> int:
    return symbols[code].arity if code != FILL else 0


@helper
def reuse_registers(
    instructions: np.ndarray, ends: np.ndarray, outputs: np.ndarray, symbols: np.ndarray,
    first: int, stride: int, work: np.ndarray,
) -> int:  # fmt: skip
    """Rename registers, now one per instruction, so that each serves again once it is dead.

    Row p of `outputs` is read once the instructions before ``ends[p]`` have run. Return the offset
    past the last register in use.
    """
    home, readers, free = work[0], work[1], work[2]
    for index in range(len(instructions)):
        readers[index] = 0
        for k in range(2, 2 + _arity(instructions[index, 0], symbols)):
            if instructions[index, k] >= first:
                readers[_maker(instructions[index, k], first, stride)] += 1
    for program in range(len(ends)):
        for k in range(outputs.shape[1]):
            if outputs[program, k] >= first:
                readers[_maker(outputs[program, k], first, stride)] += 1
    n_free, end, index = 0, first, 0
    for program in range(len(ends)):
        while index < ends[program]:
            # The target is taken before any operand is released, so they never overlap.
            target = select(n_free > 0, np.int64(free[max(n_free - 1, 0)]), end)
            instructions[index, 1] = home[index] = target
            end, n_free = end + stride * (n_free == 0), max(n_free - 1, 0)
            operands = instructions[index, 2 : 2 + _arity(instructions[index, 0], symbols)]
            n_free = _read(operands, first, stride, work, n_free)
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
    batch: BatchArrays, program: int, kinds: Pointer, first: int, stride: int, home: Pointer,
    instructions: Pointer,
) -> int:  # fmt: skip
    """Write one program's instructions and return how many. No branch depends on the program."""
    nodes, _, starts, _, _ = batch
    width, base, count = nodes.shape[1], starts[program], 0
    for index in range(starts[program + 1] - base):
        node = pointer_to(nodes, (base + index) * width)
        row, target = pointer_to(instructions, count * (width + 1)), first + count * stride
        arity, input_offset = kinds[2 * node[0]], kinds[2 * node[0] + 1]
        row[0], row[1] = select(arity > 0, np.int64(node[0]), FILL), target
        row[2] = select(arity > 0, home[select(arity > 0, node[1], np.int32(0))], base + index)
        for k in range(1, width - 1):
            row[2 + k] = home[select(arity > k, node[1 + k], np.int32(0))]
        home[index] = select(input_offset < 0, target, input_offset)
        count += input_offset < 0
    return count


@allocating
def schedule(batch: BatchArrays, chosen: np.ndarray, stride: int, budget: int) -> Bytecode:
    """Schedule the `chosen` programs, in rising order, on registers `stride` items apart.

    A program reuses registers only if it would otherwise need more than `budget` items.
    """
    nodes, _, starts, outputs, symbols = batch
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
    instructions = np.empty((n_nodes + 1, width + 1), np.int32)
    bounds = np.zeros(n_programs + 1, np.int64)
    offsets = np.empty((n_programs, outputs.shape[1]), np.int32)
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
        at = bounds[program]
        count = _one_register_each(
            batch, chosen[program], pointer_to(kinds, 0), first, stride, pointer_to(home, 0),
            pointer_to(instructions, at * (width + 1)),
        )  # fmt: skip
        bounds[program + 1] = at + count
        for k in range(outputs.shape[1]):
            offsets[program, k] = home[outputs[chosen[program], k]]
        end = first + count * stride
        if count * stride > budget:
            own, ends[0] = instructions[at : at + count], count
            end = reuse_registers(own, ends, offsets[program:], symbols, first, stride, work)
        needed = max(needed, end)
    keep_alive(home)
    return Bytecode(instructions, bounds, offsets, kinds[:, 1].copy(), needed)


schedule_from_python = kernel(schedule)
