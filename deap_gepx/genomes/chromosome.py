"""What all chromosomes share as individuals."""

import dataclasses
import itertools
import struct
from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
from deap import gp

from deap_gepx._checks import whole_number
from deap_gepx.engine.program import split_symbols
from deap_gepx.genomes.chromosome_layout import (
    ChromosomeLayout,
    Gene,
    Linker,
    linked_table,
    with_genes,
)
from deap_gepx.genomes.genome import MAX_SITES, Content, Genome, Pset, has_stale_weights
from deap_gepx.genomes.items import Item, code_of, symbol_items
from deap_gepx.genomes.layout import UNLINKED
from deap_gepx.genomes.menus import NOTHING
from deap_gepx.genomes.spelling import content_with, spell
from deap_gepx.ir.expression import Expression, from_batch, to_prefix
from deap_gepx.ir.parser import parse
from deap_gepx.ir.printer import format_program, number_text
from deap_gepx.primitives.pset import table_of
from deap_gepx.primitives.table import EPHEMERAL, SymbolTable

SITE = struct.Struct("dd")
# A longer chromosome's repr is cut short.
_REPR_SYMBOLS = 300
_GENE_END = object()


def _split_at_linker(
    term: Expression, table: SymbolTable, linker: Linker, genes: int
) -> list[Expression]:
    """Undo a two-operand linker's fold. Genes that are left over get its neutral element."""
    linked, code = linked_table(table, "add" if linker in ("auto", "linear") else linker, genes)
    terms = [term]
    while len(terms) < genes and terms[0].code == code and len(terms[0].operands) == 2:
        terms[:1] = terms[0].operands
    neutral = linked.records[code].neutral if code >= 0 else None
    if len(terms) < genes and neutral is None:
        raise ValueError(f"the formula does not split into {genes} genes under linker={linker!r}")
    filler = [Expression(table.lookup(neutral)[0], value=neutral)] if len(terms) < genes else []
    return terms + filler * (genes - len(terms))


def _split_genes(
    symbols: str | Iterable[Item], table: SymbolTable, genes: int | None, cells: int
) -> list[list[Item]]:
    """Split symbols into genes and cells: at each ``|``, or else into equal parts."""
    parts: list[list[Item]] = [[]]
    for symbol in split_symbols(symbols):
        if symbol is _GENE_END or (isinstance(symbol, str) and symbol == "|" not in table.codes):
            parts.append([])
        else:
            parts[-1].append(symbol)
    if not all(parts):
        raise ValueError("a gene needs at least one symbol")
    genes = max(len(parts) - cells, 1) if genes is None else whole_number("genes", genes, 1)
    if (count := genes + cells) == len(parts):
        return parts
    length, rest = divmod(len(parts[0]), count)
    if len(parts) > 1 or rest:
        raise ValueError(
            f"{sum(map(len, parts))} symbols do not make {count} genes of equal length"
        )
    return [parts[0][start : start + length] for start in range(0, len(parts[0]), length)]


class Chromosome(Genome):
    """Genes of a fixed length. Items are symbols: names, and numbers for constants."""

    __slots__ = ()
    _layout: ChromosomeLayout
    _kind: ClassVar[type[ChromosomeLayout]]

    def _items(self, sites: np.ndarray) -> list[Item]:
        return symbol_items(self._layout.table, *sites.T.tolist())

    def _write(self, sites: np.ndarray, items: list[Item]) -> None:
        table = self._layout.table
        for other in {getattr(item, "table", None) for item in items} - {None, table}:
            if other.fingerprint != table.fingerprint:  # type: ignore[union-attr]
                raise ValueError("symbols from another symbol table (primitive set) cannot be used")
        if items:
            written = np.array([code_of(item, table) for item in items])
            if self._layout.has_spare_constants:
                is_spare = table.symbols["role"][written[:, 0].astype(int)] != EPHEMERAL
                written[is_spare, 1] = sites[is_spare, 1]
            sites[:] = written

    def _offset(self, key: int | slice) -> int | None:
        """Return where a site starts, if `key` is a plain index. Stock operators use many."""
        layout = self._layout
        if type(key) is int and 0 <= key < layout.n_sites:
            return (layout.header + key) * SITE.size
        return None

    def __getitem__(self, key: int | slice) -> Item:
        offset = self._offset(key)
        if offset is None:
            return super().__getitem__(key)
        return self._item(*SITE.unpack_from(self._data, offset))

    def _item(self, code: float, value: float) -> Item:
        return symbol_items(self._layout.table, (code,), (value,))[0]

    def _site(self, item: Item, old: bytes) -> bytes | None:
        """Return the bytes of an item that needs no checking, or None."""
        table = self._layout.table
        is_own = getattr(item, "table", None) is table and self._layout.has_one_menu
        return SITE.pack(*code_of(item, table)) if is_own else None

    def __setitem__(self, key: int | slice, value: Item) -> None:
        offset, data = self._offset(key), self._data
        if offset is not None and not self._layout.n_weights:
            site = self._site(value, data[offset : offset + SITE.size])
            if site is not None:
                self._data = b"".join((data[:offset], site, data[offset + SITE.size :]))
                return
        matrix = self._matrix.copy()
        sites = matrix[self._layout.header :][key]
        sites, items = (sites, list(value)) if isinstance(key, slice) else (sites[None], [value])
        if len(items) != len(sites):
            raise ValueError(
                f"a chromosome keeps its length: {len(sites)} items cannot become {len(items)}"
            )
        self._write(sites, items)
        self._store(matrix)

    @property
    def symbols(self) -> list[Item]:
        """Every symbol: coding ones as read, silent ones as stored. A dropped codon is None."""
        layout, matrix = self._layout, self._matrix
        codes = layout.stored_codes(matrix)
        for gene, start in enumerate(() if layout.has_one_menu else layout.gene_starts[:-1]):
            positions, read = layout.coding(matrix, gene)
            if layout.has_codons:  # what is dropped depends on the type that is needed
                codes[start : start + positions.max(initial=0)] = NOTHING
            codes[start + positions] = read
        items = symbol_items(layout.table, np.maximum(codes, 0), self.constants.tolist())
        return [None if code == NOTHING else item for code, item in zip(codes, items)]

    @property
    def genes(self) -> list[list[Item]]:
        """The symbols of each gene, and then of each cell."""
        symbols = self.symbols
        return [symbols[start:end] for start, end in itertools.pairwise(self._layout.gene_starts)]

    @property
    def is_complete(self) -> bool:
        """Whether every gene is a whole expression that needs no repair."""
        return bool(self._layout.are_complete(self._population().sites, np.zeros(1, np.int64))[0])

    def coding_region(self, gene: int = 0) -> list[int]:
        """Return the positions within a gene of the symbols that are read."""
        layout = self._layout
        gene = whole_number("gene", gene, 0, len(layout.gene_lengths) - 1)
        return layout.coding(self._matrix, gene)[0].tolist()

    def __str__(self) -> str:
        """The expressed formula. Linear weights that are not yet fitted show as ``?``."""
        if not has_stale_weights(self):
            return str(self._form())
        return format_program(self._form().batch, lambda v: number_text(v) if v == v else "?")

    def __repr__(self) -> str:
        symbols = [str(symbol) for gene in self.genes for symbol in (*gene, "|")][:-1]
        shown = symbols[:_REPR_SYMBOLS] + ["..."] * (len(symbols) > _REPR_SYMBOLS)
        return f"<{type(self).__name__} {' '.join(shown)}>"

    def _repr_html_(self) -> str:
        from deap_gepx.export.display import chromosome_html

        return chromosome_html(self)

    @classmethod
    def from_symbols(
        cls, symbols: str | Iterable[Item], pset: gp.PrimitiveSetTyped, **options: Any
    ) -> Self:
        """Make a chromosome from names and numbers, given as a list or separated by spaces.

        A ``|`` ends a gene. Short genes are filled up with the first terminal. The options are
        those of `random`, and the length and the number of genes default to those of `symbols`.
        """
        return cls(cls._parse(symbols, pset, **options))

    @classmethod
    def from_expression(cls, formula: Any, pset: gp.PrimitiveSetTyped, **options: Any) -> Self:
        """Make a chromosome from a formula, given as text such as ``"x + 1.5*x"`` or from sympy.

        The options are those of `random`, and the length defaults to what the formula needs. With
        several genes, the formula is split where the linker joins it. With ``linker=None``, give
        one formula per output, in a list or separated by commas.
        """
        table, genes = table_of(pset), options.pop("genes", None)
        if options.get("cells"):
            raise ValueError("a formula does not say what goes into cells: use from_symbols")
        for listed in (options.get(cls._kind.size_name), options.get("inputs")):
            genes = len(listed) if genes is None and isinstance(listed, list | tuple) else genes
        terms = parse(formula, table)
        if len(terms) > 1:
            options.setdefault("linker", None)
        elif genes not in (None, 1):
            terms = _split_at_linker(terms[0], table, options.get("linker", "auto"), genes)
        if sum(term.size for term in terms) > MAX_SITES:
            raise ValueError(f"the formula is over the limit of {MAX_SITES} symbols")
        symbols: list[Item] = []
        for term in terms:
            codes, values = zip(*to_prefix(term, breadth_first=cls._kind.is_breadth_first))
            symbols += [*symbol_items(table, codes, values), _GENE_END]
        return cls.from_symbols(symbols[:-1], table, genes=genes, **options)

    @classmethod
    def _parse(
        cls, symbols: str | Iterable[Item], pset: Pset, *, genes: int | None = None, **options: Any
    ) -> Content:
        table, cells = table_of(pset), whole_number("cells", options.get("cells", 0), 0)
        parts = _split_genes(symbols, table, genes, cells)
        table = with_genes(table, len(parts) - cells) if cells else table
        found: list[Gene] = [[code_of(symbol, table) for symbol in part] for part in parts]
        return content_with(cls._kind.for_genes(table, found, **options), found)

    def __init__(self, symbols: Any, pset: Pset = None, **options: Any) -> None:
        if not self._adopt(symbols):
            self._adopt(self._parse(symbols, pset, **options))


def gene_expressions(chromosome: Chromosome) -> list[Expression]:
    """Return each gene as it is read and repaired, with substructures left as symbols."""
    layout = dataclasses.replace(chromosome._layout, macros=(), linker=UNLINKED).interned()
    sites = chromosome._sites[None].copy()
    return from_batch(layout.decode(sites, np.empty(0), np.zeros(1, np.int64)))


def write_genes(chromosome: Chromosome, genes: Mapping[int, Gene]) -> bool:
    """Write over the start of some genes, unless one does not fit. Linear weights are kept."""
    layout, matrix = chromosome._layout, chromosome._matrix.copy()
    for number, gene in genes.items():
        has_tail = any(layout.table.arities[code] for code, _ in gene[layout.heads[number] :])
        if has_tail or len(gene) > layout.gene_lengths[number]:
            return False
        try:
            spell(layout, matrix, number, gene, len(gene))
        except ValueError:  # a constant that no codon spells
            return False
    chromosome._data = matrix.tobytes()
    return True
