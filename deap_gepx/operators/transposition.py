"""Ferreira's operators, which move stretches of a chromosome.

They are made for Karva chromosomes. In the prefix kinds a whole gene counts as its head, and a
binary chromosome moves whole codons.
"""

import numpy as np

from deap_gepx._checks import whole_number
from deap_gepx._jit.intrinsics import stack_floats
from deap_gepx._jit.policy import Pointer, helper, inline
from deap_gepx._jit.randomness import Rng, below
from deap_gepx.genomes.chromosome_layout import ChromosomeLayout
from deap_gepx.genomes.genome import Individual
from deap_gepx.genomes.layout import BY_KIND, Context, Options
from deap_gepx.genomes.variation import Crossover, Mutation, copy_row, rotate_rows, swap_rows
from deap_gepx.operators.dispatch import array_operator

READ_SYMBOL = BY_KIND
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


@Mutation.named("mutIS", needs="has_genes")
@helper
def _insertion_sequence(genome: np.ndarray, length: int, options: Options, context: Context) -> int:
    spec, _, stream = context
    longest, source, size, target = options
    unit = spec.codon
    head, per_gene = spec.head // unit, spec.gene_sites // unit
    if head > 1:
        count = min(_given_or_drawn(size, 1, int(longest), stream), spec.genes * per_gene)
        start = _given_or_drawn(source, 0, spec.genes * per_gene - count + 1, stream)
        count = min(count, spec.genes * per_gene - start)
        at = _given_or_drawn(target, below(stream, spec.genes) * per_gene + 1, head - 1, stream)
        end = spec.header + at // per_gene * spec.gene_sites + spec.head
        _insert(genome, spec.header + start * unit, count * unit, spec.header + at * unit, end)
    return length


@Mutation.named("mutRIS", needs="has_genes")
def _root_insertion(genome: np.ndarray, length: int, options: Options, context: Context) -> int:
    spec, symbols, stream = context
    longest, source, size = options
    unit, per_gene = spec.codon, spec.gene_sites // spec.codon
    start = _given_or_drawn(source, below(stream, spec.genes) * per_gene, spec.head // unit, stream)
    root = spec.header + start // per_gene * spec.gene_sites
    for row in range(spec.header + start * unit, root + spec.head, unit):
        code = READ_SYMBOL(genome, row, spec)
        if code >= 0 and symbols[code].arity:
            count = unit * _given_or_drawn(size, 1, int(longest), stream)
            _insert(genome, row, min(count, root + spec.gene_sites - row), root, root + spec.head)
            break
    return length


@Mutation.named("mutGeneTranspose", needs="has_genes")
@helper
def _transpose_gene(genome: np.ndarray, length: int, options: Options, context: Context) -> int:
    spec, _, stream = context
    if spec.genes > 1:
        gene = _given_or_drawn(options[0], 1, spec.genes - 1, stream)
        start = spec.header + gene * spec.gene_sites
        rotate_rows(genome, spec.header, start, start + spec.gene_sites)
    return length


@Mutation.named("mutInvert", needs="has_genes")
@helper
def _invert(genome: np.ndarray, length: int, options: Options, context: Context) -> int:
    spec, _, stream = context
    unit, head = spec.codon, spec.head // spec.codon
    first, last = int(options[0]), int(options[1]) - 1
    if first < 0 and head > 1:
        root = below(stream, spec.genes) * (spec.gene_sites // unit)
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
    start = spec.header + spec.gene_sites * _given_or_drawn(options[0], 0, spec.genes, stream)
    for row in range(start, start + spec.gene_sites):
        swap_rows(a, row, b, row)
    return a_length, b_length


def _optional(name: str, value: int | None, lowest: int, highest: int) -> float:
    return -1.0 if value is None else float(whole_number(name, value, lowest, highest))


def _in_head(name: str, position: int | None, layout: ChromosomeLayout, lowest: int = 0) -> float:
    place = _optional(name, position, 0, layout.genes * layout.length - 1)
    if position is not None and not lowest <= position % layout.length < layout.head:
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
    start = _optional("source", source, 0, layout.genes * layout.length - 1)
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
    """Move a gene other than the first to the front."""
    last = _transpose_gene.layout_of(individual).genes - 1
    return _transpose_gene(individual, (_optional("gene", gene, 1, last),), rng)


@array_operator
def mutInvert(
    individual: Individual, *, span: tuple[int, int] | None = None, rng: Rng = None
) -> tuple[Individual]:
    """Reverse a stretch inside one head: the symbols ``span[0]:span[1]``, or a random one."""
    if span is None:
        return _invert(individual, (-1.0, -1.0), rng)
    layout = _invert.layout_of(individual)
    start = _in_head("the span's start", span[0], layout)
    end = span[0] - span[0] % layout.length + layout.head
    return _invert(individual, (start, _optional("the span's end", span[1], span[0], end)), rng)


@array_operator
def cxGene(
    ind1: Individual, ind2: Individual, *, gene: int | None = None, rng: Rng = None
) -> tuple[Individual, Individual]:
    """Exchange the genes at one position."""
    last = _exchange_gene.layout_of(ind1).genes - 1
    return _exchange_gene(ind1, ind2, (_optional("gene", gene, 0, last),), rng)
