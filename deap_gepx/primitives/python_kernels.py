"""Tile kernels that call back into Python, for functions that cannot be compiled."""

import ctypes
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_PROTOTYPE = ctypes.CFUNCTYPE(
    None, ctypes.c_int64, ctypes.c_void_p, ctypes.POINTER(ctypes.c_int32), ctypes.c_void_p
)
_callbacks: list[Any] = []


class _Pending(threading.local):
    error: BaseException | None = None


_pending = _Pending()


def raise_pending() -> None:
    """Raise what a user's function raised in this thread: no exception can cross a kernel."""
    if _pending.error is not None:
        error, _pending.error = _pending.error, None
        raise error


def on_numbers(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    errors: Any = (ArithmeticError, ValueError),
) -> Any:
    """Call `function`. An arithmetic or domain error, or a complex result, is NaN."""
    try:
        result = function(*arguments)
        if isinstance(result, int):
            return float(result)
    except errors:
        return math.nan
    return math.nan if isinstance(result, complex | np.complexfloating) else result


def on_lanes(function: Callable[..., Any], columns: Sequence[np.ndarray]) -> list[Any]:
    return [on_numbers(function, row) for row in zip(*(column.tolist() for column in columns))]


def on_columns(function: Callable[..., Any], columns: Sequence[np.ndarray]) -> np.ndarray:
    # Copies, as the function may write to its arguments.
    result = np.asarray(function(*(column.astype(np.float64) for column in columns)))
    if result.dtype.kind == "c":
        result = np.where(result.imag == 0, result.real, np.nan)
    return np.broadcast_to(result.astype(np.float64, casting="safe"), columns[0].shape)


def redo_non_finite(
    function: Callable[..., Any], out: np.ndarray, columns: Sequence[np.ndarray]
) -> None:
    lanes = np.flatnonzero(~np.isfinite(out))
    out[lanes] = on_lanes(function, [column[lanes] for column in columns])


def python_kernel(
    fill: Callable[[np.ndarray, list[np.ndarray]], None], arity: int, dtype: np.dtype
) -> int:
    """Return the address of a tile kernel that calls ``fill(out, operands)``."""

    def callback(count: int, registers: int, instruction: Any, _: int) -> None:
        memory: Any = ctypes.c_char * (count * dtype.itemsize)
        out, *operands = (
            np.frombuffer(memory.from_address(registers + instruction[k] * dtype.itemsize), dtype)
            for k in range(1 + arity)
        )
        try:
            if _pending.error is None:
                with np.errstate(all="ignore"):
                    return fill(out, operands)
        except BaseException as error:
            _pending.error = error
        out[:] = np.nan

    _callbacks.append(_PROTOTYPE(callback))
    return ctypes.cast(_callbacks[-1], ctypes.c_void_p).value or 0


def call_kernel(address: int, columns: Sequence[np.ndarray]) -> np.ndarray:
    """Run a tile kernel from Python."""
    registers = np.array([columns[0], *columns])
    offsets = [k * len(columns[0]) for k in range(len(registers))]
    stream = np.zeros(1, np.uint64)
    instruction = (ctypes.c_int32 * len(offsets))(*offsets)
    _PROTOTYPE(address)(len(columns[0]), registers.ctypes.data, instruction, stream.ctypes.data)
    raise_pending()
    return registers[0]
