"""Operators that treat a machine as a graph, in which a connector feeds the steps that read it.

Where each connector has one writer and none feeds itself, every order that is long enough gives the
same result. These operators add no second writer and no loop, so they do for a machine what
subtree operators do for a formula. They drop the steps that cannot reach an output.
"""

import numpy as np

from deap_gepx._checks import probability
from deap_gepx._jit.policy import Pointer, Record, allocating, helper
from deap_gepx._jit.randomness import Rng, below, uniform
from deap_gepx.engine.machines.frame import ARGS, FUNCTION_CODE, TARGET, mark_effective
from deap_gepx.genomes.drawing import draw_leaf
from deap_gepx.genomes.genome import Individual
from deap_gepx.genomes.layout import VALUE, Context, Options
from deap_gepx.genomes.variation import Crossover, Mutation, copy_row, rotate_rows
from deap_gepx.operators.dispatch import array_operator

# How often a new operand is the result of a step, and not an input or a constant.
_REUSE_SHARE = 0.3
_ATTEMPTS = 4


@allocating
def _drop_dead(genome: np.ndarray, length: int, context: Context) -> tuple[int, np.ndarray]:
    """Return the new length, and which registers are in use."""
    (spec, symbols, _), steps = context, genome[context.spec.header : length]
    used, marks = (
        np.empty(spec.n_read_only + spec.n_connectors, np.bool_),
        np.empty(len(steps), np.bool_),
    )
    mark_effective(steps, symbols, spec.n_read_only, spec.n_outputs, False, used, marks)
    count = 0
    for row in range(len(steps)):
        copy_row(steps, count, steps, row)
        count += marks[row]
    for row in range(count):
        used[spec.n_read_only + int(steps[row, TARGET])] = True
    used[spec.first_input : spec.first_input + spec.n_inputs] = True
    used[spec.n_read_only : spec.n_read_only + spec.n_loaded] = True
    return spec.header + count, used


@helper
def _take_free(used: np.ndarray, start: int, end: int) -> int:
    """Return a register in a range that is not in use, and now is; or -1."""
    for register in range(start, end):
        if not used[register]:
            used[register] = True
            return register
    return -1


@allocating
def _fed_by(steps: np.ndarray, target: int, context: Context) -> np.ndarray:
    """Mark a connector, and those whose values depend on it."""
    spec, symbols, _ = context
    is_fed, count, before = np.zeros(spec.n_read_only + spec.n_connectors, np.bool_), 1, 0
    is_fed[spec.n_read_only + target] = True
    while count > before:
        before = count
        for step in steps:
            own = spec.n_read_only + int(step[TARGET])
            for k in range(symbols[int(step[FUNCTION_CODE])].arity):
                if is_fed[int(step[ARGS + k])] and not is_fed[own]:
                    is_fed[own], count = True, count + 1
    return is_fed


@helper
def _draw_operand(earlier: np.ndarray, is_fed: np.ndarray, spec: Record, stream: Pointer) -> int:
    if len(earlier) and uniform(stream) < _REUSE_SHARE:
        register = spec.n_read_only + int(earlier[below(stream, len(earlier)), TARGET])
        if not is_fed[register]:
            return register
    return draw_leaf(spec, stream)


@Mutation.named("mutSubgraph", needs="has_steps")
@allocating
def _rewire(genome: np.ndarray, length: int, options: Options, context: Context) -> int:
    spec, symbols, stream = context
    length, used = _drop_dead(genome, length, context)
    steps, first = genome[spec.header : length], spec.n_read_only
    # An output that no step writes counts as one more place for a new step.
    output = spec.n_connectors - 1 - below(stream, spec.n_outputs)
    is_unwritten = not (steps[:, TARGET] == output).any()
    at = len(steps) if is_unwritten else below(stream, len(steps))
    target = output if is_unwritten else int(steps[at, TARGET])
    is_fed, free = _fed_by(steps, target, context), _take_free(used, first, len(used))
    code = below(stream, spec.n_functions)
    arity = 0 if is_unwritten else symbols[int(steps[at, FUNCTION_CODE])].arity
    field = ARGS + below(stream, arity + 1)
    if not is_unwritten and (free < 0 or uniform(stream) >= options[0]):
        if field < ARGS + arity:
            steps[at, field] = _draw_operand(steps[:at], is_fed, spec, stream)
            return length
        steps[at, FUNCTION_CODE] = code
        for k in range(min(arity, symbols[code].arity), genome.shape[1] - ARGS):
            is_read = k < symbols[code].arity
            steps[at, ARGS + k] = _draw_operand(steps[:at], is_fed, spec, stream) * is_read
        return length
    new, kept = genome[length], ARGS + below(stream, symbols[code].arity)
    new[:] = 0.0
    new[FUNCTION_CODE], new[TARGET] = code, target
    for k in range(symbols[code].arity):
        new[ARGS + k] = _draw_operand(steps[:at], is_fed, spec, stream)
    if field < ARGS + arity:  # it comes between a step and one of its operands
        new[TARGET], new[kept], steps[at, field] = free - first, steps[at, field], free
    elif not is_unwritten:  # or between a step and its readers
        steps[at, TARGET], new[kept], at = free - first, free, at + 1
    rotate_rows(genome, spec.header + at, length, length + 1)
    return length + 1


@allocating
def _graft(
    genome: np.ndarray, length: int, used: np.ndarray, donor: np.ndarray, context: Context
) -> int:
    """Let a step read a copy of what feeds one of the donor's connectors. Return the new length."""
    spec, symbols, stream = context
    first, steps = spec.n_read_only, donor[spec.header :]
    if not len(steps) or length == spec.header:
        return length
    marks, needed = np.empty(len(steps), np.bool_), np.empty(len(used), np.bool_)
    for _ in range(_ATTEMPTS):
        root = first + int(steps[below(stream, len(steps)), TARGET])
        needed[:] = False
        needed[root], count, before = True, 0, -1
        while count > before:
            before, count = count, 0
            for row in range(len(steps) - 1, -1, -1):
                marks[row] = needed[first + int(steps[row, TARGET])]
                count += marks[row]
                for k in range(symbols[int(steps[row, FUNCTION_CODE])].arity * marks[row]):
                    needed[int(steps[row, ARGS + k])] = True
        needed[spec.first_input : spec.first_input + spec.n_inputs] = False
        needed[first : first + spec.n_loaded] = False
        fits = needed[first:].sum() <= len(used) - first - used[first:].sum()
        if fits and needed[root] and length + count <= len(genome):
            break
    else:
        return length
    homes = np.arange(len(used))
    for register in np.flatnonzero(needed):
        if register >= first:
            homes[register] = _take_free(used, first, len(used))
        elif genome[spec.n_weights + register, VALUE] != donor[spec.n_weights + register, VALUE]:
            free = _take_free(used, 0, spec.header - spec.n_weights)
            if free >= 0:
                homes[register] = free
                genome[spec.n_weights + free, VALUE] = donor[spec.n_weights + register, VALUE]
        else:
            used[register] = True
    at, end = spec.header + below(stream, length - spec.header), length
    genome[at, ARGS + below(stream, symbols[int(genome[at, FUNCTION_CODE])].arity)] = homes[root]
    for row in range(len(steps)):
        if marks[row]:
            copy_row(genome, end, steps, row)
            genome[end, TARGET] = homes[first + int(steps[row, TARGET])] - first
            for k in range(symbols[int(steps[row, FUNCTION_CODE])].arity):
                genome[end, ARGS + k] = homes[int(steps[row, ARGS + k])]
            end += 1
    rotate_rows(genome, at, length, end)
    return _drop_dead(genome, end, context)[0]


@Crossover.named("cxSubgraph", needs="has_steps")
@allocating
def _exchange(
    a: np.ndarray, a_length: int, b: np.ndarray, b_length: int, options: Options, context: Context
) -> tuple[int, int]:
    a_length, a_used = _drop_dead(a, a_length, context)
    b_length, b_used = _drop_dead(b, b_length, context)
    of_a = a[:a_length].copy()
    a_length = _graft(a, a_length, a_used, b[:b_length], context)
    return a_length, _graft(b, b_length, b_used, of_a, context)


@array_operator
def mutSubgraph(
    individual: Individual, *, insertpb: float = 0.6, rng: Rng = None
) -> tuple[Individual]:
    """Put a new step on a machine's wire with probability `insertpb`, or else change one step.

    A new step needs a connector that is not in use.
    """
    return _rewire(individual, (probability("insertpb", insertpb),), rng, growth=1)


@array_operator
def cxSubgraph(
    ind1: Individual, ind2: Individual, *, rng: Rng = None
) -> tuple[Individual, Individual]:
    """Replace an operand in each machine by a copy of the steps that feed a connector of the other.

    The copy gets connectors, and if need be constants, that are not in use.
    """
    longest = 2 * _exchange.layout_of(ind1).n_states
    return _exchange(ind1, ind2, (0.0,), rng, longest)
