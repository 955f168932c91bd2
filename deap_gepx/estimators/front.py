"""The table of formulas that a fit leaves."""

import html
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from deap_gepx.additive.simple_numbers import formula_text, simple_form
from deap_gepx.engine.program import Program
from deap_gepx.export.symbolic import to_sympy
from deap_gepx.primitives.builtins import sp


def exact_sympy(program: Program, digits: int | None) -> Any:
    """Return the formula with simple constants as fractions and multiples of π."""
    expression, replacements = to_sympy(program), {}
    for number in expression.atoms(sp.Float):
        if form := simple_form(float(number), program.table):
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
        return formula_text(self.program.batch)


class Front(Sequence[Row]):
    """The trade-off of size against error, smallest first. `chosen` is the row used by default.

    ``front[i]`` is a row and ``front["error"]`` a column.
    """

    columns = ("size", "error", "formula", "has_pole")
    # The output that suits a row of which nothing is known.
    constant = 0.0

    def __init__(self, rows: Sequence[Row], chosen: int, constant: float) -> None:
        self._rows, self.chosen, self.constant = list(rows), chosen, constant

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            dtype = object if key == "formula" else None
            return np.array([getattr(row, key) for row in self._rows], dtype)
        return self._rows[key]

    def program(self, row: int | None) -> Program:
        is_row = isinstance(row, int | np.integer) and -len(self) <= row < len(self)
        if row is not None and not is_row:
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
            mark = ">" * (index == self.chosen)
            yield mark, str(index), str(row.size), f"{row.error:.4g}", formula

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
