"""Prefix gene expression programming (Li, Zhou, Xiao and Nelson, 2005).

A gene is a string of symbols read depth first. Reading starts with a need of one operand, and each
symbol adds its arity less one. The coding region ends where the need reaches zero, and the rest is
silent. A gene that never gets there is incomplete, and is repaired as it is expressed.
"""

import dataclasses
from typing import Self

from deap import gp

from deap_gepx._jit.randomness import Rng
from deap_gepx.genomes.chromosome import Chromosome
from deap_gepx.genomes.chromosome_layout import ChromosomeLayout, Inputs, Linker, Size, Sizes
from deap_gepx.primitives.pset import table_of


@dataclasses.dataclass(frozen=True)
class PrefixLayout(ChromosomeLayout):
    takes_types = True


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
        length: Sizes,
        *,
        size: Size = None,
        genes: int | None = None,
        inputs: Inputs = None,
        cells: int = 0,
        cell_length: int | None = None,
        linker: Linker = "auto",
        repair: str = "pass",
        rng: Rng = None,
    ) -> Self:
        """Draw a chromosome whose genes are complete.

        Parameters
        ----------
        pset : PrimitiveSet, deap.gp.PrimitiveSet or deap.gp.PrimitiveSetTyped
        length : int or sequence of int
            Symbols in each gene.
        size : int or (low, high), optional
            How many symbols each new gene expresses. By default, any number that fits.
        genes : int, optional
            By default as many as `length` or `inputs` lists, or else one.
        inputs : sequence of lists of str, optional
            The inputs that each gene may use.
        cells : int
            Homeotic genes: evolved linkers, whose terminals are the other genes, ``G1``, ``G2``...
        cell_length : int, optional
            Symbols in each cell. By default, as many as in the longest gene.
        linker : str, callable or None
            The function that joins the genes, or the cells if there are any. It is looked up in
            `pset` and then among the built-ins. None gives one output each, and ``"linear"`` a
            least-squares weight each. By default genes are added, and cells are outputs.
        repair : {"pass", "pad"}
            What a function short of operands does: return its first, or take neutral elements.
        rng : int, random.Random or numpy.random.Generator, optional
        """
        layout = PrefixLayout.of(
            table_of(pset), length, genes=genes, inputs=inputs, cells=cells, cell_size=cell_length,
            linker=linker, repair=repair,
        )  # fmt: skip
        return cls._of(layout, layout.random_data(size, rng))
