"""Run one case at a time, from Python or from inside a user's compiled simulator.

The code of an individual is one int64 array, so that every individual has the same numba type and
a simulator compiles once. After the header come the kernel address of each step, the registers'
starting values as float64, and as int32 the steps, the (input, register) pairs and the outputs.
"""

import os
import secrets
from typing import Any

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
from deap_gepx.engine.machines.frame import FUNCTION_CODE, TARGET, Frame, Wiring
from deap_gepx.engine.schedule import FILL, schedule
from deap_gepx.ir.batch import Batch
from deap_gepx.primitives.table import Kernels
from deap_gepx.primitives.user.callbacks import N_HELD, call_and_raise, raise_held

_MAGIC = 0x6765707872756E31
(
    _MARK, _N_STEPS, _WIDTH, _N_REGISTERS, _N_INPUTS, _N_LOADS, _N_OUTPUTS,
    _N_RUNS, _SHUFFLED, _N_STATE, _STREAM, _MAKER, _SERIAL, _N_HELD, _RAISE, _HEADER,
) = range(16)  # fmt: skip

# Who may have made code that runs here: this process, or its parent before the fork. It is found
# by name, since a user's simulator may come from numba's cache.
_PROCESS, _PROCESS_NAME = np.array([secrets.randbits(63), 0, 0, 0]), "deap_gepx_process"
_SELF, _N_RELEASED, _PARENT, _N_INHERITED = range(4)
llvmlite.binding.add_symbol(_PROCESS_NAME, _PROCESS.ctypes.data)
# Code can be copied, so there is no telling when its kernels are no longer needed.
_pinned: dict[int, Any] = {}


def _after_fork() -> None:
    _PROCESS[:] = secrets.randbits(63), 0, _PROCESS[_SELF], _PROCESS[_N_RELEASED]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def released(code: np.ndarray, kernels: Kernels) -> np.ndarray:
    """Make code fit to be handed to a user."""
    _pinned.update((kernel.address, kernel) for kernel in kernels.of_users)
    code[_MAKER:_HEADER] = (
        _PROCESS[_SELF],
        _PROCESS[_N_RELEASED],
        N_HELD.ctypes.data,
        id(raise_held),
    )
    _PROCESS[_N_RELEASED] += 1
    return code


def assemble(
    addresses: np.ndarray,
    steps: np.ndarray,
    registers: np.ndarray,
    loads: np.ndarray,
    outputs: np.ndarray,
    *,
    n_inputs: int,
    seed: int,
    n_runs: int | None = None,
    shuffled: bool = False,
    n_state: int = 0,
) -> np.ndarray:
    """Pack code for `run`.

    A step is the register that keeps its result, the one that its kernel writes, and its operands.
    `n_runs` steps are run, in order or drawn at random. The last `n_state` registers are the state.
    """
    n_runs = len(steps) if n_runs is None else n_runs
    header = [
        _MAGIC, len(steps), steps.shape[1], len(registers), n_inputs, len(loads), len(outputs),
        n_runs if len(steps) else 0, shuffled, n_state, seed, 0, 0, 0, 0,
    ]  # fmt: skip
    small = np.concatenate([steps.ravel(), loads.ravel(), outputs, [0]], dtype=np.int32)
    parts: Any = [
        header,
        addresses,
        registers.view(np.int64),
        small[: len(small) & ~1].view(np.int64),
    ]
    return np.concatenate(parts, dtype=np.int64)


@kernel
def _schedule(
    nodes: np.ndarray, starts: np.ndarray, outputs: np.ndarray, symbols: np.ndarray
) -> Any:
    return schedule(nodes, starts, outputs, np.zeros(1, np.int64), symbols, 1, 0)


def program_code(program: Batch, kernels: Kernels, seed: int) -> np.ndarray:
    table = program.table
    steps, ends, outputs, input_offsets, needed = _schedule(
        program.nodes, program.starts, program.outputs, table.symbols
    )
    steps = steps[: ends[1]]
    # A fill becomes a step with no kernel, which copies a register that starts as the constant.
    fills = np.flatnonzero(steps[:, 0] == FILL)
    registers = np.concatenate([np.zeros(needed), program.values[steps[fills, 2]]])
    addresses = kernels.addresses[steps[:, 0]]
    steps[:, 0] = steps[:, 1]
    addresses[fills], steps[fills, 1] = 0, needed + np.arange(len(fills))
    read = np.flatnonzero(input_offsets >= 0)
    loads = np.column_stack([read - table.n_functions, input_offsets[read]])
    n_inputs = len(table.inputs)
    return assemble(addresses, steps, registers, loads, outputs[0], n_inputs=n_inputs, seed=seed)


def machine_code(
    frame: Frame, matrix: np.ndarray, kernels: Kernels, n_runs: int, shuffled: bool, seed: int
) -> np.ndarray:
    wires = Wiring(*frame.wiring)
    rows = matrix[wires.header :].astype(np.int32)
    # Kernels write to register 0, since a step's target may be one of its operands.
    steps = rows + 1
    steps[:, 0], steps[:, 1] = steps[:, TARGET] + wires.n_read_only, 0
    registers = np.zeros(1 + frame.n_registers)
    registers[1 : 1 + frame.n_constants] = matrix[wires.first_constant : wires.header, 1]
    registers[1 + wires.n_read_only :] = frame.start
    loads = [(k, 1 + frame.n_constants + k) for k in range(wires.n_read_only - frame.n_constants)]
    loads += [(k, 1 + wires.n_read_only + k) for k in range(wires.n_loaded)]
    return assemble(
        kernels.addresses[rows[:, FUNCTION_CODE]],
        steps,
        registers,
        np.array(loads, np.int32),
        np.arange(len(registers) - frame.n_outputs, len(registers)),
        n_inputs=wires.n_inputs,
        seed=seed,
        n_runs=n_runs,
        shuffled=shuffled,
        n_state=len(frame.start),
    )


@helper
def _execute(code: np.ndarray, inputs: Any, out: np.ndarray, state: Any, history: Any) -> None:
    header = pointer_to(code, 0)
    n_steps, width, n_registers = header[_N_STEPS], header[_WIDTH], header[_N_REGISTERS]
    addresses = pointer_to(header, _HEADER)
    initial = cast_pointer(pointer_to(addresses, n_steps), np.float64)
    steps = cast_pointer(pointer_to(initial, n_registers), np.int32)
    loads = pointer_to(steps, n_steps * width)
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
        following = index + 1 if index + 1 < n_steps else 0
        index = below(stream, n_steps) if shuffled else following
        step = pointer_to(steps, index * width)
        address, keeper, written = addresses[index], step[0], step[1]
        if address:
            call_address(address, (1, registers, pointer_to(step, 1), stream))
        if keeper != written:
            registers[keeper] = registers[written]
    for i in range(header[_N_OUTPUTS]):
        out[i] = registers[outputs[i]]
    if state is not None:
        for i in range(len(state)):
            state[i] = kept[i]


@for_users
def run(code: np.ndarray, inputs: Any, out: np.ndarray, state: Any = None) -> None:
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
