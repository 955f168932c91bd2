"""The layout that all chromosomes share: genes of equal length, joined by a linker."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from deap_gepx._checks import one_of, whole_number
from deap_gepx._jit.intrinsics import stack_cell
from deap_gepx._jit.policy import Record, inline
from deap_gepx._jit.randomness import Rng, seed_from
from deap_gepx.genomes.drawing import draw_symbol, draw_value, drawn_constants, put_symbol
from deap_gepx.genomes.genome import MAX_SITES, Content
from deap_gepx.genomes.layout import BY_KIND, CODE, LINEAR, UNLINKED, VALUE, Context, Layout, unpack
from deap_gepx.ir.batch import MAX_NODES, Batch, empty_batch, prune
from deap_gepx.ir.lowering import Buffers, Grammar, lower_prefix, put_pair
from deap_gepx.ir.macros import Macros, Templates, checked_templates, expand_macros
from deap_gepx.primitives.pset import function_entry
from deap_gepx.primitives.table import EPHEMERAL, SymbolTable, per_table

Linker = str | Callable[..., Any] | None
# A gene's symbols in the order in which they are stored, each as its code and its constant.
Gene = Sequence[tuple[int, float]]
Kind = TypeVar("Kind", bound="ChromosomeLayout")

READ_GENE = LOWER_GENE = DRAW_SITES = BY_KIND


def _decode(
    sites: np.ndarray, chosen: np.ndarray, packed: bytes,
    nodes: np.ndarray, values: np.ndarray, starts: np.ndarray, outputs: np.ndarray,
) -> None:  # fmt: skip
    spec, symbols = unpack(packed)
    scratch = np.zeros((4, spec.gene_sites + spec.genes + 2), np.int32)
    codes, places, stack, roots = scratch[0], scratch[1], scratch[2], scratch[3]
    buffers = Buffers(codes, places, stack)
    grammar = Grammar(symbols, spec.pad != 0, spec.n_functions, spec.literal)
    for program in range(len(chosen)):
        genome = sites[chosen[program]]
        own, own_values = nodes[starts[program] :], values[starts[program] :]
        constants = genome[:, VALUE]
        at, wasteful, n_roots = 0, False, 0
        for gene in range(spec.genes):
            places[0] = start = spec.header + gene * spec.gene_sites
            count, _ = READ_GENE(genome, start, spec, symbols, codes, places)
            at, dead = LOWER_GENE(buffers, count, constants, grammar, own, own_values, at)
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
            _, need = READ_GENE(sites[chosen[i]], start, spec, symbols, scratch[0], scratch[1])
            complete[i] &= need == 0
    return complete


def _coding(genome: np.ndarray, gene: int, packed: bytes) -> np.ndarray:
    spec, symbols = unpack(packed)
    scratch = np.zeros((2, spec.gene_sites), np.int32)
    start = spec.header + gene * spec.gene_sites
    count, _ = READ_GENE(genome, start, spec, symbols, scratch[0], scratch[1])
    return scratch[1, :count] - start


def _draw(packed: bytes, content: bytearray, seed: int) -> None:
    spec, symbols = unpack(packed)
    sites = np.frombuffer(content, np.float64).reshape(-1, 2)
    DRAW_SITES(sites, Context(spec, symbols, stack_cell(np.uint64(seed))))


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

    has_genes = True
    codon = 1  # the number of sites that make one symbol
    has_tail: ClassVar[bool] = False  # a gene ends in places for terminals alone
    is_breadth_first: ClassVar[bool] = False

    # ``read_gene(sites, start, spec, symbols, codes, places)`` writes the coding region of the gene
    # at row `start` in reading order, with the row that each symbol came from. It returns the
    # number of symbols, and of operands that they still lack. `lower_gene` turns them into nodes.
    read_gene: ClassVar[Callable[..., tuple[int, int]]]
    lower_gene: ClassVar[Callable[..., tuple[int, bool]]] = lower_prefix
    # ``draw_sites(genome, context)`` fills in a random chromosome.
    draw_sites: ClassVar[Callable[..., None]]

    @staticmethod
    @inline
    def read_symbol(genome: np.ndarray, row: int, spec: Record) -> int:
        """Return the code of the symbol that starts at `row`, or a negative number for none."""
        return int(genome[row, CODE])

    @staticmethod
    @inline
    def redraw_site(genome: np.ndarray, row: int, context: Context) -> None:
        spec, symbols, stream = context
        in_head = np.uint32(row - spec.header) % np.uint32(spec.gene_sites) < spec.head
        put_symbol(genome, row, draw_symbol(spec, stream, in_head), symbols, stream)

    @staticmethod
    @inline
    def holds_constant(genome: np.ndarray, row: int, context: Context) -> bool:
        return context.symbols[int(genome[row, CODE])].role == EPHEMERAL

    @staticmethod
    @inline
    def redraw_constant(genome: np.ndarray, row: int, context: Context) -> float:
        code = int(genome[row, CODE])
        if code == context.spec.literal:  # which no ephemeral gave
            return genome[row, VALUE]
        return draw_value(context.symbols[code], context.stream)

    @classmethod
    def gene_length(cls, table: SymbolTable, size: int) -> int:
        """Return the number of symbols in a gene, given the size that the user chooses."""
        return size

    @classmethod
    def for_genes(
        cls,
        table: SymbolTable,
        genes: list[Gene],
        *own: Any,
        length: int | None = None,
        linker: Linker = "add",
        repair: str = "pass",
    ) -> Self:
        """Return a layout with room for `genes`. `own` are the fields that a kind adds."""
        length = max(map(len, genes)) if length is None else length
        return chromosome_layout(table, cls, length, len(genes), linker, repair, *own)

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

    @functools.cached_property
    def head(self) -> int:
        """How many of a gene's symbols may be functions."""
        return self.length

    @functools.cached_property
    def n_sites(self) -> int:
        return self.genes * self.length * self.codon

    @property
    def constant_rows(self) -> slice:
        return slice(self.header, self.header + self.genes * self.length * self.codon, self.codon)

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

    def decode(
        self, sites: np.ndarray, lengths: np.ndarray, chosen: np.ndarray, steps: int | None = None
    ) -> Batch:
        n_outputs = self.genes if self.linker < 0 else 1
        batch = empty_batch(self.table, len(chosen), len(chosen) * self._max_nodes, n_outputs)
        self.bind(_decode)(sites, chosen, self.packed, *batch[1:])
        return expand_macros(batch, self._templates) if self.macros else batch

    def are_complete(self, sites: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """Tell for each of the `chosen` whether no gene needs repair."""
        return self.bind(_complete)(sites, chosen, self.packed)

    def coding_rows(self, matrix: np.ndarray, gene: int) -> np.ndarray:
        """Return where each symbol that is read starts, from the start of its gene."""
        return self.bind(_coding)(matrix, gene, self.packed)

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
        return [2 if self.has_codons else self.table.literal + 1]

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

    @functools.cached_property
    def _drawer(self) -> Callable[..., None]:
        return self.bind(_draw)

    def random_data(self, rng: Rng) -> bytes:
        content = bytearray(self.blank)
        self._drawer(self.packed, content, seed_from(rng))
        if self.draws_in_python:
            self.finish_constants(np.frombuffer(content).reshape(-1, 2))
        return bytes(content)

    def encode(self, symbols: Gene) -> np.ndarray:
        """Return the sites that spell (code, value) pairs."""
        return np.array(symbols, np.float64)

    def content_with(self, genes: list[Gene]) -> Content:
        """Return the content with these genes, each filled up with the first terminal."""
        filler = (self.table.n_functions, 0.0)
        symbols: list[tuple[int, float]] = []
        if (needed := max(map(len, genes))) > self.length:
            raise ValueError(f"these symbols need length={needed}, but length={self.length}")
        for gene in genes:
            symbols += [*gene, *[filler] * (self.length - len(gene))]
        matrix = np.frombuffer(self.blank).reshape(-1, 2).copy()
        sites = self.encode(symbols)
        matrix[self.header : self.header + len(sites)] = sites
        return Content(self, matrix.tobytes())


@per_table
def chromosome_layout(
    table: SymbolTable, kind: type[Kind], size: int, genes: int, linker: Linker, *options: Any
) -> Kind:
    """Return the shared layout of a `kind`. The `options` are its fields from `repair` on."""
    length = kind.gene_length(table, size)
    return kind(*linked_table(table, linker, genes), genes, length, *options).interned()
