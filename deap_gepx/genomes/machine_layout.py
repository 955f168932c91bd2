"""The layout of register machines, and their random steps."""

import dataclasses
import functools
from typing import Any

import numpy as np

from deap_gepx._checks import finite_numbers, one_of, whole_number
from deap_gepx._jit.intrinsics import stack_cell
from deap_gepx._jit.policy import inline, kernel
from deap_gepx._jit.randomness import below
from deap_gepx.engine.machines import frame
from deap_gepx.engine.machines.frame import (
    ARGS,
    FUNCTION_CODE,
    TARGET,
    Frame,
    Machines,
    checked_runs,
    effective_steps,
)
from deap_gepx.genomes.chromosome_layout import linked_table
from deap_gepx.genomes.drawing import (
    any_constants,
    draw_constant,
    draw_leaf,
    draw_step,
    redraw_field,
)
from deap_gepx.genomes.layout import LINEAR, VALUE, Context, Layout, unpack
from deap_gepx.genomes.population import Population
from deap_gepx.ir.batch import Batch
from deap_gepx.primitives.table import SymbolTable, per_table

ORDERS = ("random", "shared", "sequential")


@kernel
def draw_machine(packed: bytes, matrix: np.ndarray, as_chain: bool, seed: int) -> None:
    """With `as_chain`, each step has a connector of its own, which the next one reads."""
    spec, symbols = unpack(packed)
    stream = stack_cell(np.uint64(seed))
    for row in range(spec.n_weights):
        matrix[row, VALUE] = np.nan
    for row in range(spec.n_weights, spec.header):
        matrix[row, VALUE] = draw_constant(spec, symbols, stream)
    for row in range(spec.header, len(matrix)):
        step = matrix[row]
        draw_step(step, spec, symbols, stream)
        if as_chain:
            step[TARGET] = target = spec.n_connectors - len(matrix) + row
            arity = symbols[int(step[FUNCTION_CODE])].arity
            for k in range(arity):
                step[ARGS + k] = draw_leaf(spec, stream)
            if row > spec.header:
                step[ARGS + below(stream, arity)] = spec.n_read_only + target - 1


@dataclasses.dataclass(frozen=True)
class MachineLayout(Layout):
    n_constants: int
    connectors: tuple[float, ...]
    order: str
    cycles: int
    input_mode: str
    outputs: int

    is_fixed_length = False
    has_steps = True

    @staticmethod
    @inline
    def redraw_site(genome: np.ndarray, row: int, context: Context) -> None:
        redraw_field(genome[row], context.spec, context.symbols, context.stream)

    @staticmethod
    @inline
    def redraw_constant(genome: np.ndarray, row: int, context: Context) -> float:
        return draw_constant(context.spec, context.symbols, context.stream)

    def __post_init__(self) -> None:
        super().__post_init__()
        one_of("order", self.order, ORDERS)
        whole_number("cycles", self.cycles, 1)
        whole_number("n_read_only", self.n_constants, 0)
        start = finite_numbers("connectors", self.connectors)
        Frame(self.table, 0, self.n_constants, start, self.input_mode, self.outputs)  # checks these
        if self.linker >= 0 or (self.linker == LINEAR and not self.has_fixed_order):
            raise ValueError(
                'linker="linear" needs order="sequential": a new draw would undo the fit'
            )

    def bounds(self, lengths: np.ndarray) -> list[int]:
        registers = [self.frame.n_registers] * self.table.max_arity
        return [self.table.n_functions, len(self.connectors), *registers]

    @functools.cached_property
    def width(self) -> int:  # type: ignore[override]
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
    def constant_rows(self) -> slice:
        return slice(self.n_weights, self.header)

    @functools.cached_property
    def n_states(self) -> int:  # type: ignore[override]
        return len(self.connectors)

    @functools.cached_property
    def has_fixed_order(self) -> bool:  # type: ignore[override]
        return self.order == "sequential"

    @property
    def is_stochastic(self) -> bool:
        return not self.has_fixed_order or self.table.is_stochastic

    def spec(self) -> dict[str, float]:
        return {
            "codon": 1,
            "n_read_only": self.frame.n_read_only,
            "n_connectors": len(self.connectors),
            "n_outputs": self.outputs,
            "in_order": self.has_fixed_order,
            "first_input": self.n_constants,
            "n_loaded": self.frame.wiring.n_loaded,
        }

    def n_runs(self, length: int, steps: int | None) -> int:
        """Return how many steps a machine of this `length` runs."""
        cycles = 1 if self.has_fixed_order else self.cycles
        return checked_runs(length * cycles if steps is None else steps)

    def machines(
        self, sites: np.ndarray, lengths: np.ndarray, chosen: np.ndarray, steps: int | None
    ) -> Machines:
        if steps is None:
            n_runs = (lengths[chosen] - self.header) * (1 if self.has_fixed_order else self.cycles)
            checked_runs(n_runs.max())
        else:
            n_runs = np.full(len(chosen), checked_runs(steps))
        return Machines(self.frame, sites, lengths, chosen, n_runs)

    def decode(
        self, sites: np.ndarray, lengths: np.ndarray, chosen: np.ndarray, steps: int | None = None
    ) -> Batch:
        """Without a fixed order or `steps`, take one fixed draw, which serves to measure."""
        machines = self.machines(sites, lengths, chosen, steps)
        shuffled = steps is None and not self.has_fixed_order
        return frame.lower_machines(machines, self.outputs, shuffled, frame.FIXED_DRAW)

    def one_run(
        self, population: Population, chosen: np.ndarray, steps: int | None, kept: int, seed: int
    ) -> Batch | Machines:
        machines = self.machines(population.sites, population.lengths, chosen, steps)
        if self.order == "random":  # each case has a program of its own
            return machines
        return frame.lower_machines(machines, kept, not self.has_fixed_order, seed)

    def footprint(self, n_rows: int, steps: int | None) -> tuple[int, int]:
        return 3 * (steps or n_rows * self.cycles), self.outputs * (self.order == "random")

    def sizes(self, population: Population, chosen: np.ndarray) -> np.ndarray:
        if self.has_fixed_order:
            return population.express(chosen).sizes
        return self.effective(population, chosen).sum(axis=1)

    def parameter_rows(self, one: Population) -> np.ndarray:
        steps = one.sites[0, self.header :][self.effective(one, np.zeros(1, np.int64))[0]]
        arities = np.array(self.table.arities)[steps[:, 0].astype(int)]
        read = steps[:, ARGS:][np.arange(self.width - ARGS) < arities[:, None]]
        return self.n_weights + np.unique(read[read < self.n_constants]).astype(np.int64)

    def saved_parts(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return matrix[self.header :], matrix[self.constant_rows, VALUE]

    def effective(self, population: Population, chosen: np.ndarray) -> np.ndarray:
        """Mark each machine's steps that can reach an output."""
        sites, lengths, wiring = population.sites, population.lengths, tuple(self.frame.wiring)
        symbols, in_order = self.table.symbols, self.has_fixed_order
        return effective_steps(sites, lengths, chosen, symbols, wiring, self.outputs, in_order)

    def finish_constants(self, sites: np.ndarray) -> None:
        values = sites[..., self.constant_rows, VALUE]
        wanted = np.isnan(values)
        values[wanted] = any_constants(self.table, int(wanted.sum()))


@per_table
def machine_layout(table: SymbolTable, linker: str | None, *options: Any) -> MachineLayout:
    """Return the shared layout. The `options` are the fields of `MachineLayout`, in order."""
    if linker not in (None, "linear"):
        raise ValueError(f'a machine\'s linker must be None or "linear", not {linker!r}')
    return MachineLayout(*linked_table(table, linker, 1), *options).interned()
