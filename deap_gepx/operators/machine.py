"""Operators for register machines, whose programs are bags of steps of any length."""

import numpy as np

from deap_gepx._checks import probability, whole_number
from deap_gepx._jit.policy import Pointer, allocating, helper
from deap_gepx._jit.randomness import Rng, below, uniform
from deap_gepx.engine.machines.frame import TARGET, mark_effective
from deap_gepx.genomes.drawing import draw_step, redraw_field
from deap_gepx.genomes.genome import Individual
from deap_gepx.genomes.layout import Context, Options
from deap_gepx.genomes.variation import Crossover, Mutation, copy_row, rotate_rows, swap_rows
from deap_gepx.operators.dispatch import array_operator


def _limits(min_length: int, max_length: int) -> tuple[float, float]:
    shortest = whole_number("min_length", min_length, 0)
    return float(shortest), float(whole_number("max_length", max_length, max(shortest, 1)))


@helper
def _sample(child: np.ndarray, at: int, steps: np.ndarray, count: int, stream: Pointer) -> int:
    """Append `count` of `steps`, drawn without replacement and kept in order."""
    for row in range(len(steps)):
        if count == 0:
            break
        copy_row(child, at, steps, row)
        taken = uniform(stream) * (len(steps) - row) < count
        at, count = at + taken, count - taken
    return at


@helper
def _breed(
    child: np.ndarray, own: np.ndarray, other: np.ndarray, header: int,
    options: Options, stream: Pointer,
) -> int:  # fmt: skip
    n_own, n_other = below(stream, len(own) + 1), below(stream, len(other) + 1)
    total = min(max(n_own + n_other, int(options[0])), int(options[1]), len(own) + len(other))
    if total != n_own + n_other:
        share = n_own * total // max(n_own + n_other, 1)
        n_own = min(max(share, total - len(other)), len(own))
    return _sample(child, _sample(child, header, own, n_own, stream), other, total - n_own, stream)


@Crossover.named("cxMultiset", needs="has_steps")
@allocating
def _mix(
    a: np.ndarray, a_length: int, b: np.ndarray, b_length: int, options: Options, context: Context
) -> tuple[int, int]:
    spec, _, stream = context
    for row in range(spec.n_weights, spec.header):
        if below(stream, 2):
            swap_rows(a, row, b, row)
    of_a, of_b = a[spec.header : a_length].copy(), b[spec.header : b_length].copy()
    a_length = _breed(a, of_a, of_b, spec.header, options, stream)
    return a_length, _breed(b, of_b, of_a, spec.header, options, stream)


@array_operator
def cxMultiset(
    ind1: Individual,
    ind2: Individual,
    *,
    min_length: int = 1,
    max_length: int = 500,
    rng: Rng = None,
) -> tuple[Individual, Individual]:
    """Give each child a random part of each parent's steps, and mix the constants uniformly.

    A child's length stays within the limits, unless the parents have too few steps between them.
    """
    return _mix(ind1, ind2, _limits(min_length, max_length), rng, int(max_length))


@Mutation.named("mutInsertDelete", needs="has_steps")
@helper
def _insert_or_delete(genome: np.ndarray, length: int, options: Options, context: Context) -> int:
    spec, symbols, stream = context
    shortest, longest, insertpb = options
    n_steps = length - spec.header
    if uniform(stream) < insertpb:
        if n_steps >= longest:
            return length
        draw_step(genome[length], spec, symbols, stream)
        rotate_rows(genome, spec.header + below(stream, n_steps + 1), length, length + 1)
        return length + 1
    if n_steps <= shortest:
        return length
    for row in range(spec.header + below(stream, n_steps), length - 1):
        copy_row(genome, row, genome, row + 1)
    return length - 1


@array_operator
def mutInsertDelete(
    individual: Individual,
    *,
    insertpb: float = 0.5,
    min_length: int = 1,
    max_length: int = 500,
    rng: Rng = None,
) -> tuple[Individual]:
    """Insert a random step with probability `insertpb`, or else delete one, within the limits."""
    options = (*_limits(min_length, max_length), probability("insertpb", insertpb))
    return _insert_or_delete(individual, options, rng, growth=1)


@Mutation.named("mutEffective", needs="has_steps")
@allocating
def _effective(genome: np.ndarray, length: int, options: Options, context: Context) -> int:
    spec, symbols, stream = context
    steps = genome[spec.header : length]
    live = np.empty(spec.n_read_only + spec.n_connectors, np.bool_)
    marks = np.empty(len(steps), np.bool_)
    for _ in range(int(options[0]) if len(steps) else 0):
        count = mark_effective(
            steps, symbols, spec.n_read_only, spec.n_outputs, spec.in_order != 0, live, marks
        )
        if count:
            redraw_field(steps[np.flatnonzero(marks)[below(stream, count)]], spec, symbols, stream)
        else:
            steps[below(stream, len(steps)), TARGET] = spec.n_connectors - 1
    return length


@array_operator
def mutEffective(individual: Individual, *, n: int = 1, rng: Rng = None) -> tuple[Individual]:
    """Redraw one field of a step that can reach an output, `n` times (Brameier and Banzhaf).

    If no step can, one is redirected to the output.
    """
    return _effective(individual, (float(whole_number("n", n, 1)),), rng)
