"""Run machines that draw their own order of steps for every case.

The obvious loop draws a step and runs it, over and over. Two shortcuts leave the distribution of
the result unchanged:

1. Draws are independent, so the order can be drawn backwards. A bit mask of the connectors that
   are still needed then tells at once whether a step reaches the output. Most do not.
2. The surviving steps of many cases advance together, grouped by function, so that the tile
   kernels run them in SIMD and no branch depends on the draw.
"""

import functools
from typing import NamedTuple

import numpy as np

from deap_gepx._jit.intrinsics import (
    call_address,
    cast_pointer,
    keep_alive,
    pointer_to,
    select,
    stack_cell,
    stack_floats,
)
from deap_gepx._jit.policy import Bare, Pointer, helper, inline, kernel_per_dtype
from deap_gepx._jit.randomness import GOLDEN, scramble, substream
from deap_gepx.engine.machines.frame import (
    ARGS,
    FUNCTION_CODE,
    TARGET,
    MachineArrays,
    Machines,
    Wiring,
)
from deap_gepx.engine.tiles import Environment, aligned
from deap_gepx.primitives.user.callbacks import guarded

_CASES = 256  # that advance together
_STRIDE = _CASES + 16
DRAWS = 512  # that are made at once
_MAX_PICKED = 1 << 22
_ONE, _SHARED_BIT, _ALWAYS = np.uint64(1), 62, np.uint64(1 << 63)
NEEDS, KEEPS, READS = range(3)


class _Cases(NamedTuple):
    """The cases that advance together."""

    picked: np.ndarray  # each one's steps, last first
    left: np.ndarray  # how many of them are still to run
    state: np.ndarray  # its registers
    active: np.ndarray  # room for those that have steps left


class _Queues(NamedTuple):
    """For each function, the steps of one round that wait for its kernel."""

    tiles: np.ndarray  # their results and operands
    instructions: np.ndarray  # the offsets of these in `tiles`
    targets: np.ndarray  # where in the state each result goes
    lengths: np.ndarray


@inline
def _bit(connector: int, n_connectors: int) -> np.uint64:
    """Outputs get the low bits. Connectors past the 62nd share one, which is never cleared."""
    return _ONE << np.uint64(min(n_connectors - 1 - connector, _SHARED_BIT))


@inline
def wanted_mask(n_kept: int, n_connectors: int) -> np.uint64:
    """Return what is live after the last step: side effects, and the last `n_kept` connectors."""
    wanted = _ALWAYS
    for connector in range(n_connectors - n_kept, n_connectors):
        wanted |= _bit(connector, n_connectors)
    return wanted


@helper
def decode_steps(
    steps: np.ndarray, symbols: np.ndarray, n_read_only: int, n_connectors: int,
    masks: np.ndarray, fields: np.ndarray,
) -> None:  # fmt: skip
    """Write each step's masks, and its fields as integers with its target as a register."""
    for i in range(len(steps)):
        for k in range(steps.shape[1]):
            fields[i, k] = steps[i, k]
        symbol, writes = symbols[fields[i, FUNCTION_CODE]], _bit(fields[i, TARGET], n_connectors)
        masks[i, NEEDS] = _ALWAYS if symbol.has_effects else writes
        masks[i, KEEPS] = ~(writes & ~(_ONE << np.uint64(_SHARED_BIT)))
        masks[i, READS] = 0
        for k in range(symbol.arity):
            if fields[i, ARGS + k] >= n_read_only:
                masks[i, READS] |= _bit(fields[i, ARGS + k] - n_read_only, n_connectors)
        fields[i, TARGET] += n_read_only


@inline
def _draw(counter: np.uint64, n_steps: int, count: int, draws: Pointer) -> None:
    """Fill `draws` with at least `count` steps, two from each hash."""
    half, bound = (count + 1) // 2, np.uint64(np.uint32(n_steps))
    for i in range(half):
        bits = scramble(counter + GOLDEN * np.uint64(i))
        draws[i] = (bits >> np.uint64(32)) * bound >> np.uint64(32)
        draws[half + i] = np.uint64(np.uint32(bits)) * bound >> np.uint64(32)


@inline
def _keep_if_needed(
    step: int, masks: Pointer, live: np.uint64, picked: Pointer, count: int
) -> tuple[np.uint64, int]:
    mask = pointer_to(masks, 4 * step)
    needed = (live & mask[NEEDS]) != 0
    updated = (live & mask[KEEPS]) | mask[READS]
    picked[count] = step
    return select(needed, updated, live), count + needed


@helper
def _pick(
    seed: np.uint64, case: int, n_steps: int, n_runs: int, masks: Pointer, wanted: np.uint64,
    picked: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    """Draw the orders of two cases, last step first. One alone would leave the CPU waiting."""
    first, second = pointer_to(picked, 0), pointer_to(picked, picked.shape[1])
    draws = cast_pointer(stack_floats(DRAWS), np.uint32)
    live_a = live_b = wanted
    count_a = count_b = 0
    other = pointer_to(draws, DRAWS)
    for done in range(0, n_runs, DRAWS):
        count = min(DRAWS, n_runs - done)
        _draw(substream(substream(seed, case), done), n_steps, count, draws)
        _draw(substream(substream(seed, case + 1), done), n_steps, count, other)
        for i in range(count):
            live_a, count_a = _keep_if_needed(draws[i], masks, live_a, first, count_a)
            live_b, count_b = _keep_if_needed(other[i], masks, live_b, second, count_b)
    return count_a, count_b


@helper
def _advance(
    cases: _Cases, n_cases: int, fields: np.ndarray, queues: _Queues, addresses: np.ndarray,
    padding: int, stream: Pointer,
) -> None:  # fmt: skip
    """Run each case's picked steps, one round for every case at a time."""
    picked, left, state, active = cases
    tiles, instructions, targets, queued = queues
    width, n_registers, flat = fields.shape[1], state.shape[1], pointer_to(state, 0)
    n_active = 0
    for case in range(n_cases):
        active[n_active] = case
        n_active += left[case] > 0
    while n_active:
        still = 0
        for i in range(n_active):
            case = active[i]
            remaining = left[case] = left[case] - 1
            step = pointer_to(fields, picked[case, remaining] * width)
            code, own = step[FUNCTION_CODE], case * n_registers
            slot = queued[code]
            queued[code] = slot + 1
            targets[code, slot] = own + step[TARGET]
            operands = pointer_to(tiles, (code * (width - 1) + 1) * _STRIDE + slot)
            operands[0], operands[_STRIDE] = flat[own + step[ARGS]], flat[own + step[ARGS + 1]]
            for k in range(2, width - ARGS):
                operands[k * _STRIDE] = flat[own + step[ARGS + k]]
            active[still] = case
            still += remaining > 0
        n_active = still
        for code in range(np.int64(len(queued))):
            count = queued[code]
            if count:
                instruction = pointer_to(instructions, code * (width - 1))
                padded = (count + padding) & ~padding
                call_address(addresses[code], (padded, pointer_to(tiles, 0), instruction, stream))
                results = pointer_to(tiles, instruction[0])
                queue = pointer_to(targets, code * _CASES)
                for slot in range(count):
                    flat[queue[slot]] = results[slot]
                queued[code] = 0


@kernel_per_dtype
def _run_random(
    machines: MachineArrays, symbols: np.ndarray, environment: Bare, results: np.ndarray,
    first_machine: int, last_machine: int, stop: np.ndarray,
) -> None:  # fmt: skip
    wiring, sites, lengths, chosen, n_runs = machines
    wires, (addresses, in_python, columns, column_of, seed) = Wiring(*wiring), environment
    n_codes, n_constants = np.flatnonzero(addresses)[-1] + 1, wires.header - wires.first_constant
    n_connectors, n_kept, n_rows = len(wires.start), results.shape[1], results.shape[2]
    n_registers, n_tiles = wires.n_read_only + n_connectors, n_codes * (sites.shape[2] - 1)
    longest = n_runs[first_machine:last_machine].max() + 1
    block = max(2, min(_CASES, n_rows + 1, _MAX_PICKED // longest) & ~1)

    masks, fields = np.empty((sites.shape[1], 4), np.uint64), np.empty(sites.shape[1:], np.uint32)
    picked, left = np.empty((block, longest), np.uint32), np.empty(block, np.int64)
    state = np.empty((block, n_registers), columns.dtype)
    cases = _Cases(picked, left, state, np.empty(block + 1, np.uint32))
    queues = _Queues(
        aligned(n_tiles * _STRIDE, columns.dtype), (np.arange(n_tiles) * _STRIDE).astype(np.int32),
        np.empty((n_codes, _CASES), np.uint32), np.zeros(n_codes, np.int64),
    )  # fmt: skip
    padding = 0 if in_python else 64 // columns.itemsize - 1
    wanted, initial = wanted_mask(n_kept, n_connectors), np.zeros(n_registers, columns.dtype)
    for k in range(n_connectors):
        initial[wires.n_read_only + k] = wires.start[k]

    for m in range(first_machine, last_machine):
        machine = sites[chosen[m]]
        steps = machine[wires.header : lengths[chosen[m]]]
        decode_steps(steps, symbols, wires.n_read_only, n_connectors, masks, fields)
        for k in range(n_constants):
            initial[k] = machine[wires.first_constant + k, 1]
        own_seed, runs = substream(seed, m), n_runs[m] if len(steps) else 0
        stream = stack_cell(own_seed)
        for first in range(0, n_rows, block):
            if stop[0]:
                return
            n_cases = min(block, n_rows - first)
            for case in range(0, n_cases, 2):
                left[case], left[case + 1] = _pick(
                    own_seed, first + case, len(steps), runs, pointer_to(masks, 0), wanted,
                    picked[case:],
                )  # fmt: skip
            for case in range(n_cases):
                for k in range(n_registers):
                    state[case, k] = initial[k]
                for k in range(wires.n_read_only - n_constants):
                    state[case, n_constants + k] = columns[column_of[k], first + case]
                for k in range(wires.n_loaded):
                    state[case, wires.n_read_only + k] = columns[column_of[k], first + case]
            _advance(cases, n_cases, fields, queues, addresses, padding, stream)
            for k in range(n_kept):
                for case in range(n_cases):
                    results[m, k, first + case] = state[case, n_registers - n_kept + k]
    keep_alive(masks)


def run_random_order(
    machines: Machines,
    columns: np.ndarray,
    column_of: np.ndarray,
    n_kept: int,
    seed: int,
    n_threads: int = 1,
) -> np.ndarray:
    """Return the last `n_kept` connectors of each machine, as (machines, connectors, rows)."""
    table, n_machines = machines.frame.table, len(machines.chosen)
    kernels = table.row_kernels(columns.dtype, 'a machine with order="random"')
    environment = tuple(Environment(kernels.addresses, kernels.in_python, columns, column_of, seed))
    results = np.empty((n_machines, n_kept, columns.shape[1]), columns.dtype)
    task = functools.partial(
        guarded, _run_random(columns.dtype), machines.arrays, table.symbols, environment, results
    )
    work = 10 * int(machines.n_runs.sum()) * columns.shape[1]
    kernels.in_parallel(task, n_machines, work, n_threads)
    return results
