"""Substructures (Li and others, 2005): subexpressions that become symbols of their own.

A library reserves slots in a primitive set, so the table of symbols, and with it every codon, stays
the same while entries come and go. What the slots stand for is part of an individual's frozen
layout. No change to the library can therefore change what an existing individual computes.
"""

import collections
import copy
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from deap_gepx._checks import whole_number
from deap_gepx.engine.program import split_symbols
from deap_gepx.genomes.chromosome import Chromosome
from deap_gepx.genomes.layout import KARVA, UNLINKED
from deap_gepx.ir.macros import HOLE, Macros, Template, is_one_expression
from deap_gepx.ir.parser import Term, in_order
from deap_gepx.primitives.builtins import BUILTINS
from deap_gepx.primitives.pset import table_of
from deap_gepx.primitives.table import CONSTANT, SymbolTable

_HOLE = Term(HOLE)
# Patterns are sought in subexpressions of up to this many symbols.
_MAX_PATTERN = 9


def _node(code: int, operands: Iterable[Term] = (), value: float | None = None) -> Term:
    operands = tuple(operands)
    return Term(code, operands, value, 1 + sum(operand.size for operand in operands))


def template_of(term: Term) -> Template:
    return tuple((part.code, part.value or 0.0) for part in in_order(term))


def _filled(template: Template, operands: Iterable[Term], table: SymbolTable) -> Term:
    holes, stack = list(operands), []
    for code, value in reversed(template):
        if code == HOLE:
            stack.append(holes.pop())
        else:
            constant = value if table.entries[code].role == CONSTANT else None
            stack.append(_node(code, [stack.pop() for _ in range(table.arities[code])], constant))
    return stack[0]


def _rewritten(term: Term, rewrite: Any) -> Term:
    """Apply `rewrite` to every subexpression, innermost first."""
    stack: list[Term] = []
    for part in reversed(in_order(term)):
        stack.append(rewrite(_node(part.code, [stack.pop() for _ in part.operands], part.value)))
    return stack[0]


def _expanded(term: Term, macros: dict[int, Template], table: SymbolTable) -> Term:
    def expand(part: Term) -> Term:
        return _filled(macros[part.code], part.operands, table) if part.code in macros else part

    return _rewritten(term, expand)


def _match(
    template: Template, term: Term, macros: dict[int, Template], table: SymbolTable
) -> list[Term] | None:
    """Return what fills the holes if `term` is an occurrence of `template`."""
    operands, stack = [], [term]
    for code, value in template:
        part = stack.pop()
        if code == HOLE:
            operands.append(part)
            continue
        while part.code in macros:
            part = _filled(macros[part.code], part.operands, table)
        if (part.code, part.value or 0.0) != (code, value):
            return None
        stack.extend(reversed(part.operands))
    return operands


def _patterns(term: Term, max_holes: int) -> Iterator[tuple[Term, int]]:
    """Yield `term` with up to `max_holes` of its subexpressions cut out, and how many are."""
    choices = [[(_HOLE, 1), *_patterns(operand, max_holes)] for operand in term.operands]
    for chosen in itertools.product(*choices):
        if (holes := sum(count for _, count in chosen)) <= max_holes:
            yield _node(term.code, (part for part, _ in chosen), term.value), holes


def gene_terms(individual: Any) -> list[Term]:
    """Return each gene as it is read and repaired, with its slots left as symbols."""
    layout = dataclasses.replace(individual._layout, macros=(), linker=UNLINKED).interned()
    batch = layout.decode(individual._sites[None].copy(), np.empty(0), np.zeros(1, np.int64))
    terms: list[Term] = []
    for (code, *operands), value in zip(batch.nodes[: batch.starts[1]].tolist(), batch.values):
        constant = float(value) if layout.table.entries[code].role == CONSTANT else None
        terms.append(
            _node(code, (terms[k] for k in operands[: layout.table.arities[code]]), constant)
        )
    return [terms[root] for root in batch.outputs[0]]


def _respell(individual: Any, before: list[Term], after: list[Term]) -> bool:
    """Write the genes that differ over the start of the old ones, unless one does not fit."""
    layout, matrix = individual._layout, individual._matrix.copy()
    for gene, (old, new) in enumerate(zip(before, after)):
        parts = in_order(new, breadth_first=layout.kind == KARVA)
        if template_of(old) == template_of(new):
            continue
        if len(parts) > layout.length or any(part.operands for part in parts[layout.head :]):
            return False
        try:
            sites = layout.encode([(part.code, part.value or 0.0) for part in parts])
        except ValueError:  # a constant that no codon spells
            return False
        start, count = (
            layout.header + gene * layout.length * layout.codon,
            len(parts) * layout.codon,
        )
        matrix[start : start + count] = sites[:count]
    individual._data = matrix.tobytes()  # each gene computes the same, so linear weights stay fresh
    return True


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
        self, pset: Any, *, slots: tuple[int, int, int] = (2, 2, 2), max_size: int = 25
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
                    self.pset.addPrimitive(
                        BUILTINS[("copy", "add")[holes - 1]].function, holes, names[-1]
                    )
                else:
                    self.pset.addTerminal(1.0, names[-1])
        self._table = table_of(self.pset)
        self._slots = [self._table.codes[name] for name in names]
        self._macros: dict[int, Template] = {}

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
            return "_" if code == HOLE else repr(value) if entry.role == CONSTANT else entry.name

        names = self._table.entries
        return {
            names[slot].name: " ".join(itertools.starmap(text, each)) for slot, each in self.macros
        }

    def _flattened(self, pattern: Term) -> Template | None:
        """Return a pattern with no slot in it, or None if it uses an empty one or is too large."""
        template = template_of(_expanded(pattern, self._macros, self._table))
        usable = len(template) <= self.max_size and not any(c in self._slots for c, _ in template)
        return template if usable else None

    def _free(self, holes: int, taken: Iterable[int]) -> list[int]:
        return [s for s in self._slots if self._table.arities[s] == holes and s not in set(taken)]

    def add(self, symbols: str | Iterable[Any]) -> str:
        """Enter symbols in prefix order, with ``_`` for each hole, and return the entry's name."""
        table = self._table
        pairs = tuple((HOLE, 0.0) if s == "_" else table.lookup(s) for s in split_symbols(symbols))
        if len(pairs) < 2 or not is_one_expression([code for code, _ in pairs], table):
            raise ValueError(f"{symbols!r} is not one complete expression in prefix order")
        holes = sum(code == HOLE for code, _ in pairs)
        template = self._flattened(_filled(pairs, [_HOLE] * holes, table))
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

    def learn(self, elite: Iterable[Any], *, protected: int = 1) -> str | None:
        """Enter the subexpression that would shorten `elite` most, and return its name.

        It takes the slot that `elite` uses least, and never one that its first `protected` use.
        """
        counts: collections.Counter[Term] = collections.Counter()
        uses: collections.Counter[int] = collections.Counter()
        needed: set[int] = set()
        for rank, individual in enumerate(elite):
            self.check(individual)
            parts = [part for gene in gene_terms(individual) for part in in_order(gene)]
            uses.update(part.code for part in parts)
            needed.update(uses if rank < protected else ())
            if individual._layout.macros == self.macros:
                counts.update(
                    p
                    for part in parts
                    if 2 < part.size <= _MAX_PATTERN
                    for p, _ in _patterns(part, 2)
                )
        holes = {pattern: template_of(pattern).count((HOLE, 0.0)) for pattern in counts}
        savings = {
            p: (count - 1) * (p.size - 1 - holes[p])
            for p, count in counts.items()
            if p.size - holes[p] > 2
        }
        for pattern in sorted(savings, key=savings.__getitem__, reverse=True):
            free = sorted(
                self._free(holes[pattern], needed), key=lambda s: (s in self._macros, uses[s])
            )
            template = self._flattened(pattern) if free and savings[pattern] else None
            if template is not None and template not in self._macros.values():
                self._macros[free[0]] = template
                return self._table.entries[free[0]].name
        return None

    def check(self, individual: Any) -> None:
        """Refuse an individual that does not have this library's slots."""
        own = self._table.entries
        entries = individual._layout.table.entries if isinstance(individual, Chromosome) else ()
        if [entry[:3] for entry in entries[: len(own)]] != [entry[:3] for entry in own]:
            raise ValueError("a library works on chromosomes that were made from its own pset")

    def adopt(self, individual: Any) -> bool:
        """Let an individual use the present entries, if that can leave its outputs as they are.

        Entries that it uses and the library has since changed are expanded. If there is no room
        for that, it is left alone and False is returned.
        """
        self.check(individual)
        old, table, before = (
            dict(individual._layout.macros),
            individual._layout.table,
            gene_terms(individual),
        )
        changed = {slot for slot in self._slots if old.get(slot) != self._macros.get(slot)}
        gone = {slot: old[slot] for slot in changed & old.keys()}
        after = [_expanded(gene, gone, table) for gene in before]
        still_used = any(part.code in changed for gene in after for part in in_order(gene))
        if still_used or not _respell(individual, before, after):
            return False
        individual._layout = individual._layout.with_macros(self.macros)
        return True

    def compress(self, individual: Any) -> bool:
        """Adopt an individual and replace occurrences of entries by their symbols, in place.

        Return whether any was replaced.
        """
        if not self.adopt(individual):
            return False
        table, longest_first = (
            individual._layout.table,
            sorted(self.macros, key=lambda m: -len(m[1])),
        )

        def shorten(part: Term) -> Term:
            for slot, template in longest_first:
                operands = _match(template, part, self._macros, table)
                if operands is not None and _node(slot, operands).size < part.size:
                    return _node(slot, operands)
            return part

        before = gene_terms(individual)
        after = [_rewritten(gene, shorten) for gene in before]
        return list(map(template_of, after)) != list(map(template_of, before)) and _respell(
            individual, before, after
        )

    def expand(self, individual: Any) -> bool:
        """Write out the entries that an individual uses, in place. Return whether they fitted."""
        self.check(individual)
        layout, before = individual._layout, gene_terms(individual)
        return _respell(
            individual, before, [_expanded(g, dict(layout.macros), layout.table) for g in before]
        )
