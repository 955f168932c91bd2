"""The picture of a chromosome."""

import math

from deap_gepx.export.labels import COLOURS, MEANINGS, Cell, cells_of
from deap_gepx.export.plot.canvas import INK, Axes, Diagram, refuse_over
from deap_gepx.genomes.chromosome import Chromosome
from deap_gepx.genomes.genome import layout_of

_MAX_DRAWN = 600
_LINE_WIDTH, _MARGIN, _SMALL = 140, 7.5, 0.8


def _draw_cell(diagram: Diagram, cell: Cell, x: float, y: float, width: float) -> None:
    colour = "#808080" if cell.region == "silent" else INK
    diagram.box(x, y, width, 5.5 if cell.bits else 3.5, COLOURS[cell.region])
    if cell.bits:
        diagram.text(x + width / 2, y + 1.5, cell.bits, _SMALL, color=colour)
    diagram.text(x + width / 2, y + (3.75 if cell.bits else 1.75), cell.label, color=colour)


def _draw_part(diagram: Diagram, name: str, left: float, right: float, y: float) -> None:
    if right > left:
        diagram.line([left + 0.4, right - 0.4], [y + 0.4] * 2, INK)
        diagram.text((left + right) / 2, y + 1.5, name, _SMALL)


def chromosome(individual: Chromosome, *, ax: Axes | None = None) -> Axes:
    """Draw each gene and each cell as a row of symbols, and return the axes.

    Colours tell coding symbols from silent ones, from functions that lack operands and are
    repaired, and from dropped codons. A binary chromosome shows its bits, and a Karva chromosome
    its heads and tails. The limit is 600 symbols.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["a", "b"], ["add", "sub", "mul"])
    >>> ax = gx.plot.chromosome(gx.BinaryChromosome.from_bits("010 100 101", pset))
    >>> [text.get_text() for text in ax.texts][:3]
    ['gene 1', '010', 'mul']
    """
    if not isinstance(individual, Chromosome):
        raise TypeError(
            f"a {type(individual).__name__} is not a chromosome; use plot.tree or plot.dataflow, "
            "or BinaryChromosome.from_bits for plain bits"
        )
    layout, extra = layout_of(individual), getattr(individual, "extra", [])
    n_symbols = layout.n_symbols + len(extra) // layout.codon
    refuse_over(_MAX_DRAWN, n_symbols, "symbols")
    name = "G{}" if layout.cells else "gene {}"
    names = [name.format(k + 1) for k in range(layout.genes)]
    names += [f"cell {k + 1}" for k in range(layout.cells)]
    rows, heads = dict(zip(names, cells_of(individual))), dict(zip(names, layout.heads))
    if bits := "".join(map(str, extra)):
        starts = range(0, len(bits), layout.codon)
        rows["extra"] = [Cell(bits[at : at + layout.codon], "", "silent") for at in starts]
    cells = [cell for row in rows.values() for cell in row]
    width = 1.5 + max(max(len(cell.label), _SMALL * len(cell.bits), 3) for cell in cells)
    longest = max(map(len, rows.values()))
    per_line = math.ceil(longest / math.ceil(longest * width / _LINE_WIDTH))
    lines = [(name, at) for name, row in rows.items() for at in range(0, len(row), per_line)]
    pitch = 6.5 if layout.has_tail or cells[0].bits else 4.5
    key = [region for region in COLOURS if any(cell.region == region for cell in cells)]
    key_widths = [5 + _SMALL * len(MEANINGS[region]) for region in key]
    diagram = Diagram(ax, _MARGIN + max(per_line * width, sum(key_widths)), len(lines) * pitch + 3)

    for number, (name, start) in enumerate(lines):
        y, shown = number * pitch, rows[name][start : start + per_line]
        if not start:
            diagram.text(0, y + (2.75 if shown[0].bits else 1.75), name, 0.9, ha="left")
        for place, cell in enumerate(shown):
            _draw_cell(diagram, cell, _MARGIN + place * width, y, width)
        if layout.has_tail:
            border = _MARGIN + min(max(heads[name] - start, 0), len(shown)) * width
            _draw_part(diagram, "head", _MARGIN, border, y + 3.5)
            _draw_part(diagram, "tail", border, _MARGIN + len(shown) * width, y + 3.5)
    x, y = _MARGIN, len(lines) * pitch + 0.5
    for region, room in zip(key, key_widths):
        diagram.box(x, y, 2, 2, COLOURS[region])
        diagram.text(x + 2.5, y + 1, MEANINGS[region], _SMALL, ha="left")
        x += room
    return diagram.ax
