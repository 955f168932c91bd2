"""Ferreira's gene expression programming (2001), in the Karva language.

A gene is a head of any symbols and a tail of terminals, long enough to complete any head. It is
read breadth first: each function takes its operands from the next symbols not yet taken.
"""

import dataclasses
import functools
from typing import Self

import numpy as np
from deap import gp

from deap_gepx._jit.intrinsics import select
from deap_gepx._jit.policy import Record, inline
from deap_gepx._jit.randomness import Rng
from deap_gepx.genomes.chromosome import Chromosome
from deap_gepx.genomes.chromosome_layout import ChromosomeLayout, Gene, Inputs, Linker, Size, Sizes
from deap_gepx.genomes.genes import Span
from deap_gepx.genomes.layout import CODE
from deap_gepx.genomes.menus import offer_of, reading_of
from deap_gepx.ir.lowering import Buffers, lower_breadth_first
from deap_gepx.primitives.pset import table_of
from deap_gepx.primitives.table import SymbolTable


@inline
def read_karva(
    genome: np.ndarray, gene: Span, spec: Record, symbols: np.ndarray, buffers: Buffers
) -> tuple[int, int, int]:
    reading, first_terminal = reading_of(spec, gene.menu), offer_of(spec, gene.menu).filler
    count, i = 1, 0
    while i < count:
        row = gene.start + i
        code = reading[int(genome[np.uint64(row), CODE])]
        # A foreign operator can leave a function in the tail, where it reads as the first terminal.
        is_misplaced = (row >= gene.head_end) & (symbols[np.uint32(code)].arity > 0)
        buffers.codes[np.uint64(i)] = code = select(is_misplaced, first_terminal, code)
        buffers.places[np.uint64(i)] = row
        count += symbols[np.uint32(code)].arity
        i += 1
    return count, count, 0


def _largest_arity(table: SymbolTable) -> int:
    return max([1, *table.arities[: table.n_functions]])


@dataclasses.dataclass(frozen=True)
class KarvaLayout(ChromosomeLayout):
    has_tail = is_breadth_first = True
    size_name = "head"
    read_gene, lower_gene = read_karva, lower_breadth_first

    @classmethod
    def gene_length(cls, table: SymbolTable, size: int) -> int:
        return size * _largest_arity(table) + 1

    @classmethod
    def size_for(cls, table: SymbolTable, gene: Gene) -> int:
        ends = [i + 1 for i, (code, _) in enumerate(gene) if table.arities[code]]
        return max(1, *ends, -(-(len(gene) - 1) // _largest_arity(table)))

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(n < 2 or (n - 1) % _largest_arity(self.table) for n in set(self.gene_lengths)):
            raise ValueError(f"Karva genes cannot have {self.gene_lengths[:9]} symbols")

    @property
    def function_share(self) -> float:
        """Any symbol is equally likely in a head, unless terminals would crowd functions out."""
        return max(0.5, self.table.n_functions / self.table.literal)

    @functools.cached_property
    def heads(self) -> tuple[int, ...]:
        return tuple((length - 1) // _largest_arity(self.table) for length in self.gene_lengths)


@KarvaLayout.register("karva")
class KarvaChromosome(Chromosome):
    """Genes with a head and a tail, read breadth first.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["a", "b", "c", "d"], ["add", "sub", "mul", "sqrt"])
    >>> print(gx.KarvaChromosome.from_symbols("sqrt mul add sub a b c d", pset))
    sqrt((a + b)*(c - d))
    """

    __slots__ = ()

    @classmethod
    def random(
        cls,
        pset: gp.PrimitiveSetTyped,
        head: Sizes,
        *,
        size: Size = None,
        genes: int | None = None,
        inputs: Inputs = None,
        cells: int = 0,
        cell_head: int | None = None,
        linker: Linker = "auto",
        rng: Rng = None,
    ) -> Self:
        """Draw a chromosome whose genes start with a function, unless `size` is given.

        Parameters
        ----------
        head : int or sequence of int
            Symbols in each head. A tail has ``head * (n - 1) + 1``, where n is the largest arity.
        cell_head : int, optional
            The same for cells. By default, the longest head.
        size, genes, inputs, cells, linker, rng
            As in `PrefixChromosome.random`.
        """
        layout = KarvaLayout.of(
            table_of(pset), head, genes=genes, inputs=inputs, cells=cells, cell_size=cell_head,
            linker=linker,
        )  # fmt: skip
        return cls._of(layout, layout.random_data(size, rng))

    @property
    def head(self) -> int | tuple[int, ...]:
        """The number of symbols in each head: one number, unless they differ."""
        return self._layout.heads if self._layout.lengths else self._layout.heads[0]
