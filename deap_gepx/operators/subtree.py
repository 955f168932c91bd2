"""Subtree operators. In prefix order a subtree is a span, so no tree is built."""

import numpy as np

from deap_gepx._checks import whole_number
from deap_gepx._jit.policy import Pointer, allocating, helper
from deap_gepx._jit.randomness import Rng, below
from deap_gepx.genomes.drawing import draw_symbol, grow, put_symbol
from deap_gepx.genomes.genome import Individual
from deap_gepx.genomes.layout import CODE, Context, Options
from deap_gepx.genomes.variation import Crossover, Mutation, copy_row
from deap_gepx.operators.dispatch import array_operator

_ATTEMPTS = 8


@helper
def span_end(gene: np.ndarray, start: int, symbols: np.ndarray) -> int:
    """Return where the subtree at `start` ends, or one past the gene if it is incomplete."""
    need = 1
    for row in range(start, len(gene)):
        need += symbols[int(gene[row, CODE])].arity - 1
        if need == 0:
            return row + 1
    return len(gene) + 1


@helper
def splice(gene: np.ndarray, start: int, end: int, piece: np.ndarray, context: Context) -> None:
    """Replace a span. The silent end gives way, or is made up with random symbols."""
    spec, symbols, stream = context
    shift = len(piece) - (end - start)
    if shift > 0:
        for row in range(len(gene) - 1, end + shift - 1, -1):
            copy_row(gene, row, gene, row - shift)
    elif shift < 0:
        for row in range(end, len(gene)):
            copy_row(gene, row + shift, gene, row)
        for row in range(len(gene) + shift, len(gene)):
            put_symbol(gene, row, draw_symbol(spec, stream), symbols, stream)
    for row in range(len(piece)):
        copy_row(gene, start + row, piece, row)


@helper
def _any_span(gene: np.ndarray, symbols: np.ndarray, stream: Pointer) -> tuple[int, int, int]:
    """Return the start and end of a random subtree, and the most symbols that fit in its place."""
    used = min(span_end(gene, 0, symbols), len(gene))
    start = below(stream, used)
    end = span_end(gene, start, symbols)
    return start, end, len(gene) - used + min(end, len(gene)) - start


@Crossover.named("cxSubtree", needs="has_prefix_genes")
@allocating
def _exchange_subtrees(
    a: np.ndarray, a_length: int, b: np.ndarray, b_length: int, options: Options, context: Context
) -> tuple[int, int]:
    spec, symbols, stream = context
    for _ in range(_ATTEMPTS):
        one = a[spec.header + below(stream, spec.genes) * spec.gene_sites :][: spec.gene_sites]
        other = b[spec.header + below(stream, spec.genes) * spec.gene_sites :][: spec.gene_sites]
        start, end, room = _any_span(one, symbols, stream)
        other_start, other_end, other_room = _any_span(other, symbols, stream)
        whole = max(end, other_end) <= spec.gene_sites
        if whole and other_end - other_start <= room and end - start <= other_room:
            piece, other_piece = one[start:end].copy(), other[other_start:other_end].copy()
            splice(one, start, end, other_piece, context)
            splice(other, other_start, other_end, piece, context)
            break
    return a_length, b_length


@Mutation.named("mutSubtree", needs="has_prefix_genes")
@allocating
def _regrow(genome: np.ndarray, length: int, options: Options, context: Context) -> int:
    spec, symbols, stream = context
    gene = genome[spec.header + below(stream, spec.genes) * spec.gene_sites :][: spec.gene_sites]
    start, end, room = _any_span(gene, symbols, stream)
    piece = np.empty((1 + below(stream, min(room, int(options[0]))), 2))
    size = grow(piece, len(piece), spec, symbols, stream)
    splice(gene, start, min(end, len(gene)), piece[:size], context)
    return length


@array_operator
def cxSubtree(
    ind1: Individual, ind2: Individual, *, rng: Rng = None
) -> tuple[Individual, Individual]:
    """Exchange a random subtree of each prefix chromosome, of sizes that fit.

    Lengths are kept, and complete genes stay complete.
    """
    return _exchange_subtrees(ind1, ind2, (0.0,), rng)


@array_operator
def mutSubtree(individual: Individual, *, max_size: int = 7, rng: Rng = None) -> tuple[Individual]:
    """Replace a random subtree of a prefix chromosome by a new one of up to `max_size` symbols.

    The length is kept, and complete genes stay complete.
    """
    return _regrow(individual, (float(whole_number("max_size", max_size, 1)),), rng)
