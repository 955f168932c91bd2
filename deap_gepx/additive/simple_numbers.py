"""Whole numbers, simple fractions and multiples of π: what constants are tidied to."""

import bisect
import functools
import itertools
import math
from collections.abc import Mapping
from fractions import Fraction

from deap_gepx.additive import settings
from deap_gepx.ir.batch import Batch
from deap_gepx.ir.printer import format_program
from deap_gepx.primitives.table import SymbolTable


@functools.cache
def _fractions() -> tuple[list[float], list[tuple[Fraction, int]]]:
    """Return the simple numbers that are not whole or whole multiples of π, in order.

    Each is also given as a fraction and a power of π.
    """
    forms = {(Fraction(p, q), 0) for q in (1, 2, 3, 4, 5, 6, 8, 10) for p in range(1, 4 * q + 1)}
    beside_pi = itertools.product((1, 2, 3, 4, 8), repeat=2)
    forms |= {(Fraction(p, q), power) for p, q in beside_pi for power in (1, -1)}
    forms |= {(Fraction(p, q), 0) for q in (2, 3, 4, 5) for p in range(1, 41)}
    ordered = sorted(forms, key=lambda form: form[0] * math.pi ** form[1])
    return [fraction * math.pi**power for fraction, power in ordered], ordered


def _neighbours(size: float) -> list[tuple[float, tuple[Fraction, int]]]:
    """Return the simple numbers around a positive one, each with its form."""
    if not size < settings.LARGEST_SIMPLE:
        return []
    numbers, forms = _fractions()
    around = slice(max((at := bisect.bisect(numbers, size)) - 1, 0), at + 1)
    wholes = ((round(size / math.pi**power), power) for power in (0, 1))
    found = [(whole * math.pi**power, (Fraction(whole), power)) for whole, power in wholes]
    return [*found, *zip(numbers[around], forms[around])]


@functools.lru_cache(1024)
def _form(size: float, tolerance: float) -> tuple[Fraction, int] | None:
    near = (form for own, form in _neighbours(size) if abs(own - size) <= tolerance * size)
    return next(near, None)


def simple_form(value: float, table: SymbolTable) -> tuple[Fraction, int] | None:
    """Return a simple number as a fraction and a power of π, or None if it is not one.

    Beside a column that is called pi, π stays a number.
    """
    if (form := _form(abs(value), 5e-16)) is None or (form[1] and "pi" in table.inputs):
        return None
    return form[0] * (1 if value > 0 else -1), form[1]


def simple_nats(value: float, is_exponent: bool) -> float | None:
    """Return what it costs to say that a constant is just this number, or None if it is not simple.

    Exponents mostly are simple. Other constants mostly are not, so the evidence must be strong.
    """
    if (form := _form(size := abs(float(value)), 0)) is None:
        return None
    (above, below), power = form[0].as_integer_ratio(), form[1]
    if is_exponent and below <= 4 and not power:
        return settings.EXPONENT_NATS[min(below, 3) - 1]
    if size == 1:
        return settings.ONE_NATS
    digits = 1.5 * math.log(max(above / settings.SMALL_WHOLE, 1)) + math.log(below) / 2
    return settings.SIMPLE_NATS + digits + settings.PI_NATS * abs(power)


def simple_near(value: float) -> list[float]:
    """Return what `value` might really be."""
    size = min(abs(value), settings.LARGEST_SIMPLE)
    sizes = [1.0, round(2 * size) / 2, *(near for near, _ in _neighbours(size))]
    return list(dict.fromkeys([0.0, *(math.copysign(near, value) for near in sizes if near)]))


def _number(value: float, table: SymbolTable, digits: int) -> str:
    form = simple_form(value, table)
    if form is None or (form[1] == 0 and (1000 * form[0]).denominator == 1):
        return f"{value:.{digits}g}" if form is None else repr(value).removesuffix(".0")
    (above, below), power = form[0].as_integer_ratio(), form[1]
    numerator = "pi" if (above, power) == (1, 1) else f"{above}*pi" if power == 1 else str(above)
    denominator = (
        "pi" if (below, power) == (1, -1) else f"({below}*pi)" if power == -1 else str(below)
    )
    text = numerator if denominator == "1" else f"{numerator}/{denominator}"
    return text if text == "pi" else f"({text})"


def formula_text(program: Batch, digits: Mapping[float, int] = {}) -> str:
    """Write a formula with its simple numbers as such, and others to their `digits` or to six."""
    return format_program(program, lambda v: _number(v, program.table, digits.get(abs(v), 6)))
