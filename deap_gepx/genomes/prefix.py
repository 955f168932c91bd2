"""Prefix gene expression programming (Li, Zhou, Xiao and Nelson, 2005).

A gene is a string of symbols read depth first. Reading starts with a need of one operand, and each
symbol adds its arity less one. The coding region ends where the need reaches zero, and the rest is
silent. A gene that never gets there is incomplete, and is repaired as it is expressed.
"""

import dataclasses
from typing import Self

import numpy as np
from deap import gp

from deap_gepx._jit.policy import Record, inline
from deap_gepx._jit.randomness import Rng
from deap_gepx.genomes.chromosome import Chromosome
from deap_gepx.genomes.chromosome_layout import ChromosomeLayout, Linker, chromosome_layout
from deap_gepx.genomes.drawing import draw_gene
from deap_gepx.genomes.layout import CODE, Context
from deap_gepx.primitives.pset import table_of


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


@inline
def draw_prefix(genome: np.ndarray, context: Context) -> None:
    spec, symbols, stream = context
    for start in range(spec.header, len(genome), spec.gene_sites):
        draw_gene(genome[start : start + spec.gene_sites], spec, symbols, stream)


@dataclasses.dataclass(frozen=True)
class PrefixLayout(ChromosomeLayout):
    has_prefix_genes = True
    read_gene, draw_sites = read_prefix, draw_prefix


@PrefixLayout.register("prefix")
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

    @classmethod
    def random(
        cls,
        pset: gp.PrimitiveSetTyped,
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
        layout = chromosome_layout(table_of(pset), PrefixLayout, length, genes, linker, repair)
        return cls._of(layout, layout.random_data(rng))
