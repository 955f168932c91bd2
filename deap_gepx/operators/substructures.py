"""Substructures (Li and others, 2005): subexpressions that become symbols of their own.

A library reserves slots in a primitive set, so the table of symbols, and with it every codon, stays
the same while entries come and go. What the slots stand for is part of an individual's frozen
layout. No change to the library can therefore change what an existing individual computes.
"""

import collections
import copy
import itertools
from collections.abc import Iterable, Iterator

from deap import gp

from deap_gepx._checks import whole_number
from deap_gepx.engine.program import split_symbols
from deap_gepx.genomes.chromosome import Chromosome, gene_expressions, write_genes
from deap_gepx.genomes.genome import layout_of, set_layout
from deap_gepx.genomes.items import Item
from deap_gepx.ir import expression
from deap_gepx.ir.expression import HOLE, Expression, Prefix, from_prefix, in_order, to_prefix
from deap_gepx.ir.macros import Macros, is_one_expression
from deap_gepx.primitives.builtins import BUILTINS
from deap_gepx.primitives.pset import table_of
from deap_gepx.primitives.table import EPHEMERAL, SymbolTable

_HOLE = Expression(HOLE)
# Patterns are sought in subexpressions of up to this many symbols.
_MAX_PATTERN = 9


def _expanded(term: Expression, macros: dict[int, Prefix], table: SymbolTable) -> Expression:
    def expand(part: Expression) -> Expression:
        return from_prefix(macros[part.code], table, part.operands) if part.code in macros else part

    return expression.rewritten(term, expand)


def _match(
    template: Prefix, term: Expression, macros: dict[int, Prefix], table: SymbolTable
) -> list[Expression] | None:
    """Return what fills the holes if `term` is an occurrence of `template`."""
    operands, stack = [], [term]
    for code, value in template:
        part = stack.pop()
        if code == HOLE:
            operands.append(part)
            continue
        while part.code in macros:
            part = from_prefix(macros[part.code], table, part.operands)
        if (part.code, part.value or 0.0) != (code, value):
            return None
        stack.extend(reversed(part.operands))
    return operands


def _patterns(term: Expression, max_holes: int) -> Iterator[tuple[Expression, int]]:
    """Yield `term` with up to `max_holes` of its subexpressions cut out, and how many are."""
    choices = [[(_HOLE, 1), *_patterns(operand, max_holes)] for operand in term.operands]
    for chosen in itertools.product(*choices):
        if (holes := sum(count for _, count in chosen)) <= max_holes:
            yield expression.applied(term.code, (part for part, _ in chosen), term.value), holes


def _respell(individual: Chromosome, before: list[Expression], after: list[Expression]) -> bool:
    """Write the genes that differ, if they fit. Each computes the same, so weights stay fresh."""
    breadth_first = layout_of(individual).is_breadth_first
    changed = [k for k, gene in enumerate(after) if to_prefix(gene) != to_prefix(before[k])]
    genes = {k: to_prefix(after[k], breadth_first=breadth_first) for k in changed}
    return write_genes(individual, genes)


class SubstructureLibrary:
    """A bounded set of subexpressions that chromosomes can use as single symbols.

    Make individuals from `pset`, which is the given set with the slots added. Until a slot is
    filled it stands for the constant 1, for its only operand, or for the sum of its two.

    Parameters
    ----------
    pset : PrimitiveSet or deap.gp.PrimitiveSet
    slots : (int, int, int)
        How many entries with no hole, one hole and two holes there is room for.
    max_size : int
        The most symbols that an entry may have once the entries in it are expanded.

    Examples
    --------
    >>> library = gx.SubstructureLibrary(gx.PrimitiveSet(["x"], ["add", "mul"]))
    >>> library.add("mul x add _ 1")
    'S1_0'
    >>> chromosome = gx.PrefixChromosome.from_expression("x*(x*(x + 1) + 1)", library.pset)
    >>> library.compress(chromosome), chromosome[:3], str(chromosome)
    (True, ['S1_0', 'S1_0', 'x'], 'x*(x*(x + 1) + 1)')
    """

    def __init__(
        self,
        pset: gp.PrimitiveSetTyped,
        *,
        slots: tuple[int, int, int] = (2, 2, 2),
        max_size: int = 25,
    ) -> None:
        if len(slots) != 3:
            raise ValueError(f"slots={slots!r} must be three numbers: for no hole, one and two")
        self.max_size = whole_number("max_size", max_size, 2, 1000)
        table_of(pset)
        self.pset = copy.copy(pset)
        for name in ("terminals", "primitives"):
            groups = {kind: list(nodes) for kind, nodes in getattr(pset, name).items()}
            setattr(self.pset, name, collections.defaultdict(list, groups))
        self.pset.context, self.pset.mapping = dict(pset.context), dict(pset.mapping)
        self.pset.arguments = list(pset.arguments)
        names = []
        for holes, count in enumerate(slots):
            for index in range(whole_number("a number of slots", count, 0, 1000)):
                names.append(f"S{holes}_{index}")
                if names[-1] in pset.mapping:
                    raise ValueError(f"the primitive set already has a symbol {names[-1]!r}")
                if holes:
                    function = BUILTINS[("copy", "add")[holes - 1]].function
                    self.pset.addPrimitive(function, holes, names[-1])
                else:
                    self.pset.addTerminal(1.0, names[-1])
        self._table = table_of(self.pset)
        self._slots = [self._table.codes[name] for name in names]
        self._macros: dict[int, Prefix] = {}

    @property
    def macros(self) -> Macros:
        return tuple(sorted(self._macros.items()))

    @macros.setter
    def macros(self, macros: Macros) -> None:
        self._macros = dict(macros)

    @property
    def entries(self) -> dict[str, str]:
        """Each entry's name, and its expanded symbols in prefix order with ``_`` for a hole."""

        def text(code: int, value: float) -> str:
            entry = self._table.entries[code]
            return "_" if code == HOLE else repr(value) if entry.role == EPHEMERAL else entry.name

        symbols = {slot: itertools.starmap(text, template) for slot, template in self.macros}
        return {self._table.entries[slot].name: " ".join(each) for slot, each in symbols.items()}

    def _flattened(self, pattern: Expression) -> Prefix | None:
        """Return a pattern with no slot in it, or None if it uses an empty one or is too large."""
        template = to_prefix(_expanded(pattern, self._macros, self._table))
        usable = len(template) <= self.max_size and not any(c in self._slots for c, _ in template)
        return template if usable else None

    def _free(self, holes: int, taken: Iterable[int]) -> list[int]:
        return [s for s in self._slots if self._table.arities[s] == holes and s not in set(taken)]

    def add(self, symbols: str | Iterable[Item]) -> str:
        """Enter symbols in prefix order, with ``_`` for each hole, and return the entry's name."""
        table = self._table
        pairs = tuple((HOLE, 0.0) if s == "_" else table.lookup(s) for s in split_symbols(symbols))
        if len(pairs) < 2 or not is_one_expression([code for code, _ in pairs], table):
            raise ValueError(f"{symbols!r} is not one complete expression in prefix order")
        holes = sum(code == HOLE for code, _ in pairs)
        template = self._flattened(from_prefix(pairs, table, [_HOLE] * holes))
        if template is None:
            raise ValueError(
                f"{symbols!r} uses an empty slot or expands past max_size={self.max_size}"
            )
        if not (free := self._free(holes, self._macros)):
            raise ValueError(f"no slot for an entry with {holes} holes is free; retire one first")
        self._macros[free[0]] = template
        return table.entries[free[0]].name

    def retire(self, name: str) -> None:
        """Empty a slot. Individuals that use the entry keep it."""
        if self._macros.pop(self._table.codes.get(name, HOLE), None) is None:
            raise ValueError(f"{name!r} is not an entry; the entries are {list(self.entries)}")

    def learn(self, elite: Iterable[Chromosome], *, protected: int = 1) -> str | None:
        """Enter the subexpression that would shorten `elite` most, and return its name.

        It takes the slot that `elite` uses least, and never one that its first `protected` use.
        """
        counts: collections.Counter[Expression] = collections.Counter()
        uses: collections.Counter[int] = collections.Counter()
        needed: set[int] = set()
        for rank, individual in enumerate(elite):
            self.check(individual)
            parts = [part for gene in gene_expressions(individual) for part in in_order(gene)]
            uses.update(part.code for part in parts)
            needed.update(uses if rank < protected else ())
            if layout_of(individual).macros == self.macros:
                small = (part for part in parts if 2 < part.size <= _MAX_PATTERN)
                counts.update(pattern for part in small for pattern, _ in _patterns(part, 2))
        holes = {pattern: to_prefix(pattern).count((HOLE, 0.0)) for pattern in counts}
        worthy = [pattern for pattern in counts if pattern.size - holes[pattern] > 2]
        savings = {p: (counts[p] - 1) * (p.size - 1 - holes[p]) for p in worthy}
        for pattern in sorted(savings, key=savings.__getitem__, reverse=True):
            free = self._free(holes[pattern], needed)
            free.sort(key=lambda slot: (slot in self._macros, uses[slot]))
            template = self._flattened(pattern) if free and savings[pattern] else None
            if template is not None and template not in self._macros.values():
                self._macros[free[0]] = template
                return self._table.entries[free[0]].name
        return None

    def check(self, individual: Chromosome) -> None:
        """Refuse an individual that does not have this library's slots."""
        own = self._table.entries
        entries = layout_of(individual).table.entries if isinstance(individual, Chromosome) else ()
        if [entry[:3] for entry in entries[: len(own)]] != [entry[:3] for entry in own]:
            raise ValueError("a library works on chromosomes that were made from its own pset")
        if not layout_of(individual).has_one_menu:
            raise ValueError("substructures do not work with types, cells or inputs for each gene")

    def adopt(self, individual: Chromosome) -> bool:
        """Let an individual use the present entries, if that can leave its outputs as they are.

        Entries that it uses and the library has since changed are expanded. If there is no room
        for that, it is left alone and False is returned.
        """
        self.check(individual)
        layout, before = layout_of(individual), gene_expressions(individual)
        old = dict(layout.macros)
        changed = {slot for slot in self._slots if old.get(slot) != self._macros.get(slot)}
        gone = {slot: old[slot] for slot in changed & old.keys()}
        after = [_expanded(gene, gone, layout.table) for gene in before]
        still_used = any(part.code in changed for gene in after for part in in_order(gene))
        if still_used or not _respell(individual, before, after):
            return False
        set_layout(individual, layout.with_macros(self.macros))
        return True

    def compress(self, individual: Chromosome) -> bool:
        """Adopt an individual and replace occurrences of entries by their symbols, in place.

        Return whether any was replaced.
        """
        if not self.adopt(individual):
            return False
        table = layout_of(individual).table
        longest_first = sorted(self.macros, key=lambda macro: -len(macro[1]))

        def shorten(part: Expression) -> Expression:
            for slot, template in longest_first:
                operands = _match(template, part, self._macros, table)
                if operands is not None and expression.applied(slot, operands).size < part.size:
                    return expression.applied(slot, operands)
            return part

        before = gene_expressions(individual)
        after = [expression.rewritten(gene, shorten) for gene in before]
        is_shorter = [*map(to_prefix, after)] != [*map(to_prefix, before)]
        return is_shorter and _respell(individual, before, after)

    def expand(self, individual: Chromosome) -> bool:
        """Write out the entries that an individual uses, in place. Return whether they fitted."""
        self.check(individual)
        layout, before = layout_of(individual), gene_expressions(individual)
        after = [_expanded(gene, dict(layout.macros), layout.table) for gene in before]
        return _respell(individual, before, after)
