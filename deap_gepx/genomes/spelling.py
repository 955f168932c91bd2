"""Store symbols that were given in Python, so that a chromosome reads them as they were meant."""

import numpy as np

from deap_gepx._checks import is_number
from deap_gepx.genomes.chromosome_layout import ChromosomeLayout, Gene
from deap_gepx.genomes.genome import Content
from deap_gepx.genomes.layout import CODE, VALUE
from deap_gepx.genomes.menus import Menu
from deap_gepx.primitives.table import EPHEMERAL, FIXED, SymbolTable

Symbol = tuple[int, float]


def _on_menu(symbol: Symbol, menu: Menu, table: SymbolTable) -> Symbol | None:
    """Return a symbol as it is on a menu. A number may be there as another constant."""
    (code, value), entry = symbol, table.entries[symbol[0]]
    if menu.allows(code, table.literal):
        return symbol
    if entry.role not in (FIXED, EPHEMERAL):
        return None
    value = value if entry.role == EPHEMERAL else entry.value
    for own in menu.constants:
        if table.entries[own].value == value:
            return own, 0.0
    drawn = [own for own in (*table.ephemerals, table.literal) if menu.allows(own, table.literal)]
    return (drawn[0], value) if drawn and is_number(value) else None


def _stored(layout: ChromosomeLayout, number: int, gene: Gene, count: int) -> list[Symbol]:
    """Return what the first `count` places hold. A constant is NaN where none is given."""
    table, menus, first = layout.table, layout.menus, layout.menus.first_of_gene[number]
    # A silent symbol is of no type in particular.
    stored, needed, silent = [], [0], 0 if layout.has_codons else menus.run - 1
    for position in range(count):
        kind, is_read = (needed.pop(), True) if needed else (silent, False)
        menu, reading = menus.each[first + kind], layout.readings[first + kind]
        filler = (menu.terminals or menu.functions)[0], 0.0
        symbol = _on_menu(gene[position], menu, table) if position < len(gene) else filler
        if symbol is None and is_read:
            entry = table.entries[gene[position][0]]
            name = gene[position][1] if entry.role == EPHEMERAL else entry.name
            what = f"a {menus.types.names[kind]}" if table.types else "one of its own terminals"
            raise ValueError(
                f"{name!r} cannot be symbol {position + 1} of gene {number + 1}, "
                f"which must be {what}"
            )
        code, value = symbol or filler
        if code not in reading:
            raise ValueError(
                f"no codon spells {value}: list it among the primitive set's constants, or give "
                "the set an ephemeral"
            )
        needed += reversed(menus.operand_types(code, table)) if is_read else ()
        is_given = table.entries[code].role == EPHEMERAL and symbol is not filler
        stored.append(
            (reading.index(code) if layout.has_codons else code, value if is_given else np.nan)
        )
    return stored


def spell(
    layout: ChromosomeLayout, matrix: np.ndarray, number: int, gene: Gene, count: int
) -> None:
    """Write the first `count` places of a gene, with its first terminal where symbols run out."""
    codes, values = map(np.array, zip(*_stored(layout, number, gene, count)))
    start = layout.header + layout.gene_starts[number] * layout.codon
    rows = slice(start, start + count * layout.codon)
    bits = codes[:, None] >> np.arange(layout.codon)[::-1]
    matrix[rows, CODE] = (bits & 1 if layout.has_codons else bits).ravel()
    given = values.repeat(layout.codon)
    matrix[rows, VALUE] = np.where(np.isnan(given), layout.standard[rows, VALUE], given)


def content_with(layout: ChromosomeLayout, genes: list[Gene]) -> Content:
    matrix = layout.standard.copy()
    for number, gene in enumerate(genes):
        spell(layout, matrix, number, gene, layout.gene_lengths[number])
    return Content(layout, matrix.tobytes())
