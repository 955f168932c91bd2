"""A chromosome's symbols as Python sees them: names and numbers that know their table."""

from collections.abc import Iterable
from typing import Any

from deap_gepx._checks import is_number
from deap_gepx.primitives.table import EPHEMERAL, FIXED, SymbolTable, per_table


class _Item:
    arity = code = 0
    table: SymbolTable | None = None


class Symbol(_Item, str):
    """The name of a function or a terminal, with its `arity`."""


class Constant(_Item, float):
    """A number in a chromosome."""


# What indexing a chromosome gives or takes: a symbol, a number or a bit.
Item = Any


@per_table
def _items_of(table: SymbolTable) -> list[Item]:
    items: list[Item] = []
    for code, entry in enumerate(table.entries):
        unnamed = entry.role == FIXED and is_number(entry.value) and entry.name == str(entry.value)
        item = Constant(entry.value) if unnamed else Symbol(entry.name)
        item.arity, item.table, item.code = entry.arity, table, code
        items.append(None if entry.role == EPHEMERAL else item)
    return items


def symbol_items(table: SymbolTable, codes: Iterable[float], values: Iterable[float]) -> list[Item]:
    """Return names and numbers that remember their table, so that a mix of tables is noticed."""
    known, items = _items_of(table), []
    for code, value in zip(map(int, codes), values):
        item = known[code]
        if item is None:
            item = Constant(value)
            item.table, item.code = table, code
        items.append(item)
    return items


def code_of(item: Item, table: SymbolTable) -> tuple[int, float]:
    if getattr(item, "table", None) is table:
        return item.code, float(item) if table.entries[item.code].role == EPHEMERAL else 0.0
    return table.lookup(item)
