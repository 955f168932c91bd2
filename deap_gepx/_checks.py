"""Argument checks and constants that every package shares."""

import math
import numbers
from collections.abc import Iterable
from typing import Any

import numpy as np

FLOAT64 = np.dtype(np.float64)
WORST = 1e150
"""The score of an individual that fails. It is finite, so that sorting and statistics survive."""
# A weighted score beyond this has failed, whatever weight it was multiplied by.
WEIGHTED_WORST = 1e-10 * WORST
_WHOLE = (int, np.integer)


def has_failed(scores: np.ndarray) -> np.ndarray:
    """Tell which scores are NaN or `WORST`, which a weight and its inverse can leave smaller."""
    return ~(np.abs(scores) < 0.999 * WORST)


def has_failed_weighted(wvalues: np.ndarray) -> np.ndarray:
    return ~(np.abs(wvalues) < WEIGHTED_WORST)


def is_number(value: object) -> bool:
    return isinstance(value, numbers.Real | np.bool_)


def whole_number(name: str, value: object, lowest: int, highest: int = 200_000) -> int:
    if not isinstance(value, _WHOLE) or not lowest <= value <= highest:
        raise ValueError(f"{name}={value!r} must be a whole number from {lowest} to {highest}")
    return int(value)


def size_bounds(size: Any) -> tuple[int, int]:
    """Return the least and the most, given those or one number for both."""
    if not (type(size) is tuple and len(size) == 2 and type(size[0]) is type(size[1]) is int):
        bounds = [whole_number("size", each, 1) for each in np.ravel(size).tolist()]
        size = (bounds[0], bounds[-1]) if len(bounds) in (1, 2) else (0, 0)
    if not 0 < size[0] <= size[1] < 2**31:
        raise ValueError("size= must be a whole number, or (low, high) with 0 < low <= high")
    return size


def one_of(name: str, value: str, choices: Iterable[str]) -> str:
    if value not in choices:
        raise ValueError(f"{name}={value!r} must be one of {', '.join(map(repr, choices))}")
    return value


def probability(name: str, value: Any) -> float:
    try:
        if 0 <= value <= 1:
            return float(value)
    except TypeError:
        pass
    raise ValueError(f"{name}={value!r} must be a probability, from 0 to 1")


def finite_numbers(name: str, values: Iterable[float]) -> tuple[float, ...]:
    listed = list(values) if isinstance(values, Iterable) else [math.nan]
    if not all(is_number(value) and math.isfinite(value) for value in listed):
        raise ValueError(f"{name}={values!r} must be a sequence of finite starting values")
    return tuple(map(float, listed))
