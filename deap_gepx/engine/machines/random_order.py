"""Run machines that draw their own order of steps for every case.

The obvious loop draws a step and runs it, over and over. Two shortcuts leave the distribution of
the result unchanged:

1. Draws are independent, so the order can be drawn backwards. A bit mask of the connectors that
   are still needed then tells at once whether a step reaches the output. Most do not.
2. The surviving steps of many cases advance together, grouped by function, so that the tile
   kernels run them in SIMD and no branch depends on the draw.
"""

import numpy as np

from deap_gepx._jit.intrinsics import call_address, keep_alive, pointer_to, select, stack_cell
from deap_gepx._jit.policy import Pointer, helper, inline, kernel_per_dtype
from deap_gepx._jit.randomness import GOLDEN, scramble, substream
from deap_gepx.engine.machines.frame import ARGS, FUNCTION_CODE, TARGET, Machines, Wiring
from deap_gepx.engine.tiles import aligned
from deap_gepx.primitives.user.callbacks import guarded

_CASES = 256  # that advance together
_STRIDE = _CASES + 16
_DRAWS = 512  # that are made at once
_MAX_PICKED = 1 << 22
_ONE, _SHARED_BIT, _ALWAYS = np.uint64(1), 62, np.uint64(1 << 63)
_NEEDS, _KEEPS, _READS = range(3)


@inline
def _bit(connector: int, n_connectors: int) -> np.uint64:
    """Outputs get the low bits. Connectors past the 62nd share one, which is never cleared."""
    return _ONE << np.uint64(min(n_connectors - 1 - connector, _SHARED_BIT))


@helper
def _prepare(
    steps: np.ndarray, symbols: np.ndarray, n_read_only: int, n_connectors: int,
    masks: np.ndarray, fields: np.ndarray,
) -> None:  # fmt: skip
    for i in range(len(steps)):
        for k in range(steps.shape[1]):
            fields[i, k] = steps[i, k]
        symbol, writes = symbols[fields[i, FUNCTION_CODE]], _bit(fields[i, TARGET], n_connectors)
        masks[i, _NEEDS] = _ALWAYS if symbol.has_effects else writes
        masks[i, _KEEPS] = ~(writes & ~(_ONE << np.uint64(_SHARED_BIT)))
        masks[i, _READS] = 0
        for k in range(symbol.arity):
            if fields[i, ARGS + k] >= n_read_only:
                masks[i, _READS] |= _bit(fields[i, ARGS + k] - n_read_only, n_connectors)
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
    needed = (live & mask[_NEEDS]) != 0
    updated = (live & mask[_KEEPS]) | mask[_READS]
    picked[count] = step
    return select(needed, updated, live), count + needed


@helper
def _pick(
    seed: np.uint64, case: int, n_steps: int, n_runs: int, masks: Pointer, wanted: np.uint64,
    draws: Pointer, first: Pointer, second: Pointer,
) -> tuple[int, int]:  # fmt: skip
    """Draw the orders of two cases, last step first. One alone would leave the CPU waiting."""
    live_a = live_b = wanted
    count_a = count_b = 0
    other = pointer_to(draws, _DRAWS)
    for done in range(0, n_runs, _DRAWS):
        count = min(_DRAWS, n_runs - done)
        _draw(substream(substream(seed, case), done), n_steps, count, draws)
        _draw(substream(substream(seed, case + 1), done), n_steps, count, other)
        for i in range(count):
            live_a, count_a = _keep_if_needed(draws[i], masks, live_a, first, count_a)
            live_b, count_b = _keep_if_needed(other[i], masks, live_b, second, count_b)
    return count_a, count_b


@helper
def _advance(
    n_cases: int, picked: np.ndarray, left: np.ndarray, fields: np.ndarray, state: np.ndarray,
    addresses: np.ndarray, padding: int, tiles: Pointer, instructions: np.ndarray,
    queues: np.ndarray, queued: np.ndarray, active: np.ndarray, stream: Pointer,
) -> None:  # fmt: skip
    """Run each case's picked steps, one round for every case at a time."""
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
            queues[code, slot] = own + step[TARGET]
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
                call_address(addresses[code], (padded, tiles, instruction, stream))
                results = pointer_to(tiles, instruction[0])
                queue = pointer_to(queues, code * _CASES)
                for slot in range(count):
                    flat[queue[slot]] = results[slot]
                queued[code] = 0


@kernel_per_dtype
def _run_random(
    sites: np.ndarray, lengths: np.ndarray, chosen: np.ndarray, n_runs: np.ndarray,
    symbols: np.ndarray, addresses: np.ndarray, in_python: bool, wiring: tuple[int, ...],
    start: np.ndarray, columns: np.ndarray, column_of: np.ndarray, results: np.ndarray,
    seed: int, first_machine: int, stop: np.ndarray,
) -> None:  # fmt: skip
    wires, width = Wiring(*wiring), sites.shape[2]
    n_codes, n_constants = np.flatnonzero(addresses)[-1] + 1, wires.header - wires.first_constant
    n_registers, n_kept, n_rows = wires.n_read_only + len(start), results.shape[1], results.shape[2]
    block = max(2, min(_CASES, n_rows + 1, _MAX_PICKED // (n_runs.max() + 1)) & ~1)

    masks, fields = np.empty((sites.shape[1], 4), np.uint64), np.empty(sites.shape[1:], np.uint32)
    draws, picked = np.empty(2 * _DRAWS, np.uint32), np.empty((block, n_runs.max() + 1), np.uint32)
    left, active = np.empty(block, np.int64), np.empty(block + 1, np.uint32)
    state, initial = (
        np.empty((block, n_registers), columns.dtype),
        np.zeros(n_registers, columns.dtype),
    )
    tiles = aligned(n_codes * (width - 1) * _STRIDE, columns.dtype)
    instructions = (np.arange(n_codes * (width - 1)) * _STRIDE).astype(np.int32)
    queues, queued = np.empty((n_codes, _CASES), np.uint32), np.zeros(n_codes, np.int64)
    padding = 0 if in_python else 64 // columns.itemsize - 1
    wanted = _ALWAYS
    for k in range(n_kept):
        wanted |= _bit(len(start) - 1 - k, len(start))
    for k in range(len(start)):
        initial[wires.n_read_only + k] = start[k]

    for m in range(len(chosen)):
        machine = sites[chosen[m]]
        steps = machine[wires.header : lengths[chosen[m]]]
        _prepare(steps, symbols, wires.n_read_only, len(start), masks, fields)
        for k in range(n_constants):
            initial[k] = machine[wires.first_constant + k, 1]
        own_seed = substream(seed, first_machine + m)
        stream = stack_cell(own_seed)
        for first in range(0, n_rows, block):
            if stop[0]:
                return
            n_cases = min(block, n_rows - first)
            for case in range(0, n_cases, 2):
                left[case], left[case + 1] = _pick(
                    own_seed, first + case, len(steps), n_runs[m] if len(steps) else 0,
                    pointer_to(masks, 0), wanted, pointer_to(draws, 0),
                    pointer_to(picked[case], 0), pointer_to(picked[case + 1], 0),
                )  # fmt: skip
            for case in range(n_cases):
                for k in range(n_registers):
                    state[case, k] = initial[k]
                for k in range(wires.n_read_only - n_constants):
                    state[case, n_constants + k] = columns[column_of[k], first + case]
                for k in range(wires.n_loaded):
                    state[case, wires.n_read_only + k] = columns[column_of[k], first + case]
            _advance(
                n_cases, picked, left, fields, state, addresses, padding, pointer_to(tiles, 0),
                instructions, queues, queued, active, stream,
            )  # fmt: skip
            for k in range(n_kept):
                for case in range(n_cases):
                    results[m, k, first + case] = state[case, n_registers - n_kept + k]
    keep_alive(masks, draws, picked, tiles)


def run_random_order(
    machines: Machines,
    columns: np.ndarray,
    column_of: np.ndarray,
    n_kept: int,
    seed: int,
    n_threads: int = 1,
) -> np.ndarray:
    """Return the last `n_kept` connectors of each machine, as (machines, connectors, rows)."""
    frame, sites, lengths, chosen, n_runs = machines
    kernels = frame.table.row_kernels(columns.dtype, 'a machine with order="random"')
    results = np.empty((len(chosen), n_kept, columns.shape[1]), columns.dtype)

    def task(first: int, last: int, stop: np.ndarray) -> None:
        guarded(
            _run_random(columns.dtype), sites, lengths, chosen[first:last], n_runs[first:last],
            frame.table.symbols, *kernels[:2], frame.wiring, frame.start, columns, column_of,
            results[first:last], seed, first, stop,
        )  # fmt: skip

    work = 10 * int(n_runs.sum()) * columns.shape[1]
    kernels.in_parallel(task, len(chosen), work, n_threads)
    return results
