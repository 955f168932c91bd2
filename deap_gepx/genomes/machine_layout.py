"""The layout of register machines, and their random steps."""

import dataclasses
import functools
from typing import Any

import numpy as np

from deap_gepx._checks import finite_numbers, one_of, whole_number
from deap_gepx._jit.intrinsics import stack_cell
from deap_gepx._jit.policy import Pointer, Record, inline, kernel
from deap_gepx._jit.randomness import below
from deap_gepx.engine.machines.frame import (
    ARGS,
    FIXED_DRAW,
    FUNCTION_CODE,
    TARGET,
    Frame,
    Machines,
    checked_runs,
    effective_steps,
    lower_machines,
)
from deap_gepx.genomes.chromosome_layout import linked_table
from deap_gepx.genomes.drawing import draw_constant
from deap_gepx.genomes.layout import LINEAR, MACHINE, VALUE, Layout, unpack
from deap_gepx.ir.batch import Batch
from deap_gepx.primitives.table import SymbolTable, per_table

ORDERS = ("random", "shared", "sequential")


@inline
def draw_register(spec: Record, stream: Pointer) -> int:
    return below(stream, spec.n_read_only + spec.n_connectors)


@inline
def draw_step(step: np.ndarray, spec: Record, symbols: np.ndarray, stream: Pointer) -> None:
    step[FUNCTION_CODE] = code = below(stream, spec.n_functions)
    step[TARGET] = below(stream, spec.n_connectors)
    for k in range(len(step) - ARGS):
        step[ARGS + k] = draw_register(spec, stream) if k < symbols[code].arity else 0


@kernel
def draw_machine(packed: bytes, matrix: np.ndarray, seed: int) -> None:
    spec, symbols = unpack(packed)
    stream = stack_cell(np.uint64(seed))
    for row in range(spec.header):
        matrix[row, VALUE] = (
            np.nan if row < spec.n_weights else draw_constant(spec, symbols, stream)
        )
    for row in range(spec.header, len(matrix)):
        draw_step(matrix[row], spec, symbols, stream)


@dataclasses.dataclass(frozen=True)
class MachineLayout(Layout):
    n_constants: int
    connectors: tuple[float, ...]
    order: str
    cycles: int
    input_mode: str
    outputs: int

    kind = MACHINE
    is_fixed_length = False

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("order", self.order, ORDERS)
        whole_number("cycles", self.cycles, 1)
        whole_number("n_read_only", self.n_constants, 0)
        start = finite_numbers("connectors", self.connectors)
        Frame(self.table, 0, self.n_constants, start, self.input_mode, self.outputs)  # checks these
        if self.linker >= 0 or (self.linker == LINEAR and not self.in_order):
            raise ValueError(
                'linker="linear" needs order="sequential": a new draw would undo the fit'
            )

    def bounds(self, lengths: np.ndarray) -> list[int]:
        registers = [self.frame.n_registers] * self.table.max_arity
        return [self.table.n_functions, len(self.connectors), *registers]

    @property
    def width(self) -> int:
        return ARGS + self.table.max_arity

    @property
    def n_parts(self) -> int:
        return self.outputs

    @functools.cached_property
    def header(self) -> int:
        return self.n_weights + self.n_constants

    @functools.cached_property
    def frame(self) -> Frame:
        registers = (self.n_constants, self.connectors, self.input_mode, self.outputs)
        return Frame(self.table, self.n_weights, *registers)

    @property
    def in_order(self) -> bool:
        return self.order == "sequential"

    @property
    def is_stochastic(self) -> bool:
        return not self.in_order or self.table.is_stochastic

    def spec(self) -> dict[str, float]:
        return {
            "codon": 1,
            "n_read_only": self.frame.n_read_only,
            "n_connectors": len(self.connectors),
            "n_outputs": self.outputs,
            "in_order": self.in_order,
        }

    def machines(
        self, sites: np.ndarray, lengths: np.ndarray, chosen: np.ndarray, steps: int | None
    ) -> Machines:
        if steps is None:
            n_runs = (lengths[chosen] - self.header) * (1 if self.in_order else self.cycles)
            checked_runs(n_runs.max())
        else:
            n_runs = np.full(len(chosen), checked_runs(steps))
        return Machines(self.frame, sites, lengths, chosen, n_runs)

    def decode(self, sites: np.ndarray, lengths: np.ndarray, chosen: np.ndarray) -> Batch:
        """Express machines in order, or else by one fixed draw that serves to measure them."""
        machines = self.machines(sites, lengths, chosen, None)
        return lower_machines(machines, self.outputs, not self.in_order, FIXED_DRAW)

    def effective(self, sites: np.ndarray, lengths: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Mark each machine's steps that can reach an output."""
        symbols, wiring = self.table.symbols, tuple(self.frame.wiring)
        return effective_steps(sites, lengths, chosen, symbols, wiring, self.outputs, self.in_order)

    def finish_constants(self, sites: np.ndarray) -> None:
        values = sites[..., self.n_weights : self.header, VALUE]
        wanted = np.isnan(values)
        values[wanted] = self.any_constants(int(wanted.sum()))


@per_table
def machine_layout(
    table: SymbolTable,
    n_constants: int,
    connectors: tuple[float, ...],
    order: str,
    cycles: int,
    input_mode: str,
    outputs: int,
    linker: str | None,
) -> MachineLayout:
    if linker not in (None, "linear"):
        raise ValueError(f'a machine\'s linker must be None or "linear", not {linker!r}')
    options: Any = (n_constants, connectors, order, cycles, input_mode, outputs)
    return MachineLayout(*linked_table(table, linker, 1), *options).interned()
