"""Subtree operators. In prefix order a subtree is a span, so no tree is built."""

from typing import Any

import numpy as np

from deap_gepx._checks import whole_number
from deap_gepx._jit.policy import Pointer, Record, allocating, helper
from deap_gepx._jit.randomness import Rng, below
from deap_gepx.genomes.drawing import draw_symbol, grow, put_symbol
from deap_gepx.genomes.layout import CODE, PREFIX
from deap_gepx.operators.variation import Crossover, Mutation, copy_row, takes_arrays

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
def splice(
    gene: np.ndarray, start: int, end: int, piece: np.ndarray,
    spec: Record, symbols: np.ndarray, stream: Pointer,
) -> None:  # fmt: skip
    """Replace a span. The silent end gives way, or is made up with random symbols."""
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


@allocating
def _exchange_subtrees(
    a: np.ndarray, a_length: int, b: np.ndarray, b_length: int,
    spec: Record, symbols: np.ndarray, options: tuple[float], stream: Pointer,
) -> tuple[int, int]:  # fmt: skip
    for _ in range(_ATTEMPTS):
        one = a[spec.header + below(stream, spec.genes) * spec.gene_sites :][: spec.gene_sites]
        other = b[spec.header + below(stream, spec.genes) * spec.gene_sites :][: spec.gene_sites]
        start, end, room = _any_span(one, symbols, stream)
        other_start, other_end, other_room = _any_span(other, symbols, stream)
        whole = max(end, other_end) <= spec.gene_sites
        if whole and other_end - other_start <= room and end - start <= other_room:
            piece, other_piece = one[start:end].copy(), other[other_start:other_end].copy()
            splice(one, start, end, other_piece, spec, symbols, stream)
            splice(other, other_start, other_end, piece, spec, symbols, stream)
            break
    return a_length, b_length


@allocating
def _regrow(
    genome: np.ndarray, length: int, spec: Record, symbols: np.ndarray,
    options: tuple[float], stream: Pointer,
) -> int:  # fmt: skip
    gene = genome[spec.header + below(stream, spec.genes) * spec.gene_sites :][: spec.gene_sites]
    start, end, room = _any_span(gene, symbols, stream)
    piece = np.empty((1 + below(stream, min(room, int(options[0]))), 2))
    size = grow(piece, len(piece), spec, symbols, stream)
    splice(gene, start, min(end, len(gene)), piece[:size], spec, symbols, stream)
    return length


_EXCHANGE = Crossover("cxSubtree", _exchange_subtrees, (PREFIX,))
_REGROW = Mutation("mutSubtree", _regrow, (PREFIX,))


@takes_arrays
def cxSubtree(ind1: Any, ind2: Any, *, rng: Rng = None) -> tuple[Any, Any]:
    """Exchange a random subtree of each prefix chromosome, of sizes that fit.

    Lengths are kept, and complete genes stay complete.
    """
    return _EXCHANGE(ind1, ind2, (0.0,), rng)


@takes_arrays
def mutSubtree(individual: Any, *, max_size: int = 7, rng: Rng = None) -> tuple[Any]:
    """Replace a random subtree of a prefix chromosome by a new one of up to `max_size` symbols.

    The length is kept, and complete genes stay complete.
    """
    return _REGROW(individual, (float(whole_number("max_size", max_size, 1)),), rng)
