"""Mutations of single positions and of constants."""

import math

import numpy as np

from deap_gepx._checks import probability
from deap_gepx._jit.intrinsics import stack_cell
from deap_gepx._jit.policy import kernel
from deap_gepx._jit.randomness import Rng, gap, gap_scale, gaussian, seed_from
from deap_gepx.genomes.genome import STORED, Individual
from deap_gepx.genomes.layout import BY_KIND, VALUE, Context, Options
from deap_gepx.genomes.variation import Mutation
from deap_gepx.operators.dispatch import array_operator
from deap_gepx.operators.sequence import require_sequence

REDRAW_SITE = HOLDS_CONSTANT = REDRAW_CONSTANT = BY_KIND


@Mutation.named("mutPoint")
def _point(genome: np.ndarray, length: int, options: Options, context: Context) -> int:
    row = context.spec.header + gap(context.stream, options[0])
    while row < length:
        REDRAW_SITE(genome, row, context)
        row += 1 + gap(context.stream, options[0])
    return length


@kernel
def draw_positions(length: int, scale: float, seed: int) -> np.ndarray:
    positions, count = np.empty(length, np.int64), 0
    stream = stack_cell(np.uint64(seed))
    position = gap(stream, scale)
    while position < length:
        positions[count], count = position, count + 1
        position += 1 + gap(stream, scale)
    return positions[:count]


@array_operator
def mutPoint(individual: Individual, *, indpb: float, rng: Rng = None) -> tuple[Individual]:
    """Change each position with probability `indpb`, at a cost that follows the changes.

    A bit flips, also in a plain sequence of bits. A symbol is redrawn, as a terminal in a Karva
    tail. A machine's step has one of its fields redrawn.

    Examples
    --------
    >>> gx.mutPoint([0, 1, 1], indpb=1)
    ([1, 0, 0],)
    """
    scale = gap_scale(probability("indpb", indpb))
    if isinstance(individual, STORED):
        return _point(individual, (scale,), rng)
    require_sequence("mutPoint", individual)
    positions = draw_positions(len(individual), scale, seed_from(rng)).tolist()
    bits = [individual[position] for position in positions]
    for bit in bits:
        if bit not in (0, 1):
            raise ValueError(f"mutPoint flips the bits of a plain sequence, and {bit!r} is not one")
    for position, bit in zip(positions, bits):
        individual[position] = type(bit)(not bit)
    return (individual,)


@Mutation.named("mutConstants")
def _perturb(genome: np.ndarray, length: int, options: Options, context: Context) -> int:
    spec, _, stream = context
    scale, sigma = options
    row = spec.constants_start + spec.codon * gap(stream, scale)
    while row < spec.constants_end:
        if HOLDS_CONSTANT(genome, row, context):
            if sigma >= 0:
                moved = genome[row, VALUE] + sigma * gaussian(stream)
                value = moved if abs(moved) < np.inf else genome[row, VALUE]
            else:
                value = REDRAW_CONSTANT(genome, row, context)
            for bit in range(spec.codon):
                genome[row + bit, VALUE] = value
        row += spec.codon * (1 + gap(stream, scale))
    return length


@array_operator
def mutConstants(
    individual: Individual, *, indpb: float = 0.1, sigma: float | None = 0.1, rng: Rng = None
) -> tuple[Individual]:
    """Add Gaussian noise to each evolving constant with probability `indpb`.

    Parameters
    ----------
    sigma : float or None
        The noise's standard deviation. None draws a new value from the set's ephemeral.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["x"], ["add"], ephemeral=(5, 5))
    >>> chromosome = gx.PrefixChromosome.from_symbols("add x 1.5", pset)
    >>> print(*gx.mutConstants(chromosome, indpb=1, sigma=None))
    x + 5
    """
    if sigma is not None and not 0 <= sigma < math.inf:
        raise ValueError(f"sigma={sigma!r} must be a standard deviation or None")
    if sigma and (table := _perturb.layout_of(individual).table).types:
        table.require_real_ephemerals("mutConstants with a sigma")
    options = (gap_scale(probability("indpb", indpb)), -1.0 if sigma is None else float(sigma))
    return _perturb(individual, options, rng)
