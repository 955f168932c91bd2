"""`Program`: one formula as users hold it, whatever genome it came from."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np

from deap_gepx._checks import finite_numbers
from deap_gepx.engine.arrays import call_on_arrays, row_forms
from deap_gepx.engine.calling import Compiled, numeric_array
from deap_gepx.engine.machines.frame import Frame, lower_machines, one_machine
from deap_gepx.engine.reference import number_forms, python_steps
from deap_gepx.engine.scalar import program_code
from deap_gepx.engine.tiles import interpret
from deap_gepx.ir.batch import Batch
from deap_gepx.ir.lowering import prefix_batch
from deap_gepx.ir.printer import format_program
from deap_gepx.primitives.pset import explain_uncalled, table_of
from deap_gepx.primitives.table import FUNCTION, INPUT, Kernels, SymbolTable


def split_symbols(symbols: str | Iterable[Any]) -> list[Any]:
    return symbols.split() if isinstance(symbols, str) else list(symbols)


class Program(Compiled):
    """A formula, ready to run. Call it with one number or array per input.

    Any object whose ``express()`` method returns a `Program` is a genome to `compile`, `Evaluator`
    and the exports.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["a", "b"], ["add", "mul"])
    >>> program = gx.Program.from_prefix("mul add a b 1.5", pset)
    >>> print(program)
    (a + b)*1.5
    >>> program(1, 3), program(np.arange(3), b=1)
    (6.0, array([1.5, 3. , 4.5]))
    """

    def __init__(self, batch: Batch) -> None:
        if not isinstance(batch, Batch):
            raise TypeError("make a Program with Program.from_prefix or Program.from_steps")
        super().__init__(batch.table)
        self.batch = batch

    @classmethod
    def from_prefix(cls, symbols: str | Iterable[Any], pset: Any) -> "Program":
        """Make the program of one complete expression: names and numbers in prefix order."""
        table = table_of(pset)
        found = [table.lookup(symbol) for symbol in split_symbols(symbols)]
        codes, values = [code for code, _ in found], [value for _, value in found]
        return cls(prefix_batch(table, codes, np.array(values), [len(codes)]))

    @classmethod
    def from_steps(
        cls,
        steps: Iterable[Any],
        pset: Any,
        *,
        connectors: Iterable[float],
        read_only: Iterable[float] = (),
        input_mode: str = "connectors",
        outputs: int = 1,
    ) -> "Program":
        """Make the program of `Step`s run once in order. The options are `RegisterMachine`'s."""
        constants = finite_numbers("read_only", read_only)
        start = finite_numbers("connectors", connectors)
        frame = Frame(table_of(pset), 0, len(constants), start, input_mode, outputs)
        matrix = frame.matrix(constants, steps)
        machine = one_machine(frame, matrix, len(matrix) - len(constants))
        return cls(lower_machines(machine, outputs, shuffled=False, seed=0))

    def express(self) -> "Program":
        return self

    @property
    def inputs(self) -> tuple[str, ...]:
        """The names of the inputs, in the order of the arguments."""
        return self.table.inputs

    @property
    def n_outputs(self) -> int:
        return self.batch.outputs.shape[1]

    @property
    def size(self) -> int:
        """The number of functions and leaves. A shared part counts once."""
        return int(self.batch.sizes[0])

    @property
    def height(self) -> int:
        """The longest path from an output to a leaf; 0 for a lone leaf, as in DEAP."""
        return int(self.batch.shapes()[0, 0])

    def nodes(self) -> list[tuple[int, list[int], Any]]:
        """Return each node's symbol code, operands and constant, operands before their users."""
        table, span = self.table, slice(*self.batch.starts)
        rows = zip(self.batch.nodes[span].tolist(), self.batch.values[span].tolist())
        is_constant = [entry.role not in (FUNCTION, INPUT) for entry in table.entries]
        return [
            (code, operands[: table.arities[code]], value if is_constant[code] else None)
            for (code, *operands), value in rows
        ]

    def reference(self, *args: Any) -> Any:
        """Run one case on the plain Python evaluator, under the same rules as the kernels."""
        steps = python_steps(self.batch, number_forms(self.table))
        return steps._replace(constants=list(map(float, steps.constants))).run(*map(float, args))

    def __str__(self) -> str:
        return format_program(self.batch)

    def __repr__(self) -> str:
        return f"<Program {self}>" if self.size <= 300 else f"<Program of {self.size} symbols>"

    def _repr_html_(self) -> str:
        from deap_gepx.export.display import program_html

        return program_html(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, tuple(self.batch.compact())

    def _identity(self) -> tuple[Any, ...]:
        nodes = [(code, operands, repr(value)) for code, operands, value in self.nodes()]
        return self.table.fingerprint, repr(nodes), self.batch.outputs.tobytes()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def _kernels(self) -> Kernels | None:
        return None if self.batch.values.dtype == object else super()._kernels()

    @functools.cached_property
    def _used_inputs(self) -> np.ndarray:
        counts = np.bincount(self.batch.nodes[slice(*self.batch.starts), 0])
        return np.flatnonzero(counts[self.table.n_functions :][: len(self.inputs)])

    def _assemble(self, kernels: Kernels) -> np.ndarray:
        if self.batch.values.dtype == object:
            raise ValueError("gx.run needs constants that are numbers")
        return program_code(self.batch, kernels, self._seed())

    def _on_columns(self, kernels: Kernels, columns: np.ndarray, used: np.ndarray) -> np.ndarray:
        column_of = np.zeros(len(self.inputs), np.int64)
        column_of[used] = range(len(used))
        arguments = self.batch, kernels, columns, column_of
        return interpret(*arguments, keep_outputs=True, seed=self._seed())[1][0]

    def _without_kernels(self, args: tuple[Any, ...]) -> Any:
        if self.table.is_numeric and self.batch.values.dtype != object:
            arrays = [array for array in map(numeric_array, args) if array is not None]
            if len(arrays) == len(args):
                return call_on_arrays(self.batch, arrays, self._seed())
        if any(isinstance(arg, np.ndarray) for arg in args) and (forms := row_forms(self.table)):
            return python_steps(self.batch, forms).run(*args)
        return self._on_objects(args)

    @functools.cached_property
    def _steps(self) -> Any:
        return python_steps(self.batch)

    def _on_objects(self, args: tuple[Any, ...]) -> Any:
        try:
            return self._steps.run(*args)
        except TypeError as error:
            explain_uncalled(error, self.table)
            raise


def _restore(table: SymbolTable, *arrays: np.ndarray) -> Program:
    # Copies, since out-of-band pickles arrive read-only and kernels take one kind of array.
    return Program(Batch(table, *(array.copy() for array in arrays)))
