"""Whole numbers, simple fractions and multiples of π: what constants are tidied to."""

import functools
import itertools
import math
from fractions import Fraction

import numpy as np

from deap_gepx.additive import settings
from deap_gepx.ir.batch import Batch
from deap_gepx.ir.printer import format_program
from deap_gepx.primitives.table import SymbolTable


@functools.cache
def _simple_numbers() -> tuple[np.ndarray, list[tuple[Fraction, int]]]:
    """Return simple positive numbers in order, and each as a fraction and a power of π."""
    forms = {(Fraction(p, q), 0) for q in (1, 2, 3, 4, 5, 6, 8, 10) for p in range(1, 4 * q + 1)}
    beside_pi = itertools.product((1, 2, 3, 4, 8), repeat=2)
    forms |= {(Fraction(p, q), power) for p, q in beside_pi for power in (1, -1)}
    forms |= {(Fraction(p, q), 0) for q in (2, 3, 4, 5) for p in range(1, 41)}
    ordered = sorted(forms, key=lambda form: form[0] * math.pi ** form[1])
    return np.array([fraction * math.pi**power for fraction, power in ordered]), ordered


def simple_form(value: float, table: SymbolTable) -> tuple[Fraction, int] | None:
    """Return a simple number as a fraction and a power of π, or None if it is not one.

    Beside a column that is called pi, π stays a number.
    """
    numbers, forms = _simple_numbers()
    index = np.abs(numbers - abs(value)).argmin()
    is_hidden = forms[index][1] and "pi" in table.inputs
    if is_hidden or not abs(numbers[index] - abs(value)) <= 5e-16 * abs(value):
        return None
    return forms[index][0] * (1 if value > 0 else -1), forms[index][1]


def simple_near(value: float) -> list[float]:
    """Return what `value` might really be, the simplest first."""
    numbers = _simple_numbers()[0]
    nearest = math.copysign(numbers[np.abs(numbers - abs(value)).argmin()], value)
    candidates = float(round(value)), round(2 * value) / 2, nearest
    near = [c for c in candidates if abs(c - value) < settings.NEAR * abs(value)]
    return list(dict.fromkeys([0.0, *(c for c in near if abs(c) < settings.LARGEST_SIMPLE)]))


def _number(value: float, table: SymbolTable) -> str:
    form = simple_form(value, table)
    if form is None or (form[1] == 0 and (1000 * form[0]).denominator == 1):
        return f"{value:.6g}" if form is None else repr(value).removesuffix(".0")
    (above, below), power = form[0].as_integer_ratio(), form[1]
    numerator = "pi" if (above, power) == (1, 1) else f"{above}*pi" if power == 1 else str(above)
    denominator = (
        "pi" if (below, power) == (1, -1) else f"({below}*pi)" if power == -1 else str(below)
    )
    text = numerator if denominator == "1" else f"{numerator}/{denominator}"
    return text if text == "pi" else f"({text})"


def formula_text(program: Batch) -> str:
    """Write a formula to six digits, with its simple numbers as such."""
    return format_program(program, lambda value: _number(value, program.table))
