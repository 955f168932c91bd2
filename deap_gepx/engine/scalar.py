"""Run one case at a time, from Python or from inside a user's compiled simulator.

The code of an individual is one int64 array, so that every individual has the same numba type and
a simulator compiles once. After the header come the kernel address of each instruction, the
registers' starting values as float64, and as int32 the instructions, the (input, register) pairs
and the outputs.
"""

import os
import secrets

import llvmlite.binding
import numpy as np

from deap_gepx._jit.intrinsics import (
    call_address,
    cast_pointer,
    pointer_to,
    stack_floats,
    word_at,
    words_named,
)
from deap_gepx._jit.policy import Pointer, allocating, for_users, helper, inline, kernel
from deap_gepx._jit.randomness import below
from deap_gepx.engine.machines.frame import FUNCTION_CODE, TARGET, Frame
from deap_gepx.engine.schedule import FILL, schedule
from deap_gepx.ir.batch import Batch, BatchArrays
from deap_gepx.primitives.table import Kernels
from deap_gepx.primitives.user.callbacks import N_HELD, Kernel, call_and_raise, raise_held

Case = np.ndarray | tuple[float, ...]

# Up to this many, each node keeps its register.
_FEW_REGISTERS = 64
_MAGIC = 0x6765707872756E31
(
    _MARK, _LENGTH, _WIDTH, _N_REGISTERS, _N_INPUTS, _N_LOADS, _N_OUTPUTS,
    _N_RUNS, _SHUFFLED, _N_STATE, _STREAM, _MAKER, _SERIAL, _N_HELD, _RAISE, _HEADER,
) = range(16)  # fmt: skip

# Who may have made code that runs here: this process, or its parent before the fork. It is found
# by name, since a user's simulator may come from numba's cache.
_PROCESS, _PROCESS_NAME = np.array([secrets.randbits(63), 0, 0, 0]), "deap_gepx_process"
_SELF, _N_RELEASED, _PARENT, _N_INHERITED = range(4)
llvmlite.binding.add_symbol(_PROCESS_NAME, _PROCESS.ctypes.data)
# Code can be copied, so there is no telling when its kernels are no longer needed.
_pinned: dict[int, Kernel] = {}


def _after_fork() -> None:
    _PROCESS[:] = secrets.randbits(63), 0, _PROCESS[_SELF], _PROCESS[_N_RELEASED]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def released(code: np.ndarray, kernels: Kernels) -> np.ndarray:
    """Make code fit to be handed to a user."""
    _pinned.update((kernel.address, kernel) for kernel in kernels.of_users)
    code[_MAKER], code[_SERIAL] = _PROCESS[_SELF], _PROCESS[_N_RELEASED]
    code[_N_HELD], code[_RAISE] = N_HELD.ctypes.data, id(raise_held)
    _PROCESS[_N_RELEASED] += 1
    return code


@allocating
def _assemble(
    addresses: np.ndarray, instructions: np.ndarray, registers: np.ndarray, loads: np.ndarray,
    outputs: np.ndarray, n_inputs: int, seed: int,
) -> np.ndarray:  # fmt: skip
    """Pack code that runs each instruction once, in order.

    An instruction is the register that keeps its result, the one that its kernel writes, and its
    operands.
    """
    (length, width), n_small = instructions.shape, instructions.size + loads.size + len(outputs)
    code = np.zeros(_HEADER + length + len(registers) + (n_small + 1) // 2, np.int64)
    code[_MARK], code[_LENGTH], code[_WIDTH], code[_N_RUNS] = _MAGIC, length, width, length
    code[_N_REGISTERS], code[_N_INPUTS], code[_STREAM] = len(registers), n_inputs, seed
    code[_N_LOADS], code[_N_OUTPUTS] = len(loads), len(outputs)
    initial = cast_pointer(pointer_to(code, _HEADER + length), np.float64)
    small = cast_pointer(pointer_to(initial, len(registers)), np.int32)
    for i in range(length):
        code[_HEADER + i] = addresses[i]
        for k in range(width):
            small[i * width + k] = instructions[i, k]
    for i in range(len(registers)):
        initial[i] = registers[i]
    small = pointer_to(small, length * width)
    for i in range(len(loads)):
        small[2 * i], small[2 * i + 1] = loads[i, 0], loads[i, 1]
    for i in range(len(outputs)):
        small[loads.size + i] = outputs[i]
    return code


_assemble_from_python = kernel(_assemble)


@kernel
def _program_code(batch: BatchArrays, kernels: np.ndarray, n_inputs: int, seed: int) -> np.ndarray:
    _, values, _, _, symbols = batch
    bytecode = schedule(batch, np.zeros(1, np.int64), 1, _FEW_REGISTERS)
    count, n_registers, n_loads = bytecode.starts[1], bytecode.n_items, 0
    rows, addresses = bytecode.instructions[:count], np.zeros(count, np.int64)
    registers, loads = np.zeros(n_registers + count), np.empty((n_inputs, 2), np.int32)
    length = 0
    for i in range(count):
        code, target, source = rows[i, 0], rows[i, 1], rows[i, 2]
        if code == FILL and count <= _FEW_REGISTERS:  # nothing else writes to its register
            registers[target] = values[source]
            continue
        for k in range(rows.shape[1]):
            rows[length, k] = rows[i, k]
        rows[length, 0] = target
        if code == FILL:  # it gets no kernel, and copies a register that starts as the constant
            rows[length, 1], registers[n_registers] = n_registers, values[source]
            n_registers += 1
        else:
            addresses[length] = kernels[code]
        length += 1
    for code in range(len(symbols)):
        if bytecode.inputs[code] >= 0:
            loads[n_loads, 0], loads[n_loads, 1] = symbols[code].column, bytecode.inputs[code]
            n_loads += 1
    parts = rows[:length], registers[:n_registers], loads[:n_loads], bytecode.outputs[0]
    return _assemble(addresses, *parts, n_inputs, seed)


def program_code(program: Batch, kernels: Kernels, seed: int) -> np.ndarray:
    return _program_code(program.arrays, kernels.addresses, len(program.table.inputs), seed)


def machine_code(
    frame: Frame, matrix: np.ndarray, kernels: Kernels, n_runs: int, shuffled: bool, seed: int
) -> np.ndarray:
    """Pack code that runs `n_runs` steps, in order or at random. The connectors are its state."""
    wires = frame.wiring
    steps = matrix[wires.header :].astype(np.int32)
    # Kernels write to register 0, since a step's target may be one of its operands.
    rows = steps + 1
    rows[:, 0], rows[:, 1] = rows[:, TARGET] + wires.n_read_only, 0
    registers = np.zeros(1 + frame.n_registers)
    registers[1 : 1 + frame.n_constants] = matrix[wires.first_constant : wires.header, 1]
    registers[1 + wires.n_read_only :] = wires.start
    loads = [(k, 1 + frame.n_constants + k) for k in range(wires.n_read_only - frame.n_constants)]
    loads += [(k, 1 + wires.n_read_only + k) for k in range(wires.n_loaded)]
    addresses, n_inputs = kernels.addresses[steps[:, FUNCTION_CODE]], len(frame.table.inputs)
    outputs = np.arange(len(registers) - frame.n_outputs, len(registers), dtype=np.int32)
    pairs = np.array(loads, np.int32).reshape(-1, 2)
    code = _assemble_from_python(addresses, rows, registers, pairs, outputs, n_inputs, seed)
    code[_N_RUNS] = n_runs if len(steps) else 0
    code[_SHUFFLED], code[_N_STATE] = shuffled, len(wires.start)
    return code


@inline
def shape_of(code: Pointer) -> tuple[int, int, int, Pointer]:
    """Return the numbers of inputs, outputs and loads, and the loads' (input, register) pairs."""
    after = pointer_to(code, _HEADER + code[_LENGTH] + code[_N_REGISTERS])
    loads = pointer_to(cast_pointer(after, np.int32), code[_LENGTH] * code[_WIDTH])
    return code[_N_INPUTS], code[_N_OUTPUTS], code[_N_LOADS], loads


@helper
def execute(
    code: np.ndarray, inputs: Case, out: np.ndarray, state: np.ndarray | None,
    history: np.ndarray | None,
) -> None:  # fmt: skip
    header = pointer_to(code, 0)
    length, width, n_registers = header[_LENGTH], header[_WIDTH], header[_N_REGISTERS]
    addresses = pointer_to(header, _HEADER)
    initial = cast_pointer(pointer_to(addresses, length), np.float64)
    instructions = cast_pointer(pointer_to(initial, n_registers), np.int32)
    loads = shape_of(header)[3]
    outputs = pointer_to(loads, 2 * header[_N_LOADS])
    stream = cast_pointer(pointer_to(header, _STREAM), np.uint64)

    registers = stack_floats(n_registers)  # on the stack, so threads can share the code
    for i in range(n_registers):
        registers[i] = initial[i]
    kept = pointer_to(registers, n_registers - header[_N_STATE])
    if state is not None:
        for i in range(len(state)):
            kept[i] = state[i]
    for i in range(header[_N_LOADS]):
        registers[loads[2 * i + 1]] = inputs[loads[2 * i]]
    index, shuffled = -1, header[_SHUFFLED]
    for done in range(header[_N_RUNS]):
        if history is not None:
            for i in range(header[_N_STATE]):
                history[done, i] = kept[i]
        following = index + 1 if index + 1 < length else 0
        index = below(stream, length) if shuffled else following
        row = pointer_to(instructions, index * width)
        address, keeper, written = addresses[index], row[0], row[1]
        if address:
            call_address(address, (1, registers, pointer_to(row, 1), stream))
        if keeper != written:
            registers[keeper] = registers[written]
    for i in range(header[_N_OUTPUTS]):
        out[i] = registers[outputs[i]]
    if state is not None:
        for i in range(len(state)):
            state[i] = kept[i]


@for_users
def run(code: np.ndarray, inputs: Case, out: np.ndarray, state: np.ndarray | None = None) -> None:
    """Run an individual on one case. It can be called inside a user's ``@njit`` function.

    Parameters
    ----------
    code : ndarray
        ``gx.compile(individual).code``. Other processes refuse it, unless forked afterwards.
    inputs : ndarray or tuple of float
        One value per input.
    out : ndarray
        Receives one value per output.
    state : ndarray, optional
        A machine's connectors, read before the run and updated after it.

    Examples
    --------
    >>> import numba
    >>> @numba.njit
    ... def iterate(code, x, times):
    ...     out = np.empty(1)
    ...     for _ in range(times):
    ...         gx.run(code, (x,), out)
    ...         x = out[0]
    ...     return x
    >>> pset = gx.PrimitiveSet(["x"], ["add"])
    >>> iterate(gx.compile(gx.PrefixChromosome.from_symbols("add x x", pset)).code, 1.0, 10)
    1024.0
    """
    if len(code) < _HEADER or code[_MARK] != _MAGIC:
        raise ValueError("code must be gx.compile(individual).code")
    process = words_named(_PROCESS_NAME)
    is_inherited = code[_MAKER] == process[_PARENT] and code[_SERIAL] < process[_N_INHERITED]
    if code[_MAKER] != process[_SELF] and not is_inherited:
        raise ValueError("this code is from another process: send the individual, and compile it")
    if len(inputs) != code[_N_INPUTS]:
        raise ValueError("inputs must hold one value for each input of the primitive set")
    if len(out) < code[_N_OUTPUTS]:
        raise ValueError("out must have room for each output")
    if state is not None and len(state) != code[_N_STATE]:
        raise ValueError("state must hold one value for each connector of the machine")
    execute(code, inputs, out, state, None)
    if word_at(code[_N_HELD]):
        call_and_raise(code[_RAISE])


@kernel
def run_case(code: np.ndarray, inputs: np.ndarray, seed: int) -> np.ndarray:
    code[_STREAM] = seed
    out = np.empty(code[_N_OUTPUTS])
    execute(code, inputs, out, None, None)
    return out


@kernel
def run_states(code: np.ndarray, inputs: np.ndarray, state: np.ndarray, traced: bool) -> np.ndarray:
    """Return a machine's final state as the last row, after every earlier one if `traced`."""
    out = np.empty(code[_N_OUTPUTS])
    history = np.empty((1 + code[_N_RUNS] * traced, len(state)))
    history[-1] = state
    if traced:
        execute(code, inputs, out, history[-1], history)
    else:
        execute(code, inputs, out, history[-1], None)
    return history
