"""The table of formulas that a fit leaves."""

import html
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from deap_gepx._checks import whole_number
from deap_gepx.additive.simple_numbers import formula_text
from deap_gepx.additive.uncertainty import Uncertainty
from deap_gepx.engine.program import Program
from deap_gepx.estimators.constants import constants_table, digits_needed, exact_sympy


class NotMeasured(AttributeError):
    def __init__(self) -> None:
        super().__init__(
            "this model was fitted by version 0.1.0, which kept no errors; fit it again"
        )


class Row(NamedTuple):
    """One formula.

    `error` is its mean loss on the training data, and `length` that of its description in nats.
    `noise` is the noise model that it was fitted under.
    """

    size: int
    error: float
    program: Program
    has_pole: bool
    length: float = math.nan
    is_start: bool = False
    noise: str = "constant"
    uncertainty: Uncertainty | None = None

    @property
    def formula(self) -> str:
        """The formula as text, to six digits, or more where they matter."""
        return formula_text(self.program.batch, digits_needed(self.program, self.uncertainty, 6))

    @property
    def constants(self) -> Any:
        """A DataFrame of each constant's value and standard error. An exact number has 0."""
        if self.uncertainty is None:
            raise NotMeasured
        return constants_table(self.program, self.uncertainty)

    def sympy(self, digits: int | None = None) -> Any:
        digits = None if digits is None else whole_number("digits", digits, 1)
        return exact_sympy(self.program, self.uncertainty, digits)


class Front(Sequence[Row]):
    """The trade-off of size against error, smallest first. `chosen` is the row used by default.

    ``front[i]`` is a row and ``front["error"]`` a column.
    """

    columns = ("size", "error", "length", "formula", "has_pole", "is_start")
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

    def row(self, row: int | None) -> Row:
        """Return a row, by default the chosen one."""
        is_row = isinstance(row, int | np.integer) and -len(self) <= row < len(self)
        if row is not None and not is_row:
            raise IndexError(f"row={row!r} is not one of the {len(self)} rows of front_")
        return self._rows[self.chosen if row is None else row]

    def program(self, row: int | None) -> Program:
        return self.row(row).program

    def to_frame(self) -> Any:
        """Return the table as a pandas DataFrame."""
        import pandas

        return pandas.DataFrame({name: self[name] for name in self.columns})

    def _cells(self) -> Iterator[tuple[str, ...]]:
        yield "", "row", "size", "error", "length", "formula"
        for index, row in enumerate(self._rows):
            formula = row.formula + "  (has a pole)" * row.has_pole + "  (start)" * row.is_start
            mark = ">" * (index == self.chosen)
            yield mark, str(index), str(row.size), f"{row.error:.4g}", f"{row.length:.1f}", formula

    def __repr__(self) -> str:
        line = "{:1} {:>3} {:>5} {:>10} {:>9}  {}"
        return "\n".join(line.format(*cells) for cells in self._cells())

    def _repr_html_(self) -> str:
        rows = (
            "".join(f'<{tag} style="text-align:left">{html.escape(cell)}</{tag}>' for cell in cells)
            for index, cells in enumerate(self._cells())
            for tag in ["td" if index else "th"]
        )
        # The classes keep MathJax away from a $ in a column's name.
        body = "</tr><tr>".join(rows)
        return f'<table class="tex2jax_ignore mathjax_ignore"><tr>{body}</tr></table>'
