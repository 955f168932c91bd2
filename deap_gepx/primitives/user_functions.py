"""Decide how a user's function runs, so that it means what it means in Python."""

import enum
import functools
import itertools
import numbers
import threading
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from deap_gepx.primitives.captured import Captured
from deap_gepx.primitives.python_kernels import (
    call_kernel,
    on_columns,
    on_lanes,
    python_kernel,
    redo_non_finite,
)
from deap_gepx.primitives.randomness import undisturbed
from deap_gepx.primitives.translation import Translation

_FLOAT64 = np.dtype(np.float64)
_EDGES = (0.0, 1.0, -1.0, 2.0, -3.0, 0.5, 1e-9, -40.0, 800.0, 1e20, -1e200, np.inf, np.nan)
# For a function whose work may grow with its argument.
_SMALL_EDGES = (0.0, 1.0, -1.0, 2.0, -3.0, 0.5, -0.25, 7.0, np.nan)
_deciding = threading.RLock()


class SlowPrimitiveWarning(UserWarning):
    """A primitive runs in Python, far more slowly than a compiled one."""


class Mode(enum.Enum):
    COMPILED = enum.auto()
    LANES = enum.auto()  # Python, once per row
    COLUMNS = enum.auto()  # Python, once on whole columns
    OBJECTS = enum.auto()  # not a function of numbers


def _probe_columns(
    arity: int, cases: tuple[float, ...]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return ordinary columns, and the same followed by edge cases."""
    rng = np.random.default_rng(0)
    ordinary = np.vstack([rng.uniform(0.1, 0.9, (8, arity)), rng.normal(0, 3, (24, arity))])
    edges = list(itertools.product(cases, repeat=arity)) if arity < 3 else []
    mixed = rng.choice(cases, (256 * (arity >= 3), arity))
    return list(ordinary.T), list(np.vstack([ordinary, *edges, mixed]).T)


def agree(first: Any, second: Any) -> bool:
    a, b = np.asarray(first, np.float64), np.asarray(second, np.float64)
    both_failed = ~np.isfinite(a) & ~np.isfinite(b)
    return bool(np.all(both_failed | np.isclose(a, b, rtol=1e-9, atol=1e-13)))


def _or_none(compute: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return compute(*arguments)
    except Exception:  # probing asks precisely whether this call works
        return None


class UserFunction:
    """The kernels of a user's function, rebuilt when a value that it captures changes."""

    def __init__(self, function: Callable[..., Any], arity: int, declared_pure: bool) -> None:
        self.function, self.arity = function, arity
        self._captured = Captured(function)
        self.pure = declared_pure and not self._captured.has_effects()
        self.elementwise = True
        self._declared_pure = declared_pure
        self._mode: Mode | None = None
        self._kernels: dict[np.dtype, int] = {}
        self._warned = False

    def mode(self) -> Mode:
        if self._mode is None or (self._mode is Mode.COMPILED and self._changed()):
            with _deciding:
                self._captured, self._kernels = Captured(self.function), {}
                self._changed = self._captured.watch(contents=True)
                with undisturbed(), np.errstate(all="ignore"), warnings.catch_warnings():
                    warnings.simplefilter("ignore")
                    self._mode, reason = self._decide()
            if reason and not self._warned:
                self._warned = True
                name = getattr(self.function, "__name__", repr(self.function))
                message = f"the primitive {name} runs in Python, which is slow, because {reason}"
                warnings.warn(message, SlowPrimitiveWarning, stacklevel=2)
        return self._mode

    def probes(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        return _probe_columns(self.arity, _SMALL_EDGES if self._captured.counts() else _EDGES)

    def _decide(self) -> tuple[Mode, str]:
        function = self.function
        if not self._declared_pure:
            return Mode.LANES, ""
        ordinary, probes = self.probes()
        sample = _or_none(on_lanes, function, ordinary)
        takes_numbers = sample is not None and all(
            isinstance(value, numbers.Real | np.bool_)
            or (isinstance(value, np.ndarray) and value.ndim == 0)
            for value in sample
        )
        if takes_numbers and self.pure:
            self.pure = agree(sample, on_lanes(function, ordinary))
        if takes_numbers and not self.pure:
            return Mode.LANES, "it has side effects or draws random numbers"

        whole = _or_none(on_columns, function, ordinary)
        if whole is not None:
            part = _or_none(on_columns, function, [column[5:] for column in ordinary])
            head = _or_none(on_columns, function, [column[:5] for column in ordinary])
            if part is None or head is None or not agree(whole, np.concatenate([head, part])):
                self.elementwise = False
                return Mode.COLUMNS, "each result depends on other rows"
        if not takes_numbers:
            return (Mode.OBJECTS, "") if whole is None else (Mode.COLUMNS, "it takes only arrays")

        expected = _or_none(on_lanes, function, probes)
        if expected is None:  # it raises on an edge case, which is the caller's to see
            probes, expected = ordinary, sample
        address = _or_none(self._compile, _FLOAT64)
        if address is None:
            reason = "numba cannot compile it"
        elif not agree(expected, _or_none(call_kernel, address, probes)):
            reason = "its compiled form gives other values"
        else:
            self._kernels[_FLOAT64] = address
            return Mode.COMPILED, ""
        out = np.empty(len(probes[0]))
        filled = _or_none(self._fill_columns, out, probes) is not None
        return (Mode.COLUMNS if filled and agree(expected, out) else Mode.LANES), reason

    def _compile(self, dtype: np.dtype) -> int:
        redo = python_kernel(functools.partial(redo_non_finite, self.function), self.arity, dtype)
        return Translation(self.function, self.arity, self._captured).kernel(dtype, redo)

    def _fill_lanes(self, out: np.ndarray, columns: list[np.ndarray]) -> Any:
        out[:] = on_lanes(self.function, columns)

    @functools.cached_property
    def _guards_numbers(self) -> bool:
        """Tell whether the function has a handler that arrays, which never raise, would miss."""
        takes_numbers = _or_none(on_lanes, self.function, [np.ones(1)] * self.arity) is not None
        return takes_numbers and self._captured.catches_exceptions()

    def _fill_columns(self, out: np.ndarray, columns: list[np.ndarray]) -> Any:
        out[:] = on_columns(self.function, columns)
        if self._guards_numbers:
            redo_non_finite(self.function, out, columns)
        return out

    def kernel(self, dtype: np.dtype) -> int:
        """Return the address of the tile kernel for the mode last decided."""
        if dtype not in self._kernels:
            fill = self._fill_columns if self._mode is Mode.COLUMNS else self._fill_lanes
            compiled = _or_none(self._compile, dtype) if self._mode is Mode.COMPILED else None
            self._kernels[dtype] = compiled or python_kernel(fill, self.arity, dtype)
        return self._kernels[dtype]


_known: dict[tuple[int, int, bool], UserFunction] = {}


def user_function(function: Callable[..., Any], arity: int, pure: bool = True) -> UserFunction:
    """Return the one `UserFunction` of a function, so that it is compiled once."""
    key = (id(function), arity, pure)
    if key not in _known:
        _known[key] = UserFunction(function, arity, pure)
    return _known[key]
