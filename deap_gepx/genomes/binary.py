"""Binary prefix gene expression programming (Robust GEP: Ryan and Hibler, 2011).

The genome is a plain bit vector, cut into codons. A codon's first bit is 1 for a terminal, and the
rest is an index, high bit first, into the functions or the terminals. An index past the end is a
spare code, which wraps around or is dropped. The symbols are then read as a prefix gene, so every
vector expresses something and operators need to know nothing but its length. In a typed set the
index is into the symbols of the type that is needed there, so every vector is well typed too.
"""

import dataclasses
import functools
from typing import Any, Self

import numpy as np
from deap import gp
from numpy.typing import ArrayLike

from deap_gepx._checks import one_of, whole_number
from deap_gepx._jit.policy import inline
from deap_gepx._jit.randomness import Rng, below
from deap_gepx.genomes.chromosome import SITE, Chromosome
from deap_gepx.genomes.chromosome_layout import ChromosomeLayout, Inputs, Linker, Size, Sizes
from deap_gepx.genomes.drawing import draw_constant
from deap_gepx.genomes.genes import draw_symbol, put_symbol, span_at, store_at
from deap_gepx.genomes.genome import Content
from deap_gepx.genomes.items import Item
from deap_gepx.genomes.layout import CODE, LINEAR, VALUE, Context
from deap_gepx.genomes.menus import Menu, codon_reading, offer_of, spelling_of
from deap_gepx.genomes.population import Population
from deap_gepx.primitives.pset import SetWithOptions, table_of
from deap_gepx.primitives.table import SymbolTable


@dataclasses.dataclass(frozen=True)
class BinaryLayout(ChromosomeLayout):
    spare: str
    extra: int

    has_codons = takes_types = True

    @staticmethod
    @inline
    def redraw_site(genome: np.ndarray, row: int, context: Context) -> None:
        genome[row, CODE] = 1.0 - genome[row, CODE]

    @staticmethod
    @inline
    def fill_sites(genome: np.ndarray, as_symbols: bool, context: Context) -> None:
        # The order of these draws decides the constants of plain bit lists, so it must stay.
        spec, symbols, stream = context
        for first in range(
            spec.constants_end if as_symbols else spec.header, len(genome), spec.codon
        ):
            value = draw_constant(spec, symbols, stream) if spec.spare_constants else 0.0
            for row in range(first, min(first + spec.codon, len(genome))):
                genome[row, CODE], genome[row, VALUE] = below(stream, 2), value
        for row in range(spec.header, spec.constants_end * as_symbols, spec.codon):
            menu = span_at(spec, (row - spec.header) // spec.codon).menu
            code = draw_symbol(offer_of(spec, menu), True, context)
            put_symbol(genome, row, code, context)
            store_at(genome, row, spelling_of(spec, menu, code), spec.codon)
            for bit in range(1, spec.codon):
                genome[row + bit, VALUE] = genome[row, VALUE]

    @staticmethod
    @inline
    def holds_constant(genome: np.ndarray, row: int, context: Context) -> bool:
        return context.spec.spare_constants > 0

    @classmethod
    def of(cls, *given: Any, spare: str = "wrap", extra: int = 0, **options: Any) -> Self:  # type: ignore[override]
        return super().of(*given, spare, extra, **options)

    def __post_init__(self) -> None:
        one_of("spare", self.spare, ("wrap", "drop"))
        whole_number("extra", self.extra, 0)
        super().__post_init__()

    @functools.cached_property
    def codon(self) -> int:  # type: ignore[override]
        return self.menus.codon_bits

    @functools.cached_property
    def n_sites(self) -> int:
        return self.n_symbols * self.codon + self.extra

    @property
    def n_stored(self) -> int:
        return 1 << self.codon

    def reading(self, menu: Menu) -> list[int]:
        return codon_reading(menu, self.codon, self.spare == "drop")

    def stored_codes(self, matrix: np.ndarray) -> np.ndarray:
        """Read each codon as if it were the root of its gene."""
        bits = matrix[self.header : self.constant_rows.stop, CODE].reshape(-1, self.codon)
        stored = bits.astype(np.int64) @ (1 << np.arange(self.codon)[::-1])
        menus = np.repeat(self.menus.first_of_gene, self.gene_lengths)
        return np.array(self.readings)[menus, stored]


def _checked_bits(bits: ArrayLike) -> np.ndarray:
    array = np.asarray(bits)
    if array.dtype.kind not in "biuf" or not ((array == 0) | (array == 1)).all():
        wrong = next((bit for bit in array.ravel().tolist() if bit not in (0, 1)), bits)
        raise ValueError(f"a bit must be 0 or 1, not {wrong!r}")
    return array != 0


def _layout_for(
    table: SymbolTable, n_bits: int, *, extra: int = 0, cell_length: int | None = None,
    length: Sizes | None = None, **options: Any,
) -> BinaryLayout:  # fmt: skip
    """Return the layout of so many bits. Those left over after the last whole codon are extra."""
    if length is None:
        least = BinaryLayout.of(table, 1, cell_size=cell_length, **options)
        count = least.genes + least.cells * (cell_length is None)
        length = 1 + (n_bits - extra - least.n_sites) // (count * least.codon)
    needed = BinaryLayout.of(
        table, np.maximum(length, 1).tolist(), cell_size=cell_length, **options
    )
    if needed.n_sites + extra > n_bits:
        raise ValueError(
            f"{n_bits} bits are too few: a codon has {needed.codon}, and these options need "
            f"{needed.n_sites + extra}"
        )
    extra = n_bits - needed.n_sites
    return BinaryLayout.of(table, length, cell_size=cell_length, extra=extra, **options)


def read_bits(vectors: ArrayLike, table: SymbolTable, **options: Any) -> Population:
    """Read bit vectors of one length."""
    bits = _checked_bits(vectors)
    if bits.ndim != 2:
        raise ValueError(f"a bit vector must be flat, not of shape {bits.shape[1:]}")
    layout = _layout_for(table, bits.shape[1], **options)
    sites = np.repeat(layout.standard[None], len(bits), axis=0)
    sites[:, layout.header :, CODE] = bits
    return Population(layout, sites, np.full(len(bits), sites.shape[1]))


class BitFormat(SetWithOptions):
    """A primitive set with the options of `BinaryChromosome.from_bits`, for plain lists of bits.

    Give it as ``pset=`` to `compile`, an `Evaluator` or an export.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["a", "b"], ["add", "sub", "mul"])
    >>> gx.to_sympy([1, 0, 0, 1, 0, 1], gx.BitFormat(pset, genes=2, linker="mul"))
    a*b
    """

    def __init__(self, pset: gp.PrimitiveSetTyped, **options: Any) -> None:
        self.pset, self.options = pset, options
        shape = {"extra": 0, "length": options.get("length", 1), "cell_length": None} | options
        size, cell_size = shape.pop("length"), shape.pop("cell_length")
        if BinaryLayout.of(self.table, size, cell_size=cell_size, **shape).linker == LINEAR:
            raise ValueError(
                'a plain list has nowhere to keep the weights of linker="linear"; '
                "use a BinaryChromosome"
            )

    @property
    def table(self) -> SymbolTable:
        return table_of(self.pset)

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(BitFormat, **self.options), (self.table,)


@BinaryLayout.register("binary")
class BinaryChromosome(Chromosome):
    """Prefix genes spelled in bits. Items are 0 and 1, so stock bit operators work on it.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["a", "b"], ["add", "sub", "mul"])
    >>> chromosome = gx.BinaryChromosome.from_bits("010 100 101", pset)
    >>> chromosome.symbols, len(chromosome)
    (['mul', 'a', 'b'], 9)
    >>> chromosome[1] = 0
    >>> print(chromosome)
    a + b
    """

    __slots__ = ()
    _layout: BinaryLayout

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
        spare: str = "wrap",
        extra: int = 0,
        rng: Rng = None,
    ) -> Self:
        """Draw a chromosome. The options not listed here are as in `PrefixChromosome.random`.

        Parameters
        ----------
        length : int or sequence of int
            Codons in each gene. ``len()`` counts bits.
        spare : {"wrap", "drop"}
            Whether an index past the end of the table wraps around or is skipped.
        extra : int
            Further bits that vary like the rest and are never expressed. See `extra`.
        """
        layout = BinaryLayout.of(
            table_of(pset), length, genes=genes, inputs=inputs, cells=cells, cell_size=cell_length,
            linker=linker, repair=repair, spare=spare, extra=extra,
        )  # fmt: skip
        return cls._of(layout, layout.random_data(size, rng))

    @classmethod
    def from_bits(cls, bits: Any, pset: gp.PrimitiveSetTyped, **options: Any) -> Self:
        """Make a chromosome from a sequence or a string of bits, with the options of `random`."""
        if isinstance(bits, str):
            bits = [int(bit) if bit in "01" else bit for bit in "".join(bits.split())]
        population = read_bits([bits], table_of(pset), **options)
        return cls(Content(population.layout, population.content(0)))

    def _items(self, sites: np.ndarray) -> list[Item]:
        return sites[:, CODE].astype(np.int64).tolist()

    def _item(self, code: float, value: float) -> Item:
        return int(code)

    def _site(self, item: Item, old: bytes) -> bytes | None:
        is_bit = type(item) is int and item in (0, 1)
        return SITE.pack(item, SITE.unpack(old)[1]) if is_bit else None

    def _write(self, sites: np.ndarray, items: list[Item]) -> None:
        sites[:, CODE] = _checked_bits(items)

    @property
    def extra(self) -> list[int]:
        """The bits of the extra region."""
        return self[len(self) - self._layout.extra :]
