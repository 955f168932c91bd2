"""Reading, writing and drawing the genes of any chromosome, in kernels."""

from typing import NamedTuple

import numpy as np

from deap_gepx._jit.intrinsics import select, words_of
from deap_gepx._jit.policy import Pointer, Record, helper, inline
from deap_gepx._jit.randomness import below, uniform
from deap_gepx.genomes.drawing import CONSTANT_SHARE, draw_constant, draw_value
from deap_gepx.genomes.layout import CODE, VALUE, Context
from deap_gepx.genomes.menus import (
    NOTHING,
    Offer,
    offer_of,
    operand_types,
    push_operands,
    reading_of,
    spelling_of,
)
from deap_gepx.ir.lowering import Buffers
from deap_gepx.primitives.table import EPHEMERAL


class Span(NamedTuple):
    """A gene's rows, where its head ends, and the menu of its root."""

    start: int
    end: int
    head_end: int
    menu: int


@inline
def span_of(spec: Record, gene: int) -> Span:
    own = words_of(spec, spec.genes_at + 4 * gene)
    return Span(own[0] + 0, own[1] + 0, own[2] + 0, own[3] + 0)  # adding widens them


@inline
def span_at(spec: Record, position: int) -> Span:
    """Return the gene of a symbol, counted from the start of the chromosome."""
    return span_of(spec, words_of(spec, spec.owners_at)[position])


@inline
def stored_at(genome: np.ndarray, row: int, codon: int) -> int:
    """Return the code at a site, or the number that a codon's bits make."""
    stored = genome[np.uint64(row), CODE]
    for bit in range(1, codon):
        stored = 2.0 * stored + genome[np.uint64(row + bit), CODE]
    return int(stored)


@inline
def store_at(genome: np.ndarray, row: int, stored: int, codon: int) -> None:
    genome[row, CODE] = stored >> codon - 1
    for bit in range(1, codon):
        genome[row + bit, CODE] = stored >> (codon - 1 - bit) & 1


@helper
def _read_typed(
    genome: np.ndarray, gene: Span, spec: Record, symbols: np.ndarray, buffers: Buffers
) -> tuple[int, int, int]:
    """An operand that the gene leaves open gets the smallest expression of its type."""
    codes, places, stack = buffers
    count, n_read, lacking, need, place = 0, 0, 0, 1, gene.start
    stack[0] = 0
    while need:
        menu, is_within = gene.menu + stack[need - 1], place < gene.end
        code = offer_of(spec, menu).filler
        if is_within:
            code = reading_of(spec, menu)[stored_at(genome, place, spec.codon)]
        if code != NOTHING:
            codes[count], places[count] = code, place if is_within else gene.start
            push_operands(stack, need - 1, code, symbols[code].arity, spec)
            need, count = need + symbols[code].arity - 1, count + 1
        if is_within:
            n_read, lacking, place = count, need, place + spec.codon
    return count, n_read, lacking


@inline
def read_depth_first(
    genome: np.ndarray, gene: Span, spec: Record, symbols: np.ndarray, buffers: Buffers
) -> tuple[int, int, int]:
    if spec.all_symbols:
        return _read_typed(genome, gene, spec, symbols, buffers)
    reading, codon = reading_of(spec, gene.menu), spec.codon
    count, need, place = 0, 1, gene.start
    while need and place < gene.end:
        code = reading[stored_at(genome, place, codon)]
        if code != NOTHING:
            buffers.codes[np.uint64(count)], buffers.places[np.uint64(count)] = code, place
            need += symbols[np.uint32(code)].arity - 1
            count += 1
        place += codon
    return count, count, need


@helper
def write_gene(
    genome: np.ndarray, gene: Span, piece: np.ndarray, context: Context, stack: np.ndarray
) -> None:
    """Spell (code, constant) rows at the start of a gene. They must be on their menus."""
    spec, symbols, _ = context
    codon, need, row, is_typed = spec.codon, 1, gene.start, spec.all_symbols > 0
    stack[0] = 0
    for at in range(len(piece)):
        code, menu = int(piece[at, CODE]), gene.menu
        if is_typed:
            menu += stack[need - 1]
            push_operands(stack, need - 1, code, symbols[code].arity, spec)
            need += symbols[code].arity - 1
        store_at(genome, row, spelling_of(spec, menu, code), codon)
        for bit in range(codon):
            genome[row + bit, VALUE] = piece[at, VALUE]
        row += codon


@inline
def draw_terminal(offer: Offer, stream: Pointer) -> int:
    has_constants, has_inputs = offer.n_constants > 0, offer.n_inputs > 0
    constant = has_constants & ((uniform(stream) < CONSTANT_SHARE) | (not has_inputs))
    index = below(stream, select(constant, offer.n_constants, offer.n_inputs))
    return offer.n_functions + select(constant, np.int64(offer.n_inputs), 0) + index


@inline
def put_symbol(sites: np.ndarray, at: int, code: int, context: Context) -> None:
    spec, symbols, stream = context
    sites[at, CODE], sites[at, VALUE] = code, 0.0
    if symbols[code].role == EPHEMERAL:
        sites[at, VALUE] = draw_value(symbols[code], stream)
    elif spec.spare_constants:
        sites[at, VALUE] = draw_constant(spec, symbols, stream)


@inline
def draw_symbol(offer: Offer, may_be_function: bool, context: Context) -> int:
    spec, _, stream = context
    is_function = may_be_function & (uniform(stream) < spec.function_share)
    is_function = (is_function & (offer.n_functions > 0)) | (offer.least > 1)
    choice = select(is_function, below(stream, offer.n_functions), draw_terminal(offer, stream))
    return offer.choices[choice]


@inline
def redraw_symbol(genome: np.ndarray, row: int, context: Context) -> None:
    spec = context.spec
    gene = span_at(spec, row - spec.header)
    offer = offer_of(spec, gene.menu + spec.all_symbols)
    put_symbol(genome, row, draw_symbol(offer, row < gene.head_end, context), context)


@helper
def draw_spelled_constant(genome: np.ndarray, row: int, context: Context) -> float:
    """Draw from the ephemeral that stands at `row`, or else from any."""
    spec, symbols, stream = context
    menu = span_at(spec, (row - spec.header) // spec.codon).menu
    code = reading_of(spec, menu)[stored_at(genome, row, spec.codon)]
    if code == spec.literal:  # which no ephemeral gave
        return genome[row, VALUE]
    if code != NOTHING and symbols[code].role == EPHEMERAL:
        return draw_value(symbols[code], stream)
    return draw_constant(spec, symbols, stream)


@inline
def _least_with(code: int, first_menu: int, spec: Record, symbols: np.ndarray) -> int:
    """Return the size of the smallest expression with this root."""
    types, size = operand_types(spec, code), 1
    for k in range(symbols[code].arity):
        size += offer_of(spec, first_menu + types[k]).least
    return size


@helper
def grow(
    piece: np.ndarray, size: int, head: int, first_menu: int, root_type: int, context: Context,
    stack: np.ndarray,
) -> int:  # fmt: skip
    """Write a complete expression of about `size` symbols, never more. Return its size.

    Only its first `head` may be functions, and `size` must be at least the type's least. Drawing
    symbols independently would end half of all expressions at their first symbol.
    """
    spec, symbols, stream = context
    stack[0], need, at = root_type, 1, 0
    slack = size - offer_of(spec, first_menu + root_type).least
    while need:
        offer, code = offer_of(spec, first_menu + stack[need - 1]), NOTHING
        must_branch = offer.least > 1
        is_wanted = need == 1 or uniform(stream) * (min(size, head) - at) * spec.mean_arity < slack
        if must_branch or (slack and at < head and is_wanted):
            first = below(stream, offer.n_functions)
            for k in range(offer.n_functions):
                candidate = offer.choices[(first + k) % offer.n_functions]
                more = _least_with(candidate, first_menu, spec, symbols) - offer.least
                if more <= slack:
                    code, slack = candidate, slack - more
                    break
        if code == NOTHING:
            code = offer.choices[draw_terminal(offer, stream)]
        put_symbol(piece, at, code, context)
        push_operands(stack, need - 1, code, symbols[code].arity, spec)
        need, at = need + symbols[code].arity - 1, at + 1
    return at
