"""The intermediate form as arrays, for any number of programs over one symbol table.

A program is a list of nodes in which operands come before their users. A node is a row: its
symbol's code, then the numbers of its operands within the program. A constant has its value in
`values`, and in place of an operand the row of the genome that it came from, or -1. No node is
dead, so the number of nodes is the program's size.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deap_gepx._checks import is_number
from deap_gepx._jit.intrinsics import to_bits
from deap_gepx._jit.policy import helper, kernel
from deap_gepx._jit.randomness import GOLDEN, scramble
from deap_gepx.primitives.table import INPUT, SymbolTable

# The most nodes that one program may have.
MAX_NODES = 1_000_000
# A `Batch` as kernels take it: its nodes, values, starts and outputs, and its table's symbols.
BatchArrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class Batch(NamedTuple):
    table: SymbolTable
    nodes: np.ndarray  # int32 (all nodes, 1 + largest arity)
    values: np.ndarray  # float64 (all nodes), or objects if some constant is not a number
    starts: np.ndarray  # int64 (programs + 1)
    outputs: np.ndarray  # int32 (programs, outputs)

    @property
    def n_programs(self) -> int:
        return len(self.outputs)

    @property
    def n_nodes(self) -> int:
        return self.starts.item(-1) - self.starts.item(0)

    @property
    def arrays(self) -> BatchArrays:
        return self.nodes, self.values, self.starts, self.outputs, self.table.symbols

    @property
    def sizes(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1]

    def part(self, first: int, last: int) -> "Batch":
        """Return programs `first` to `last`, sharing memory."""
        starts, outputs = self.starts[first : last + 1], self.outputs[first:last]
        return Batch(self.table, self.nodes, self.values, starts, outputs)

    def compact(self) -> "Batch":
        """Return a copy that holds only its own nodes."""
        span = slice(self.starts[0], self.starts[-1])
        nodes, values = self.nodes[span].copy(), self.values[span].copy()
        return Batch(self.table, nodes, values, self.starts - self.starts[0], self.outputs.copy())

    def shapes(self) -> np.ndarray:
        """Return each program's depth, complexity and number of inputs used."""
        return _shapes(self.nodes, self.starts, self.outputs, self.table.symbols)


def empty_batch(table: SymbolTable, n_programs: int, n_nodes: int, n_outputs: int) -> Batch:
    """Return a batch with room for `n_nodes` in all, for a kernel to fill."""
    nodes, values = np.empty((n_nodes, 1 + table.max_arity), np.int32), np.empty(n_nodes)
    outputs = np.empty((n_programs, n_outputs), np.int32)
    return Batch(table, nodes, values, np.zeros(n_programs + 1, np.int64), outputs)


def joined(batches: Sequence[Batch]) -> Batch:
    """Join compact batches that have the same table and number of outputs."""
    if len(batches) == 1:
        return batches[0]
    tables, nodes, values, _, outputs = zip(*batches)
    starts = np.concatenate([[0], *(batch.sizes for batch in batches)]).cumsum()
    join = np.concatenate
    return Batch(tables[0], join(nodes), join(values), starts, join(outputs))


@helper
def prune(
    nodes: np.ndarray, values: np.ndarray, count: int, outputs: np.ndarray, symbols: np.ndarray,
    renumbered: np.ndarray,
) -> int:  # fmt: skip
    """Remove the nodes that reach no output and have no effect. Return how many are left."""
    for node in range(count):
        renumbered[node] = symbols[nodes[node, 0]].has_effects
    for k in range(len(outputs)):
        renumbered[outputs[k]] = 1
    for node in range(count - 1, -1, -1):
        if renumbered[node]:
            for k in range(symbols[nodes[node, 0]].arity):
                renumbered[nodes[node, 1 + k]] = 1
    kept = 0
    for node in range(count):
        if renumbered[node]:
            renumbered[node] = kept
            nodes[kept, 0], nodes[kept, 1] = nodes[node, 0], nodes[node, 1]
            values[kept] = values[node]
            for k in range(symbols[nodes[kept, 0]].arity):
                nodes[kept, 1 + k] = renumbered[nodes[node, 1 + k]]
            kept += 1
    for k in range(len(outputs)):
        outputs[k] = renumbered[outputs[k]]
    return kept


@kernel
def _prune_each(batch: BatchArrays) -> None:
    nodes, values, starts, outputs, symbols = batch
    first, renumbered = starts[0], np.empty(len(nodes), np.int32)
    for program in range(len(outputs)):
        at, count = starts[program], starts[program + 1] - first
        for node in range(count):
            values[at + node] = values[first + node]
            for k in range(nodes.shape[1]):
                nodes[at + node, k] = nodes[first + node, k]
        kept = prune(nodes[at:], values[at:], count, outputs[program], symbols, renumbered)
        first, starts[program + 1] = starts[program + 1], at + kept


def pruned(batch: Batch) -> Batch:
    """Remove dead nodes in place, and return the batch."""
    _prune_each(batch.arrays)
    return batch


@kernel
def _digests(batch: BatchArrays) -> np.ndarray:
    nodes, values, starts, outputs, symbols = batch
    digests, roots = (
        np.empty(starts[1] - starts[0], np.uint64),
        np.empty(outputs.shape[1], np.uint64),
    )
    for node in range(len(digests)):
        code, value = nodes[starts[0] + node, 0], values[starts[0] + node]
        is_constant = symbols[code].role > INPUT and value == value
        digest = scramble(np.uint64(to_bits(value)) if is_constant else np.uint64(code) + GOLDEN)
        digest = scramble(digest + np.uint64(is_constant))
        for k in range(symbols[code].arity):
            digest = scramble(digest * GOLDEN + digests[nodes[starts[0] + node, 1 + k]])
        digests[node] = digest
    for k in range(len(roots)):
        roots[k] = digests[outputs[0, k]]
    return roots


def structure_digests(program: Batch) -> np.ndarray:
    """Return a digest of each output's expression, however its nodes are ordered or shared."""
    return _digests(program.arrays)


@kernel
def _shapes(
    nodes: np.ndarray, starts: np.ndarray, outputs: np.ndarray, symbols: np.ndarray
) -> np.ndarray:
    shapes = np.zeros((len(outputs), 3))
    last_user = np.full(len(symbols), -1)
    for program in range(len(outputs)):
        own = nodes[starts[program] : starts[program + 1]]
        depth, size = np.zeros(len(own)), np.ones(len(own))
        for node in range(len(own)):
            code = own[node, 0]
            for k in range(symbols[code].arity):
                depth[node] = max(depth[node], depth[own[node, 1 + k]] + 1)
                size[node] += size[own[node, 1 + k]]
            shapes[program, 0] = max(shapes[program, 0], depth[node])
            shapes[program, 1] += size[node]
            if symbols[code].role == INPUT and last_user[code] != program:
                last_user[code] = program
                shapes[program, 2] += 1
    return shapes


def checked_batch(
    table: SymbolTable, nodes: Sequence[tuple[int, Sequence[int], object]], outputs: Sequence[int]
) -> Batch:
    """Return one program from untrusted (code, operands, constant) triples."""

    def check(indices: Sequence[object], count: int) -> None:
        if not all(type(index) is int and 0 <= index < count for index in indices):
            raise ValueError(f"{indices} should all be below {count}")

    if not outputs or len(nodes) > MAX_NODES:
        raise ValueError(f"a program needs an output, and at most {MAX_NODES} nodes")
    check(outputs, len(nodes))
    batch = empty_batch(table, 1, len(nodes), len(outputs))
    batch.nodes[:], batch.starts[1], batch.outputs[0] = -1, len(nodes), outputs
    values = np.zeros(len(nodes), object)
    for index, (code, operands, value) in enumerate(nodes):
        check([code], len(table.entries))
        check(operands, index)
        if len(operands) != table.arities[code]:
            raise ValueError(f"node {index} has {len(operands)} operands")
        batch.nodes[index, : 1 + len(operands)] = code, *operands
        values[index] = 0.0 if table.entries[code].role <= INPUT else value
    return batch._replace(values=values.astype(float) if all(map(is_number, values)) else values)
