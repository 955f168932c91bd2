"""Single calls that go straight from Python into a kernel.

A call through numba's dispatcher costs more than a small formula takes in plain Python. So these
kernels have the signature of Python's own built-in functions, and use its C API. Each is bound to
a plan, which is bytes, and hands whatever it was not planned for to a function in Python.
"""

import array
import ctypes
import functools
import operator
import types
from collections.abc import Callable, Sequence
from typing import Any

import llvmlite.binding
import numba
import numpy as np

from deap_gepx._jit.intrinsics import (
    call_returning,
    cast_pointer,
    pointer_to,
    stack_floats,
    word_at,
    words_named,
)
from deap_gepx._jit.policy import Pointer, address_of, inline
from deap_gepx.engine.reference import Calls
from deap_gepx.engine.scalar import execute, shape_of
from deap_gepx.primitives.builtins import BUILTINS
from deap_gepx.primitives.types import BOOL, FLOAT, INT
from deap_gepx.primitives.user.callbacks import N_HELD, raise_held
from deap_gepx.primitives.user.captured import Place

NUMBERS = (float, int, bool, np.float64, np.int64, np.bool_, np.float32, np.int32)
# A longer tree runs in Python, since its values would not fit on a thread's stack.
MAX_SLOTS = 20_000


def _api(name: str) -> int:
    return ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0


_FUNCTIONS = (
    *("PyTuple_GetItem", "PyObject_Vectorcall", "Py_IncRef", "Py_DecRef", "PyFloat_AsDouble"),
    *("PyFloat_FromDouble", "PyBool_FromLong", "PyLong_FromLongLong", "PyErr_Occurred"),
    *("PyTuple_New", "PyTuple_SetItem", "PyCell_Get", "PyLong_AsDouble", "PyObject_IsTrue"),
)
(
    _ITEM, _CALL, _KEEP, _DROP, _AS_FLOAT, _NEW_FLOAT, _NEW_BOOL, _NEW_INT, _HAS_RAISED,
    _NEW_TUPLE, _SET_ITEM, _IN_CELL, _OF_INT, _IS_TRUE, _N_HELD, _RAISE_HELD, _TYPES,
) = range(17)  # fmt: skip
_N_TYPES = len(NUMBERS)
# Found by name, since the kernels come from a cache.
_ADDRESSES = np.array(
    [*map(_api, _FUNCTIONS), N_HELD.ctypes.data, *map(id, (raise_held, *NUMBERS))]
)
_NAME = "deap_gepx_python_api"
llvmlite.binding.add_symbol(_NAME, _ADDRESSES.ctypes.data)
# Where an object has its type, and where bytes have their content.
_TYPE_AT, _CONTENT_AT = object.__basicsize__ - 8, bytes.__basicsize__ - 1

# What these functions do is one call of the C API.
_OPERATORS = {
    (id(function), arity): _api(f"PyNumber_{action}")
    for function, arity, action in [
        *((f, 2, "Add") for f in (operator.add, BUILTINS["add"].function)),
        *((f, 2, "Subtract") for f in (operator.sub, BUILTINS["sub"].function)),
        *((f, 2, "Multiply") for f in (operator.mul, BUILTINS["mul"].function)),
        *((f, 1, "Negative") for f in (operator.neg, BUILTINS["neg"].function)),
        (operator.truediv, 2, "TrueDivide"),
        (operator.and_, 2, "And"),
        (operator.or_, 2, "Or"),
        (operator.xor, 2, "Xor"),
    ]
}


def _in_one_line(condition: Any, a: Any, b: Any) -> Any:
    return a if condition else b


def _in_two(condition: Any, a: Any, b: Any) -> Any:
    if condition:
        return a
    return b


# Python calls its own functions faster than a kernel can. The commonest is known by its code.
_CHOICES, _CHOICE = {f.__code__.co_code for f in (_in_one_line, _in_two)}, 1
_GETTERS = {
    "__code__": _api("PyFunction_GetCode"),
    "__defaults__": _api("PyFunction_GetDefaults"),
    "__kwdefaults__": _api("PyFunction_GetKwDefaults"),
}
_IN_DICT = _api("PyDict_GetItem")
_KINDS = {FLOAT: _NEW_FLOAT, BOOL: _NEW_BOOL, INT: _NEW_INT}


@inline
def _plan_of(api: Pointer, bound: int) -> Pointer:
    plan = call_returning(0, api[_ITEM], (bound, 0)) + _CONTENT_AT
    return cast_pointer(plan, np.int64)


@inline
def _are_numbers(api: Pointer, args: Pointer, count: int) -> bool:
    for i in range(count):
        kind, k = word_at(args[i] + _TYPE_AT), 0
        while k < _N_TYPES and api[_TYPES + k] != kind:
            k += 1
        if k == _N_TYPES:
            return False
    return True


@inline
def _in_python(api: Pointer, bound: int, args: Pointer, count: int, names: int) -> int:
    function = call_returning(0, api[_ITEM], (bound, 1))
    return call_returning(0, api[_CALL], (function, args, count, names))


def _call_tree(bound: int, args: Pointer, count: int, names: int) -> int:
    """The plan is the numbers of inputs, constants and calls, the output's slot, and then those.

    A call is an operator's address, `_CHOICE` or 0; the function; and the number of operands,
    followed by their slots.
    """
    api = words_named(_NAME)
    plan = _plan_of(api, bound)
    if names or count != plan[0] or not _are_numbers(api, args, count):
        return _in_python(api, bound, args, count, names)
    first = count + plan[1]
    slots = cast_pointer(stack_floats(2 * (first + plan[2])), np.int64)
    operands = pointer_to(slots, first + plan[2])
    for i in range(count):
        slots[i] = args[i]
    for i in range(plan[1]):
        slots[count + i] = plan[4 + i]
    call, end, result = pointer_to(plan, 4 + plan[1]), first, 1
    while result and end < first + plan[2]:
        if call[0] == _CHOICE:
            truth = call_returning(np.int32(0), api[_IS_TRUE], (slots[call[3]],))
            result = slots[call[5 - truth]] if truth >= 0 else 0
            call_returning(0, api[_KEEP], (result,))
        elif call[0]:
            result = call_returning(0, call[0], (slots[call[3]], slots[call[2 + call[2]]]))
        else:
            for k in range(call[2]):
                operands[k] = slots[call[3 + k]]
            result = call_returning(0, api[_CALL], (call[1], operands, call[2], 0))
        slots[end], end, call = result, end + 1, pointer_to(call, 3 + call[2])
    if result:
        result = slots[plan[3]]
        call_returning(0, api[_KEEP], (result,))
    for i in range(first, end):
        call_returning(0, api[_DROP], (slots[i],))
    return result


@inline
def _is_current(api: Pointer, watched: Pointer, count: int) -> bool:
    """Each of the `watched` is a getter or 0 for a cell, its two arguments, and what it gave."""
    for i in range(0, 4 * count, 4):
        now = call_returning(0, watched[i] or api[_IN_CELL], (watched[i + 1], watched[i + 2]))
        if not watched[i]:
            call_returning(0, api[_DROP], (now,))
        if now != watched[i + 3]:
            return False
    return True


@inline
def _boxed(api: Pointer, value: float, kind: int) -> int:
    if kind != _NEW_FLOAT:
        is_whole = abs(value) < 2.0**63 and value == np.floor(value)
        if is_whole and (kind == _NEW_INT or 0 <= value <= 1):
            return call_returning(0, api[kind], (np.int64(value),))
    return call_returning(0, api[_NEW_FLOAT], (value,))


def _call_code(bound: int, args: Pointer, count: int, names: int) -> int:
    """The plan is the number of watched places, how to box a result, those places and the code."""
    api = words_named(_NAME)
    plan = _plan_of(api, bound)
    code, kind = pointer_to(plan, 2 + 4 * plan[0]), plan[1]
    n_inputs, n_outputs, n_loads, loads = shape_of(code)
    is_planned = not names and count == n_inputs and _are_numbers(api, args, count)
    if not (is_planned and _is_current(api, pointer_to(plan, 2), plan[0])):
        return _in_python(api, bound, args, count, names)
    inputs, outputs = stack_floats(count), stack_floats(n_outputs)
    for load in range(n_loads):
        i = loads[2 * load]
        is_int = word_at(args[i] + _TYPE_AT) == api[_TYPES + 1]
        inputs[i] = call_returning(0.0, api[_OF_INT if is_int else _AS_FLOAT], (args[i],))
        if inputs[i] == -1 and call_returning(0, api[_HAS_RAISED], ()):
            return 0
    execute(code, inputs, outputs, None, None)
    if word_at(api[_N_HELD]):
        nothing = call_returning(0, api[_CALL], (api[_RAISE_HELD], 0, 0, 0))
        if not nothing:
            return 0
        call_returning(0, api[_DROP], (nothing,))
    if n_outputs == 1:
        return _boxed(api, outputs[0], kind)
    results = call_returning(0, api[_NEW_TUPLE], (n_outputs,))
    for i in range(n_outputs if results else 0):
        call_returning(0, api[_SET_ITEM], (results, i, _boxed(api, outputs[i], kind)))
    return results


class _Definition(ctypes.Structure):
    """Python's `PyMethodDef`."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_FASTCALL_WITH_KEYWORDS = 0x82
_PROTOTYPE = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
_new_function = _PROTOTYPE(("PyCFunction_NewEx", ctypes.pythonapi))


@functools.cache
def _definition(body: Callable[..., int]) -> _Definition:
    word = numba.int64
    address = address_of(body, word(word, numba.types.CPointer(word), word, word), _nrt=False)
    return _Definition(b"formula", address, _FASTCALL_WITH_KEYWORDS, None)


def _bound(body: Callable[..., int], plan: bytes, otherwise: Any, kept: Any) -> Callable[..., Any]:
    return _new_function(ctypes.addressof(_definition(body)), (plan, otherwise, kept), None)


def _is_choice(function: Any) -> bool:
    code = function.__code__ if type(function) is types.FunctionType else None
    return code is not None and code.co_argcount == 3 and code.co_code in _CHOICES


def direct_calls(steps: Calls, otherwise: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function that makes these calls on numbers, just as Python would."""
    n_inputs, constants, calls, (output,) = steps
    plan = [n_inputs, len(constants), len(calls), output, *map(id, constants)]
    for function, a, b in calls:
        operands = a if b is None else (a,) if b < 0 else (a, b)
        key = id(function), len(operands)
        is_choice = b is None and len(a) == 3 and _is_choice(function)
        plan += _CHOICE if is_choice else _OPERATORS.get(key, 0), *key, *operands
    return _bound(_call_tree, array.array("q", plan).tobytes(), otherwise, steps)


def watch_of(places: Sequence[Place]) -> tuple[bytes, list[Any]] | None:
    """Return how a kernel checks that these hold what they do now, and what it must keep alive."""
    words, kept = list[int](), list[Any]()
    for place in places:
        holder, name, value = place.holder, place.path[-1], place.read()
        is_cell, is_attribute = type(holder) is types.CellType, type(holder) is types.FunctionType
        if not (is_cell or is_attribute or type(holder) is dict):
            return None
        getter = 0 if is_cell else _GETTERS[name] if is_attribute else _IN_DICT
        is_null = not place.is_set or (is_attribute and value is None)
        words += getter, id(holder), id(name), 0 if is_null else id(value)
        kept += holder, name, value
    return array.array("q", words).tobytes(), kept


def direct_code(
    code: np.ndarray, kind: str, watch: tuple[bytes, Any], otherwise: Callable[..., Any]
) -> Callable[..., Any]:
    """Return a function that runs code on numbers, and gives results of a `kind`."""
    head = array.array("q", (len(watch[0]) // 32, _KINDS[kind]))
    return _bound(_call_code, b"".join((head, watch[0], code.data)), otherwise, watch[1])
