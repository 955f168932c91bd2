"""Symbols that stand for subexpressions, and their expansion in a batch.

A template is a prefix string of (code, value) pairs in which `HOLE` marks where the symbol's
operands go, each once and in order. It holds no such symbol itself.
"""

from typing import NamedTuple

import numpy as np

from deap_gepx._jit.policy import Bare, kernel
from deap_gepx.ir.batch import MAX_NODES, Batch, BatchArrays, empty_batch
from deap_gepx.ir.expression import HOLE, Prefix
from deap_gepx.ir.lowering import put_leaf
from deap_gepx.primitives.table import EPHEMERAL, SymbolTable

Macros = tuple[tuple[int, Prefix], ...]


class Templates(NamedTuple):
    """Macros as the kernel takes them. A symbol with no template has an empty one."""

    starts: np.ndarray
    codes: np.ndarray
    values: np.ndarray


def is_one_expression(codes: list[int], table: SymbolTable) -> bool:
    needs = 1 + np.cumsum([-1 if code == HOLE else table.arities[code] - 1 for code in codes])
    return bool(codes and needs[-1] == 0 and (needs[:-1] > 0).all())


def checked_templates(macros: Macros, table: SymbolTable) -> Templates:
    by_code = dict(macros)
    for code, template in macros:
        parts = [part for part, _ in template]
        used = (code, *set(parts) - {HOLE})
        if not all(type(c) is int and 0 <= c < len(table.entries) for c in used):
            raise ValueError("a substructure uses a symbol that is not in the table")
        is_whole = is_one_expression(parts, table)
        if not is_whole or parts.count(HOLE) != table.arities[code] or by_code.keys() & set(parts):
            raise ValueError(f"the substructure {table.entries[code].name} is malformed")
    listed = [by_code.get(code, ()) for code in range(len(table.entries))]
    pairs = np.array([pair for template in listed for pair in template], float).reshape(-1, 2)
    starts = np.cumsum([0, *map(len, listed)])
    return Templates(starts, pairs[:, 0].astype(np.int64), pairs[:, 1].copy())


@kernel
def _expand(batch: BatchArrays, templates: Bare, expanded: BatchArrays) -> None:
    old, old_values, old_starts, old_outputs, symbols = batch
    template_starts, codes, constants = templates
    nodes, values, starts, outputs, _ = expanded
    moved, stack = np.empty(old_starts[-1], np.int32), np.empty(len(codes) + 1, np.int32)
    for program in range(len(outputs)):
        own, own_values = nodes[starts[program] :], values[starts[program] :]
        base, at = old_starts[program], 0
        for node in range(old_starts[program + 1] - base):
            source, code = old[base + node], old[base + node, 0]
            holes, depth = symbols[code].arity, 0
            if template_starts[code] == template_starts[code + 1]:
                put_leaf(own, own_values, at, code, old_values[base + node], source[1])
                for k in range(holes):
                    own[at, 1 + k] = moved[source[1 + k]]
                stack[0], at = at, at + 1
            for i in range(template_starts[code + 1] - 1, template_starts[code] - 1, -1):
                if codes[i] == HOLE:
                    stack[depth], depth, holes = moved[source[holes]], depth + 1, holes - 1
                    continue
                symbol = symbols[codes[i]]
                value = constants[i] if symbol.role == EPHEMERAL else symbol.value
                put_leaf(own, own_values, at, codes[i], value, -1)
                for k in range(symbol.arity):
                    own[at, 1 + k] = stack[depth - 1 - k]
                depth += 1 - symbol.arity
                stack[depth - 1], at = at, at + 1
            moved[node] = stack[0]
        for k in range(outputs.shape[1]):
            outputs[program, k] = moved[old_outputs[program, k]]
        starts[program + 1] = starts[program] + at


def expand_macros(batch: Batch, templates: Templates) -> Batch:
    growth = np.maximum(np.diff(templates.starts), 1)[batch.nodes[: batch.starts[-1], 0]]
    if growth.sum() > MAX_NODES and np.add.reduceat(growth, batch.starts[:-1]).max() > MAX_NODES:
        raise ValueError(f"with its substructures expanded, a formula is over {MAX_NODES} symbols")
    expanded = empty_batch(batch.table, batch.n_programs, int(growth.sum()), batch.outputs.shape[1])
    _expand(batch.arrays, tuple(templates), expanded.arrays)
    return expanded
