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
from deap_gepx._jit.policy import for_users, helper, kernel
from deap_gepx._jit.randomness import below
from deap_gepx.engine.machines.frame import FUNCTION_CODE, TARGET, Frame
from deap_gepx.engine.schedule import FILL, schedule_from_python
from deap_gepx.ir.batch import Batch
from deap_gepx.primitives.table import Kernels
from deap_gepx.primitives.user.callbacks import N_HELD, Kernel, call_and_raise, raise_held

Case = np.ndarray | tuple[float, ...]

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


def _assemble(
    addresses: np.ndarray, instructions: np.ndarray, registers: np.ndarray, loads: np.ndarray,
    outputs: np.ndarray, n_inputs: int, seed: int,
) -> np.ndarray:  # fmt: skip
    """Pack code that runs each instruction once, in order.

    An instruction is the register that keeps its result, the one that its kernel writes, and its
    operands.
    """
    header = np.zeros(_HEADER, np.int64)
    header[_MARK:_N_INPUTS] = _MAGIC, *instructions.shape, len(registers)
    header[_N_INPUTS:_SHUFFLED] = n_inputs, len(loads), len(outputs), len(instructions)
    header[_STREAM] = seed
    small = np.concatenate([instructions.ravel(), loads.ravel(), outputs, [0]], dtype=np.int32)
    words = small[: len(small) & ~1].view(np.int64)
    return np.concatenate([header, addresses, registers.view(np.int64), words])


def program_code(program: Batch, kernels: Kernels, seed: int) -> np.ndarray:
    table, bytecode = program.table, schedule_from_python(program.arrays, np.arange(1), 1, 0)
    rows, n_items = bytecode.instructions[: bytecode.starts[1]], bytecode.n_items
    # A fill gets no kernel, and copies a register that starts as the constant.
    fills = (rows[:, 0] == FILL).nonzero()[0]
    registers = np.concatenate([np.zeros(n_items), program.values[rows[fills, 2]]])
    addresses = kernels.addresses[rows[:, 0]]
    rows[:, 0] = rows[:, 1]
    addresses[fills], rows[fills, 1] = 0, np.arange(n_items, len(registers))
    read = (bytecode.inputs >= 0).nonzero()[0]
    loads = np.column_stack([read - table.n_functions, bytecode.inputs[read]])
    outputs = bytecode.outputs[0]
    return _assemble(addresses, rows, registers, loads, outputs, len(table.inputs), seed)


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
    outputs = np.arange(len(registers) - frame.n_outputs, len(registers))
    code = _assemble(addresses, rows, registers, np.array(loads, np.int32), outputs, n_inputs, seed)
    code[_N_RUNS] = n_runs if len(steps) else 0
    code[_SHUFFLED], code[_N_STATE] = shuffled, len(wires.start)
    return code


@helper
def _execute(
    code: np.ndarray, inputs: Case, out: np.ndarray, state: np.ndarray | None,
    history: np.ndarray | None,
) -> None:  # fmt: skip
    header = pointer_to(code, 0)
    length, width, n_registers = header[_LENGTH], header[_WIDTH], header[_N_REGISTERS]
    addresses = pointer_to(header, _HEADER)
    initial = cast_pointer(pointer_to(addresses, length), np.float64)
    instructions = cast_pointer(pointer_to(initial, n_registers), np.int32)
    loads = pointer_to(instructions, length * width)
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
    _execute(code, inputs, out, state, None)
    if word_at(code[_N_HELD]):
        call_and_raise(code[_RAISE])


@kernel
def run_case(code: np.ndarray, inputs: np.ndarray, seed: int) -> np.ndarray:
    code[_STREAM] = seed
    out = np.empty(code[_N_OUTPUTS])
    _execute(code, inputs, out, None, None)
    return out


@kernel
def run_states(code: np.ndarray, inputs: np.ndarray, state: np.ndarray, traced: bool) -> np.ndarray:
    """Return a machine's final state as the last row, after every earlier one if `traced`."""
    out = np.empty(code[_N_OUTPUTS])
    history = np.empty((1 + code[_N_RUNS] * traced, len(state)))
    history[-1] = state
    if traced:
        _execute(code, inputs, out, history[-1], history)
    else:
        _execute(code, inputs, out, history[-1], None)
    return history
