"""Register machine steps: how they are stored, which of them matter, and their `Program`.

A machine is a matrix. Its constants are in column 1 of the rows before `header`, and each later
row is a step: a function's code, the connector that it writes, and the registers that it reads.
"""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from deap_gepx._jit.intrinsics import stack_cell
from deap_gepx._jit.policy import Bare, helper, kernel
from deap_gepx._jit.randomness import below, substream
from deap_gepx.ir.batch import MAX_NODES, Batch, BatchArrays, empty_batch
from deap_gepx.ir.lowering import put_leaf
from deap_gepx.primitives.table import FUNCTION, SymbolTable

FUNCTION_CODE, TARGET, ARGS = 0, 1, 2
INPUT_MODES = ("connectors", "read_only", "both")
MAX_REGISTERS = 10_000
MAX_RUNS = 10_000_000
# The seed under which a machine's draw does not depend on its place in a batch.
FIXED_DRAW = -1


class Wiring(NamedTuple):
    """A `Frame` as kernels see it."""

    first_constant: int
    header: int
    n_read_only: int
    # How many of the first connectors are overwritten by inputs.
    n_loaded: int
    first_input_code: int
    literal: int
    start: np.ndarray  # the connectors' first values


@dataclasses.dataclass(frozen=True)
class Frame:
    """The registers of a machine: constants, then any read-only inputs, then connectors."""

    table: SymbolTable
    first_constant: int
    n_constants: int
    connectors: tuple[float, ...]
    input_mode: str
    n_outputs: int

    def __post_init__(self) -> None:
        n_inputs, n_connectors = len(self.table.inputs), len(self.connectors)
        if self.input_mode not in INPUT_MODES:
            raise ValueError(f"input_mode={self.input_mode!r} must be one of {INPUT_MODES}")
        if not self.table.holds_numbers:
            raise ValueError("a register machine needs a primitive set of numbers")
        if self.input_mode != "read_only" and n_inputs > n_connectors:
            raise ValueError(f"{n_inputs} inputs do not fit in {n_connectors} connectors")
        outputs = self.n_outputs
        if not isinstance(outputs, int | np.integer) or not 0 < outputs <= n_connectors:
            raise ValueError(f"outputs={outputs!r} must be from 1 to the {n_connectors} connectors")
        if self.n_registers > MAX_REGISTERS:
            raise ValueError(f"{self.n_registers} registers are over the limit, {MAX_REGISTERS}")

    @functools.cached_property
    def n_read_only(self) -> int:
        return self.n_constants + len(self.table.inputs) * (self.input_mode != "connectors")

    @property
    def n_registers(self) -> int:
        return self.n_read_only + len(self.connectors)

    @functools.cached_property
    def wiring(self) -> Wiring:
        table, header = self.table, self.first_constant + self.n_constants
        n_loaded = len(table.inputs) * (self.input_mode != "read_only")
        places = self.first_constant, header, self.n_read_only, n_loaded
        return Wiring(*places, table.n_functions, table.literal, np.array(self.connectors, float))

    def step_row(self, step: object) -> list[float]:
        """Check a step and return its row."""
        if not isinstance(step, Sequence) or isinstance(step, str) or len(step) != 3:
            raise TypeError(f"{step!r} is not a Step(function, args, target)")
        function, args, target = step
        table, args = self.table, tuple(args) if isinstance(args, Iterable) else (args,)
        code = table.function_code(function)
        if code is None:
            known = ", ".join(entry.name for entry in table.entries if entry.role == FUNCTION)
            raise ValueError(f"{step!r}: {function!r} is not a function of this set: {known}")
        if len(args) != table.arities[code]:
            raise ValueError(f"{step!r}: {function!r} takes {table.arities[code]} operands")
        places = [("register", arg, self.n_registers) for arg in args]
        for kind, index, count in [*places, ("connector", target, len(self.connectors))]:
            if not isinstance(index, int | np.integer) or not 0 <= index < count:
                raise ValueError(f"{step!r}: there is no {kind} {index!r}; the last is {count - 1}")
        return [code, target, *args] + [0] * (table.max_arity - len(args))

    def matrix(self, constants: Sequence[float], steps: Iterable[object]) -> np.ndarray:
        rows = [self.step_row(step) for step in steps]
        header = self.first_constant + self.n_constants
        matrix = np.zeros((header + len(rows), ARGS + self.table.max_arity))
        matrix[: self.first_constant, 1] = np.nan
        matrix[self.first_constant : header, 1] = constants
        if rows:
            matrix[header:] = rows
        return matrix


# `Machines` as kernels take them, with the `Wiring` in place of the frame.
MachineArrays = tuple[Bare, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class Machines(NamedTuple):
    """Machines to run: ``sites[chosen[i]]``, each for ``n_runs[i]`` steps."""

    frame: Frame
    sites: np.ndarray
    lengths: np.ndarray
    chosen: np.ndarray
    n_runs: np.ndarray

    @property
    def arrays(self) -> MachineArrays:
        return tuple(self.frame.wiring), self.sites, self.lengths, self.chosen, self.n_runs


def checked_runs(steps: object) -> int:
    if not isinstance(steps, int | np.integer) or not 0 <= steps <= MAX_RUNS:
        raise ValueError(f"steps={steps!r} must be a whole number from 0 to {MAX_RUNS}")
    return int(steps)


@helper
def _is_live(
    step: np.ndarray, live: np.ndarray, symbols: np.ndarray, n_read_only: int, kill: bool
) -> bool:
    """Walk back over a step: if its result is needed, so are its operands."""
    symbol, target = symbols[int(step[FUNCTION_CODE])], n_read_only + int(step[TARGET])
    if not (live[target] or symbol.has_effects):
        return False
    live[target] &= not kill
    for k in range(symbol.arity):
        live[int(step[ARGS + k])] = True
    return True


@helper
def mark_effective(
    steps: np.ndarray, symbols: np.ndarray, n_read_only: int, n_outputs: int, in_order: bool,
    live: np.ndarray, effective: np.ndarray,
) -> int:  # fmt: skip
    """Mark the steps that can reach an output, in one pass in order or else in any order."""
    for register in range(len(live)):
        live[register] = register >= len(live) - n_outputs
    count, before = 0, -1
    while count > before:
        before, count = count, 0
        for i in range(len(steps) - 1, -1, -1):
            effective[i] = _is_live(steps[i], live, symbols, n_read_only, in_order)
            count += effective[i]
        if in_order:
            break
    return count


@kernel
def effective_steps(
    sites: np.ndarray, lengths: np.ndarray, chosen: np.ndarray, symbols: np.ndarray,
    wiring: Bare, n_outputs: int, in_order: bool,
) -> np.ndarray:  # fmt: skip
    wires = Wiring(*wiring)
    effective = np.zeros((len(chosen), sites.shape[1] - wires.header), np.bool_)
    live = np.empty(wires.n_read_only + len(wires.start), np.bool_)
    for i in range(len(chosen)):
        steps = sites[chosen[i], wires.header : lengths[chosen[i]]]
        mark_effective(steps, symbols, wires.n_read_only, n_outputs, in_order, live, effective[i])
    return effective


@helper
def _read(
    register: int, machine: np.ndarray, holders: np.ndarray, wires: Wiring,
    nodes: np.ndarray, values: np.ndarray, at: int,
) -> tuple[int, int]:  # fmt: skip
    """Return the node that holds a register, making a leaf if need be, and the next node."""
    connector, row = register - wires.n_read_only, wires.first_constant + register
    if connector >= 0 and holders[connector] >= 0:
        return holders[connector], at
    if row < wires.header:
        put_leaf(nodes, values, at, wires.literal, machine[row, 1], row)
    elif connector < 0:
        put_leaf(nodes, values, at, wires.first_input_code + row - wires.header, 0.0, -1)
    elif connector < wires.n_loaded:
        put_leaf(nodes, values, at, wires.first_input_code + connector, 0.0, -1)
    else:
        put_leaf(nodes, values, at, wires.literal, wires.start[connector], -1)
    return at, at + 1


@kernel
def _lower(machines: MachineArrays, shuffled: bool, seed: int, batch: BatchArrays) -> None:
    wiring, sites, lengths, chosen, n_runs = machines
    nodes, values, starts, outputs, symbols = batch
    wires, n_outputs = Wiring(*wiring), outputs.shape[1]
    live = np.empty(wires.n_read_only + len(wires.start), np.bool_)
    holders, order = np.empty(len(wires.start), np.int64), np.empty(n_runs.max(), np.int64)
    for program in range(len(chosen)):
        machine = sites[chosen[program]]
        steps = machine[wires.header : lengths[chosen[program]]]
        runs = n_runs[program] if len(steps) else 0
        stream = stack_cell(substream(seed, program * (seed != FIXED_DRAW)))
        live[:] = False
        live[len(live) - n_outputs :] = True
        count = 0
        for run in range(runs - 1, -1, -1):
            order[count] = below(stream, len(steps)) if shuffled else run % len(steps)
            count += _is_live(steps[order[count]], live, symbols, wires.n_read_only, True)

        own, own_values, at = nodes[starts[program] :], values[starts[program] :], 0
        holders[:] = -1
        for i in range(count - 1, -1, -1):
            step = steps[order[i]]
            code = int(step[FUNCTION_CODE])
            arity = symbols[code].arity
            last = at
            for k in range(arity):
                connector = int(step[ARGS + k]) - wires.n_read_only
                last += connector < 0 or holders[connector] < 0
            for k in range(arity):
                register = int(step[ARGS + k])
                own[last, 1 + k], at = _read(register, machine, holders, wires, own, own_values, at)
            own[last, 0], own_values[last] = code, 0.0
            holders[int(step[TARGET])], at = last, last + 1
        for k in range(n_outputs):
            register = len(live) - n_outputs + k
            outputs[program, k], at = _read(register, machine, holders, wires, own, own_values, at)
        starts[program + 1] = starts[program] + at


def lower_machines(machines: Machines, n_outputs: int, shuffled: bool, seed: int) -> Batch:
    """Return what the last `n_outputs` connectors hold after a run in order, or one random draw."""
    table, n_runs = machines.frame.table, machines.n_runs
    total, limit = int(n_runs.sum()), MAX_NODES // (1 + table.max_arity)
    if total > limit and n_runs.max() > limit:
        raise ValueError(f"{n_runs.max()} steps are too many for one Program; the limit is {limit}")
    n_nodes = total * (1 + table.max_arity) + len(n_runs) * n_outputs
    batch = empty_batch(table, len(n_runs), n_nodes, n_outputs)
    _lower(machines.arrays, shuffled, seed, batch.arrays)
    return batch


def one_machine(frame: Frame, matrix: np.ndarray, n_runs: int) -> Machines:
    sites, lengths = np.array(matrix[None]), np.array([len(matrix)])
    return Machines(frame, sites, lengths, np.zeros(1, np.int64), np.array([n_runs]))
