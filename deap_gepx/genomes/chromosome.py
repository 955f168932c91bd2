"""What prefix, binary and Karva chromosomes share: genes of equal length, joined by a linker."""

import dataclasses
import functools
import struct
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import numpy as np

from deap_gepx.engine.batch import MAX_NODES, Batch, empty_batch, prune
from deap_gepx.engine.macros import Macros, Templates, checked_templates, expand_macros
from deap_gepx.engine.parser import Term, in_order, parse
from deap_gepx.engine.prefix import lower_prefix, put_pair
from deap_gepx.engine.program import split_symbols
from deap_gepx.genomes.genome import Content, Genome
from deap_gepx.genomes.layout import (
    BINARY,
    CODE,
    KARVA,
    LINEAR,
    MAX_SITES,
    UNLINKED,
    VALUE,
    Layout,
    drawn_constants,
    one_of,
    unpack,
    whole_number,
)
from deap_gepx.primitives.jit import kernel
from deap_gepx.primitives.pset import function_entry, table_of
from deap_gepx.primitives.randomness import Rng, seed_from
from deap_gepx.primitives.table import CONSTANT, FIXED, SymbolTable, is_number

SITE = struct.Struct("dd")
# A longer chromosome's repr is cut short.
_REPR_SYMBOLS = 300
Linker = str | Callable[..., Any] | None

# Bound for each kind of chromosome. ``READ(sites, start, spec, symbols, codes, places)``
# writes the coding region of the gene at row `start` in reading order, with the row that each
# symbol came from. It returns the number of symbols, and of operands that they still lack.
# `LOWER` turns them into nodes.
READ: Any = None
LOWER: Any = None


def _decode(
    sites: np.ndarray, chosen: np.ndarray, packed: bytes,
    nodes: np.ndarray, values: np.ndarray, starts: np.ndarray, outputs: np.ndarray,
) -> None:  # fmt: skip
    spec, symbols = unpack(packed)
    scratch = np.zeros((4, spec.gene_sites + spec.genes + 2), np.int32)
    codes, places, stack, roots = scratch[0], scratch[1], scratch[2], scratch[3]
    for program in range(len(chosen)):
        genome = sites[chosen[program]]
        own, own_values = nodes[starts[program] :], values[starts[program] :]
        constants = genome[:, VALUE]
        at, wasteful, n_roots = 0, False, 0
        for gene in range(spec.genes):
            places[0] = start = spec.header + gene * spec.gene_sites
            count, _ = READ(genome, start, spec, symbols, codes, places)
            at, dead = LOWER(
                codes, places, count, constants, symbols, spec.pad != 0, spec.n_functions,
                spec.literal, own, own_values, at, stack,
            )  # fmt: skip
            wasteful |= dead
            roots[n_roots] = at - 1
            n_roots += 1
            if spec.linker >= 0 and n_roots == symbols[spec.linker].arity:
                put_pair(own, at, spec.linker, roots[0], roots[1])
                for k in range(2, n_roots):
                    own[at, 1 + k] = roots[k]
                roots[0], n_roots = at, 1
                at += 1
        for k in range(n_roots):
            outputs[program, k] = roots[k]
        if wasteful:
            at = prune(own, own_values, at, outputs[program], symbols, np.empty(at, np.int32))
        starts[program + 1] = starts[program] + at


def _complete(sites: np.ndarray, chosen: np.ndarray, packed: bytes) -> np.ndarray:
    spec, symbols = unpack(packed)
    scratch = np.zeros((2, spec.gene_sites), np.int32)
    complete = np.ones(len(chosen), np.bool_)
    for i in range(len(chosen)):
        for gene in range(spec.genes):
            start = spec.header + gene * spec.gene_sites
            _, need = READ(sites[chosen[i]], start, spec, symbols, scratch[0], scratch[1])
            complete[i] &= need == 0
    return complete


def _coding(genome: np.ndarray, gene: int, packed: bytes) -> tuple[np.ndarray, int]:
    spec, symbols = unpack(packed)
    scratch = np.zeros((2, spec.gene_sites), np.int32)
    start = spec.header + gene * spec.gene_sites
    count, need = READ(genome, start, spec, symbols, scratch[0], scratch[1])
    return scratch[1, :count] - start, need


class Reader:
    """The kernels that follow from one way of reading a gene."""

    def __init__(self, read: Callable[..., tuple[int, int]], lower: Any = lower_prefix) -> None:
        self.decode = kernel(_decode, read.__name__, READ=read, LOWER=lower)
        self.complete = kernel(_complete, read.__name__, READ=read)
        self.coding = kernel(_coding, read.__name__, READ=read)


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
    length: int  # symbols in a gene
    repair: str
    # What the slots of a substructure library stand for.
    macros: Macros = dataclasses.field(default=(), kw_only=True)

    reader: ClassVar[Reader]
    # ``draw(packed, content, seed)`` fills a bytearray with a random chromosome.
    draw: ClassVar[Any]

    def __post_init__(self) -> None:
        super().__post_init__()
        whole_number("genes", self.genes, 1)
        whole_number("length", self.length, 1)
        if self.macros:
            checked_templates(self.macros, self.table)
        one_of("repair", self.repair, ("pass", "pad"))
        if self.linker >= 0:
            name, _, arity, _ = self.table.entries[self.linker]
            if arity < 2 or (self.genes - 1) % (arity - 1):
                raise ValueError(
                    f"the linker {name!r} takes {arity} operands and cannot join {self.genes} genes"
                )
        if self.n_sites > MAX_SITES or self._max_nodes > MAX_NODES:
            raise ValueError(f"a chromosome of {self.n_sites} sites is over the limit, {MAX_SITES}")

    @property
    def n_parts(self) -> int:
        return self.genes

    @property
    def codon(self) -> int:
        """The number of sites that make one symbol."""
        return 1

    @functools.cached_property
    def head(self) -> int:
        """How many of a gene's symbols may be functions."""
        return self.length

    @functools.cached_property
    def n_sites(self) -> int:
        return self.genes * self.length * self.codon

    @functools.cached_property
    def _max_nodes(self) -> int:
        padded = self.length * self.table.max_arity + 1 if self.repair == "pad" else self.length
        return self.genes * (padded + 1)

    @property
    def function_share(self) -> float:
        """How often a drawn symbol is a function: so that strings neither end nor grow too soon."""
        arities = self.table.arities[: self.table.n_functions]
        return min(max(len(arities) / sum(arities), 0.3), 0.6)

    def spec(self) -> dict[str, float]:
        return {
            "genes": self.genes,
            "gene_sites": self.length * self.codon,
            "head": self.head * self.codon,
            "codon": self.codon,
            "pad": self.repair == "pad",
            "function_share": self.function_share,
        }

    def decode(self, sites: np.ndarray, lengths: np.ndarray, chosen: np.ndarray) -> Batch:
        n_outputs = self.genes if self.linker < 0 else 1
        batch = empty_batch(self.table, len(chosen), len(chosen) * self._max_nodes, n_outputs)
        self.reader.decode(sites, chosen, self.packed, *batch[1:])
        return expand_macros(batch, self._templates) if self.macros else batch

    @functools.cached_property
    def _templates(self) -> Templates:
        return checked_templates(self.macros, self.table)

    def bounds(self, lengths: np.ndarray) -> list[int]:
        if (lengths != self.header + self.n_sites).any():
            raise ValueError(f"a chromosome must have {self.n_sites} sites")
        return [2 if self.kind == BINARY else len(self.table.entries)]

    def finish_constants(self, sites: np.ndarray) -> None:
        body = sites[..., self.header :, :]
        wanted, draws = np.isnan(body[..., VALUE]), self.table.ephemerals
        body[wanted, VALUE] = drawn_constants(draws[code] for code in body[wanted, CODE].tolist())

    @functools.cached_property
    def blank(self) -> bytes:
        """The content of a chromosome of zeros, with stale weights."""
        matrix = np.zeros((self.header + self.n_sites, 2))
        matrix[: self.header, VALUE] = np.nan
        return matrix.tobytes()

    def random_data(self, rng: Rng) -> bytes:
        content = bytearray(self.blank)
        type(self).draw(self.packed, content, seed_from(rng))
        if self.draws_in_python:
            self.finish_constants(np.frombuffer(content).reshape(-1, 2))
        return bytes(content)

    def encode(self, symbols: list[tuple[int, float]]) -> np.ndarray:
        """Return the sites that spell (code, value) pairs."""
        return np.array(symbols, np.float64)

    def content_of(self, genes: list[list[tuple[int, float]]]) -> Content:
        """Return the content with these genes, each filled up with the first terminal."""
        filler = (self.table.n_functions, 0.0)
        symbols: list[tuple[int, float]] = []
        if (needed := max(map(len, genes))) > self.length:
            raise ValueError(f"these symbols need length={needed}, but length={self.length}")
        for gene in genes:
            symbols += gene + [filler] * (self.length - len(gene))
        matrix = np.frombuffer(self.blank).reshape(-1, 2).copy()
        sites = self.encode(symbols)
        matrix[self.header : self.header + len(sites)] = sites
        return Content(self, matrix.tobytes())


_GENE_END = object()


def _split_at_linker(term: Term, table: SymbolTable, linker: Linker, genes: int) -> list[Term]:
    """Undo a two-operand linker's fold. Genes that are left over get its neutral element."""
    linked, code = linked_table(table, "add" if linker == "linear" else linker, genes)
    terms = [term]
    while len(terms) < genes and terms[0].code == code and len(terms[0].operands) == 2:
        terms[:1] = terms[0].operands
    neutral = linked.records[code].neutral if code >= 0 else None
    if len(terms) < genes and neutral is None:
        raise ValueError(f"the formula does not split into {genes} genes under linker={linker!r}")
    filler = [Term(table.lookup(neutral)[0], value=neutral)] if len(terms) < genes else []
    return terms + filler * (genes - len(terms))


def split_genes(
    symbols: str | Iterable[Any], table: SymbolTable, genes: int | None
) -> list[list[tuple[int, float]]]:
    """Look symbols up and split them into genes: at each ``|``, or else into equal parts."""
    parts: list[list[tuple[int, float]]] = [[]]
    for symbol in split_symbols(symbols):
        if symbol is _GENE_END or (isinstance(symbol, str) and symbol == "|" not in table.codes):
            parts.append([])
        else:
            parts[-1].append(code_of(symbol, table))
    if not all(parts):
        raise ValueError("a gene needs at least one symbol")
    if genes is None or whole_number("genes", genes, 1) == len(parts):
        return parts
    length, rest = divmod(len(parts[0]), genes)
    if len(parts) > 1 or rest:
        raise ValueError(
            f"{sum(map(len, parts))} symbols do not make {genes} genes of equal length"
        )
    return [parts[0][start : start + length] for start in range(0, len(parts[0]), length)]


class Symbol(str):
    """The name of a function or a terminal, with its `arity`."""

    arity = 0
    table: SymbolTable | None = None
    code = 0


class Constant(float):
    """A number in a chromosome."""

    arity = 0
    table: SymbolTable | None = None
    code = 0


@functools.cache
def _items_of(table: SymbolTable) -> list[Any]:
    items: list[Any] = []
    for code, entry in enumerate(table.entries):
        unnamed = entry.role == FIXED and is_number(entry.value) and entry.name == str(entry.value)
        item = Constant(entry.value) if unnamed else Symbol(entry.name)
        item.arity, item.table, item.code = entry.arity, table, code
        items.append(None if entry.role == CONSTANT else item)
    return items


def symbol_items(table: SymbolTable, codes: Iterable[Any], values: Iterable[float]) -> list[Any]:
    """Return names and numbers that remember their table, so that a mix of tables is noticed."""
    known, items = _items_of(table), []
    for code, value in zip(map(int, codes), values):
        item = known[code]
        if item is None:
            item = Constant(value)
            item.table, item.code = table, code
        items.append(item)
    return items


def code_of(item: Any, table: SymbolTable) -> tuple[int, float]:
    if getattr(item, "table", None) is table:
        return item.code, float(item) if table.entries[item.code].role == CONSTANT else 0.0
    return table.lookup(item)


class Chromosome(Genome):
    """Genes of a fixed length. Items are symbols: names, and numbers for constants."""

    __slots__ = ()

    def _items(self, sites: np.ndarray) -> list[Any]:
        return symbol_items(self._layout.table, *sites.T.tolist())

    def _write(self, sites: np.ndarray, items: list[Any]) -> None:
        table = self._layout.table
        for other in {getattr(item, "table", None) for item in items} - {None, table}:
            if other.fingerprint != table.fingerprint:  # type: ignore[union-attr]
                raise ValueError("symbols from another symbol table (primitive set) cannot be used")
        if items:
            sites[:] = [code_of(item, table) for item in items]

    def _offset(self, key: Any) -> int | None:
        """Return where a site starts, if `key` is a plain index. Stock operators use many."""
        layout = self._layout
        if type(key) is int and 0 <= key < layout.n_sites:
            return (layout.header + key) * SITE.size
        return None

    def __getitem__(self, key: Any) -> Any:
        offset = self._offset(key)
        return (
            super().__getitem__(key)
            if offset is None
            else self._item(*SITE.unpack_from(self._data, offset))
        )

    def _item(self, code: float, value: float) -> Any:
        return symbol_items(self._layout.table, (code,), (value,))[0]

    def _site(self, item: Any, old: bytes) -> bytes | None:
        """Return the bytes of an item that needs no checking, or None."""
        table: Any = self._layout.table
        return SITE.pack(*code_of(item, table)) if getattr(item, "table", None) is table else None

    def __setitem__(self, key: Any, value: Any) -> None:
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
    def symbols(self) -> list[Any]:
        """Every symbol, silent ones included."""
        return self[:]

    @property
    def genes(self) -> list[list[Any]]:
        """The symbols of each gene."""
        symbols, length = self.symbols, self._layout.length
        return [symbols[start : start + length] for start in range(0, len(symbols), length)]

    @property
    def is_complete(self) -> bool:
        """Whether every gene is a whole expression that needs no repair."""
        sites = self._population().sites
        return bool(
            self._layout.reader.complete(sites, np.zeros(1, np.int64), self._layout.packed)[0]
        )

    def coding_region(self, gene: int = 0) -> list[int]:
        """Return the positions within a gene of the symbols that are read."""
        layout = self._layout
        gene = whole_number("gene", gene, 0, layout.genes - 1)
        places, _ = layout.reader.coding(self._matrix.copy(), gene, layout.packed)
        return (places // layout.codon).tolist()

    def _constant_rows(self) -> slice:
        layout = self._layout
        return slice(
            layout.header, layout.header + layout.genes * layout.length * layout.codon, layout.codon
        )

    def __str__(self) -> str:
        """The expressed formula. Stale linear weights show as nan."""
        return str(self._form())

    def __repr__(self) -> str:
        symbols = [str(symbol) for gene in self.genes for symbol in (*gene, "|")][:-1]
        shown = symbols[:_REPR_SYMBOLS] + ["..."] * (len(symbols) > _REPR_SYMBOLS)
        return f"<{type(self).__name__} {' '.join(shown)}>"

    def _repr_html_(self) -> str:
        from deap_gepx.export.display import chromosome_html

        return chromosome_html(self)

    @classmethod
    def from_symbols(cls, symbols: str | Iterable[Any], pset: Any, **options: Any) -> Self:
        """Make a chromosome from names and numbers, given as a list or separated by spaces.

        A ``|`` ends a gene. Short genes are filled up with the first terminal. The options are
        those of `random`, and the length and the number of genes default to those of `symbols`.
        """
        return cls(cls._spell(symbols, pset, **options))  # type: ignore[call-arg]

    @classmethod
    def from_expression(cls, formula: Any, pset: Any, **options: Any) -> Self:
        """Make a chromosome from a formula, given as text such as ``"x + 1.5*x"`` or from sympy.

        The options are those of `random`, and the length defaults to what the formula needs. With
        several genes, the formula is split where the linker joins it. With ``linker=None``, give
        one formula per output, in a list or separated by commas.
        """
        table, genes = table_of(pset), options.pop("genes", None)
        terms = parse(formula, table)
        if len(terms) > 1:
            options.setdefault("linker", None)
        elif genes not in (None, 1):
            terms = _split_at_linker(terms[0], table, options.get("linker", "add"), genes)
        if sum(term.size for term in terms) > MAX_SITES:
            raise ValueError(f"the formula is over the limit of {MAX_SITES} symbols")
        symbols: list[Any] = []
        for term in terms:
            parts = in_order(term, breadth_first=cls._kind == KARVA)
            codes, values = [part.code for part in parts], [part.value or 0.0 for part in parts]
            symbols += [*symbol_items(table, codes, values), _GENE_END]
        return cls.from_symbols(symbols[:-1], table, genes=genes, **options)

    @staticmethod
    def _spell(symbols: Any, pset: Any, **options: Any) -> Content:
        raise NotImplementedError

    def __init__(self, symbols: Any, pset: Any = None, **options: Any) -> None:
        if not self._adopt(symbols):
            self._adopt(self._spell(symbols, pset, **options))
