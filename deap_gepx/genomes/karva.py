"""Ferreira's gene expression programming (2001), in the Karva language.

A gene is a head of any symbols and a tail of terminals, long enough to complete any head. It is
read breadth first: each function takes its operands from the next symbols not yet taken.
"""

import dataclasses
import functools
from typing import Self

import numpy as np
from deap import gp

from deap_gepx._checks import whole_number
from deap_gepx._jit.intrinsics import select
from deap_gepx._jit.policy import Record, inline
from deap_gepx._jit.randomness import Rng, below
from deap_gepx.genomes.chromosome import Chromosome
from deap_gepx.genomes.chromosome_layout import ChromosomeLayout, Gene, Linker, chromosome_layout
from deap_gepx.genomes.drawing import draw_symbol, put_symbol
from deap_gepx.genomes.layout import CODE, Context
from deap_gepx.ir.lowering import lower_breadth_first
from deap_gepx.primitives.pset import table_of
from deap_gepx.primitives.table import SymbolTable


@inline
def read_karva(
    sites: np.ndarray, start: int, spec: Record, symbols: np.ndarray,
    codes: np.ndarray, places: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    count, i = 1, 0
    while i < count:
        code = int(sites[start + i, CODE])
        # A foreign operator can leave a function in the tail, where it reads as the first terminal.
        is_misplaced = (i >= spec.head) & (symbols[np.uint32(code)].arity > 0)
        codes[i] = code = select(is_misplaced, spec.n_functions, code)
        places[i] = start + i
        count += symbols[np.uint32(code)].arity
        i += 1
    return count, 0


@inline
def draw_karva(sites: np.ndarray, context: Context) -> None:
    spec, symbols, stream = context
    for start in range(spec.header, len(sites), spec.gene_sites):
        put_symbol(sites, start, below(stream, spec.n_functions), symbols, stream)
        for i in range(1, spec.gene_sites):
            put_symbol(sites, start + i, draw_symbol(spec, stream, i < spec.head), symbols, stream)


def _largest_arity(table: SymbolTable) -> int:
    return max([1, *table.arities[: table.n_functions]])


@dataclasses.dataclass(frozen=True)
class KarvaLayout(ChromosomeLayout):
    has_tail = is_breadth_first = True
    read_gene, lower_gene, draw_sites = read_karva, lower_breadth_first, draw_karva

    @classmethod
    def gene_length(cls, table: SymbolTable, size: int) -> int:
        return whole_number("head", size, 1) * _largest_arity(table) + 1

    @classmethod
    def for_genes(  # type: ignore[override]
        cls, table: SymbolTable, genes: list[Gene], head: int | None = None, linker: Linker = "add"
    ) -> Self:
        ends = [i + 1 for gene in genes for i, (code, _) in enumerate(gene) if table.arities[code]]
        needed = max(1, *ends, -(-(max(map(len, genes)) - 1) // _largest_arity(table)))
        if head is not None and head < needed:
            raise ValueError(f"these symbols need head={needed}, but head={head}")
        head = needed if head is None else head
        return chromosome_layout(table, cls, head, len(genes), linker, "pass")

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.length - 1) % _largest_arity(self.table):
            raise ValueError(f"a Karva gene cannot have {self.length} symbols")

    @property
    def function_share(self) -> float:
        """Any symbol is equally likely in a head, unless terminals would crowd functions out."""
        return max(0.5, self.table.n_functions / self.table.literal)

    @functools.cached_property
    def head(self) -> int:
        return (self.length - 1) // _largest_arity(self.table)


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
        head: int,
        *,
        genes: int = 1,
        linker: Linker = "add",
        rng: Rng = None,
    ) -> Self:
        """Draw a chromosome whose genes start with a function.

        Parameters
        ----------
        head : int
            Symbols in each head. A tail has ``head * (n - 1) + 1``, where n is the largest arity.
        genes, linker, rng
            As in `PrefixChromosome.random`.
        """
        layout = chromosome_layout(table_of(pset), KarvaLayout, head, genes, linker, "pass")
        return cls._of(layout, layout.random_data(rng))

    @property
    def head(self) -> int:
        """The number of symbols in each head."""
        return self._layout.head
