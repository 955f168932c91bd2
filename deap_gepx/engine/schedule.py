"""Give nodes registers, so that leaves cost nothing and the working set stays in the L1 cache.

A step is a row: a symbol's code, then the offsets of its target and its operands. A `FILL` step
has in place of an operand the index of the constant to fill its target with.
"""

import numpy as np

from deap_gepx.primitives.jit import allocating
from deap_gepx.primitives.table import INPUT

FILL = -1


@allocating
def schedule(
    nodes: np.ndarray, starts: np.ndarray, outputs: np.ndarray, symbols: np.ndarray, stride: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, int]:
    """Schedule a batch on registers that are `stride` items apart.

    Return the steps, where each program's steps start, the offsets of its outputs, the offset of
    each input symbol (-1 if no program reads it) and the number of items that registers need.
    """
    n_programs = len(outputs)
    longest = 0
    for program in range(n_programs):
        longest = max(longest, starts[program + 1] - starts[program])
    steps = np.empty((starts[n_programs] - starts[0] + 1, nodes.shape[1] + 1), np.int32)
    step_starts = np.zeros(n_programs + 1, np.int64)
    output_offsets = np.empty_like(outputs)
    input_offsets = np.empty(len(symbols), np.int32)
    # Rows of per-node state, with one spare slot that absorbs the stores of absent operands.
    work = np.empty((3, longest + 3), np.int32)
    home, last_use, free = work[0], work[1], work[2]
    spare = longest + 2

    input_offsets[:] = -1
    for node in range(starts[0], starts[n_programs]):
        input_offsets[nodes[node, 0]] = 0
    inputs_end = 0
    for code in range(len(symbols)):
        if input_offsets[code] == 0 and symbols[code].role == INPUT:
            input_offsets[code] = inputs_end
            inputs_end += stride
        else:
            input_offsets[code] = -1

    n_steps, needed = 0, inputs_end
    for program in range(n_programs):
        base, count = starts[program], starts[program + 1] - starts[program]
        for node in range(count):
            arity = symbols[nodes[base + node, 0]].arity
            last_use[node] = -1
            last_use[nodes[base + node, 1] if arity > 0 else spare] = node
            last_use[nodes[base + node, 2] if arity > 1 else spare] = node
            for k in range(2, arity):
                last_use[nodes[base + node, 1 + k]] = node
        for k in range(outputs.shape[1]):
            last_use[outputs[program, k]] = -1

        n_free, end = 0, inputs_end
        for node in range(count):
            code = nodes[base + node, 0]
            if input_offsets[code] >= 0:
                home[node], last_use[node] = input_offsets[code], -1
                continue
            # The target is taken before any operand is released, so they never overlap.
            target = free[n_free - 1] if n_free else end
            end += 0 if n_free else stride
            n_free = max(n_free - 1, 0)
            arity = symbols[code].arity
            home[node] = target
            steps[n_steps, 0] = code if arity else FILL
            steps[n_steps, 1], steps[n_steps, 2] = target, base + node
            for k in range(arity):
                operand = nodes[base + node, 1 + k]
                steps[n_steps, 2 + k] = free[n_free] = home[operand]
                done = last_use[operand] == node
                last_use[operand if done else spare] = -1
                n_free += done
            n_steps += 1
        needed = max(needed, end)
        step_starts[program + 1] = n_steps
        for k in range(outputs.shape[1]):
            output_offsets[program, k] = home[outputs[program, k]]
    if needed >= 2**31:
        raise MemoryError("the programs need too many whole columns at once; use fewer rows")
    return steps, step_starts, output_offsets, input_offsets, needed
