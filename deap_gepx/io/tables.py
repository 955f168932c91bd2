"""Symbol tables and layouts as JSON. Users' functions are saved by name, never as code."""

import dataclasses

from deap_gepx._checks import is_number
from deap_gepx.genomes.layout import KINDS, Layout
from deap_gepx.io.values import Json, decode, encode
from deap_gepx.primitives import table as symbol_tables
from deap_gepx.primitives.builtins import BUILTINS, arity_of
from deap_gepx.primitives.table import (
    EPHEMERAL,
    FIXED,
    FUNCTION,
    GENE,
    INPUT,
    Entry,
    SymbolTable,
    Uniform,
)
from deap_gepx.primitives.types import Types

ROLES = {FUNCTION: "function", INPUT: "input", FIXED: "fixed", EPHEMERAL: "constant", GENE: "gene"}


class Refusal(ValueError):
    """A file is sound, but cannot be used as asked."""


def _describe_entry(table: SymbolTable, code: int) -> dict[str, Json]:
    entry = table.entries[code]
    described: dict[str, Json] = {"name": entry.name, "role": ROLES[entry.role]}
    if entry.role == FUNCTION:
        described.update(arity=entry.arity, builtin=table.records[code].builtin)
    elif isinstance(entry.value, Uniform):
        described["range"] = list(dataclasses.astuple(entry.value))
    elif is_number(entry.value):
        described["value"] = encode(entry.value)
    return described


def describe_table(table: SymbolTable) -> dict[str, Json]:
    symbols = [_describe_entry(table, code) for code in range(len(table.entries))]
    described = {"symbols": symbols, "literal": table.literal, "typed": table.has_objects}
    return described | ({"types": encode(tuple(table.types))} if table.types else {})


def _read_entry(described: dict[str, Json], is_literal: bool, known: SymbolTable | None) -> Entry:
    name, role = described["name"], {word: role for role, word in ROLES.items()}[described["role"]]
    if not isinstance(name, str):
        raise ValueError(f"the name {name!r} is not text")
    if role in (INPUT, GENE) or is_literal:
        return Entry(name, role)
    for code, entry in enumerate(known.entries if known else ()):
        if known and code != known.literal and _describe_entry(known, code) == described:
            return entry
    if role == FUNCTION and described["builtin"] is not None:
        record = BUILTINS[described["builtin"]]
        return Entry(name, role, arity_of(record), record.function)
    if role == EPHEMERAL and "range" in described:
        low, high, whole = described["range"]
        return Entry(name, role, 0, Uniform(float(low), float(high), bool(whole)))
    if role == FIXED and "value" in described and is_number(decode(described["value"])):
        return Entry(name, role, 0, decode(described["value"]))
    raise Refusal(f"it uses your own {ROLES[role]} {name!r}: pass a pset= that has it")


def read_table(described: dict[str, Json], known: SymbolTable | None) -> SymbolTable:
    """Rebuild a table, taking from `known` the symbols that it has too."""
    literal, symbols = described["literal"], described["symbols"]
    entries = tuple(_read_entry(each, code == literal, known) for code, each in enumerate(symbols))
    roles = [entry.role for entry in entries]
    in_order = roles[: literal + 1] == sorted(roles[: literal + 1])
    is_added = set(roles[literal + 1 :]) <= {FUNCTION, GENE} and GENE not in roles[:literal]
    if literal < 0 or roles[literal] != EPHEMERAL or not in_order or not is_added:
        raise ValueError("its symbols are out of order")
    types = Types(*decode(described["types"])) if "types" in described else None
    if types is not None:
        types.check([entry.arity for entry in entries[:literal]])
    n_functions = roles[:literal].count(FUNCTION)
    shape = n_functions, literal - n_functions, bool(described["typed"]), types
    return symbol_tables.symbol_table(entries, *shape)


def describe_layout(layout: Layout) -> dict[str, Json]:
    """Describe a layout, apart from its table."""
    fields = {name: value for name, value in layout.fields().items() if name != "table"}
    return {"kind": layout.name, **{name: encode(value) for name, value in fields.items()}}


def read_layout(described: dict[str, Json], tables: list[SymbolTable]) -> Layout:
    table = tables[described["table"]]
    options = {name: decode(described[name]) for name in described if name not in ("kind", "table")}
    return KINDS[described["kind"]](table, **options).interned()
