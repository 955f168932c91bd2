"""HTML for notebooks. It uses no sympy, so its cost is bounded by the size of what it shows."""

import functools
import html
from collections.abc import Callable
from typing import TypeVar

from deap_gepx.engine.program import Program
from deap_gepx.export.labels import COLOURS, MEANINGS, Cell, cells_of
from deap_gepx.genomes.chromosome import Chromosome
from deap_gepx.genomes.genome import Genome, has_stale_weights, layout_of

Shown = TypeVar("Shown")

MAX_SYMBOLS = 1000
MAX_CHARACTERS = 20_000


def _block(text: str) -> str:
    # Notebooks typeset what stands between dollar signs, except in <pre> and <code>.
    text = text if len(text) <= MAX_CHARACTERS else text[:MAX_CHARACTERS] + "…"
    style = "white-space:pre-wrap;max-height:24em;overflow:auto"
    return f'<pre style="{style}">{html.escape(text)}</pre>'


def _never_failing(render: Callable[[Shown], str]) -> Callable[[Shown], str]:
    @functools.wraps(render)
    def guarded(shown: Shown) -> str:
        try:
            return render(shown)
        except Exception as error:  # a home-made operator can leave content that is refused
            return _block(f"{type(shown).__name__} that cannot be shown: {error}")

    return guarded


def _cell(cell: Cell) -> str:
    style = (
        f"background:{COLOURS[cell.region]};color:{'#666' if cell.region == 'silent' else '#111'};"
        "display:inline-block;margin:1px;padding:2px 6px;border-radius:3px;text-align:center"
    )
    text = (f"<small>{cell.bits}</small><br>" if cell.bits else "") + html.escape(cell.label)
    return f'<code title="{MEANINGS[cell.region]}" style="{style}">{text}</code>'


@_never_failing
def program_html(program: Program) -> str:
    if program.size > MAX_SYMBOLS:
        return _block(f"a formula of {program.size} symbols; print() writes it out")
    return _block(str(program))


@_never_failing
def chromosome_html(chromosome: Chromosome) -> str:
    layout = layout_of(chromosome)
    if layout.n_symbols > MAX_SYMBOLS:
        genes = _block(f"{type(chromosome).__name__} of {layout.n_symbols} symbols")
    else:
        genes = "".join(f"<div>{''.join(map(_cell, row))}</div>" for row in cells_of(chromosome))
    if has_stale_weights(chromosome):
        return genes + _block("the linear weights are stale: call ev.fit(individual)")
    return genes + program_html(Genome.express(chromosome))


@_never_failing
def machine_html(machine: Genome) -> str:
    return _block(repr(machine) if len(machine) > MAX_SYMBOLS else str(machine))
