"""Subtree operators for every chromosome. In prefix order a subtree is a span, so no tree is built.

A gene is read into a `Draft`, edited there, and written back if it still fits.
"""

from typing import NamedTuple

import numpy as np

from deap_gepx._checks import whole_number
from deap_gepx._jit.policy import Pointer, Record, allocating, helper
from deap_gepx._jit.randomness import Rng, below
from deap_gepx.genomes.genes import Span, grow, span_of, write_gene
from deap_gepx.genomes.genome import Individual
from deap_gepx.genomes.layout import BY_KIND, CODE, VALUE, Context, Options
from deap_gepx.genomes.menus import NOTHING, offer_of, push_operands, spelling_of
from deap_gepx.genomes.variation import Crossover, Mutation, copy_row
from deap_gepx.ir.lowering import Buffers
from deap_gepx.operators.dispatch import array_operator

READ_GENE = BY_KIND
_ATTEMPTS = 8


class Draft(NamedTuple):
    """A gene's coding region in prefix order, and room to edit it."""

    gene: Span
    symbols: np.ndarray
    edited: np.ndarray
    spare: np.ndarray
    buffers: Buffers


class Cut(NamedTuple):
    """A subtree of a draft of `size` symbols, and the type that is needed in its place."""

    start: int
    end: int
    size: int
    needed: int


@helper
def span_end(gene: np.ndarray, start: int, symbols: np.ndarray) -> int:
    """Return where the subtree at `start` ends, or one past the gene if it is incomplete."""
    need = 1
    for row in range(start, len(gene)):
        need += symbols[int(gene[row, CODE])].arity - 1
        if need == 0:
            return row + 1
    return len(gene) + 1


@allocating
def _draft(gene: Span, floats: np.ndarray, words: np.ndarray) -> Draft:
    return Draft(gene, floats[0], floats[1], floats[2], Buffers(words[0], words[1], words[2]))


@helper
def _load(genome: np.ndarray, count: int, draft: Draft, context: Context) -> None:
    """Fill a draft with the `count` symbols that have just been read."""
    (codes, places, stack), symbols = draft.buffers, context.symbols
    if not context.spec.breadth_first:
        for at in range(count):
            draft.symbols[at, CODE], draft.symbols[at, VALUE] = codes[at], genome[places[at], VALUE]
        return
    first_operands, taken = draft.spare[:, 0], 1
    for i in range(count):
        first_operands[i], taken = taken, taken + symbols[codes[i]].arity
    stack[0], depth = 0, 1
    for at in range(count):
        i, depth = stack[depth - 1], depth - 1
        draft.symbols[at, CODE], draft.symbols[at, VALUE] = codes[i], genome[places[i], VALUE]
        for k in range(symbols[codes[i]].arity - 1, -1, -1):
            stack[depth], depth = int(first_operands[i]) + k, depth + 1


@helper
def _any_cut(draft: Draft, size: int, spec: Record, symbols: np.ndarray, stream: Pointer) -> Cut:
    start, stack, need = below(stream, size), draft.buffers.stack, 1
    stack[0] = 0
    for at in range(start if spec.all_symbols else 0):
        code = int(draft.symbols[at, CODE])
        push_operands(stack, need - 1, code, symbols[code].arity, spec)
        need += symbols[code].arity - 1
    end = span_end(draft.symbols[:size], start, symbols)
    return Cut(start, end, size, np.int64(stack[need - 1]))


@helper
def _by_levels(draft: Draft, size: int, symbols: np.ndarray) -> bool:
    """Put an edited gene in Karva's order. Return whether its functions are all in the head."""
    (ends, queue, _), count = draft.buffers, 1
    for at in range(size - 1, -1, -1):
        copy_row(draft.spare, at, draft.edited, at)
        ends[at] = at + 1
        for _ in range(symbols[int(draft.spare[at, CODE])].arity):
            ends[at] = ends[ends[at]]
    queue[0] = 0
    for at in range(size):
        copy_row(draft.edited, at, draft.spare, queue[at])
        operand = queue[at] + 1
        for _ in range(symbols[int(draft.edited[at, CODE])].arity):
            if draft.gene.start + at >= draft.gene.head_end:
                return False
            queue[count], count, operand = operand, count + 1, ends[operand]
    return True


@helper
def _graft(draft: Draft, cut: Cut, piece: np.ndarray, context: Context) -> int:
    """Put `piece` in place of a subtree. Return the edited gene's size, or 0 if it does not fit."""
    spec, gene, end = context.spec, draft.gene, min(cut.end, cut.size)
    size = cut.size - (end - cut.start) + len(piece)
    is_typed = spelling_of(spec, gene.menu + cut.needed, int(piece[0, CODE])) != NOTHING
    if size * spec.codon > gene.end - gene.start or not is_typed:
        return 0
    for at in range(len(piece)):  # first, as a piece may lie in the draft's spare room
        copy_row(draft.edited, cut.start + at, piece, at)
    for at in range(cut.start):
        copy_row(draft.edited, at, draft.symbols, at)
    for at in range(end, cut.size):
        copy_row(draft.edited, at + size - cut.size, draft.symbols, at)
    return size if not spec.breadth_first or _by_levels(draft, size, context.symbols) else 0


@Crossover.named("cxSubtree", needs="has_genes")
@allocating
def _exchange_subtrees(
    a: np.ndarray, a_length: int, b: np.ndarray, b_length: int, options: Options, context: Context
) -> tuple[int, int]:
    spec, symbols, stream = context
    floats, words = np.empty((6, spec.room, 2)), np.empty((3, spec.room), np.int32)
    gene, other_gene = (
        span_of(spec, below(stream, spec.genes)),
        span_of(spec, below(stream, spec.genes)),
    )
    one = _draft(gene, floats, words)
    other = _draft(other_gene if other_gene.menu == gene.menu else gene, floats[3:], words)
    _, size, _ = READ_GENE(a, one.gene, spec, symbols, one.buffers)
    _load(a, size, one, context)
    _, other_size, _ = READ_GENE(b, other.gene, spec, symbols, other.buffers)
    _load(b, other_size, other, context)
    for _ in range(_ATTEMPTS * (1 + spec.all_symbols) if size and other_size else 0):
        cut = _any_cut(one, size, spec, symbols, stream)
        other_cut = _any_cut(other, other_size, spec, symbols, stream)
        if cut.end > size or other_cut.end > other_size:
            continue
        first = _graft(one, cut, other.symbols[other_cut.start : other_cut.end], context)
        second = first and _graft(other, other_cut, one.symbols[cut.start : cut.end], context)
        if second:
            write_gene(a, one.gene, one.edited[:first], context, words[2])
            write_gene(b, other.gene, other.edited[:second], context, words[2])
            break
    return a_length, b_length


@Mutation.named("mutSubtree", needs="has_genes")
@allocating
def _regrow(genome: np.ndarray, length: int, options: Options, context: Context) -> int:
    spec, symbols, stream = context
    gene, words = span_of(spec, below(stream, spec.genes)), np.empty((3, spec.room), np.int32)
    draft = _draft(gene, np.empty((3, spec.room, 2)), words)
    _, size, _ = READ_GENE(genome, gene, spec, symbols, draft.buffers)
    _load(genome, size, draft, context)
    for _ in range(_ATTEMPTS):
        cut = _any_cut(draft, size, spec, symbols, stream)
        room = (gene.end - gene.start) // spec.codon - size + min(cut.end, size) - cut.start
        least = offer_of(spec, gene.menu + cut.needed).least
        if least > room:
            continue
        wanted = max(least, 1 + below(stream, min(room, int(options[0]))))
        grown = grow(draft.spare, wanted, wanted, gene.menu, cut.needed, context, words[2])
        edited = _graft(draft, cut, draft.spare[:grown], context)
        if edited:
            write_gene(genome, gene, draft.edited[:edited], context, words[2])
            break
    return length


@array_operator
def cxSubtree(
    ind1: Individual, ind2: Individual, *, rng: Rng = None
) -> tuple[Individual, Individual]:
    """Exchange a random subtree of each chromosome, of sizes and types that fit.

    Lengths are kept, and complete genes stay complete. Two genes exchange only if they have the
    same inputs.
    """
    return _exchange_subtrees(ind1, ind2, (0.0,), rng)


@array_operator
def mutSubtree(individual: Individual, *, max_size: int = 7, rng: Rng = None) -> tuple[Individual]:
    """Replace a random subtree of a chromosome by a new one of up to `max_size` symbols.

    The length is kept, and complete genes stay complete.
    """
    return _regrow(individual, (float(whole_number("max_size", max_size, 1)),), rng)
