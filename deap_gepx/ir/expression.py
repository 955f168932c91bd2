"""The expression tree: a formula as Python code takes it apart and builds it.

A `Batch` is for kernels and prefix order is for genomes. This is the one way between the three.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from deap_gepx.ir.batch import Batch
from deap_gepx.ir.lowering import prefix_batch
from deap_gepx.primitives.table import EPHEMERAL, FIXED, SymbolTable

# The code and the constant of each symbol, in prefix order.
Prefix = tuple[tuple[int, float], ...]
# The code of a place that an operand is yet to fill.
HOLE = -1
# Parts that are shared can double a size at every level.
_VAST = 1 << 40

Result = TypeVar("Result")


class Expression(NamedTuple):
    """A symbol of a table and its operands. `value` is set for a number."""

    code: int
    operands: tuple["Expression", ...] = ()
    value: float | None = None
    size: int = 1  # with any shared part written out


def applied(code: int, operands: Iterable[Expression], value: float | None = None) -> Expression:
    operands = tuple(operands)
    return Expression(code, operands, value, min(1 + sum([o.size for o in operands]), _VAST))


def constant_of(leaf: Expression, table: SymbolTable) -> Any:
    """Return the value of a leaf that is no input."""
    entry = table.entries[leaf.code]
    return entry.value if entry.role == FIXED else leaf.value


def in_order(root: Expression, breadth_first: bool = False) -> list[Expression]:
    """Return the subexpressions of `root`, depth first or breadth first."""
    if breadth_first:
        queue = [root]
        for part in queue:
            queue.extend(part.operands)
        return queue
    ordered, stack = [], [root]
    while stack:
        ordered.append(stack.pop())
        stack.extend(reversed(ordered[-1].operands))
    return ordered


def rewritten(root: Expression, rewrite: Callable[[Expression], Expression]) -> Expression:
    """Apply `rewrite` to every subexpression, innermost first."""
    stack: list[Expression] = []
    for part in reversed(in_order(root)):
        stack.append(rewrite(applied(part.code, [stack.pop() for _ in part.operands], part.value)))
    return stack[0]


def to_prefix(root: Expression, breadth_first: bool = False) -> Prefix:
    return tuple((part.code, part.value or 0.0) for part in in_order(root, breadth_first))


def from_prefix(
    prefix: Prefix | np.ndarray, table: SymbolTable, holes: Iterable[Expression] = ()
) -> Expression:
    """Read one complete expression, with `holes` in place of its `HOLE`s."""
    unused, stack = list(holes), list[Expression]()
    for symbol, value in prefix[::-1]:
        if (code := int(symbol)) == HOLE:
            stack.append(unused.pop())
        else:
            constant = float(value) if table.entries[code].role == EPHEMERAL else None
            stack.append(applied(code, [stack.pop() for _ in range(table.arities[code])], constant))
    return stack[0]


def to_batch(root: Expression, table: SymbolTable) -> Batch:
    """Return the program of an expression. Its nodes are the symbols in reverse prefix order."""
    codes, values = zip(*to_prefix(root))
    return prefix_batch(table, codes, np.array(values), [len(codes)])


def fold(program: Batch, visit: Callable[[Expression, list[Result]], Result]) -> list[Result]:
    """Call ``visit(node, results of its operands)`` once for each node, and return the outputs'."""
    table, span = program.table, slice(program.starts[0], program.starts[1])
    nodes, results = list[Expression](), list[Result]()
    rows, values = program.nodes[span].tolist(), program.values[span].tolist()
    for (code, *operands), value in zip(rows, values):
        del operands[table.arities[code] :]
        constant = value if table.entries[code].role == EPHEMERAL else None
        nodes.append(applied(code, [nodes[k] for k in operands], constant))
        results.append(visit(nodes[-1], [results[k] for k in operands]))
    return [results[output] for output in program.outputs[0]]


def from_batch(program: Batch, max_size: float = _VAST) -> list[Expression]:
    """Return the expression of each output of one program, or refuse one that is too large."""
    outputs: list[Expression] = fold(program, lambda node, _: node)
    if max(output.size for output in outputs) > max_size:
        raise ValueError(
            f"written out in full, this formula has over {max_size} symbols; "
            "str() and to_source name its shared parts instead"
        )
    return outputs
