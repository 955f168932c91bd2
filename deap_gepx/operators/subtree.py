"""Subtree operators for every chromosome. In prefix order a subtree is a span, so no tree is built.

A gene is read into a `Draft`, edited there, and written back if it still fits.
"""

from typing import NamedTuple

import numpy as np

from deap_gepx._checks import probability, whole_number
from deap_gepx._jit.policy import Record, allocating, helper, inline
from deap_gepx._jit.randomness import Rng, below, uniform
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
def _cut_at(
    piece: np.ndarray, start: int, root_type: int, stack: np.ndarray, context: Context
) -> Cut:
    (spec, symbols, _), need = context, 1
    stack[0] = root_type
    for at in range(start if spec.all_symbols else 0):
        code = int(piece[at, CODE])
        push_operands(stack, need - 1, code, symbols[code].arity, spec)
        need += symbols[code].arity - 1
    return Cut(start, span_end(piece, start, symbols), len(piece), stack[need - 1] + 0)


@inline
def _any_cut(draft: Draft, size: int, context: Context) -> Cut:
    start = below(context.stream, size)
    return _cut_at(draft.symbols[:size], start, 0, draft.buffers.stack, context)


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
def _splice(
    out: np.ndarray, whole: np.ndarray, cut: Cut, piece: np.ndarray, gene: Span, spec: Record
) -> int:
    """Write `whole` with `piece` in place of a subtree. Return its size, or 0 if it cannot be."""
    end = min(cut.end, cut.size)
    size = cut.size - (end - cut.start) + len(piece)
    is_typed = spelling_of(spec, gene.menu + cut.needed, int(piece[0, CODE])) != NOTHING
    if size * spec.codon > gene.end - gene.start or not is_typed:
        return 0
    for at in range(cut.start):
        copy_row(out, at, whole, at)
    for at in range(len(piece)):
        copy_row(out, cut.start + at, piece, at)
    for at in range(end, cut.size):
        copy_row(out, at + size - cut.size, whole, at)
    return size


@helper
def _graft(draft: Draft, cut: Cut, piece: np.ndarray, context: Context) -> int:
    """Edit a draft, and return its new size, or 0 if the gene cannot hold it."""
    size = _splice(draft.edited, draft.symbols, cut, piece, draft.gene, context.spec)
    is_in_order = not (size and context.spec.breadth_first)
    return size if is_in_order or _by_levels(draft, size, context.symbols) else 0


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
        cut = _any_cut(one, size, context)
        other_cut = _any_cut(other, other_size, context)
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
    floats = np.empty((4, spec.room, 2))
    draft, inserts = _draft(gene, floats, words), uniform(stream) < options[1]
    _, size, _ = READ_GENE(genome, gene, spec, symbols, draft.buffers)
    _load(genome, size, draft, context)
    for _ in range(_ATTEMPTS):
        cut = _any_cut(draft, size, context)
        old, keeps = draft.symbols[cut.start : min(cut.end, size)], inserts and cut.end <= size
        room = (gene.end - gene.start) // spec.codon - size + (1 if keeps else len(old))
        least = offer_of(spec, gene.menu + cut.needed).least
        if least > room:
            continue
        most = min(room, int(options[0]))
        wanted = max(least, min(most, 1 + keeps + below(stream, most - keeps)))
        piece = floats[
            3, : grow(floats[3], wanted, wanted, gene.menu, cut.needed, context, words[2])
        ]
        if keeps:
            start = min(1 + below(stream, len(piece) - 1), len(piece) - 1)
            inner = _cut_at(piece, start, cut.needed, words[2], context)
            piece = draft.spare[: _splice(draft.spare, piece, inner, old, gene, spec) * (start > 0)]
        edited = _graft(draft, cut, piece, context) if len(piece) else 0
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
def mutSubtree(
    individual: Individual, *, max_size: int = 7, insertpb: float = 0.0, rng: Rng = None
) -> tuple[Individual]:
    """Replace a random subtree of a chromosome by a new one of up to `max_size` symbols.

    With probability `insertpb` the old subtree is kept, as a part of the new one. The length is
    kept, and complete genes stay complete.
    """
    options = float(whole_number("max_size", max_size, 1)), probability("insertpb", insertpb)
    return _regrow(individual, options, rng)
