"""The program kernel. A block runs one program on one tile of rows, so no warp diverges.

Each thread has several rows, which share the cost of reading an instruction. Inputs are loaded
where they are used, so the number of registers follows a program's depth, not the data's width.
"""

import functools

import numba
import numpy as np
from numba import cuda

from deap_gepx.engine.cuda import runtime
from deap_gepx.engine.cuda.functions import Functions, instruction_function, substream
from deap_gepx.engine.cuda.runtime import THREADS, DeviceArray, DeviceKernel
from deap_gepx.engine.schedule import FILL, schedule_from_python
from deap_gepx.ir.batch import Batch
from deap_gepx.primitives.table import EPHEMERAL, INPUT

# The codes of leaves. Instructions are unsigned, which spares each index a test for wrapping.
_FILL, _LOAD = 1 << 30, (1 << 30) + 1
_BYTES_PER_THREAD = 16


def _rows_per_thread(dtype: np.dtype) -> int:
    return _BYTES_PER_THREAD // dtype.itemsize


@functools.cache
def program_kernel(functions: Functions, dtype: np.dtype) -> DeviceKernel:
    rows, real = _rows_per_thread(dtype), numba.from_dtype(dtype)
    apply, tile = instruction_function(functions, rows), rows * THREADS

    def run_programs(
        instructions: np.ndarray, starts: np.ndarray, offsets: np.ndarray, values: np.ndarray,
        chosen: np.ndarray, columns: np.ndarray, seed: int, spill: np.ndarray, results: np.ndarray,
    ) -> None:  # fmt: skip
        shared = cuda.shared.array(0, real)
        registers = spill[cuda.blockIdx.x] if spill.shape[1] > 1 else shared
        lane, n_rows = cuda.threadIdx.x, columns.shape[1]
        n_tiles = (n_rows + tile - 1) // tile
        for item in range(cuda.blockIdx.x, len(chosen) * n_tiles, cuda.gridDim.x):
            program, case = item // n_tiles, item % n_tiles * tile + lane
            stream, first = substream(seed, chosen[program]), starts[program]
            for index in range(first, starts[program + 1]):
                instruction = instructions[index]
                target = instruction[1] + lane
                if instruction[0] == _LOAD:
                    column = columns[instruction[2]]
                    for turn in range(rows):
                        row = min(case + turn * THREADS, n_rows - 1)
                        registers[target + turn * THREADS] = column[row]
                elif instruction[0] == _FILL:
                    value = values[instruction[2]]
                    for turn in range(rows):
                        registers[target + turn * THREADS] = value
                else:
                    apply(registers, instruction, lane, stream + np.uint64(index - first), case)
            for k in range(offsets.shape[1]):
                for row in range(0, min(tile, n_rows - case), THREADS):
                    results[program, k, case + row] = registers[offsets[program, k] + lane + row]

    return cuda.jit(run_programs)


def run_programs(
    batch: Batch, chosen: np.ndarray, functions: Functions, columns: DeviceArray,
    column_of: np.ndarray, seed: int,
) -> DeviceArray:  # fmt: skip
    """Return the outputs of the `chosen` programs, on the device, as (programs, outputs, rows)."""
    table, nodes, values, _, outputs = batch
    dtype, n_rows = columns.dtype, columns.shape[1]
    tile = _rows_per_thread(dtype) * THREADS
    # Passed off as constants, inputs get an instruction and a short-lived register.
    symbols, is_input = table.symbols.copy(), table.symbols["role"] == INPUT
    symbols["role"][is_input] = EPHEMERAL
    arrays = nodes, values, batch.starts, outputs, symbols
    instructions, starts, offsets, _, size = schedule_from_python(arrays, chosen, tile, 0)
    instructions = instructions[: starts[-1]]
    leaves = np.flatnonzero(instructions[:, 0] == FILL)
    leaf_nodes = instructions[leaves, 2]
    codes = nodes[leaf_nodes, 0]
    loads = is_input[codes]
    instructions[leaves, 0] = np.where(loads, _LOAD, _FILL)
    instructions[leaves, 2] = np.arange(len(leaves))
    instructions[leaves[loads], 2] = column_of[symbols["column"][codes[loads]]]
    with np.errstate(over="ignore"):
        constants = values[leaf_nodes].astype(dtype)

    results = runtime.empty((len(chosen), outputs.shape[1], n_rows), dtype)
    n_blocks, shared, spill = runtime.register_file(len(chosen) * -(-n_rows // tile), size, dtype)
    code = (instructions.view(np.uint32), starts, offsets.view(np.uint32), constants, chosen)
    runtime.launch(
        program_kernel(functions, dtype), n_blocks, shared,
        *map(runtime.upload, code), columns, seed, spill, results,
    )  # fmt: skip
    return results
