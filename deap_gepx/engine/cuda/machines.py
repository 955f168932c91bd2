"""The kernel of random-order machines: one thread per case.

A thread draws its order backwards and keeps the steps that reach an output, with the masks and the
draws of `random_order`, so a seed gives the same orders on either device.
"""

import functools

import numba
import numpy as np
from numba import cuda

from deap_gepx._jit.policy import kernel
from deap_gepx._jit.randomness import GOLDEN
from deap_gepx.engine.cuda import runtime
from deap_gepx.engine.cuda.functions import Functions, instruction_function, scramble, substream
from deap_gepx.engine.cuda.runtime import THREADS, DeviceArray, DeviceKernel
from deap_gepx.engine.machines import random_order
from deap_gepx.engine.machines.frame import TARGET, Machines
from deap_gepx.engine.machines.random_order import DRAWS, KEEPS, NEEDS, READS, decode_steps


@runtime.device_function
def _pick(
    seed: np.uint64, n_steps: int, n_runs: int, masks: np.ndarray, live: np.uint64,
    picked: np.ndarray, lane: int,
) -> int:  # fmt: skip
    """Write down the steps of one case that matter, last first, and return how many."""
    n_picked = 0
    for done in range(0, n_runs, DRAWS):
        count, counter = min(DRAWS, n_runs - done), substream(seed, done)
        half = (count + 1) // 2
        for i in range(count):
            bits = scramble(counter + GOLDEN * np.uint64(i if i < half else i - half))
            word = bits >> np.uint64(32) if i < half else bits & np.uint64(0xFFFFFFFF)
            step = word * np.uint64(n_steps) >> np.uint64(32)
            if live & masks[step, NEEDS]:
                live = (live & masks[step, KEEPS]) | masks[step, READS]
                picked[n_picked, lane] = step
                n_picked += 1
    return n_picked


@functools.cache
def machine_kernel(functions: Functions, dtype: np.dtype) -> DeviceKernel:
    apply, real = instruction_function(functions, 1), numba.from_dtype(dtype)

    def run_machines(
        steps: np.ndarray, masks: np.ndarray, n_steps: np.ndarray, n_runs: np.ndarray,
        initial: np.ndarray, sources: np.ndarray, wanted: np.ndarray, columns: np.ndarray,
        seed: int, picked: np.ndarray, spill: np.ndarray, results: np.ndarray,
    ) -> None:  # fmt: skip
        shared = cuda.shared.array(0, real)
        registers = spill[cuda.blockIdx.x] if spill.shape[1] > 1 else shared
        lane, order = cuda.threadIdx.x, picked[cuda.blockIdx.x]
        n_machines, n_kept, n_rows = results.shape
        for item in range(cuda.grid(1), n_machines * n_rows, cuda.gridsize(1)):
            m, case = item // n_rows, item % n_rows
            stream = substream(substream(seed, m), case)
            count = _pick(stream, n_steps[m], n_runs[m], masks[m], wanted[0], order, lane)
            for k in range(len(sources)):
                source = sources[k]
                value = columns[source, case] if source >= 0 else initial[m, k]
                registers[k * THREADS + lane] = value
            for i in range(count - 1, -1, -1):
                apply(registers, steps[m, order[i, lane]], lane, stream + np.uint64(i + 1), case)
            for k in range(n_kept):
                results[m, k, case] = registers[(len(sources) - n_kept + k) * THREADS + lane]

    return cuda.jit(run_machines)


@kernel
def _decode_all(
    sites: np.ndarray, n_steps: np.ndarray, symbols: np.ndarray, n_read_only: int,
    n_connectors: int,
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    masks = np.zeros((len(sites), sites.shape[1] + 1, 3), np.uint64)
    steps = np.zeros((len(sites), sites.shape[1] + 1, sites.shape[2]), np.uint32)
    for m in range(len(sites)):
        decode_steps(sites[m, : n_steps[m]], symbols, n_read_only, n_connectors, masks[m], steps[m])
    return steps, masks


def run_machines(
    machines: Machines, functions: Functions, columns: DeviceArray, column_of: np.ndarray,
    n_kept: int, seed: int,
) -> DeviceArray:  # fmt: skip
    """Return the last `n_kept` connectors, on the device, as (machines, connectors, rows)."""
    frame, sites, lengths, chosen, n_runs = machines
    wires, n_connectors = frame.wiring, len(frame.connectors)
    dtype, n_rows = columns.dtype, columns.shape[1]
    n_steps = (lengths[chosen] - wires.header).astype(np.int64)
    n_runs = np.where(n_steps > 0, n_runs, 0).astype(np.int64)
    own = np.ascontiguousarray(sites[chosen, wires.header :])
    steps, masks = _decode_all(own, n_steps, frame.table.symbols, wires.n_read_only, n_connectors)
    steps[:, :, TARGET:] *= THREADS
    wanted = np.array([random_order.wanted_mask(n_kept, n_connectors)])

    initial = np.zeros((len(chosen), frame.n_registers), dtype)
    with np.errstate(over="ignore"):
        initial[:, : frame.n_constants] = sites[chosen, wires.first_constant : wires.header, 1]
        initial[:, wires.n_read_only :] = wires.start
    # The column that each register starts from, or -1.
    sources = np.full(frame.n_registers, -1, np.int64)
    n_read = wires.n_read_only - frame.n_constants
    sources[frame.n_constants : wires.n_read_only] = column_of[:n_read]
    sources[wires.n_read_only :][: wires.n_loaded] = column_of[: wires.n_loaded]

    longest = max(1, int(n_runs.max()))
    n_items = runtime.block_count(-(-len(chosen) * n_rows // THREADS), 4 * longest * THREADS)
    n_blocks, shared, spill = runtime.register_file(n_items, frame.n_registers * THREADS, dtype)
    picked = runtime.empty((n_blocks, longest, THREADS), np.uint32)
    results = runtime.empty((len(chosen), n_kept, n_rows), dtype)
    runtime.launch(
        machine_kernel(functions, dtype), n_blocks, shared,
        *map(runtime.upload, (steps, masks, n_steps, n_runs, initial, sources, wanted)),
        columns, seed, picked, spill, results,
    )  # fmt: skip
    return results
