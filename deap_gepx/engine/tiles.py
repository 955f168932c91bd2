"""The tile interpreter.

The obvious evaluator applies each function of each program to whole columns. This one cuts the
rows into tiles that fit the L1 cache and runs every program on a tile before it loads the next. It
reaches each primitive's loop through a table of addresses, so it never recompiles. Threads share
out programs, not rows, so no result depends on their number.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deap_gepx._jit.intrinsics import call_address, keep_alive, pointer_to, stack_cell
from deap_gepx._jit.policy import Bare, Pointer, allocating, inline, kernel_per_dtype
from deap_gepx._jit.randomness import GOLDEN, substream
from deap_gepx.engine.reducers import N_SETTINGS, Reducer, Tile, reducer_address
from deap_gepx.engine.schedule import FILL, Bytecode, schedule
from deap_gepx.engine.sharing import schedule_shared
from deap_gepx.ir.batch import Batch, BatchArrays
from deap_gepx.primitives.table import Kernels
from deap_gepx.primitives.user.callbacks import guarded

TILE_BYTES = 3072
_REGISTER_BYTES = 24 << 10
_LINE = 64
# Programs share subexpressions in groups of this many, on tables with at least these rows.
_SHARING_GROUP, _SHARING_ROWS = 500, 3000
# Each program's stream starts this far, 2⁴⁰ draws, after the one before.
_FAR = np.uint64((int(GOLDEN) << 40) % 2**64)
# What one turn of a primitive's unrolled loop handles.
_TURN_BYTES = 256


class Environment(NamedTuple):
    """What the symbols of a program stand for in one run. Input i is ``columns[column_of[i]]``."""

    addresses: np.ndarray
    in_python: bool
    columns: np.ndarray
    column_of: np.ndarray
    seed: int


class Folding(NamedTuple):
    """Reducers and what they compare outputs with, as kernels take them."""

    reducers: np.ndarray  # int64 (reducers, 3): the address, its first total, its first target
    settings: np.ndarray  # float64 (reducers, N_SETTINGS)
    targets: np.ndarray  # float64 (targets, rows)
    weights: np.ndarray  # float64 (rows), or empty
    # A failed case leaves the first total non-finite, so failures need no pass of their own.
    failure_shows: bool
    stop_at_failure: bool
    width: int
    in_python: bool


def folding(
    reducers: Sequence[Reducer],
    targets: np.ndarray,
    weights: np.ndarray,
    dtype: np.dtype,
    stop_at_failure: bool,
) -> Folding:
    table, width = [], 1  # total 0 counts the failed cases
    for fold, loss, _, own_width, first_target, _ in reducers:
        table.append((reducer_address(fold, loss, len(weights) > 0, dtype), width, first_target))
        width += own_width
    settings = np.array([reducer.settings for reducer in reducers], float).reshape(-1, N_SETTINGS)
    shows = bool(reducers) and reducers[0].shows_failure
    addresses = np.array(table, np.int64).reshape(-1, 3)
    in_python = any(reducer.in_python for reducer in reducers)
    return Folding(addresses, settings, targets, weights, shows, stop_at_failure, width, in_python)


_NOTHING = folding((), np.empty((0, 0)), np.empty(0), np.dtype(float), False)._replace(width=0)


@allocating
def aligned(count: int, dtype: np.dtype) -> np.ndarray:
    """Return an array that starts on a cache line."""
    memory = np.zeros(count + _LINE, dtype)
    return memory[-np.int64(memory.ctypes.data) % _LINE // memory.itemsize :]


@inline
def _run_program(
    bytecode: Bytecode, program: int, values: np.ndarray, addresses: np.ndarray, count: int,
    registers: Pointer, stream: Pointer,
) -> None:  # fmt: skip
    """Run a program's instructions on the first `count` lanes of the registers."""
    for index in range(bytecode.starts[program], bytecode.starts[program + 1]):
        row = pointer_to(bytecode.instructions, index * bytecode.instructions.shape[1])
        if row[0] == FILL:
            target, value = pointer_to(registers, row[1]), values[row[2]]
            for i in range(count):
                target[i] = value
        else:
            call_address(addresses[row[0]], (count, registers, pointer_to(row, 1), stream))


@inline
def _load_tile(
    environment: Environment, symbols: np.ndarray, input_offsets: np.ndarray,
    start: int, count: int, padded: int, registers: Pointer,
) -> None:  # fmt: skip
    columns, column_of = environment.columns, environment.column_of
    for code in range(len(symbols)):
        if input_offsets[code] >= 0:
            source = pointer_to(columns, column_of[symbols[code].column] * columns.shape[1] + start)
            target = pointer_to(registers, input_offsets[code])
            for i in range(count):
                target[i] = source[i]
            for i in range(count, padded):
                target[i] = source[0]


@inline
def _fold_tile(
    fold: Folding, start: int, count: int, registers: Pointer, outputs: Pointer, n_outputs: int,
    totals: Pointer,
) -> None:  # fmt: skip
    reducers, stride = fold.reducers, fold.targets.shape[1]
    weights, is_weighted = pointer_to(fold.weights, start), len(fold.weights) > 0
    for r in range(len(reducers)):
        targets = pointer_to(fold.targets, reducers[r, 2] * stride + start)
        settings = pointer_to(fold.settings, r * N_SETTINGS)
        tile = Tile(count, registers, outputs, n_outputs, targets, stride, weights)
        call_address(reducers[r, 0], (tile, settings, pointer_to(totals, reducers[r, 1])))
    if fold.failure_shows and abs(totals[1]) < np.inf:
        return
    failures = 0
    for k in range(n_outputs):
        output = pointer_to(registers, outputs[k])
        for i in range(count):
            failures += not abs(output[i]) < np.inf
    if failures and (n_outputs > 1 or is_weighted):
        failures = 0
        for i in range(count):
            failed = False
            for k in range(n_outputs):
                failed |= not abs(registers[outputs[k] + i]) < np.inf
            failures += failed and (not is_weighted or weights[i] > 0)
    totals[0] += failures


@kernel_per_dtype
def _interpret(
    batch: BatchArrays, chosen: np.ndarray, bare_environment: Bare, bare_fold: Bare,
    totals: np.ndarray, results: np.ndarray, rows: tuple[int, int], stop: np.ndarray,
) -> None:  # fmt: skip
    environment, fold = Environment(*bare_environment), Folding(*bare_fold)
    (_, values, _, outputs, symbols), (addresses, in_python, columns, _, seed) = batch, environment
    n_rows, n_outputs = columns.shape[1], outputs.shape[1]
    line = _TURN_BYTES // columns.itemsize
    tile = max(1, n_rows if in_python else min(n_rows, TILE_BYTES // columns.itemsize))
    stride, budget = -(-tile // line) * line, _REGISTER_BYTES // columns.itemsize
    if rows[0]:
        bytecode, shared = schedule_shared(batch, chosen, stride, budget)
    else:
        bytecode, shared = schedule(batch, chosen, stride, budget), False
    _, _, offsets, inputs, n_items = bytecode
    memory = aligned(n_items, columns.dtype)
    registers, stream = pointer_to(memory, 0), stack_cell(np.uint64(0))
    for start in range(rows[0], rows[1], tile):
        if stop[0]:
            break
        count = min(tile, n_rows - start)
        # Whole turns spare each primitive the slow end of its loop.
        padded = count if in_python else -(-count // line) * line
        _load_tile(environment, symbols, inputs, start, count, padded, registers)
        tile_seed = substream(seed, start)
        for program in range(len(chosen)):
            has_failed = fold.stop_at_failure and totals[program, 0] > 0
            if has_failed and not shared:
                continue
            stream[0] = tile_seed + _FAR * np.uint64(chosen[program])
            _run_program(bytecode, program, values, addresses, padded, registers, stream)
            own = pointer_to(offsets, program * n_outputs)
            if totals.shape[1] and not has_failed:
                own_totals = pointer_to(totals, program * totals.shape[1])
                _fold_tile(fold, start, count, registers, own, n_outputs, own_totals)
            for k in range(results.shape[1]):
                target = pointer_to(results, (program * n_outputs + k) * n_rows + start)
                source = pointer_to(registers, own[k])
                for i in range(count):
                    target[i] = source[i]
    keep_alive(memory, offsets)


def interpret(
    batch: Batch,
    kernels: Kernels,
    columns: np.ndarray,
    column_of: np.ndarray,
    fold: Folding = _NOTHING,
    *,
    keep_outputs: bool,
    chosen: np.ndarray | None = None,
    seed: int = 0,
    n_threads: int = 1,
) -> tuple[np.ndarray, np.ndarray]:
    """Run a batch, or its `chosen` programs. Input i is ``columns[column_of[i]]``.

    Return each program's totals and, if asked for, its outputs as (programs, outputs, rows).
    """
    chosen = np.arange(batch.n_programs) if chosen is None else chosen
    n_programs, n_rows = len(chosen), columns.shape[1]
    totals = np.zeros((n_programs, fold.width))
    results = np.empty((n_programs, batch.outputs.shape[1] * keep_outputs, n_rows), columns.dtype)
    run, arrays, bare_fold = _interpret(columns.dtype), batch.arrays, tuple(fold)
    environment = tuple(Environment(kernels.addresses, kernels.in_python, columns, column_of, seed))

    def task(first: int, last: int, stop: np.ndarray) -> None:
        group, own, kept = chosen[first:last], totals[first:last], results[first:last]
        guarded(run, arrays, group, environment, bare_fold, own, kept, (0, n_rows), stop)

    def sharing_task(first_group: int, last_group: int, stop: np.ndarray) -> None:
        tile = TILE_BYTES // columns.itemsize
        for first in range(first_group * size, min(last_group * size, n_programs), size):
            group, own = chosen[first : first + size], totals[first : first + size]
            # Most programs that fail do so on the first tile, and are then left out.
            guarded(run, arrays, group, environment, bare_fold, own, results, (0, tile), stop)
            alive = np.flatnonzero((own[:, 0] == 0) | (not fold.stop_at_failure))
            if len(alive):
                group, rest, rows = group[alive], own[alive], (tile, n_rows)
                guarded(run, arrays, group, environment, bare_fold, rest, results, rows, stop)
                own[alive] = rest

    work = batch.n_nodes * n_rows
    can_share = not (keep_outputs or batch.table.draws_numbers or kernels.in_python)
    if n_rows < _SHARING_ROWS or n_programs < 50 or not can_share:
        kernels.in_parallel(task, n_programs, work, n_threads)
    else:
        size = min(_SHARING_GROUP, -(-n_programs // n_threads))
        n_groups = -(-n_programs // size // n_threads) * n_threads
        size = -(-n_programs // n_groups)
        kernels.in_parallel(sharing_task, n_groups, work, n_threads)
    return totals, results


@kernel_per_dtype
def _fold_outputs(results: np.ndarray, bare_fold: Bare, totals: np.ndarray) -> None:
    fold, (n_programs, n_outputs, n_rows) = Folding(*bare_fold), results.shape
    offsets = (np.arange(n_outputs) * n_rows).astype(np.int32)
    for program in range(n_programs):
        registers = pointer_to(results, program * n_outputs * n_rows)
        own = pointer_to(totals, program * totals.shape[1])
        _fold_tile(fold, 0, n_rows, registers, pointer_to(offsets, 0), n_outputs, own)
    keep_alive(offsets)


def fold_outputs(results: np.ndarray, fold: Folding) -> np.ndarray:
    """Return the totals of outputs that were computed some other way."""
    totals = np.zeros((len(results), fold.width))
    guarded(_fold_outputs(results.dtype), results, tuple(fold), totals)
    return totals
