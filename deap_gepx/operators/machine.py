"""Operators for register machines, whose programs are bags of steps of any length."""

from typing import Any

import numpy as np

from deap_gepx._checks import probability, whole_number
from deap_gepx._jit.policy import Pointer, Record, allocating, helper
from deap_gepx._jit.randomness import Rng, below, uniform
from deap_gepx.engine.machines.frame import TARGET, mark_effective
from deap_gepx.genomes.layout import MACHINE
from deap_gepx.genomes.machine_layout import draw_step
from deap_gepx.operators.point import redraw_field
from deap_gepx.operators.variation import (
    Crossover,
    Mutation,
    copy_row,
    rotate_rows,
    swap_rows,
    takes_arrays,
)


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
    options: tuple[float, float], stream: Pointer,
) -> int:  # fmt: skip
    n_own, n_other = below(stream, len(own) + 1), below(stream, len(other) + 1)
    total = min(max(n_own + n_other, int(options[0])), int(options[1]), len(own) + len(other))
    if total != n_own + n_other:
        share = n_own * total // max(n_own + n_other, 1)
        n_own = min(max(share, total - len(other)), len(own))
    return _sample(child, _sample(child, header, own, n_own, stream), other, total - n_own, stream)


@allocating
def _mix(
    a: np.ndarray, a_length: int, b: np.ndarray, b_length: int,
    spec: Record, symbols: np.ndarray, options: tuple[float, float], stream: Pointer,
) -> tuple[int, int]:  # fmt: skip
    for row in range(spec.n_weights, spec.header):
        if below(stream, 2):
            swap_rows(a, row, b, row)
    of_a, of_b = a[spec.header : a_length].copy(), b[spec.header : b_length].copy()
    a_length = _breed(a, of_a, of_b, spec.header, options, stream)
    return a_length, _breed(b, of_b, of_a, spec.header, options, stream)


_MIX = Crossover("cxMultiset", _mix, (MACHINE,))


@takes_arrays
def cxMultiset(
    ind1: Any, ind2: Any, *, min_length: int = 1, max_length: int = 500, rng: Rng = None
) -> tuple[Any, Any]:
    """Give each child a random part of each parent's steps, and mix the constants uniformly.

    A child's length stays within the limits, unless the parents have too few steps between them.
    """
    return _MIX(ind1, ind2, _limits(min_length, max_length), rng, int(max_length))


@helper
def _insert_or_delete(
    genome: np.ndarray, length: int, spec: Record, symbols: np.ndarray,
    options: tuple[float, float, float], stream: Pointer,
) -> int:  # fmt: skip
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


_INSERT_OR_DELETE = Mutation("mutInsertDelete", _insert_or_delete, (MACHINE,))


@takes_arrays
def mutInsertDelete(
    individual: Any,
    *,
    insertpb: float = 0.5,
    min_length: int = 1,
    max_length: int = 500,
    rng: Rng = None,
) -> tuple[Any]:
    """Insert a random step with probability `insertpb`, or else delete one, within the limits."""
    options = (*_limits(min_length, max_length), probability("insertpb", insertpb))
    return _INSERT_OR_DELETE(individual, options, rng, growth=1)


@allocating
def _effective(
    genome: np.ndarray, length: int, spec: Record, symbols: np.ndarray,
    options: tuple[float], stream: Pointer,
) -> int:  # fmt: skip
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


_EFFECTIVE = Mutation("mutEffective", _effective, (MACHINE,))


@takes_arrays
def mutEffective(individual: Any, *, n: int = 1, rng: Rng = None) -> tuple[Any]:
    """Redraw one field of a step that can reach an output, `n` times (Brameier and Banzhaf).

    If no step can, one is redirected to the output.
    """
    return _EFFECTIVE(individual, (float(whole_number("n", n, 1)),), rng)
