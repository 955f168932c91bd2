"""Call a user's function in Python, under the rule for invalid values."""

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def name_of(function: Any) -> str:
    return getattr(function, "__name__", None) or repr(function)


def as_real(result: Any) -> Any:
    """Return a number of any type as a float, NaN if it is complex, and anything else as it is."""
    kind = type(result)
    if kind is float or not (hasattr(kind, "__float__") or hasattr(kind, "__complex__")):
        return result
    if isinstance(result, np.ndarray):
        return as_real(result[()]) if result.ndim == 0 else result
    if isinstance(result, numbers.Real | np.bool_):
        return float(result)
    try:
        value = complex(result)
    except TypeError:  # a formula in symbols
        return result
    return math.nan if value.imag or isinstance(result, complex | np.complex64) else value.real


def on_numbers(function: Callable[..., Any], arguments: Sequence[Any]) -> Any:
    """Call `function`. An arithmetic or domain error, or a complex result, is NaN."""
    try:
        return as_real(function(*arguments))
    except (ArithmeticError, ValueError):
        return math.nan


def on_lanes(function: Callable[..., Any], columns: Sequence[np.ndarray]) -> list[Any]:
    return [on_numbers(function, row) for row in zip(*(column.tolist() for column in columns))]


def on_rows(function: Callable[..., Any], columns: Sequence[np.ndarray]) -> list[float]:
    """Like `on_lanes`, for a function that has to return numbers."""
    results = on_lanes(function, columns)
    if {*map(type, results)} - {float}:
        wrong = next(result for result in results if type(result) is not float)
        raise TypeError(f"{name_of(function)} must return one number for a row, not {wrong!r}")
    return results


def on_arrays(function: Callable[..., Any], operands: Sequence[Any]) -> np.ndarray:
    """Call `function` on arrays and numbers, and return floats in the shape that it gives them."""
    # Copies, as the function may write to its arguments.
    result = function(*(x.astype(np.float64) if isinstance(x, np.ndarray) else x for x in operands))
    array = np.ma.filled(result.astype(float), np.nan) if np.ma.is_masked(result) else result
    array = np.asarray(array)
    if array.dtype.kind == "c":
        array = np.where(array.imag == 0, array.real, np.nan)
    if array.dtype.kind not in "fiub":
        raise TypeError(f"{name_of(function)} must return an array of numbers, not {result!r}")
    return array.astype(np.float64)


def redo_non_finite(
    function: Callable[..., Any], out: np.ndarray, columns: Sequence[np.ndarray]
) -> None:
    lanes = np.flatnonzero(~np.isfinite(out))
    out[lanes] = on_rows(function, [column[lanes] for column in columns])
