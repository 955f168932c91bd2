"""Names and numbers as short text, and what becomes of each symbol of a chromosome."""

from typing import Any, NamedTuple

from deap_gepx._checks import is_number
from deap_gepx.genomes.chromosome import Chromosome
from deap_gepx.genomes.genome import layout_of
from deap_gepx.genomes.items import Item

COLOURS = {
    "function": "#9ecae9",
    "terminal": "#c3e6b8",
    "repaired": "#fdbe7d",
    "dropped": "#e3d3ec",
    "silent": "#ededed",
}
MEANINGS = {
    "function": "coding function",
    "terminal": "coding terminal",
    "repaired": "repaired",
    "dropped": "dropped codon",
    "silent": "silent",
}


def printable(text: str) -> str:
    """Spell out line breaks and other characters that have no glyph."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def label_of(symbol: Any, longest: int = 24) -> str:
    """Return a name cut to `longest` characters, or a number rounded to four digits."""
    text = f"{float(symbol):.4g}" if is_number(symbol) else printable(str(symbol)[: longest + 1])
    return text if len(text) <= longest else text[: longest - 1] + "…"


class Cell(NamedTuple):
    label: str
    bits: str
    region: str


def _regions(symbols: list[Item], coding: list[int], is_padded: bool) -> list[str]:
    regions = ["dropped" if symbol is None else "silent" for symbol in symbols]
    # Read backwards, a function that finds too few operands is one that needs repair.
    n_operands = 0
    for position in reversed(coding):
        arity = symbols[position].arity
        if arity <= n_operands:
            regions[position] = "function" if arity else "terminal"
            n_operands += 1 - arity
        else:
            regions[position] = "repaired"
            n_operands = 1 if is_padded else min(n_operands, 1)
    return regions


def cells_of(chromosome: Chromosome) -> list[list[Cell]]:
    """Return one row per gene, with one cell per symbol."""
    layout, rows = layout_of(chromosome), []
    bits = "".join(map(str, chromosome)) if layout.has_codons else ""
    codons = (bits[at : at + layout.codon] for at in range(0, len(chromosome), layout.codon))
    is_padded = layout.repair == "pad" or layout.table.types is not None
    for gene, symbols in enumerate(chromosome.genes):
        regions = _regions(symbols, chromosome.coding_region(gene), is_padded)
        labels = ["–" if symbol is None else label_of(symbol) for symbol in symbols]
        rows.append([Cell(label, next(codons), region) for label, region in zip(labels, regions)])
    return rows
