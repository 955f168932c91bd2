"""Mutations of single positions and of constants."""

import math
from typing import Any

import numpy as np

from deap_gepx._checks import probability
from deap_gepx._jit.intrinsics import stack_cell
from deap_gepx._jit.policy import Pointer, Record, helper, kernel
from deap_gepx._jit.randomness import Rng, below, gap, gap_scale, gaussian, seed_from
from deap_gepx.engine.machines.frame import ARGS, FUNCTION_CODE, TARGET
from deap_gepx.genomes.binary import draw_codon_value
from deap_gepx.genomes.drawing import draw_constant, draw_symbol, draw_value, put_symbol
from deap_gepx.genomes.layout import BINARY, CODE, MACHINE, VALUE
from deap_gepx.genomes.machine_layout import draw_register
from deap_gepx.operators.sequence import require_sequence
from deap_gepx.operators.variation import OURS, Mutation, takes_arrays
from deap_gepx.primitives.table import CONSTANT


@helper
def redraw_field(step: np.ndarray, spec: Record, symbols: np.ndarray, stream: Pointer) -> None:
    """Redraw a step's function, its target or one of its operands."""
    arity = symbols[int(step[FUNCTION_CODE])].arity
    field = below(stream, ARGS + arity)
    if field == FUNCTION_CODE:
        step[field] = code = below(stream, spec.n_functions)
        for k in range(min(arity, symbols[code].arity), max(arity, symbols[code].arity)):
            step[ARGS + k] = draw_register(spec, stream) if k >= arity else 0
    else:
        step[field] = (
            below(stream, spec.n_connectors) if field == TARGET else draw_register(spec, stream)
        )


@helper
def _point(
    genome: np.ndarray, length: int, spec: Record, symbols: np.ndarray,
    options: tuple[float], stream: Pointer,
) -> int:  # fmt: skip
    row = spec.header + gap(stream, options[0])
    while row < length:
        if spec.kind == BINARY:
            genome[row, CODE] = 1.0 - genome[row, CODE]
        elif spec.kind == MACHINE:
            redraw_field(genome[row], spec, symbols, stream)
        else:
            in_head = np.uint32(row - spec.header) % np.uint32(spec.gene_sites) < spec.head
            put_symbol(genome, row, draw_symbol(spec, stream, in_head), symbols, stream)
        row += 1 + gap(stream, options[0])
    return length


_POINT = Mutation("mutPoint", _point)


@kernel
def draw_positions(length: int, scale: float, seed: int) -> np.ndarray:
    positions, count = np.empty(length, np.int64), 0
    stream = stack_cell(np.uint64(seed))
    position = gap(stream, scale)
    while position < length:
        positions[count], count = position, count + 1
        position += 1 + gap(stream, scale)
    return positions[:count]


@takes_arrays
def mutPoint(individual: Any, *, indpb: float, rng: Rng = None) -> tuple[Any]:
    """Change each position with probability `indpb`, at a cost that follows the changes.

    A bit flips, also in a plain sequence of bits. A symbol is redrawn, as a terminal in a Karva
    tail. A machine's step has one of its fields redrawn.

    Examples
    --------
    >>> gx.mutPoint([0, 1, 1], indpb=1)
    ([1, 0, 0],)
    """
    scale = gap_scale(probability("indpb", indpb))
    if isinstance(individual, OURS):
        return _POINT(individual, (scale,), rng)
    require_sequence("mutPoint", individual)
    positions = draw_positions(len(individual), scale, seed_from(rng)).tolist()
    bits = [individual[position] for position in positions]
    for bit in bits:
        if bit not in (0, 1):
            raise ValueError(f"mutPoint flips the bits of a plain sequence, and {bit!r} is not one")
    for position, bit in zip(positions, bits):
        individual[position] = type(bit)(not bit)
    return (individual,)


@helper
def _perturb(
    genome: np.ndarray, length: int, spec: Record, symbols: np.ndarray,
    options: tuple[float, float], stream: Pointer,
) -> int:  # fmt: skip
    scale, sigma = options
    row, end = spec.header, spec.header + spec.genes * spec.gene_sites
    if spec.kind == MACHINE:
        row, end = spec.n_weights, spec.header
    elif spec.kind == BINARY and symbols[spec.literal - 1].role != CONSTANT:
        return length
    row += spec.codon * gap(stream, scale)
    while row < end:
        symbolic = spec.kind != MACHINE and spec.kind != BINARY
        code = int(genome[row, CODE])
        if not symbolic or symbols[code].role == CONSTANT:
            value = genome[row, VALUE]
            if sigma >= 0:
                moved = value + sigma * gaussian(stream)
                value = moved if abs(moved) < np.inf else value
            elif spec.kind == BINARY:
                value = draw_codon_value(genome, row, spec, symbols, stream)
            elif spec.kind == MACHINE:
                value = draw_constant(spec, symbols, stream)
            elif code != spec.literal:
                value = draw_value(symbols[code], stream)
            for bit in range(spec.codon):
                genome[row + bit, VALUE] = value
        row += spec.codon * (1 + gap(stream, scale))
    return length


_PERTURB = Mutation("mutConstants", _perturb)


@takes_arrays
def mutConstants(
    individual: Any, *, indpb: float = 0.1, sigma: float | None = 0.1, rng: Rng = None
) -> tuple[Any]:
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
    options = (gap_scale(probability("indpb", indpb)), -1.0 if sigma is None else float(sigma))
    return _PERTURB(individual, options, rng)
