"""The layout that all chromosomes share: genes, joined by a linker or by cells."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from deap_gepx._checks import one_of, size_bounds, whole_number
from deap_gepx._jit.policy import inline
from deap_gepx._jit.randomness import Rng, seed_from, undisturbed
from deap_gepx.genomes import chromosome_kernels as kernels
from deap_gepx.genomes.drawing import any_constants, drawn_constants
from deap_gepx.genomes.genes import (
    draw_spelled_constant,
    read_depth_first,
    redraw_symbol,
    span_at,
    store_at,
)
from deap_gepx.genomes.genome import MAX_SITES
from deap_gepx.genomes.layout import CODE, LINEAR, UNLINKED, VALUE, Context, Layout
from deap_gepx.genomes.menus import (
    Menu,
    Menus,
    menus_of,
    packed_menus,
    spelling_of,
    symbol_reading,
)
from deap_gepx.ir.batch import MAX_NODES, Batch, empty_batch
from deap_gepx.ir.lowering import lower_prefix
from deap_gepx.ir.macros import Macros, Templates, checked_templates, expand_macros
from deap_gepx.primitives.pset import function_entry
from deap_gepx.primitives.table import EPHEMERAL, GENE, Entry, SymbolTable, per_table
from deap_gepx.primitives.types import BOOL

Linker = str | Callable[..., Any] | None
# One size for all genes, or one for each.
Sizes = int | Sequence[int]
Inputs = Sequence[Sequence[str]] | None
# The least and the most symbols that a new gene expresses, or the one number for both.
Size = int | tuple[int, int] | None
# A gene's symbols in the order in which they are stored, each as its code and its constant.
Gene = Sequence[tuple[int, float]]
Kind = TypeVar("Kind", bound="ChromosomeLayout")


# Marks a field that files leave out unless it is in use.
_OPTIONAL = {"optional": True}


def with_genes(table: SymbolTable, genes: int) -> SymbolTable:
    """Return `table` with the symbols by which cells use genes."""
    if table.entries[-1].role == GENE:
        return table
    return table.extended(Entry(f"G{number + 1}", GENE) for number in range(genes))


def linked_table(table: SymbolTable, linker: Linker, genes: int) -> tuple[SymbolTable, int]:
    """Return `table` with the linker in it, and the linker's code."""
    if linker == "linear":
        for name in ("add", "mul"):
            table, _ = table.including(function_entry(name))
        return table, LINEAR
    if linker is None:
        return table, UNLINKED
    code = table.function_code(linker)
    entry = function_entry(linker) if code is None else table.entries[code]
    if genes == 1:
        return table, UNLINKED
    return table.including(entry) if code is None else (table, code)


@dataclasses.dataclass(frozen=True)
class ChromosomeLayout(Layout):
    genes: int
    length: int  # symbols in the longest gene
    repair: str
    # What the slots of a substructure library stand for.
    macros: Macros = dataclasses.field(default=(), kw_only=True)
    # The symbols in each gene and then each cell, if they differ, and likewise each gene's inputs.
    lengths: tuple[int, ...] = dataclasses.field(default=(), kw_only=True, metadata=_OPTIONAL)
    inputs: tuple[tuple[str, ...], ...] = dataclasses.field(
        default=(), kw_only=True, metadata=_OPTIONAL
    )
    cells: int = dataclasses.field(default=0, kw_only=True, metadata=_OPTIONAL)

    has_genes = True
    codon = 1  # the number of sites that make one symbol
    has_tail: ClassVar[bool] = False  # a gene ends in places for terminals alone
    is_breadth_first: ClassVar[bool] = False
    # What the size that the user chooses is called.
    size_name: ClassVar[str] = "length"

    # ``read_gene(genome, span, spec, symbols, buffers)`` writes a gene's coding region in reading
    # order, with the row that each symbol came from. It returns the number of symbols, of those
    # that the gene itself holds, and of operands that these lack. `lower_gene` makes nodes of them.
    read_gene: ClassVar[Callable[..., tuple[int, int, int]]] = read_depth_first
    lower_gene: ClassVar[Callable[..., tuple[int, bool]]] = lower_prefix
    redraw_site: ClassVar[Callable[..., None]] = redraw_symbol
    redraw_constant: ClassVar[Callable[..., float]] = draw_spelled_constant

    @staticmethod
    @inline
    def fill_sites(genome: np.ndarray, as_symbols: bool, context: Context) -> None:
        """Draw every site, with no regard to the others. Bits may be drawn as they come."""
        for row in range(context.spec.header, len(genome)):
            redraw_symbol(genome, row, context)

    @staticmethod
    @inline
    def holds_constant(genome: np.ndarray, row: int, context: Context) -> bool:
        spec, symbols, _ = context
        return spec.spare_constants > 0 or symbols[int(genome[row, CODE])].role == EPHEMERAL

    @staticmethod
    @inline
    def write_constant(
        genome: np.ndarray, row: int, code: int, value: float, is_new: bool, context: Context
    ) -> None:
        spec, symbols, _ = context
        if is_new:
            menu = span_at(spec, (row - spec.header) // spec.codon).menu
            store_at(genome, row, spelling_of(spec, menu, code), spec.codon)
        if symbols[code].role == EPHEMERAL or not spec.spare_constants:
            for bit in range(spec.codon):
                genome[row + bit, VALUE] = value if symbols[code].role == EPHEMERAL else 0.0

    @classmethod
    def gene_length(cls, table: SymbolTable, size: int) -> int:
        """Return the number of symbols in a gene, given the size that the user chooses."""
        return size

    @classmethod
    def size_for(cls, table: SymbolTable, gene: Gene) -> int:
        """Return the least size that the user could choose for a gene with these symbols."""
        return len(gene)

    @classmethod
    def for_genes(cls, table: SymbolTable, genes: list[Gene], **options: Any) -> Self:
        """Return a layout with room for `genes`, of which the last may be cells."""
        name, n_genes = cls.size_name, len(genes) - options.get("cells", 0)
        needed = [cls.size_for(table, gene) for gene in genes]
        size, cell_size = options.pop(name, None), options.pop(f"cell_{name}", None)
        size = max(needed[:n_genes]) if size is None else size
        cell_size = max(needed[n_genes:], default=None) if cell_size is None else cell_size
        layout = cls.of(table, size, genes=n_genes, cell_size=cell_size, **options)
        for own, length in zip(needed, layout.gene_lengths):
            if cls.gene_length(table, own) > length:
                raise ValueError(f"these symbols need {name}={own}, but {name}={size}")
        return layout

    @classmethod
    def of(
        cls,
        table: SymbolTable,
        size: Sizes,
        *own: Any,
        genes: int | None = None,
        inputs: Inputs = None,
        cells: int = 0,
        cell_size: int | None = None,
        linker: Linker = "auto",
        repair: str = "pass",
    ) -> Self:
        """Return the shared layout for a user's options. `own` are the fields that a kind adds."""
        if type(size) is not int and np.ndim(size):
            size = tuple(size)  # type: ignore[arg-type]
        if inputs is not None:
            if any(isinstance(each, str) or not np.ndim(each) for each in inputs):
                raise ValueError(f"inputs={inputs!r} must have a list of names for each gene")
            inputs = tuple(tuple(map(str, each)) for each in inputs)
        return _layout(table, cls, size, genes, inputs, cells, cell_size, linker, repair, *own)

    def __post_init__(self) -> None:
        super().__post_init__()
        count = whole_number("genes", self.genes, 1) + whole_number("cells", self.cells, 0)
        for length in (self.length, *self.lengths):
            whole_number("length", length, 1)
        if self.lengths and (len(self.lengths), max(self.lengths)) != (count, self.length):
            raise ValueError(f"{self.lengths} are not the lengths of {count} genes")
        if self.macros:
            checked_templates(self.macros, self.table)
        one_of("repair", self.repair, ("pass", "pad"))
        self._check_linker()
        if self.n_sites > MAX_SITES or self._max_nodes > MAX_NODES:
            raise ValueError(f"a chromosome of {self.n_sites} sites is over the limit, {MAX_SITES}")

    def _check_linker(self) -> None:
        types, count = self.table.types, self.n_parts
        if self.linker >= 0:
            name, _, arity, _ = self.table.entries[self.linker]
            if arity < 2 or (count - 1) % (arity - 1):
                raise ValueError(
                    f"the linker {name!r} takes {arity} operands and cannot join {count} genes"
                )
        if types is None or self.linker == UNLINKED:
            return
        if 0 <= self.linker < self.table.literal:
            result, *operands = types.signatures[self.linker]
            fits = result in types.subtypes[0] and all(0 in types.subtypes[k] for k in operands)
        else:
            fits = types.kinds[0] != BOOL and not self.table.has_objects
        if not fits:
            raise ValueError(
                f"genes of the type {types.names[0]} need linker=None, or a function of the set "
                "that takes and returns that type"
            )

    @property
    def n_parts(self) -> int:
        return self.cells or self.genes

    @functools.cached_property
    def menus(self) -> Menus:
        return menus_of(self.table, self.genes, self.inputs, self.cells)

    @property
    def has_one_menu(self) -> bool:
        """Whether any symbol may stand anywhere."""
        return not (self.inputs or self.cells or self.table.types)

    @property
    def is_plain(self) -> bool:
        """Whether, besides, all genes are of one length."""
        return self.has_one_menu and not self.lengths

    @functools.cached_property
    def gene_lengths(self) -> tuple[int, ...]:
        return self.lengths or (self.length,) * (self.genes + self.cells)

    @functools.cached_property
    def gene_starts(self) -> list[int]:
        """The position of each gene's first symbol, and then the number of symbols."""
        return [0, *itertools.accumulate(self.gene_lengths)]

    @functools.cached_property
    def heads(self) -> tuple[int, ...]:
        """How many of each gene's symbols may be functions."""
        return self.gene_lengths

    @property
    def n_symbols(self) -> int:
        return sum(self.lengths) or self.length * (self.genes + self.cells)

    @functools.cached_property
    def n_sites(self) -> int:
        return self.n_symbols * self.codon

    @property
    def constant_rows(self) -> slice:
        return slice(self.header, self.header + self.n_symbols * self.codon, self.codon)

    @property
    def has_spare_constants(self) -> bool:
        """Whether every symbol keeps a constant, since any may come to be read as one."""
        return bool(self.table.ephemerals) and (self.has_codons or not self.has_one_menu)

    @functools.cached_property
    def _room(self) -> int:
        """The most symbols that a gene can have once it is repaired."""
        least = max(menu.least for menu in self.menus.each)
        is_padded = self.repair == "pad" or self.table.types
        return (self.length * self.table.max_arity + 1) * least if is_padded else self.length

    @functools.cached_property
    def _max_nodes(self) -> int:
        count = self.genes + self.cells
        return self._room * self.n_symbols // self.length + 2 * count

    @property
    def function_share(self) -> float:
        """How often a drawn symbol is a function: so that strings neither end nor grow too soon."""
        arities = self.table.arities[: self.table.n_functions]
        return min(max(len(arities) / sum(arities), 0.3), 0.6)

    @property
    def n_stored(self) -> int:
        """The number of values that a symbol can be stored as."""
        return len(self.table.entries)

    @property
    def n_codes(self) -> int:
        """What a user's sites are below. Only our own searches store the functions past that."""
        return 2 if self.has_codons else self.table.literal + 1 + self.genes * bool(self.cells)

    def reading(self, menu: Menu) -> list[int]:
        """Return what each of those values reads as."""
        return symbol_reading(menu, self.table)

    def spec(self) -> dict[str, float]:
        table = self.table
        return {
            "genes": self.genes + self.cells,
            "cells": self.cells,
            "codon": self.codon,
            "pad": self.repair == "pad",
            "breadth_first": self.is_breadth_first,
            "room": self._room + table.max_arity + 2,
            "spare_constants": self.has_spare_constants,
            "all_symbols": self.menus.run - 1,
            "n_stored": self.n_stored,
            "n_codes": self.n_codes,
            "function_share": self.function_share,
            "mean_arity": float(np.mean(table.arities[: table.n_functions])),
        }

    @functools.cached_property
    def readings(self) -> list[list[int]]:
        return list(map(self.reading, self.menus.each))

    def words(self) -> dict[str, np.ndarray]:
        starts = np.array(self.gene_starts)
        rows = self.header + self.codon * np.array(
            [starts[:-1], starts[1:], starts[:-1] + self.heads]
        )
        return {
            "genes_at": np.column_stack([*rows, self.menus.first_of_gene]).ravel(),
            "owners_at": np.repeat(np.arange(len(self.heads)), self.gene_lengths),
            **packed_menus(self.menus, self.readings, self.table, self.has_codons),
        }

    def decode(
        self, sites: np.ndarray, lengths: np.ndarray, chosen: np.ndarray, steps: int | None = None
    ) -> Batch:
        n_outputs = self.n_parts if self.linker < 0 else 1
        batch = empty_batch(self.table, len(chosen), len(chosen) * self._max_nodes, n_outputs)
        self.bind(kernels.decode)(sites, chosen, self.packed, *batch[1:])
        return expand_macros(batch, self._templates) if self.macros else batch

    def are_complete(self, sites: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Tell for each of the `chosen` whether no gene needs repair."""
        return self.bind(kernels.complete)(sites, chosen, self.packed)

    def coding(self, matrix: np.ndarray, gene: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the position in its gene of each symbol that is read, and what it is read as."""
        rows, codes = self.bind(kernels.coding)(matrix.copy(), gene, self.packed)
        return rows // self.codon, codes

    def stored_codes(self, matrix: np.ndarray) -> np.ndarray:
        """Return the code of every symbol, taken by itself."""
        return matrix[self.constant_rows, CODE].astype(np.int64)

    def saved_parts(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return matrix[self.header :, CODE], matrix[self.header :, VALUE]

    @functools.cached_property
    def _templates(self) -> Templates:
        return checked_templates(self.macros, self.table)

    def with_macros(self, macros: Macros) -> Self:
        return dataclasses.replace(self, macros=macros).interned()

    def bounds(self, lengths: np.ndarray) -> list[int]:
        if (lengths != self.header + self.n_sites).any():
            raise ValueError(f"a chromosome must have {self.n_sites} sites")
        return [self.n_codes]

    def finish_constants(self, sites: np.ndarray) -> None:
        genomes, draws = sites.reshape(-1, *sites.shape[-2:]), self.table.ephemerals
        values = genomes[:, self.header :, VALUE]
        wanted = np.isnan(values[:, :: self.codon])
        drawn = np.zeros(wanted.shape)
        drawn[wanted] = any_constants(self.table, int(wanted.sum()))
        for index in np.flatnonzero(wanted.any(axis=1)) if len(draws) > 1 else ():
            codes = self.stored_codes(genomes[index])
            spelled = [k for k, code in enumerate(codes) if wanted[index, k] and code in draws]
            drawn[index, spelled] = drawn_constants(draws[codes[k]] for k in spelled)
        each_site = drawn.repeat(self.codon, axis=1)[:, : values.shape[1]]
        np.copyto(values, each_site, where=np.isnan(values))

    @functools.cached_property
    def blank(self) -> bytes:
        """The content of a chromosome of zeros, with stale weights."""
        matrix = np.zeros((self.header + self.n_sites, 2))
        matrix[: self.header, VALUE] = np.nan
        return matrix.tobytes()

    @functools.cached_property
    def standard(self) -> np.ndarray:
        """Zeros, with the constants that positions have when none are given: always the same."""
        data = self.blank
        if self.has_spare_constants:
            with undisturbed(seed=0):
                data = self._drawn(kernels.UNGROWN, 0)
        matrix = np.frombuffer(data).reshape(-1, 2).copy()
        matrix[:, CODE] = 0
        return matrix

    @functools.cached_property
    def _drawer(self) -> Callable[..., int]:
        return self.bind(kernels.draw)

    def _drawn(self, size: tuple[int, int], rng: Rng) -> bytes:
        content = bytearray(self.blank)
        if (gene := self._drawer(self.packed, content, *size, seed_from(rng))) >= 0:
            wanted = f"of size={size}" if size[0] > 0 else "that is complete"
            raise ValueError(
                f"this set's symbols give no expression {wanted} for gene {gene + 1}, which has "
                f"room for {self.gene_lengths[gene]} symbols"
            )
        if self.draws_in_python:
            self.finish_constants(np.frombuffer(content).reshape(-1, 2))
        return bytes(content)

    def random_data(self, size: Size, rng: Rng) -> bytes:
        return self._drawn(kernels.ANY_SIZE if size is None else size_bounds(size), rng)


@per_table
def _layout(
    table: SymbolTable,
    kind: type[Kind],
    size: int | tuple[int, ...],
    genes: int | None,
    inputs: tuple[tuple[str, ...], ...] | None,
    cells: int,
    cell_size: int | None,
    linker: Linker,
    *options: Any,
) -> Kind:
    """The `options` are the kind's fields from `repair` on."""
    name = kind.size_name
    if genes is None:
        genes = len(size) if isinstance(size, tuple) else 1 if inputs is None else len(inputs)
    sizes = size if isinstance(size, tuple) else (size,) * whole_number("genes", genes, 1)
    if not len(sizes) == genes > 0:
        raise ValueError(f"{name}={list(sizes)} must have one number for each of the {genes} genes")
    sizes = tuple(whole_number(name, each, 1) for each in sizes)
    if whole_number("cells", cells, 0):
        cell_size = max(sizes) if cell_size is None else cell_size
        sizes += (whole_number(f"cell_{name}", cell_size, 1),) * cells
        table = with_genes(table, genes)
    elif cell_size is not None:
        raise ValueError(f"cell_{name}={cell_size!r} needs cells=")
    if linker == "auto":
        linker = None if cells else "add"
    lengths = tuple(kind.gene_length(table, each) for each in sizes)
    rest = {"lengths": lengths * (len(set(lengths)) > 1), "inputs": inputs or (), "cells": cells}
    linked = linked_table(table, linker, cells or genes)
    return kind(*linked, genes, max(lengths), *options, **rest).interned()  # type: ignore[arg-type]
