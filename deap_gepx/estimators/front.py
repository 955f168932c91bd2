"""The table of formulas that a fit leaves."""

import html
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from deap_gepx.additive.formulas import simple_form
from deap_gepx.engine.program import Program
from deap_gepx.export.symbolic import to_sympy
from deap_gepx.ir.printer import format_program
from deap_gepx.primitives.builtins import sp


def _form(value: float, program: Program) -> tuple[Fraction, int] | None:
    """Like `simple_form`, but π stays a number beside a column that is called pi."""
    form = simple_form(value)
    return None if form and form[1] and "pi" in program.inputs else form


def _number(value: float, program: Program, digits: int) -> str:
    form = _form(value, program)
    if form is None or (form[1] == 0 and (1000 * form[0]).denominator == 1):
        return f"{value:.{digits}g}" if form is None else repr(value).removesuffix(".0")
    (above, below), power = form[0].as_integer_ratio(), form[1]
    numerator = "pi" if (above, power) == (1, 1) else f"{above}*pi" if power == 1 else str(above)
    denominator = (
        "pi" if (below, power) == (1, -1) else f"({below}*pi)" if power == -1 else str(below)
    )
    text = numerator if denominator == "1" else f"{numerator}/{denominator}"
    return text if text == "pi" else f"({text})"


def exact_sympy(program: Program, digits: int | None) -> Any:
    """Return the formula with simple constants as fractions and multiples of π."""
    expression, replacements = to_sympy(program), {}
    for number in expression.atoms(sp.Float):
        if form := _form(float(number), program):
            replacements[number] = sp.Rational(*form[0].as_integer_ratio()) * sp.pi ** form[1]
        elif digits is not None:
            replacements[number] = sp.Float(number, digits)
    return expression.xreplace(replacements)


class Row(NamedTuple):
    """One formula. `error` is its mean loss on the training data."""

    size: int
    error: float
    program: Program
    has_pole: bool

    @property
    def formula(self) -> str:
        """The formula as text, to six digits."""
        return format_program(self.program.batch, lambda value: _number(value, self.program, 6))


class Front(Sequence[Row]):
    """The trade-off of size against error, smallest first. `chosen` is the row used by default.

    ``front[i]`` is a row and ``front["error"]`` a column.
    """

    columns = ("size", "error", "formula", "has_pole")

    def __init__(self, rows: Sequence[Row], chosen: int) -> None:
        self._rows, self.chosen = list(rows), chosen

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return np.array(
                [getattr(row, key) for row in self._rows], object if key == "formula" else None
            )
        return self._rows[key]

    def program(self, row: int | None) -> Program:
        if row is not None and not (
            isinstance(row, int | np.integer) and -len(self) <= row < len(self)
        ):
            raise IndexError(f"row={row!r} is not one of the {len(self)} rows of front_")
        return self._rows[self.chosen if row is None else row].program

    def to_frame(self) -> Any:
        """Return the table as a pandas DataFrame."""
        import pandas

        return pandas.DataFrame({name: self[name] for name in self.columns})

    def _cells(self) -> Iterator[tuple[str, ...]]:
        yield "", "row", "size", "error", "formula"
        for index, row in enumerate(self._rows):
            formula = row.formula + "  (has a pole)" * row.has_pole
            yield (
                ">" * (index == self.chosen),
                str(index),
                str(row.size),
                f"{row.error:.4g}",
                formula,
            )

    def __repr__(self) -> str:
        return "\n".join("{:1} {:>3} {:>5} {:>10}  {}".format(*cells) for cells in self._cells())

    def _repr_html_(self) -> str:
        rows = (
            "".join(f'<{tag} style="text-align:left">{html.escape(cell)}</{tag}>' for cell in cells)
            for index, cells in enumerate(self._cells())
            for tag in ["td" if index else "th"]
        )
        # The classes keep MathJax away from a $ in a column's name.
        body = "</tr><tr>".join(rows)
        return f'<table class="tex2jax_ignore mathjax_ignore"><tr>{body}</tr></table>'
