"""Find out whether a user's function takes one row or whole arrays.

It is called both ways on probe values. Usually only one way works, or the two agree. Where they
differ, one can still be ruled out: ``x - np.mean(x)`` does nothing with a single row, and
``np.mean([a, b])`` cannot take an array beside a constant. Otherwise the user has to say.
"""

import contextlib
import enum
import functools
import itertools
import re
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from deap_gepx._jit.randomness import undisturbed
from deap_gepx.primitives.user.captured import Captured
from deap_gepx.primitives.user.python_calls import on_arrays, on_numbers

_EDGES = (0.0, 1.0, -1.0, 2.0, -3.0, 0.5, 1e-9, -40.0, 800.0, 1e20, -1e200, np.inf, np.nan)
# For a function whose work may grow with its argument.
_SMALL_EDGES = (0.0, 1.0, -1.0, 2.0, -3.0, 0.5, -0.25, 7.0, np.nan)
# A probe can lie where a loop never ends, though the user's data does not.
_MAX_LINES_FOR_A_ROW, _MAX_LINES_FOR_ARRAYS = 20_000, 1_000_000
# Longer than the usual lags and windows.
_LONG = 2000
# How NumPy refuses to stack an array and a number. With other words, the user is asked.
_CANNOT_STACK = re.compile("inhomogeneous|input arrays must have the same shape")
_MAX_PATTERNS = 64

# For each operand, whether it is an array and not a number.
Pattern = tuple[bool, ...]


class Reading(enum.Enum):
    ROWS = enum.auto()
    ARRAYS = enum.auto()
    EITHER = enum.auto()  # it works both ways, with different results
    OBJECTS = enum.auto()  # not a function of numbers


class _Endless(BaseException):
    pass


@contextlib.contextmanager
def probing() -> Iterator[None]:
    """Let probes leave no trace: no warning, and no random number used up."""
    with undisturbed(), np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def nearly_equal(first: Any, second: Any) -> bool:
    a, b = np.asarray(first, np.float64), np.asarray(second, np.float64)
    both_failed = ~np.isfinite(a) & ~np.isfinite(b)
    return bool(np.all(both_failed | np.isclose(a, b, rtol=1e-9, atol=1e-13)))


def _on_row(operands: Sequence[Any], row: int) -> list[Any]:
    return [x[row : row + 1] if isinstance(x, np.ndarray) else x for x in operands]


def holds_alone(function: Any, operands: Sequence[Any], result: np.ndarray, row: int) -> bool:
    """Tell whether a row of `result` comes out the same without the other rows."""
    try:
        alone, among = on_arrays(function, _on_row(operands, row)).item(), result[row]
    except Exception:  # it needs the others
        return False
    return alone == among or nearly_equal(alone, among)


class Probes:
    """What a function does on probe values. Use it within `probing`."""

    def __init__(self, function: Callable[..., Any], arity: int, captured: Captured) -> None:
        self._function, self._arity, self._counts = function, arity, captured.counts()
        self._patterns: dict[int, list[Pattern]] = {}
        self._refusal = ""

    def _attempt(self, call: Any, operands: Sequence[Any], max_lines: int) -> Any:
        """Return ``call(function, operands)``, or None if it raises or goes on and on."""
        lines, tracer = itertools.count(), sys.gettrace()

        def count(*_: Any) -> Any:
            if next(lines) > max_lines:
                raise _Endless
            return count

        try:
            if self._counts:
                sys.settrace(count)
            return call(self._function, operands)
        except (Exception, _Endless) as error:  # probing asks precisely whether this call works
            self._refusal = str(error)
            return None
        finally:
            if self._counts:
                sys.settrace(tracer)

    def _on_rows(self, rows: np.ndarray) -> list[Any]:
        return [self._attempt(on_numbers, row, _MAX_LINES_FOR_A_ROW) for row in rows.tolist()]

    def _on_arrays(self, operands: list[Any]) -> np.ndarray | None:
        """Return one result per row, if the function gives that or a single one for all."""
        result = self._attempt(on_arrays, operands, _MAX_LINES_FOR_ARRAYS)
        shape = np.broadcast_shapes(*map(np.shape, operands))
        with contextlib.suppress(ValueError):
            return None if result is None else np.broadcast_to(result, shape)
        return None

    @functools.cached_property
    def _rows(self) -> np.ndarray:
        """Ordinary rows, and then edge cases."""
        rng, arity = np.random.default_rng(0), self._arity
        cases = _SMALL_EDGES if self._counts else _EDGES
        ordinary = [rng.uniform(0.1, 0.9, (8, arity)), rng.normal(0, 3, (24, arity))]
        edges = list(itertools.product(cases, repeat=arity)) if arity < 3 else None
        return np.vstack([*ordinary, edges or rng.choice(cases, (256, arity))])

    @functools.cached_property
    def _results(self) -> list[Any]:
        return self._on_rows(self._rows)

    @functools.cached_property
    def numbers(self) -> tuple[list[np.ndarray], np.ndarray]:
        """The columns of the rows for which Python gives a number or NaN, and those results."""
        kept = [row for row, result in enumerate(self._results) if type(result) is float]
        return list(self._rows[kept].T), np.array([self._results[row] for row in kept])

    @functools.cached_property
    def takes_numbers(self) -> bool:
        kinds = set(map(type, self._results))
        return float in kinds and kinds <= {float, type(None)}

    @functools.cached_property
    def repeats(self) -> bool:
        """Whether the same operands give the same result again."""
        if self.takes_numbers and np.isfinite(self.numbers[1]).any():
            columns, results = self.numbers
            again = self._on_rows(np.transpose(columns)[:32])
            return all(type(each) is float for each in again) and nearly_equal(results[:32], again)
        samples = self._taken(40)
        return all(nearly_equal(self._on_arrays(each), self._on_arrays(each)) for each in samples)

    def _samples(self, pattern: Pattern, shape: tuple[int, ...]) -> list[list[Any]]:
        columns = np.random.default_rng(1).uniform(0.1, 3, (self._arity, *shape))
        return self._among_constants(columns, pattern)

    def _taken(self, n_rows: int) -> Iterator[list[Any]]:
        """Yield samples of each mix of columns and numbers that the function takes."""
        return (each for taken in self.patterns(1) for each in self._samples(taken, (n_rows,)))

    def _among_constants(self, columns: Any, pattern: Pattern) -> list[list[Any]]:
        """Put in constants that suit a lag or a degree, a fraction, or a window and an order."""
        choices = [2] * self._arity, [0.5] * self._arity, range(2 * self._arity + 3, 3, -2)
        return [
            [x if is_array else constant for x, is_array, constant in zip(columns, pattern, each)]
            for each in choices[: 1 if all(pattern) else None]
        ]

    @functools.cached_property
    def _all_patterns(self) -> list[Pattern]:
        every = itertools.product((True, False), repeat=self._arity)
        return list(filter(any, itertools.islice(every, _MAX_PATTERNS)))

    def patterns(self, ndim: int) -> list[Pattern]:
        """Return the mixes of arrays and numbers that the function takes."""
        if ndim not in self._patterns:
            shape = (_LONG,) if ndim == 1 else (40, 7, *[2] * (ndim - 2))
            self._patterns[ndim] = [
                pattern
                for pattern in self._all_patterns
                if any(self._on_arrays(each) is not None for each in self._samples(pattern, shape))
            ]
        return self._patterns[ndim]

    def _mixes_rows(self, operands: list[Any], n_tried: int) -> bool:
        result = self._on_arrays(operands)
        return result is not None and not all(
            holds_alone(self._function, operands, result, row)
            for row in np.linspace(0, len(result) - 1, min(n_tried, len(result)), dtype=int)
        )

    @functools.cached_property
    def mixes_rows(self) -> bool:
        """Whether, given arrays, the result for a row depends on other rows."""
        columns = self.numbers[0] if self.takes_numbers else list(self._rows[:32].T)
        ordinary = np.array(self._samples(self._all_patterns[0], (_LONG,))[0])
        with_outliers = ordinary.copy()
        with_outliers[:, [0, -1]] = 90, -70
        return any(
            self._mixes_rows(operands, n_tried)
            for pattern in self.patterns(1)
            for sample, n_tried in ((ordinary, 16), (with_outliers, 2), (columns, 64))
            for operands in self._among_constants(sample, pattern)
        )

    @functools.cached_property
    def is_elementwise(self) -> bool:
        """Whether the function takes arrays for all operands, and treats each row by itself."""
        return self._all_patterns[0] in self.patterns(1) and not self.mixes_rows

    def _idles_on_a_row(self) -> bool:
        """Tell whether a row only ever gives a constant, one of its operands, or a failure."""
        columns, results = self.numbers
        valid = np.isfinite(results)
        candidates = (*columns, np.full(len(results), results[valid.argmax()]))
        return any(nearly_equal(results[valid], each[valid]) for each in candidates)

    def _stacks_operands(self) -> bool:
        def cannot_stack(pattern: Pattern) -> bool:
            self._refusal = ""
            self._on_arrays(self._samples(pattern, (40,))[0])
            return bool(_CANNOT_STACK.search(self._refusal))

        whole, *mixed = self._all_patterns
        return whole in self.patterns(1) and any(map(cannot_stack, mixed))

    def _has_values_on_arrays(self) -> bool:
        if not self.patterns(1):
            return bool(self.patterns(2))
        samples = self._taken(_LONG)
        return any(x is not None and np.isfinite(x).any() for x in map(self._on_arrays, samples))

    def reading(self) -> Reading:
        if not self._arity:
            return Reading.OBJECTS
        if not self.takes_numbers:
            return Reading.ARRAYS if self.patterns(1) or self.patterns(2) else Reading.OBJECTS
        if not np.isfinite(self.numbers[1]).any():
            return Reading.ARRAYS if self._has_values_on_arrays() else Reading.ROWS
        if not self.repeats or not self.mixes_rows:
            return Reading.ROWS
        if self._idles_on_a_row():
            return Reading.ARRAYS
        return Reading.ROWS if self._stacks_operands() else Reading.EITHER
