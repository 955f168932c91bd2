"""Run a user's function so that it means what it means in Python."""

import gc
import math
import sys
import threading
import types
import warnings
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from deap_gepx._checks import FLOAT64
from deap_gepx.primitives.record import declared
from deap_gepx.primitives.user.callbacks import Kernel, call_kernel, python_kernel
from deap_gepx.primitives.user.captured import Captured, Place, python_function
from deap_gepx.primitives.user.python_calls import name_of, on_arrays, on_rows, redo_non_finite
from deap_gepx.primitives.user.readings import Probes, Reading, holds_alone, nearly_equal, probing
from deap_gepx.primitives.user.translation import Translation, leaks

_deciding = threading.RLock()


class SlowPrimitiveWarning(UserWarning):
    """A primitive runs in Python, far more slowly than a compiled one."""


class TwoReadings(ValueError):
    def __init__(self, name: str) -> None:
        super().__init__(name)

    def __str__(self) -> str:
        return (
            f"the function {self.args[0]!r} gives one result row by row and another on whole "
            "arrays. Say which you mean, with @gx.primitive(columns=False) or (columns=True)"
        )


class NeedsAllRows(ValueError):
    def __init__(self, name: str, caller: str) -> None:
        super().__init__(name, caller)

    def __str__(self) -> str:
        return (
            f"the function {self.args[0]!r} works on whole columns, and {self.args[1]} cannot give "
            "it all rows in order. Compute it beforehand as an input, or, if it treats each row by "
            "itself, write it for one row with @gx.primitive(columns=False)"
        )


class UserFunction:
    """What is known of a user's function. Call `refresh` before each use."""

    def __init__(self, function: Callable[..., Any], arity: int) -> None:
        self.function, self.arity, self.name = function, arity, name_of(function)
        self._warned = False
        self._forget()

    def _forget(self) -> None:
        self._record, self._captured = declared(self.function), Captured(self.function)
        self._attached = getattr(self.function, "primitive", None)
        self._probes = Probes(self.function, self.arity, self._captured)
        self.pure = self._record.pure and not self._captured.has_effects()
        # Python reads outer values itself, so it is only compiled code that they can outdate.
        self._changed = self._captured.watch(contents=False)
        self.reading: Reading | None = None
        self._kernels: dict[np.dtype, Kernel] = {}
        self.is_compiled = self._takes_columns = False

    def refresh(self) -> Reading:
        """Catch up with any change in what the function reads, and return its reading."""
        is_redeclared = getattr(self.function, "primitive", None) is not self._attached
        if self.reading is None or is_redeclared or (self.pure and self._changed()):
            with _deciding, probing():
                self._forget()
                self.reading = self._read()
        return self.reading

    def _read(self) -> Reading:
        columns, probes = self._record.columns, self._probes
        if columns or not self._record.pure:
            return Reading.ARRAYS if columns else Reading.ROWS
        reading = probes.reading() if columns is None else Reading.ROWS
        if reading is not Reading.OBJECTS and (columns is None or probes.takes_numbers):
            self.pure = self.pure and probes.repeats
        return reading

    @property
    def places(self) -> list[Place] | None:
        """What decides its kernel, unless that can change while these hold the same objects."""
        if self.is_compiled and self._captured.reads_arrays:
            return None
        space = getattr(self.function, "__dict__", None)
        declaration = [Place(("primitive",), space)] if type(space) is dict else []
        return self._captured.places * self.pure + declaration

    @property
    def _is_inferred(self) -> bool:
        return self._record.columns is None and self._record.pure

    @property
    def needs_all_rows(self) -> bool:
        """Whether this is a function of arrays that is not known to treat each row by itself."""
        return self.reading is Reading.ARRAYS and not (
            self._is_inferred and self._probes.is_elementwise
        )

    @property
    def misreads_arrays(self) -> bool:
        """Whether this is a function of one row that must not be handed arrays as they are."""
        return self.reading is Reading.ROWS and (
            self._record.columns is False or (self._is_inferred and self._probes.mixes_rows)
        )

    @property
    def declares_arrays(self) -> bool:
        return bool(self._record.columns)

    @property
    def held_bytes(self) -> int:
        return sum(sys.getsizeof(value, 0) for value in self._captured.values)

    def probe_rows(self) -> list[np.ndarray]:
        return self._probes.numbers[0]

    def on_arrays(self, operands: Sequence[Any], shape: tuple[int, ...]) -> Any:
        """Apply a function of arrays. A number becomes an array of `shape` only if it has to."""

        def spread(pattern: Sequence[bool]) -> list[Any]:
            both = zip(operands, pattern, given)
            return [np.full(shape, x, float) if on and not was else x for x, on, was in both]

        if self._is_inferred:
            reason = "depends on other rows" if self.needs_all_rows else "takes only arrays"
            self._warn(f"it {reason}")
        given = tuple(isinstance(operand, np.ndarray) for operand in operands)
        if not self.needs_all_rows and not all(given):
            return self.on_arrays(spread([True] * self.arity), shape)
        try:
            result = on_arrays(self.function, operands)
        except Exception as error:
            with _deciding, probing():
                taken = self._probes.patterns(len(shape)) if self._record.pure else [given]
            is_domain_error = isinstance(error, ArithmeticError | ValueError)
            if not taken or (given in taken and not is_domain_error):
                raise
            wider = [each for each in taken if all(map(bool.__ge__, each, given))]
            if given in taken or not wider:  # such as a column in place of a window
                return np.full(shape, math.nan)
            return self.on_arrays(spread(min(wider, key=sum)), shape)
        return result if result.ndim else float(result)

    def kernel(self, dtype: np.dtype) -> Kernel:
        """Return the tile kernel, unless the function `needs_all_rows` or has no single reading."""
        if dtype not in self._kernels:
            with _deciding:
                if not self._kernels:
                    self._choose_form()
                if dtype not in self._kernels:
                    compiled = self._compile(dtype) if self.is_compiled else None
                    fill = self._fill_by_columns if self._takes_columns else self._fill_by_rows
                    self._kernels[dtype] = compiled or python_kernel(fill, self.arity, dtype)
        return self._kernels[dtype]

    def _choose_form(self) -> None:
        if not self._record.pure:
            return
        with probing():
            reason = self._try_compiling()
            self._takes_columns = self.reading is Reading.ARRAYS or (
                bool(reason) and self.pure and self._is_inferred and self._columns_agree()
            )
        self._warn(reason)

    def _warn(self, reason: str) -> None:
        if reason and not self._warned:
            self._warned = True
            message = f"the primitive {self.name} runs in Python, which is slow, because {reason}"
            warnings.warn(message, SlowPrimitiveWarning, stacklevel=2)

    def _try_compiling(self) -> str:
        """Keep the compiled form if it is sound, or else return what is wrong."""
        if self.reading is Reading.ARRAYS:
            return "it takes only arrays"
        if not self.pure:
            return "it has side effects or draws random numbers"
        changed, kernel = self._captured.watch(contents=True), self._compile(FLOAT64)
        if kernel is None:
            return "numba cannot compile it"
        columns, expected = self._probes.numbers
        try:
            is_right = nearly_equal(expected, call_kernel(kernel.address, columns))
        except Exception:  # Python had a number for each of these rows
            is_right = False
        if not is_right:
            return "its compiled form gives other values"
        if leaks(lambda: call_kernel(kernel.address, columns)):
            return "its compiled form loses memory when it raises"
        self._kernels[FLOAT64], self._changed, self.is_compiled = kernel, changed, True
        return ""

    def _compile(self, dtype: np.dtype) -> Kernel | None:
        try:
            return Translation(self.function, self.arity, self._captured).kernel(dtype)
        except Exception:  # numba has many ways to refuse
            return None

    def _columns_agree(self) -> bool:
        if not self._probes.is_elementwise:
            return False
        columns, expected = self._probes.numbers
        try:
            self._fill_by_columns(out := np.empty(len(expected)), columns)
        except Exception:
            return False
        return nearly_equal(expected, out)

    def _fill_by_rows(self, out: np.ndarray, columns: list[np.ndarray]) -> None:
        out[:] = on_rows(self.function, columns)

    def _fill_by_columns(self, out: np.ndarray, columns: list[np.ndarray]) -> None:
        """Run many rows in one call. Probes cannot show that this is sound, so check two rows."""
        function, takes_numbers = self.function, self.reading is Reading.ROWS
        try:
            result = np.broadcast_to(on_arrays(function, columns), out.shape)
        except Exception:
            if not takes_numbers:
                raise
            return self._fill_by_rows(out, columns)
        is_certain = isinstance(function, np.ufunc) or len(out) < 2
        rows = () if is_certain else (len(out) - 1, int(np.abs(columns[0]).argmin()))
        if not all(holds_alone(function, columns, result, row) for row in rows):
            if takes_numbers:
                raise TwoReadings(self.name)
            raise NeedsAllRows(self.name, "this way of running it")
        out[:] = result
        if takes_numbers and self._captured.catches_exceptions:  # arrays miss its handlers
            redo_non_finite(function, out, columns)


_known: weakref.WeakValueDictionary[tuple[int, int], UserFunction] = weakref.WeakValueDictionary()
# A function that is known by a name outlives its uses, and so does its compiled form.
_named: dict[tuple[Any, ...], UserFunction] = {}


_MAX_UNCOLLECTED_BYTES, _uncollected_bytes = 24 << 20, 0


def _make_room(n_bytes: int) -> None:
    """Functions die in reference cycles, and the collector goes by their number, not their size."""
    global _uncollected_bytes
    if _uncollected_bytes > _MAX_UNCOLLECTED_BYTES:
        gc.collect()
        _uncollected_bytes = 0
    _uncollected_bytes += n_bytes


def user_function(function: Callable[..., Any], arity: int) -> UserFunction:
    """Return the one `UserFunction` of a function, so that it is compiled once."""
    user = _known.get((id(function), arity))
    if user is None:
        user = _known[id(function), arity] = UserFunction(function, arity)
        space = getattr(python_function(function), "__globals__", {})
        is_compiled_in = isinstance(function, np.ufunc | types.BuiltinFunctionType)
        if is_compiled_in or space.get(user.name) is function:
            _named[space.get("__name__"), user.name, arity] = user
        else:
            _make_room(user.held_bytes)
    return user
