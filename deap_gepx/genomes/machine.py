"""Register machines that run their steps in random order (Banzhaf and Lasarczyk, 2004).

A machine has read-only registers, which hold evolved constants, and connectors, which steps write.
Inputs overwrite the first connectors and the output is the last one. The program is a bag of
steps: each case draws its own order, so evolution has to find programs that work in almost any.
"""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from deap import gp
from numpy.typing import ArrayLike

from deap_gepx._checks import FLOAT64, finite_numbers, size_bounds, whole_number
from deap_gepx._jit.randomness import Rng, seed_from
from deap_gepx.engine.calling import Compiled
from deap_gepx.engine.machines.frame import ARGS, MAX_REGISTERS, Machines, lower_machines
from deap_gepx.engine.machines.random_order import run_random_order
from deap_gepx.engine.program import Program
from deap_gepx.engine.scalar import machine_code, run_states
from deap_gepx.engine.steps import Step
from deap_gepx.genomes.genome import MAX_SITES, Content, Genome, Pset, has_stale_weights
from deap_gepx.genomes.layout import VALUE
from deap_gepx.genomes.machine_layout import MachineLayout, draw_machine, machine_layout
from deap_gepx.ir.linear import link_linear
from deap_gepx.ir.printer import function_text, input_text, number_text
from deap_gepx.primitives.pset import table_of
from deap_gepx.primitives.table import FIXED, Kernels
from deap_gepx.primitives.user.callbacks import guarded

_ONLY = np.zeros(1, np.int64)
_MAX_TRACED = 100_000_000


@MachineLayout.register("machine")
class RegisterMachine(Genome):
    """A program of `Step`s and its registers. Items are steps, and the length can change.

    Parameters
    ----------
    program : sequence of Step
    pset : PrimitiveSet or deap.gp.PrimitiveSet
        Gives the inputs and the functions.
    read_only, connectors : sequence of float
        The registers' starting values.
    order : {"random", "shared", "sequential"}
        Each case draws its own steps; one draw serves all cases; or top to bottom, once.
    cycles : int
        A draw is of ``cycles * len(machine)`` steps, with replacement.
    input_mode : {"connectors", "read_only", "both"}
        Inputs overwrite the first connectors, follow the constants as read-only registers, or both.
    outputs : int
        How many of the last connectors are outputs.
    linker : {None, "linear"}
        ``"linear"`` joins a sequential machine's outputs by least-squares weights.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["x"], ["add"])
    >>> counter = gx.RegisterMachine(
    ...     [gx.Step("add", (0, 1), 0)], pset=pset, read_only=[1], connectors=[1]
    ... )
    >>> counter.run([99], steps=5)
    array([104.])
    """

    __slots__ = ()
    _layout: MachineLayout

    def __init__(
        self,
        program: Iterable[Step] | Content,
        pset: Pset = None,
        *,
        read_only: Iterable[float] = (),
        connectors: Iterable[float] = (0.0,) * 30,
        order: str = "random",
        cycles: int = 5,
        input_mode: str = "connectors",
        outputs: int = 1,
        linker: str | None = None,
    ) -> None:
        if pset is None and self._adopt(program):
            return
        constants = finite_numbers("read_only", read_only)
        options = (finite_numbers("connectors", connectors), order, cycles, input_mode, outputs)
        self._layout = machine_layout(table_of(pset), linker, len(constants), *options)
        self._store(self._layout.frame.matrix(constants, program))

    @classmethod
    def random(
        cls,
        pset: gp.PrimitiveSetTyped,
        length: int | None = None,
        *,
        size: int | tuple[int, int] | None = None,
        n_read_only: int = 11,
        n_connectors: int = 30,
        order: str = "random",
        cycles: int = 5,
        input_mode: str = "connectors",
        outputs: int = 1,
        linker: str | None = None,
        rng: Rng = None,
    ) -> Self:
        """Draw `length` steps, by default 100. Connectors start at 0.

        With `size` in its place, a number or (low, high), draw a chain of so many steps that ends
        at the last output. Each has a connector of its own.

        The `n_read_only` constants start as the set's fixed constants, and the rest are drawn from
        its ephemeral, or from [-1, 1) if it has none. The other options are the constructor's.
        """
        whole_number("n_read_only", n_read_only, 0, MAX_REGISTERS)
        connectors = (0.0,) * whole_number("n_connectors", n_connectors, 1, MAX_REGISTERS)
        options = (connectors, order, cycles, input_mode, outputs)
        layout = machine_layout(table_of(pset), linker, n_read_only, *options)
        seed, length = seed_from(rng), 100 if length is None and size is None else length
        if size is not None:
            (low, high), room = size_bounds(size), n_connectors - layout.frame.wiring.n_loaded
            if length is not None or low > room:
                raise ValueError(f"size={size} needs as many free connectors, and no length=")
            length = low + seed % (min(high, room) - low + 1)
        matrix = np.zeros((layout.header + whole_number("length", length, 0), layout.width))
        draw_machine(layout.packed, matrix, size is not None, seed)
        if layout.draws_in_python:
            layout.finish_constants(matrix)
        fixed = [entry.value for entry in layout.table.entries if entry.role == FIXED][:n_read_only]
        matrix[layout.n_weights : layout.n_weights + len(fixed), VALUE] = fixed
        return cls(Content(layout, matrix.tobytes()))

    def _store(self, matrix: np.ndarray) -> None:
        whole_number("the number of steps", len(matrix) - self._layout.header, 0, MAX_SITES)
        super()._store(matrix)

    def _items(self, sites: np.ndarray) -> list[Step]:
        entries = self._layout.table.entries
        return [
            Step(entries[row[0]].name, tuple(row[ARGS : ARGS + entries[row[0]].arity]), row[1])
            for row in sites.astype(np.int64).tolist()
        ]

    def _splice(self, start: int, stop: int, steps: Iterable[Step]) -> None:
        matrix, layout = self._matrix, self._layout
        rows = np.reshape([layout.frame.step_row(step) for step in steps], (-1, layout.width))
        before, after = matrix[: layout.header + start], matrix[layout.header + max(start, stop) :]
        self._store(np.concatenate([before, rows, after]))

    def __setitem__(self, key: int | slice, value: Any) -> None:
        places = range(len(self))[key]
        if isinstance(places, int):
            self._splice(places, places + 1, [value])
        elif places.step == 1:
            self._splice(places.start, places.stop, value)
        else:
            steps = self[:]
            steps[key] = value
            self[:] = steps

    def __delitem__(self, key: int | slice) -> None:
        rows = self._layout.header + np.arange(len(self))[key]
        self._store(np.delete(self._matrix, rows, axis=0))

    def insert(self, index: int, step: Step) -> None:
        self[index:index] = [step]

    def append(self, step: Step) -> None:
        self.insert(len(self), step)

    @property
    def program(self) -> list[Step]:
        return self[:]

    @property
    def read_only(self) -> tuple[float, ...]:
        """The constants. Change them through `constants`."""
        return tuple(self.constants.tolist())

    @property
    def connectors(self) -> tuple[float, ...]:
        """The connectors' starting values."""
        return self._layout.connectors

    @property
    def order(self) -> str:
        return self._layout.order

    @property
    def effective(self) -> list[bool]:
        """For each step, whether it can reach an output."""
        return self._layout.effective(self._population(), _ONLY)[0].tolist()

    def _machines(self, steps: int | None) -> Machines:
        population = self._population()
        return self._layout.machines(population.sites, population.lengths, _ONLY, steps)

    def express(self, *, steps: int | None = None, rng: Rng = None) -> Program:
        """Return the program without its dead steps. A random or shared order needs `rng`."""
        layout, in_order = self._layout, self._layout.has_fixed_order
        if in_order and (steps is None or has_stale_weights(self)):
            return super().express()
        if not in_order and rng is None:
            raise ValueError(
                f'a machine with order="{layout.order}" has a different formula for each draw of '
                "its steps: pass rng= (a seed will do) to get that of one draw"
            )
        seed = 0 if in_order else seed_from(rng)
        batch = lower_machines(self._machines(steps), layout.outputs, not in_order, seed)
        return Program(link_linear(batch, np.array([self.weights])) if layout.n_weights else batch)

    def _compiled(self, steps: int | None) -> Compiled | None:
        is_plain = type(self).express is RegisterMachine.express and not self._layout.n_weights
        return CompiledMachine(self, steps) if is_plain else None

    def _states(
        self, inputs: ArrayLike, steps: int | None, state: ArrayLike | None, rng: Rng, traced: bool
    ) -> np.ndarray:
        layout = self._layout
        values = np.array(inputs, np.float64, ndmin=1)
        if values.shape != (len(layout.table.inputs),):
            names = list(layout.table.inputs)
            raise ValueError(f"expected one value for each of {names}: {inputs!s}")
        start = np.array(layout.connectors if state is None else state, np.float64, ndmin=1)
        if start.shape != (count := len(layout.connectors),):
            raise ValueError(f"state must hold {count} connectors, not {start.size}")
        compiled = CompiledMachine(self, steps)
        if traced and compiled.n_runs * len(start) > _MAX_TRACED:
            raise ValueError(f"a trace of {compiled.n_runs} steps is over {_MAX_TRACED} values")
        compiled._rng = rng
        code = compiled._assemble(layout.table.row_kernels(FLOAT64, "a run of one case"))
        return guarded(run_states, code, values, start, traced)

    def run(
        self,
        inputs: ArrayLike,
        *,
        steps: int | None = None,
        state: ArrayLike | None = None,
        rng: Rng = None,
    ) -> np.ndarray:
        """Run one case and return the final connectors.

        Parameters
        ----------
        inputs : sequence of float
        steps : int, optional
            How many steps to run. A sequential machine starts again from the top when it ends.
        state : sequence of float, optional
            The connectors to start from, such as an earlier result. It is not modified.
        rng : int, random.Random or numpy.random.Generator, optional
        """
        return self._states(inputs, steps, state, rng, traced=False)[0]

    def trace(
        self,
        inputs: ArrayLike,
        *,
        steps: int | None = None,
        state: ArrayLike | None = None,
        rng: Rng = None,
    ) -> np.ndarray:
        """Like `run`, but return the connectors at the start and after each step, one row each."""
        return self._states(inputs, steps, state, rng, traced=True)

    def register_names(self) -> list[str]:
        """Return how the listing writes each register: constants by value, connectors as c0..."""
        layout = self._layout
        inputs = layout.table.inputs if layout.input_mode != "connectors" else ()
        connectors = [f"c{k}" for k in range(len(layout.connectors))]
        named = [f"`{n}`" if n in connectors else input_text(layout.table, n) for n in inputs]
        return [*map(number_text, self.read_only), *named, *connectors]

    def __str__(self) -> str:
        """A listing, in which steps that cannot reach an output are marked as dead."""
        layout, names = self._layout, self.register_names()
        inputs = layout.table.inputs if layout.input_mode != "read_only" else ()
        loaded = [f"c{k} = {input_text(layout.table, name)}" for k, name in enumerate(inputs)]
        loaded += [
            f"c{k} = {number_text(value)}"
            for k, value in enumerate(layout.connectors)
            if value and k >= len(inputs)
        ]
        lines = [f"start: {', '.join(loaded)}"] if loaded else []
        lines.append("in order:" if layout.has_fixed_order else f"in {layout.order} order:")
        for (function, args, target), effective in zip(self, self.effective):
            called = function_text(layout.table, layout.table.codes[function])
            line = f"  c{target} = {called}({', '.join(names[arg] for arg in args)})"
            lines.append(line if effective else f"{line}  # dead")
        return "\n".join([*lines, f"output: {', '.join(names[-layout.outputs :])}"])

    def _repr_html_(self) -> str:
        from deap_gepx.export.display import machine_html

        return machine_html(self)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self)} steps in {self.order} order>"


class CompiledMachine(Compiled):
    """A machine as a function. Unless its order is sequential, each call draws afresh."""

    def __init__(self, machine: RegisterMachine, steps: int | None) -> None:
        super().__init__(machine._layout.table)
        self._machine, self._steps = RegisterMachine(machine), steps
        self._layout, self._machines = machine._layout, machine._machines(steps)
        self.n_runs = int(self._machines.n_runs[0])

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledMachine, (self._machine, self._steps), {"_rng": self._rng}

    def express(self) -> Program:
        return self._machine.express(steps=self._steps, rng=self._rng)

    @property
    def _is_stochastic(self) -> bool:
        return self._layout.is_stochastic

    def _kernels(self) -> Kernels | None:
        kernels = self.table.kernels(FLOAT64)
        if kernels is None and (self._layout.order == "random" or not self.table.is_numeric):
            return self.table.row_kernels(FLOAT64, f'a machine with order="{self._layout.order}"')
        return kernels

    def _assemble(self, kernels: Kernels) -> np.ndarray:
        layout, matrix = self._layout, self._machine._matrix
        shuffled = not layout.has_fixed_order
        return machine_code(layout.frame, matrix, kernels, self.n_runs, shuffled, self._seed())

    def _on_columns(self, kernels: Kernels, columns: np.ndarray, used: np.ndarray) -> np.ndarray:
        layout = self._layout
        if layout.order == "random":
            return run_random_order(self._machines, columns, used, layout.outputs, self._seed())[0]
        return self._drawn()._on_columns(kernels, columns, used)

    def _drawn(self) -> Program:
        layout, shuffled = self._layout, not self._layout.has_fixed_order
        program = Program(lower_machines(self._machines, layout.outputs, shuffled, self._seed()))
        program._rng = self._rng
        return program

    def _without_kernels(self, args: tuple[Any, ...]) -> Any:
        return self._drawn()(*args)

    def _on_objects(self, args: tuple[Any, ...]) -> Any:
        raise TypeError(f"a register machine takes numbers or arrays of them, not {args!r}")
