"""Calls from kernels back into Python, and the exceptions that come of them.

No exception can cross a kernel, so one is held for its thread and raised once the kernel is over.
It is caught in compiled code: Python can raise `KeyboardInterrupt` before any ``try`` is entered.
"""

import ctypes
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from deap_gepx._jit.policy import Pointer, callback, specialise
from deap_gepx.primitives.tile_kernels import tile_signature

# By thread.
_held: dict[int, BaseException] = {}
# Its length, for kernels to read without the GIL.
N_HELD = np.zeros(1, np.int64)
_PROTOTYPE = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * 3)

# Takes a tile's target and its operands.
Fill = Callable[[np.ndarray, list[np.ndarray]], Any]


class Kernel(NamedTuple):
    """A tile kernel that is valid as long as this record lives."""

    address: int
    owns: Any


def raise_held() -> None:
    """Raise what a user's function raised in this thread, if anything."""
    if (thread := threading.get_ident()) in _held:
        N_HELD[0] -= 1
        raise _held.pop(thread)


def guarded(kernel: Callable[..., Any], *arguments: Any) -> Any:
    """Call a kernel that may run users' functions."""
    try:
        return kernel(*arguments)
    finally:
        if _held:
            raise_held()


def _after_fork() -> None:
    _held.clear()
    N_HELD[0] = 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    prototype = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), arguments)


@intrinsic
def call_and_hold(_: Any, function: Any, count: Any, registers: Any, instruction: Any) -> Any:
    """Call the Python object whose id is `function`, and hold what it raises."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        api, word = context.get_python_api(builder), ir.IntType(64)
        gil = api.gil_ensure()
        numbers = [args[1], *(builder.ptrtoint(pointer, word) for pointer in args[2:])]
        boxed = list(map(api.long_from_longlong, numbers))
        result = api.call_function_objargs(builder.inttoptr(args[0], api.pyobj), boxed)
        with builder.if_then(cgutils.is_null(builder, result), likely=False):
            cells = [cgutils.alloca_once(builder, api.pyobj) for _ in range(3)]
            api.err_fetch(*cells)
            _call(builder, "PyErr_NormalizeException", ir.VoidType(), *cells)
            kind, error, traceback = map(builder.load, cells)
            with builder.if_then(cgutils.is_not_null(builder, traceback)):
                _call(builder, "PyException_SetTraceback", cgutils.int32_t, error, traceback)
            held = word(id(_held)).inttoptr(api.pyobj)
            thread = api.long_from_ulong(_call(builder, "PyThread_get_thread_ident", api.ulong))
            api.dict_setitem(held, thread, error)
            size = _call(builder, "PyDict_Size", word, held)
            builder.store(size, word(N_HELD.ctypes.data).inttoptr(word.as_pointer()))
            for reference in (kind, error, traceback, thread):
                api.decref(reference)
        for reference in (result, *boxed):
            api.decref(reference)
        api.gil_release(gil)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64, registers, instruction), emit


@intrinsic
def call_and_raise(_: Any, function: Any) -> Any:
    """Call the Python object whose id is `function`, and raise what it raises."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        api = context.get_python_api(builder)
        gil = api.gil_ensure()
        result = api.call_function_objargs(builder.inttoptr(args[0], api.pyobj), [])
        api.decref(result)
        api.gil_release(gil)
        with builder.if_then(cgutils.is_null(builder, result), likely=False):
            context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.void(types.int64), emit


def on_tiles(fill: Fill, arity: int, dtype: np.dtype) -> Callable[[int, int, int], None]:
    """Return what `call_and_hold` calls so that ``fill(out, operands)`` runs on a tile."""
    offsets: Any = ctypes.c_int32 * (1 + arity)

    def on_tile(count: int, registers: int, instruction: int) -> None:
        if _held and threading.get_ident() in _held:  # the results are lost already
            return
        memory: Any = ctypes.c_char * (count * dtype.itemsize)
        out, *operands = (
            np.frombuffer(memory.from_address(registers + offset * dtype.itemsize), dtype)
            for offset in offsets.from_address(instruction)
        )
        with np.errstate(all="ignore"):
            fill(out, operands)

    return on_tile


# Bound for each kernel.
CALLEE = 0


def _in_python(count: int, registers: Pointer, instruction: Pointer, stream: Pointer) -> None:
    call_and_hold(CALLEE, count, registers, instruction)


def python_kernel(fill: Fill, arity: int, dtype: np.dtype) -> Kernel:
    """Return a tile kernel that calls ``fill(out, operands)``."""
    function = on_tiles(fill, arity, dtype)
    stub = callback(specialise(_in_python, CALLEE=id(function)), tile_signature(dtype))
    return Kernel(stub.address, (stub, function))


def call_kernel(address: int, columns: Sequence[np.ndarray], dtype: Any = np.float64) -> np.ndarray:
    """Run a tile kernel from Python."""
    registers = np.array([columns[0], *columns], dtype)
    count, stream = registers.shape[1], (ctypes.c_uint64 * 1)()
    instruction = (ctypes.c_int32 * len(registers))(*(k * count for k in range(len(registers))))
    guarded(_PROTOTYPE(address), count, registers.ctypes.data, instruction, stream)
    return registers[0]
