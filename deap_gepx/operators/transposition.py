"""Ferreira's operators, which move stretches of a chromosome.

They are made for Karva chromosomes. In the prefix kinds a whole gene counts as its head, and a
binary chromosome moves whole codons. A symbol that lands where it may not stand is read as one
that may.
"""

import bisect

import numpy as np

from deap_gepx._checks import whole_number
from deap_gepx._jit.intrinsics import stack_floats
from deap_gepx._jit.policy import Pointer, Record, helper, inline
from deap_gepx._jit.randomness import Rng, below
from deap_gepx.genomes.chromosome_layout import ChromosomeLayout
from deap_gepx.genomes.genes import Span, span_at, span_of, stored_at
from deap_gepx.genomes.genome import Individual
from deap_gepx.genomes.layout import Context, Options
from deap_gepx.genomes.menus import NOTHING, reading_of
from deap_gepx.genomes.variation import Crossover, Mutation, copy_row, rotate_rows, swap_rows
from deap_gepx.operators.dispatch import array_operator

_LONGEST_PIECE = 1000


@inline
def _given_or_drawn(given: float, lowest: int, count: int, stream: Pointer) -> int:
    return int(given) if given >= 0 else lowest + below(stream, count)


@helper
def _insert(genome: np.ndarray, source: int, count: int, at: int, end: int) -> None:
    """Copy `count` rows from `source` in at row `at`. What is pushed past `end` is lost."""
    count = min(count, end - at)
    piece = stack_floats(2 * count)
    for k in range(count):
        piece[2 * k], piece[2 * k + 1] = genome[source + k, 0], genome[source + k, 1]
    for row in range(end - 1, at + count - 1, -1):
        copy_row(genome, row, genome, row - count)
    for k in range(count):
        genome[at + k, 0], genome[at + k, 1] = piece[2 * k], piece[2 * k + 1]


@inline
def _gene_of(position: float, spec: Record, stream: Pointer) -> Span:
    """Return the gene of a symbol, or any gene for a negative position."""
    return (
        span_at(spec, int(position)) if position >= 0 else span_of(spec, below(stream, spec.genes))
    )


@Mutation.named("mutIS", needs="has_genes")
@helper
def _insertion_sequence(genome: np.ndarray, length: int, options: Options, context: Context) -> int:
    spec, _, stream = context
    longest, source, size, target = options
    unit, gene = spec.codon, _gene_of(target, spec, stream)
    root, head = (gene.start - spec.header) // unit, (gene.head_end - gene.start) // unit
    n_symbols = (spec.constants_end - spec.header) // unit
    if head > 1:
        count = min(_given_or_drawn(size, 1, int(longest), stream), n_symbols)
        start = _given_or_drawn(source, 0, n_symbols - count + 1, stream)
        count = min(count, n_symbols - start)
        at = spec.header + unit * _given_or_drawn(target, root + 1, head - 1, stream)
        _insert(genome, spec.header + start * unit, count * unit, at, gene.head_end)
    return length


@Mutation.named("mutRIS", needs="has_genes")
@helper
def _root_insertion(genome: np.ndarray, length: int, options: Options, context: Context) -> int:
    spec, symbols, stream = context
    longest, source, size = options
    unit, gene = spec.codon, _gene_of(source, spec, stream)
    root, head = (gene.start - spec.header) // unit, (gene.head_end - gene.start) // unit
    start = spec.header + unit * _given_or_drawn(source, root, head, stream)
    for row in range(start, gene.head_end, unit):
        code = reading_of(spec, gene.menu)[stored_at(genome, row, unit)]
        if code != NOTHING and symbols[code].arity:
            count = unit * _given_or_drawn(size, 1, int(longest), stream)
            _insert(genome, row, min(count, gene.end - row), gene.start, gene.head_end)
            break
    return length


@inline
def _follows_its_like(spec: Record, number: int) -> bool:
    one, other = span_of(spec, number - 1), span_of(spec, number)
    return one.menu == other.menu and one.end - one.start == other.end - other.start


@Mutation.named("mutGeneTranspose", needs="has_genes")
@helper
def _transpose_gene(genome: np.ndarray, length: int, options: Options, context: Context) -> int:
    spec, _, stream = context
    if spec.genes > 1:
        first = number = _given_or_drawn(options[0], 1, spec.genes - 1, stream)
        while options[0] < 0 and not _follows_its_like(spec, number):
            first = number = 1 + below(stream, spec.genes - 1)
        while first and _follows_its_like(spec, first):
            first -= 1
        gene = span_of(spec, number)
        rotate_rows(genome, span_of(spec, first).start, gene.start, gene.end)
    return length


@Mutation.named("mutInvert", needs="has_genes")
@helper
def _invert(genome: np.ndarray, length: int, options: Options, context: Context) -> int:
    spec, _, stream = context
    unit, gene = spec.codon, span_of(spec, below(stream, spec.genes))
    first, last = int(options[0]), int(options[1]) - 1
    head = (gene.head_end - gene.start) // unit
    if first < 0 and head > 1:
        root = (gene.start - spec.header) // unit
        one, other = below(stream, head), below(stream, head - 1)
        other += other >= one
        first, last = root + min(one, other), root + max(one, other)
    for k in range((last - first + 1) // 2):
        for bit in range(spec.header, spec.header + unit):
            swap_rows(genome, (first + k) * unit + bit, genome, (last - k) * unit + bit)
    return length


@Crossover.named("cxGene", needs="has_genes")
@helper
def _exchange_gene(
    a: np.ndarray, a_length: int, b: np.ndarray, b_length: int, options: Options, context: Context
) -> tuple[int, int]:
    spec, _, stream = context
    gene = span_of(spec, _given_or_drawn(options[0], 0, spec.genes, stream))
    for row in range(gene.start, gene.end):
        swap_rows(a, row, b, row)
    return a_length, b_length


def _optional(name: str, value: int | None, lowest: int, highest: int) -> float:
    return -1.0 if value is None else float(whole_number(name, value, lowest, highest))


def _head_of(position: int, layout: ChromosomeLayout) -> range:
    gene = bisect.bisect(layout.gene_starts, position) - 1
    return range(start := layout.gene_starts[gene], start + layout.heads[gene])


def _in_head(name: str, position: int | None, layout: ChromosomeLayout, lowest: int = 0) -> float:
    place = _optional(name, position, 0, layout.gene_starts[-1] - 1)
    if position is not None and position not in _head_of(position, layout)[lowest:]:
        raise ValueError(f"{name}={position} must be in a head{', past its root' * lowest}")
    return place


def _sizes(max_size: int, size: int | None) -> tuple[float, float]:
    longest = float(whole_number("max_size", max_size, 1, _LONGEST_PIECE))
    return longest, _optional("size", size, 1, _LONGEST_PIECE)


@array_operator
def mutIS(
    individual: Individual,
    *,
    max_size: int = 3,
    source: int | None = None,
    size: int | None = None,
    target: int | None = None,
    rng: Rng = None,
) -> tuple[Individual]:
    """Copy up to `max_size` symbols from anywhere into a head, past its root.

    What is pushed out of the head is lost. `source`, `size` and `target` fix what is otherwise
    drawn; positions count symbols from the start of the chromosome.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["a", "b"], ["add", "mul"])
    >>> chromosome = gx.KarvaChromosome.from_symbols("add mul add a a a b", pset)
    >>> gx.mutIS(chromosome, source=6, size=1, target=1)
    (<KarvaChromosome add b mul a a a b>,)
    """
    layout = _insertion_sequence.layout_of(individual)
    longest, count = _sizes(max_size, size)
    start = _optional("source", source, 0, layout.gene_starts[-1] - 1)
    at = _in_head("target", target, layout, 1)
    return _insertion_sequence(individual, (longest, start, count, at), rng)


@array_operator
def mutRIS(
    individual: Individual,
    *,
    max_size: int = 3,
    source: int | None = None,
    size: int | None = None,
    rng: Rng = None,
) -> tuple[Individual]:
    """Scan a head from `source` to the next function, and copy the piece there to the root.

    The piece has `size` symbols, or up to `max_size`. With no function found, nothing changes.
    """
    longest, count = _sizes(max_size, size)
    start = _in_head("source", source, _root_insertion.layout_of(individual))
    return _root_insertion(individual, (longest, start, count), rng)


@array_operator
def mutGeneTranspose(
    individual: Individual, *, gene: int | None = None, rng: Rng = None
) -> tuple[Individual]:
    """Move a gene other than the first to the front.

    It passes only genes of its own length and inputs, and a cell passes only cells.
    """
    layout = _transpose_gene.layout_of(individual)
    number = _optional("gene", gene, 1, len(layout.gene_lengths) - 1)
    if not layout.is_plain and len(layout.gene_lengths) > 1:
        sorts = list(zip(layout.gene_lengths, layout.menus.first_of_gene))
        if not any(sorts[k - 1] == sorts[k] for k in ([gene] if gene else range(1, len(sorts)))):
            raise ValueError("mutGeneTranspose needs neighbouring genes of one length and inputs")
    return _transpose_gene(individual, (number,), rng)


@array_operator
def mutInvert(
    individual: Individual, *, span: tuple[int, int] | None = None, rng: Rng = None
) -> tuple[Individual]:
    """Reverse a stretch inside one head: the symbols ``span[0]:span[1]``, or a random one."""
    if span is None:
        return _invert(individual, (-1.0, -1.0), rng)
    layout = _invert.layout_of(individual)
    start = _in_head("the span's start", span[0], layout)
    end = _head_of(span[0], layout).stop
    return _invert(individual, (start, _optional("the span's end", span[1], span[0], end)), rng)


@array_operator
def cxGene(
    ind1: Individual, ind2: Individual, *, gene: int | None = None, rng: Rng = None
) -> tuple[Individual, Individual]:
    """Exchange the genes at one position."""
    last = len(_exchange_gene.layout_of(ind1).gene_lengths) - 1
    return _exchange_gene(ind1, ind2, (_optional("gene", gene, 0, last),), rng)
