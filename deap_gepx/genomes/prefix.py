"""Prefix gene expression programming (Li, Zhou, Xiao and Nelson, 2005).

A gene is a string of symbols read depth first. Reading starts with a need of one operand, and each
symbol adds its arity less one. The coding region ends where the need reaches zero, and the rest is
silent. A gene that never gets there is incomplete, and is repaired as it is expressed.
"""

import dataclasses
from typing import Any, Self

import numpy as np

from deap_gepx._jit.intrinsics import stack_cell
from deap_gepx._jit.policy import Record, inline, kernel
from deap_gepx._jit.randomness import Rng
from deap_gepx.genomes.chromosome import Chromosome, split_genes
from deap_gepx.genomes.chromosome_layout import ChromosomeLayout, Linker, Reader, linked_table
from deap_gepx.genomes.drawing import draw_gene
from deap_gepx.genomes.genome import Content
from deap_gepx.genomes.layout import CODE, PREFIX, unpack
from deap_gepx.primitives.pset import table_of
from deap_gepx.primitives.table import SymbolTable, per_table


@inline
def read_prefix(
    sites: np.ndarray, start: int, spec: Record, symbols: np.ndarray,
    codes: np.ndarray, places: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    count, need = 0, 1
    while need and count < spec.gene_sites:
        codes[count] = code = int(sites[start + count, CODE])
        places[count] = start + count
        need += symbols[code].arity - 1
        count += 1
    return count, need


@kernel
def _draw(packed: bytes, content: bytearray, seed: int) -> None:
    spec, symbols = unpack(packed)
    sites = np.frombuffer(content, np.float64).reshape(-1, 2)
    stream = stack_cell(np.uint64(seed))
    for start in range(spec.header, len(sites), spec.gene_sites):
        draw_gene(sites[start : start + spec.gene_sites], spec, symbols, stream)


@dataclasses.dataclass(frozen=True)
class PrefixLayout(ChromosomeLayout):
    kind = PREFIX
    reader = Reader(read_prefix)
    draw = _draw


@per_table
def prefix_layout(
    table: SymbolTable, length: int, genes: int, linker: Linker, repair: str
) -> PrefixLayout:
    return PrefixLayout(*linked_table(table, linker, genes), genes, length, repair).interned()


class PrefixChromosome(Chromosome):
    """Genes of symbols in prefix order.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["a", "b", "c", "d"], ["add", "mul"])
    >>> chromosome = gx.PrefixChromosome.from_symbols("mul add a b c d d", pset)
    >>> print(chromosome)
    (a + b)*c
    >>> chromosome[4] = 2.5
    >>> len(chromosome), chromosome.size, gx.compile(chromosome)(1, 1, 0, 0)
    (7, 5, 5.0)
    """

    __slots__ = ()
    _kind = PREFIX

    @classmethod
    def random(
        cls,
        pset: Any,
        length: int,
        *,
        genes: int = 1,
        linker: Linker = "add",
        repair: str = "pass",
        rng: Rng = None,
    ) -> Self:
        """Draw a chromosome whose genes are complete, with coding regions of any length.

        Parameters
        ----------
        pset : PrimitiveSet or deap.gp.PrimitiveSet
        length : int
            Symbols in each gene.
        genes : int
        linker : str, callable or None
            The function that joins the genes, looked up in `pset` and then among the built-ins.
            None gives one output per gene, and ``"linear"`` a least-squares weight per gene.
        repair : {"pass", "pad"}
            What a function short of operands does: return its first, or take neutral elements.
        rng : int, random.Random or numpy.random.Generator, optional
        """
        layout = prefix_layout(table_of(pset), length, genes, linker, repair)
        return cls._of(layout, layout.random_data(rng))

    @staticmethod
    def _spell(  # type: ignore[override]
        symbols: Any,
        pset: Any,
        *,
        length: int | None = None,
        genes: int | None = None,
        linker: Linker = "add",
        repair: str = "pass",
    ) -> Content:
        table = table_of(pset)
        parts = split_genes(symbols, table, genes)
        length = max(map(len, parts)) if length is None else length
        return prefix_layout(table, length, len(parts), linker, repair).content_of(parts)
