"""`Programs`: many formulas at once, built from arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deap_gepx._jit.policy import kernel
from deap_gepx.engine.program import Program
from deap_gepx.ir.batch import MAX_NODES, Batch, BatchArrays, empty_batch
from deap_gepx.ir.lowering import put_leaf
from deap_gepx.primitives.pset import table_of

_FUNCTION, _OPERAND, _OUTPUT = range(3)
_UNUSED = -1


@kernel
def _link(
    functions: np.ndarray, operands: np.ndarray, roots: np.ndarray, constants: np.ndarray,
    n_functions: int, n_inputs: int, literal: int, batch: BatchArrays,
) -> tuple[int, int, int]:  # fmt: skip
    """Keep what reaches an output. Return the first fault: its sort, its program and its place."""
    nodes, values, starts, outputs, symbols = batch
    n_leaves, n_nodes = n_inputs + constants.shape[1], functions.shape[1]
    places = np.empty(n_leaves + n_nodes, np.int32)
    for program in range(len(functions)):
        places[:] = _UNUSED
        for k in range(roots.shape[1]):
            if not 0 <= roots[program, k] < len(places):
                return _OUTPUT, program, k
            places[roots[program, k]] = 0
        for node in range(n_nodes - 1, -1, -1):
            if places[n_leaves + node] == _UNUSED:
                continue
            code = functions[program, node]
            if not 0 <= code < n_functions or symbols[code].arity > operands.shape[2]:
                return _FUNCTION, program, node
            for k in range(symbols[code].arity):
                if not 0 <= operands[program, node, k] < n_leaves + node:
                    return _OPERAND, program, node
                places[operands[program, node, k]] = 0
        own, own_values, at = nodes[starts[program] :], values[starts[program] :], 0
        for address in range(len(places)):
            if places[address] == _UNUSED:
                continue
            if address < n_inputs:
                put_leaf(own, own_values, at, n_functions + address, 0.0, -1)
            elif address < n_leaves:
                put_leaf(own, own_values, at, literal, constants[program, address - n_inputs], -1)
            else:
                code = functions[program, address - n_leaves]
                own[at, 0], own_values[at] = code, 0.0
                for k in range(symbols[code].arity):
                    own[at, 1 + k] = places[operands[program, address - n_leaves, k]]
            places[address], at = at, at + 1
        for k in range(roots.shape[1]):
            outputs[program, k] = places[roots[program, k]]
        starts[program + 1] = starts[program] + at
    return -1, 0, 0


def _whole_numbers(name: str, given: ArrayLike, axes: tuple[str, ...], shape: Any) -> np.ndarray:
    array = np.asarray(given)
    if (
        array.dtype.kind not in "iu"
        or array.ndim != len(axes)
        or array.shape[: len(shape)] != shape
    ):
        raise ValueError(
            f"{name} must be whole numbers of shape ({', '.join(axes)}), not {array.dtype} of "
            f"shape {array.shape}"
        )
    return np.require(array, np.int64, ["C", "W"])


class Programs(Sequence[Program]):
    """The programs of many individuals, as a genome's ``express_all`` returns them."""

    def __init__(self, batch: Batch) -> None:
        if not isinstance(batch, Batch):
            raise TypeError("make Programs with Programs.from_arrays")
        self.batch = batch

    @classmethod
    def from_arrays(
        cls,
        functions: ArrayLike,
        operands: ArrayLike,
        outputs: ArrayLike,
        pset: Any,
        *,
        constants: ArrayLike | None = None,
    ) -> "Programs":
        """Make programs from graphs. Nodes that reach no output are left out, and not checked.

        An address counts the set's inputs, then the `constants`, then the nodes.

        Parameters
        ----------
        functions : array of shape (programs, nodes)
            Each node's function, as its position among those of `pset`.
        operands : array of shape (programs, nodes, largest arity)
            Addresses before the node's own. Those past a function's arity are ignored.
        outputs : array of shape (programs, outputs)
            Addresses.
        constants : array of shape (programs, constants), optional

        Examples
        --------
        >>> pset = gx.PrimitiveSet(["a", "b"], ["add", "mul"])
        >>> gx.Programs.from_arrays([[0, 1]], [[[0, 1], [2, 0]]], [[3]], pset)[0]
        <Program (a + b)*a>
        """
        table = table_of(pset)
        if table.types is not None:
            raise ValueError("Programs.from_arrays cannot keep to the types of a typed set")
        codes = _whole_numbers("functions", functions, ("programs", "nodes"), ())
        count, n_nodes = codes.shape
        links = _whole_numbers("operands", operands, ("programs", "nodes", "arity"), codes.shape)
        roots = _whole_numbers("outputs", outputs, ("programs", "outputs"), (count,))
        values = (
            np.empty((count, 0)) if constants is None else np.array(constants, float, order="C")
        )
        if values.ndim != 2 or len(values) != count or not np.isfinite(values).all():
            raise ValueError("constants must be finite numbers of shape (programs, constants)")
        size = len(table.inputs) + values.shape[1] + n_nodes
        if size > MAX_NODES or not roots.shape[1]:
            raise ValueError(f"a program needs an output, and at most {MAX_NODES} nodes")
        batch = empty_batch(table, count, count * size, roots.shape[1])
        counts = table.n_functions, len(table.inputs), table.literal
        fault, program, place = _link(codes, links, roots, values, *counts, batch.arrays)
        if fault == _FUNCTION:
            raise ValueError(
                f"functions[{program}, {place}] is {codes[program, place]}, which must be below "
                f"{table.n_functions} and take at most {links.shape[2]} operands"
            )
        if fault >= 0:
            name, given = ("operands", links) if fault == _OPERAND else ("outputs", roots)
            bound = size - n_nodes + place if fault == _OPERAND else size
            raise ValueError(
                f"{name}[{program}, {place}] is {given[program, place]}, but an address there "
                f"must be from 0 to {bound - 1}"
            )
        return cls(batch)

    def __len__(self) -> int:
        return self.batch.n_programs

    def __getitem__(self, index: int) -> Program:  # type: ignore[override]
        index = range(len(self))[index.__index__()]
        return Program(self.batch.part(index, index + 1).compact())

    def __repr__(self) -> str:
        return f"<{len(self)} Programs>"
