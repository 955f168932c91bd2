"""Which symbols may stand where in a chromosome.

A place has a menu, which follows from its gene and from the type that is needed there. Whatever a
site holds is read as a choice from that menu. So no operator can leave a gene ill typed, or with
an input that is not its own.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deap_gepx._jit.intrinsics import pointer_to, words_of
from deap_gepx._jit.policy import Pointer, Record, inline
from deap_gepx.primitives.table import GENE, SymbolTable, per_table
from deap_gepx.primitives.types import FLOAT, Types

# What a site reads as if it is skipped, and how a symbol is spelled that is not on the menu.
NOTHING = -1


class Menu(NamedTuple):
    functions: list[int]
    inputs: list[int]
    constants: list[int]
    # The size of the smallest expression here, and its root.
    least: int
    filler: int
    takes_literal: bool

    @property
    def terminals(self) -> list[int]:
        return self.inputs + self.constants

    def allows(self, code: int, literal: int) -> bool:
        return self.takes_literal if code == literal else code in self.functions + self.terminals


class Menus(NamedTuple):
    """Each gene has a run of menus: one for each type, and in a typed set one of all symbols."""

    each: list[Menu]
    first_of_gene: list[int]
    types: Types

    @property
    def codon_bits(self) -> int:
        needed = [m for k, m in enumerate(self.each) if k % self.run < len(self.types.names)]
        return 1 + (max(max(len(m.functions), len(m.terminals)) for m in needed) - 1).bit_length()

    @property
    def run(self) -> int:
        return len(self.types.names) + (self.types is not _UNTYPED)

    def operand_types(self, code: int, table: SymbolTable) -> Sequence[int]:
        is_own = table.types is not None and code < table.literal
        return self.types.signatures[code][1:] if is_own else [0] * table.arities[code]


_UNTYPED = Types(("number",), (FLOAT,), ((0,),), ())


def _run_of_menus(table: SymbolTable, inputs: list[int], is_cell: bool, name: str) -> list[Menu]:
    types, functions = table.types or _UNTYPED, range(table.n_functions)
    known = types.signatures or [(0,) * (1 + arity) for arity in table.arities]
    results = [*(each[0] for each in known[: table.literal]), *[0] * len(table.entries)]
    constants = range(table.n_functions + len(table.inputs), table.literal)
    drawn = {results[code] for code in table.ephemerals}
    if len(drawn) > 1:
        raise ValueError(
            "a chromosome keeps one constant at each place, so its ephemerals must be of one type, "
            f"not {sorted(types.names[k] for k in drawn)}: add the others' values with addTerminal"
        )
    offers = []
    for accepted in types.subtypes:
        own = [[c for c in codes if results[c] in accepted] for codes in (functions, inputs)]
        has_constants = not (is_cell and own[1])
        offers.append([*own, [c for c in constants if has_constants and results[c] in accepted]])
    smallest = [(1, (a + b)[0]) if a + b else (math.inf, NOTHING) for _, a, b in offers]
    for _ in offers:
        for k, (own_functions, _, _) in enumerate(offers):
            sizes = [(1 + sum(smallest[t][0] for t in known[f][1:]), f) for f in own_functions]
            smallest[k] = min([smallest[k], *sizes])
    needed = [0]
    for k in needed:
        if smallest[k][1] == NOTHING:
            raise ValueError(
                f"{name} cannot end an expression of the type {types.names[k]}: it needs an input "
                "or a terminal of that type, or a function of other types that returns it"
            )
        needed += sorted({t for f in offers[k][0] for t in known[f][1:]} - set(needed))
    menus = []
    for k, (offer, (least, filler)) in enumerate(zip(offers, smallest)):
        takes_literal = bool(drawn & set(types.subtypes[k])) or types.kinds[k] == FLOAT
        least = int(least) if k in needed else 0
        menus.append(Menu(*offer, least, filler, takes_literal and not is_cell))  # type: ignore[call-arg, arg-type]
    everything = Menu(list(functions), inputs, [] if is_cell else list(constants), 0, 0, False)
    return menus + [everything] * (table.types is not None)


@per_table
def menus_of(
    table: SymbolTable, genes: int, inputs: tuple[tuple[str, ...], ...], cells: int
) -> Menus:
    """`inputs` has the names that each gene may use, or is empty if all may use all."""
    if inputs and len(inputs) != genes:
        raise ValueError(f"inputs= must have one list for each of the {genes} genes: {inputs}")
    codes = {name: table.n_functions + k for k, name in enumerate(table.inputs)}
    if unknown := [name for own in inputs for name in own if name not in codes]:
        raise ValueError(f"inputs= has {unknown[0]!r}, which is not one of {list(codes)}")
    each, firsts = list[Menu](), dict[tuple[str, ...], int]()
    for number, own in enumerate(inputs or [table.inputs]):
        if own not in firsts:
            firsts[own], name = len(each), f"gene {number + 1}" if inputs else "the primitive set"
            each += _run_of_menus(table, [codes[n] for n in own], False, name)
    first_of_gene = [firsts[own] for own in inputs] or [0] * genes
    if cells:
        references = [code for code, entry in enumerate(table.entries) if entry.role == GENE]
        if references != list(range(table.literal + 1, table.literal + 1 + genes)):
            raise ValueError(f"the symbol table does not name {genes} genes")
        first_of_gene += [len(each)] * cells
        each += _run_of_menus(table, references, True, "a cell")
    return Menus(each, first_of_gene, table.types or _UNTYPED)


def _choice(code: int, menu: Menu, table: SymbolTable) -> int:
    """Return what a symbol that is not on the menu reads as: one that is, of the nearest sort."""
    is_constant = table.n_functions + len(table.inputs) <= code <= table.literal
    sorts = [menu.functions] * (code < table.n_functions) + [menu.constants] * is_constant
    options = next(filter(None, [*sorts, menu.inputs, menu.constants, [menu.filler]]))
    return options[code % len(options)]


def symbol_reading(menu: Menu, table: SymbolTable) -> list[int]:
    """Return what each stored code reads as."""
    allowed = {*menu.functions, *menu.terminals, *[table.literal] * menu.takes_literal}
    allowed.update(code for code in table.records if code > table.literal)
    codes = range(len(table.entries))
    return [code if code in allowed else _choice(code, menu, table) for code in codes]


def codon_reading(menu: Menu, bits: int, drops: bool) -> list[int]:
    """Return what each codon reads as. Where one sort of symbol is lacking, the other serves."""
    halves = menu.functions or menu.terminals, menu.terminals or menu.functions
    return [
        NOTHING if not half or (drops and index >= len(half)) else half[index % len(half)]
        for half in halves
        for index in range(1 << bits - 1)
    ]


def packed_menus(
    menus: Menus, readings: list[list[int]], table: SymbolTable, has_codons: bool
) -> dict[str, np.ndarray]:
    """Return the tables that the functions below read."""
    spellings = np.full((len(readings), len(table.entries)), NOTHING)
    for spelling, reading in zip(spellings, readings):
        for stored, code in reversed(list(enumerate(reading))):
            if code != NOTHING and (has_codons or code == stored):
                spelling[code] = stored
    choices, heads = list[int](), []
    for menu in menus.each:
        heads.append([len(choices), *map(len, menu[:3]), menu.least, menu.filler])  # type: ignore[arg-type]
        choices += menu.functions + menu.terminals
    operands = np.zeros((len(table.entries), table.max_arity), int)
    for code in range(table.n_functions):
        operands[code, : table.arities[code]] = menus.operand_types(code, table)
    parts = heads, choices, readings, spellings, operands
    names = "menus_at", "choices_at", "readings_at", "spellings_at", "operands_at"
    return {name: np.array(part).ravel() for name, part in zip(names, parts)}


class Offer(NamedTuple):
    """A `Menu` as kernels see it. `choices` are its functions, inputs and constants in turn."""

    choices: Pointer
    n_functions: int
    n_inputs: int
    n_constants: int
    least: int
    filler: int


@inline
def offer_of(spec: Record, menu: int) -> Offer:
    own = words_of(spec, spec.menus_at + 6 * menu)
    return Offer(words_of(spec, spec.choices_at + own[0]), own[1], own[2], own[3], own[4], own[5])


@inline
def reading_of(spec: Record, menu: int) -> Pointer:
    return words_of(spec, spec.readings_at + menu * spec.n_stored)


@inline
def spelling_of(spec: Record, menu: int, code: int) -> int:
    return words_of(spec, spec.spellings_at + menu * spec.n_symbols)[code]


@inline
def operand_types(spec: Record, code: int) -> Pointer:
    return pointer_to(words_of(spec, spec.operands_at), code * spec.max_arity)


@inline
def push_operands(stack: np.ndarray, depth: int, code: int, arity: int, spec: Record) -> None:
    """Put the types of a function's operands above `depth`, with the first on top."""
    types = operand_types(spec, code)
    for k in range(arity):
        stack[depth + k] = types[arity - 1 - k]
