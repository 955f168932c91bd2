"""Join a program's outputs into an intercept plus a weighted sum."""

import numpy as np

from deap_gepx._jit.policy import kernel
from deap_gepx.ir.batch import Batch, BatchArrays, empty_batch, prune
from deap_gepx.ir.lowering import put_leaf, put_pair


@kernel
def _link(
    parts: BatchArrays, weights: np.ndarray, add: int, mul: int, literal: int, linked: BatchArrays
) -> None:
    part_nodes, part_values, part_starts, roots, symbols = parts
    nodes, values, starts, outputs, _ = linked
    for program in range(len(roots)):
        first, at = part_starts[program], part_starts[program + 1] - part_starts[program]
        own, own_values = nodes[starts[program] :], values[starts[program] :]
        for node in range(at):
            own_values[node] = part_values[first + node]
            for k in range(part_nodes.shape[1]):
                own[node, k] = part_nodes[first + node, k]
        total, wasteful = -1, False
        # The intercept comes last, as formulas are usually written.
        for k in range(roots.shape[1] + 1):
            row = k + 1 if k < roots.shape[1] else 0
            weight = weights[program, row]
            if weight == 0 and (row or total >= 0):
                wasteful = True
                continue
            term = roots[program, k] if row else -1
            if weight != 1 or row == 0:
                put_leaf(own, own_values, at, literal, weight, row)
                at += 1
                if row:
                    put_pair(own, at, mul, at - 1, term)
                    at += 1
                term = at - 1
            if total >= 0:
                put_pair(own, at, add, total, term)
                term = at
                at += 1
            total = term
        outputs[program, 0] = total
        if wasteful:
            at = prune(own, own_values, at, outputs[program], symbols, np.empty(at, np.int32))
        starts[program + 1] = starts[program] + at


def link_linear(parts: Batch, weights: np.ndarray) -> Batch:
    """Link by one row of `weights` each, intercept first. Terms of weight 0 are left out."""
    table, (n_programs, n_parts) = parts.table, parts.outputs.shape
    linked = empty_batch(table, n_programs, parts.n_nodes + n_programs * (3 * n_parts + 2), 1)
    add, mul = table.builtin_codes["add"], table.builtin_codes["mul"]
    _link(parts.arrays, np.ascontiguousarray(weights), add, mul, table.literal, linked.arrays)
    return linked
