"""Binary prefix gene expression programming (Robust GEP: Ryan and Hibler, 2011).

The genome is a plain bit vector, cut into codons. A codon's first bit is 1 for a terminal, and the
rest is an index, high bit first, into the functions or the terminals. An index past the end is a
spare code, which wraps around or is dropped. The symbols are then read as a prefix gene, so every
vector expresses something and operators need to know nothing but its length.
"""

import dataclasses
import functools
from typing import Any, Self

import numpy as np
from deap import gp
from numpy.typing import ArrayLike

from deap_gepx._checks import one_of, whole_number
from deap_gepx._jit.policy import Record, allocating, helper, inline, kernel
from deap_gepx._jit.randomness import Rng, below, undisturbed
from deap_gepx.genomes import drawing
from deap_gepx.genomes.chromosome import SITE, Chromosome
from deap_gepx.genomes.chromosome_layout import ChromosomeLayout, Gene, Linker, chromosome_layout
from deap_gepx.genomes.drawing import count_ephemerals, draw_constant, draw_gene, draw_value
from deap_gepx.genomes.genome import Content
from deap_gepx.genomes.items import Item, symbol_items
from deap_gepx.genomes.layout import CODE, VALUE, Context, Layout, unpack
from deap_gepx.genomes.population import Population
from deap_gepx.primitives.pset import table_of
from deap_gepx.primitives.table import EPHEMERAL, SymbolTable

_DROPPED = -1


@inline
def codon_symbol(genome: np.ndarray, row: int, spec: Record) -> int:
    """Return the code of the codon at row `row`."""
    index = 0.0
    for bit in range(1, spec.codon):
        index = 2.0 * index + genome[row + bit, CODE]
    first = spec.n_functions if genome[row, CODE] else 0
    count = spec.n_terminals if genome[row, CODE] else spec.n_functions
    wrapped = int(np.int32(np.uint32(index) % np.uint32(count)))
    return _DROPPED if spec.drop and index >= count else first + wrapped


@inline
def read_codons(
    sites: np.ndarray, start: int, spec: Record, symbols: np.ndarray,
    codes: np.ndarray, places: np.ndarray,
) -> tuple[int, int]:  # fmt: skip
    count, need, place = 0, 1, start
    while need and place < start + spec.gene_sites:
        code = codon_symbol(sites, place, spec)
        if code != _DROPPED:
            codes[count], places[count] = code, place
            need += symbols[code].arity - 1
            count += 1
        place += spec.codon
    return count, need


@inline
def write_codon(sites: np.ndarray, start: int, code: int, turns: int, spec: Record) -> None:
    """Spell a symbol, as the index that reaches it after wrapping around `turns` times."""
    terminal = code >= spec.n_functions
    index = code + turns * spec.n_functions
    if terminal:
        index = code - spec.n_functions + turns * spec.n_terminals
    sites[start, CODE] = terminal
    for bit in range(1, spec.codon):
        sites[start + bit, CODE] = index >> (spec.codon - 1 - bit) & 1


@allocating
def draw_codons(sites: np.ndarray, context: Context) -> None:
    spec, symbols, stream = context
    n_ephemerals = count_ephemerals(spec, symbols)
    for row in range(spec.header, len(sites)):
        if (row - spec.header) % spec.codon:
            sites[row, VALUE] = sites[row - 1, VALUE]
        elif n_ephemerals:
            sites[row, VALUE] = draw_constant(spec, symbols, stream)
        sites[row, CODE] = below(stream, 2)
    gene = np.empty((spec.gene_sites // spec.codon, 2))
    for g in range(spec.genes):
        draw_gene(gene, spec, symbols, stream)
        for i in range(len(gene)):
            code = int(gene[i, CODE])
            terminal = code >= spec.n_functions
            count = spec.n_terminals if terminal else spec.n_functions
            room = (1 << spec.codon - 1) - 1 - (code - spec.n_functions * terminal)
            turns = 0 if spec.drop else below(stream, room // count + 1)
            start = spec.header + g * spec.gene_sites + i * spec.codon
            write_codon(sites, start, code, turns, spec)
            if n_ephemerals > 1 and symbols[code].role == EPHEMERAL:
                sites[start : start + spec.codon, VALUE] = gene[i, VALUE]


@kernel
def _encode(codes: np.ndarray, packed: bytes) -> np.ndarray:
    spec, _ = unpack(packed)
    sites = np.zeros((len(codes) * spec.codon, 2))
    for i in range(len(codes)):
        write_codon(sites, i * spec.codon, codes[i], 0, spec)
    return sites


@kernel
def _codes(sites: np.ndarray, packed: bytes) -> np.ndarray:
    spec, _ = unpack(packed)
    codes = np.empty(spec.genes * spec.gene_sites // spec.codon, np.int64)
    for i in range(len(codes)):
        codes[i] = codon_symbol(sites, spec.header + i * spec.codon, spec)
    return codes


def codon_bits(table: SymbolTable) -> int:
    return 1 + (max(table.n_functions, table.n_terminals) - 1).bit_length()


@dataclasses.dataclass(frozen=True)
class BinaryLayout(ChromosomeLayout):
    spare: str
    extra: int

    has_codons = True
    read_gene, draw_sites = read_codons, draw_codons
    read_symbol = staticmethod(codon_symbol)
    # A flip may bring in any codon's constant.
    holds_constant = staticmethod(Layout.holds_constant)

    @staticmethod
    @inline
    def redraw_site(genome: np.ndarray, row: int, context: Context) -> None:
        genome[row, CODE] = 1.0 - genome[row, CODE]

    @staticmethod
    @helper
    def redraw_constant(genome: np.ndarray, row: int, context: Context) -> float:
        """Draw from the ephemeral that the codon spells, or else from any."""
        spec, symbols, stream = context
        code = codon_symbol(genome, row, spec)
        if code != _DROPPED and symbols[code].role == EPHEMERAL:
            return draw_value(symbols[code], stream)
        return draw_constant(spec, symbols, stream)

    @staticmethod
    @inline
    def write_constant(
        sites: np.ndarray, code: int, value: float, is_new: bool, spec: Record, symbols: np.ndarray
    ) -> None:
        if is_new:
            write_codon(sites, 0, code, 0, spec)
        if symbols[code].role == EPHEMERAL:
            for bit in range(spec.codon):
                sites[bit, VALUE] = value

    @classmethod
    def for_genes(cls, *given: Any, spare: str = "wrap", extra: int = 0, **options: Any) -> Self:
        return super().for_genes(*given, spare, extra, **options)

    def __post_init__(self) -> None:
        one_of("spare", self.spare, ("wrap", "drop"))
        whole_number("extra", self.extra, 0)
        super().__post_init__()

    @functools.cached_property
    def codon(self) -> int:  # type: ignore[override]
        return codon_bits(self.table)

    @functools.cached_property
    def n_sites(self) -> int:
        return self.genes * self.length * self.codon + self.extra

    def spec(self) -> dict[str, float]:
        spec = {**super().spec(), "drop": self.spare == "drop"}
        # Without an ephemeral, no codon's constant can ever be expressed.
        return spec if self.table.ephemerals else {**spec, "constants_end": 0}

    def finish_constants(self, sites: np.ndarray) -> None:
        values = sites[..., self.header :, VALUE]
        wanted = np.isnan(values[..., :: self.codon])
        drawn = np.zeros(wanted.shape)
        drawn[wanted] = drawing.any_constants(self.table, int(wanted.sum()))
        if len(draws := self.table.ephemerals) > 1:
            genomes = sites.reshape(-1, *sites.shape[-2:])
            for genome, own, new in zip(genomes, np.atleast_2d(wanted), np.atleast_2d(drawn)):
                if own.any():
                    codes = _codes(genome, self.packed)
                    spelled = [k for k, code in enumerate(codes) if own[k] and code in draws]
                    new[spelled] = drawing.drawn_constants(draws[codes[k]] for k in spelled)
        each_bit = np.repeat(drawn, self.codon, axis=-1)[..., : values.shape[-1]]
        np.copyto(values, each_bit, where=np.isnan(values))

    @functools.cached_property
    def standard(self) -> np.ndarray:
        """Zero bits with the constants that positions have when none are given: always the same."""
        with undisturbed(seed=0):
            matrix = np.frombuffer(self.random_data(0)).reshape(-1, 2).copy()
        matrix[:, CODE] = 0
        return matrix

    def encode(self, symbols: Gene) -> np.ndarray:
        codes, values = map(np.array, zip(*symbols))
        if (codes >= self.table.literal).any():
            raise ValueError(
                f"no codon spells {values[codes >= self.table.literal][0]}: list it among the "
                "primitive set's constants, or give the set an ephemeral"
            )
        sites = self.standard[self.header :].copy()
        spelled = sites[: len(codes) * self.codon]
        spelled[:, CODE] = _encode(codes, self.packed)[:, CODE]
        given = np.repeat(self.table.symbols["role"][codes] == EPHEMERAL, self.codon)
        spelled[given, VALUE] = np.repeat(values, self.codon)[given]
        return sites


def _checked_bits(bits: ArrayLike) -> np.ndarray:
    array = np.asarray(bits)
    if array.dtype.kind not in "biuf" or not ((array == 0) | (array == 1)).all():
        wrong = next((bit for bit in array.ravel().tolist() if bit not in (0, 1)), bits)
        raise ValueError(f"a bit must be 0 or 1, not {wrong!r}")
    return array != 0


def read_bits(
    vectors: ArrayLike,
    table: SymbolTable,
    *,
    genes: int = 1,
    linker: Linker = "add",
    repair: str = "pass",
    spare: str = "wrap",
    extra: int = 0,
) -> Population:
    """Read bit vectors of one length. Bits left over after the last whole codon are extra."""
    bits = _checked_bits(vectors)
    if bits.ndim != 2:
        raise ValueError(f"a bit vector must be flat, not of shape {bits.shape[1:]}")
    per_symbol = codon_bits(table) * whole_number("genes", genes, 1)
    length = (bits.shape[1] - extra) // per_symbol
    if length < 1:
        raise ValueError(f"{bits.shape[1]} bits are too few: a codon has {codon_bits(table)}")
    extra = bits.shape[1] - length * per_symbol
    layout = chromosome_layout(table, BinaryLayout, length, genes, linker, repair, spare, extra)
    sites = np.repeat(layout.standard[None], len(bits), axis=0)
    sites[:, layout.header :, CODE] = bits
    return Population(layout, sites, np.full(len(bits), sites.shape[1]))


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
        length: int,
        *,
        genes: int = 1,
        linker: Linker = "add",
        repair: str = "pass",
        spare: str = "wrap",
        extra: int = 0,
        rng: Rng = None,
    ) -> Self:
        """Draw a chromosome. The options not listed here are as in `PrefixChromosome.random`.

        Parameters
        ----------
        length : int
            Codons in each gene. ``len()`` counts bits.
        spare : {"wrap", "drop"}
            Whether an index past the end of the table wraps around or is skipped.
        extra : int
            Further bits that vary like the rest and are never expressed. See `extra`.
        """
        options = (length, genes, linker, repair, spare, extra)
        layout = chromosome_layout(table_of(pset), BinaryLayout, *options)
        return cls._of(layout, layout.random_data(rng))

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
    def symbols(self) -> list[Item]:
        """The symbol of every codon, silent ones included. A dropped codon's is None."""
        codes = _codes(self._matrix.copy(), self._layout.packed)
        items = symbol_items(self._layout.table, np.maximum(codes, 0), self.constants.tolist())
        return [None if code == _DROPPED else item for code, item in zip(codes, items)]

    @property
    def extra(self) -> list[int]:
        """The bits of the extra region."""
        return self[len(self) - self._layout.extra :]
