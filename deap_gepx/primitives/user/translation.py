"""Compile a copy of a user's function that raises wherever Python would.

The copy's `math` is replaced by vectorisable functions with Python's domain errors. Numba can only
catch `Exception`, so a handler is kept just when it would catch everything that the function can
raise. Otherwise handlers are stripped, and the lanes that raise are redone in Python. So it is
for a function that computes integers: see `compiler`.
"""

import builtins
import functools
import math
import types
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba.core.runtime import _nrt_python, rtsys

from deap_gepx._jit import vector_math
from deap_gepx._jit.intrinsics import attempt, call_address, lane, operand_rows, pointer_to
from deap_gepx._jit.policy import Pointer, callback, compiled_form, inline, specialise
from deap_gepx._jit.vector_math import is_huge, like
from deap_gepx.primitives.tile_kernels import tile_signature
from deap_gepx.primitives.user.callbacks import Kernel, call_and_hold, on_tiles
from deap_gepx.primitives.user.captured import Captured, is_library
from deap_gepx.primitives.user.compiler import FloatCompiler, IntegerCompiler, computes_integers
from deap_gepx.primitives.user.python_calls import redo_non_finite
from deap_gepx.primitives.user.rebinding import rebound


class _Unknown(Exception):
    """Stands for an exception that no handler can be trusted to catch."""


@inline
def _real(x: Any) -> Any:
    return like(x, x)


def _checked(compute: Any, is_invalid: Any, name: str) -> Any:
    def checked(x: Any) -> Any:
        result = compute(_real(x))
        if is_invalid(_real(x), result):
            raise ValueError
        return result

    checked.__qualname__ = f"checked_{name}"
    return inline(checked)


@inline
def _never(x: Any, result: Any) -> bool:
    return False


@inline
def _undefined(x: Any, result: Any) -> bool:
    return (result != result) & (x == x)


@inline
def _not_positive(x: Any, result: Any) -> bool:
    return x <= 0


@inline
def _overflows(x: Any, result: Any) -> bool:
    return (result == np.inf) & (x != np.inf)


@inline
def _out_of_reach(x: Any, result: Any) -> bool:
    return is_huge(x) | (abs(x) == np.inf)


@inline
def _any_sin(x: Any) -> Any:
    return vector_math.huge_sin(x) if is_huge(x) else vector_math.sin(x)


@inline
def _any_cos(x: Any) -> Any:
    return vector_math.huge_cos(x) if is_huge(x) else vector_math.cos(x)


@inline
def _math_pow(x: Any, y: Any) -> Any:
    result = vector_math.power(np.float64(x), np.float64(y))
    if (abs(x) < np.inf) & (abs(y) < np.inf) & (not abs(result) < np.inf):
        raise ValueError
    return result


def _python_extreme(is_better: Any, name: str) -> Any:
    """Python's min and max keep a leading NaN and skip a later one."""

    def extreme(*values: Any) -> Any:
        return getattr(builtins, name)(*values)

    def of_two(a: Any, b: Any) -> Any:
        return b if is_better(b, a) else a

    def of_more(*values: Any) -> Any:
        return extreme(extreme(values[0], values[1]), *values[2:])

    extreme.__qualname__ = of_two.__qualname__ = of_more.__qualname__ = f"python_{name}"
    compiled_form(extreme)(lambda *values: of_two if len(values) == 2 else of_more)
    return extreme


# For each function: its replacement, and what Python raises where the replacement does.
_REPLACED: dict[Any, tuple[Any, tuple[type, ...]]] = {
    original: (_checked(compute, is_invalid, f"{name}_{original.__name__}"), errors)
    for name, original, compute, is_invalid, errors in (
        ("math", math.exp, vector_math.exp, _overflows, (OverflowError,)),
        ("math", math.log, vector_math.log, _not_positive, (ValueError,)),
        ("math", math.log2, math.log2, _not_positive, (ValueError,)),
        ("math", math.log10, math.log10, _not_positive, (ValueError,)),
        ("math", math.sqrt, math.sqrt, _undefined, (ValueError,)),
        ("math", math.asin, math.asin, _undefined, (ValueError,)),
        ("math", math.acos, math.acos, _undefined, (ValueError,)),
        ("math", math.tanh, vector_math.tanh, _never, ()),
        ("math", math.sin, _any_sin, _undefined, (ValueError,)),
        ("math", math.cos, _any_cos, _undefined, (ValueError,)),
        ("numpy", np.exp, vector_math.exp, _never, ()),
        ("numpy", np.log, vector_math.log, _never, ()),
        ("numpy", np.tanh, vector_math.tanh, _never, ()),
        ("numpy", np.sin, _any_sin, _never, ()),
        ("numpy", np.cos, _any_cos, _never, ()),
    )
}
_REPLACED[math.pow] = (_math_pow, (ValueError, OverflowError))
_REPLACED[min] = (_python_extreme(inline(lambda a, b: a < b), "min"), ())
_REPLACED[max] = (_python_extreme(inline(lambda a, b: a > b), "max"), ())
_BY_IDENTITY = {id(original): entry for original, entry in _REPLACED.items()}
# A first attempt uses these, which are quicker but raise on huge angles.
_HASTY = {
    id(getattr(module, name)): _checked(getattr(vector_math, name), _out_of_reach, f"hasty_{name}")
    for module in (math, np)
    for name in ("sin", "cos")
}
_NEVER_RAISE = (abs, float, math.fabs, math.copysign, math.atan, math.isnan, math.isinf)
_OPTIONS = {"error_model": "python", "forceinline": True, "boundscheck": True}
_LEAK_TRIALS = 20


def _is_exception(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, BaseException)


def leaks(run: Callable[[], Any]) -> bool:
    """Tell whether compiled code loses arrays, as numba's own functions do when they raise."""
    was_counting = _nrt_python.memsys_stats_enabled()
    _nrt_python.memsys_enable_stats()
    try:
        before = rtsys.get_allocation_stats()
        for _ in range(_LEAK_TRIALS):
            run()
            if (now := rtsys.get_allocation_stats()).mi_alloc - now.mi_free <= (
                before.mi_alloc - before.mi_free
            ):
                return False
            before = now
        return True
    finally:
        if not was_counting:
            _nrt_python.memsys_disable_stats()


class Translation:
    """Builds the kernels of one function, as its captured values stand now."""

    def __init__(self, function: Callable[..., Any], arity: int, captured: Captured) -> None:
        self._function, self._arity = function, arity
        steps = captured.instructions()
        operators = {s.argrepr.rstrip("=") for s in steps if s.opname == "BINARY_OP"}
        names = {s.argval for s in steps if s.opname == "LOAD_GLOBAL"}
        used = captured.frozen + [vars(builtins)[name] for name in names & vars(builtins).keys()]
        called = [value for value in used if isinstance(value, types.BuiltinFunctionType)]

        errors = {error for v in used for error in _BY_IDENTITY.get(id(v), (None, ()))[1]}
        if operators & {"/", "//", "%"}:
            errors.add(ZeroDivisionError)
            # A NumPy scalar divides by zero without raising, and only Python knows which is one.
            errors.update(_Unknown for value in used if isinstance(value, np.ufunc))
        if "[]" in operators or any(s.opname in ("RAISE_VARARGS", "BINARY_SUBSCR") for s in steps):
            errors.add(_Unknown)
        # These give inf or NaN where Python raises.
        silent = "**" in operators or any(
            id(function) not in _BY_IDENTITY and function not in _NEVER_RAISE for function in called
        )
        catches = captured.catches_exceptions
        caught = [value for value in used if _is_exception(value)] or [ArithmeticError, ValueError]
        self._has_angles = any(id(value) in _HASTY for value in used)
        self._hasty, self._counts = False, captured.counts()
        self._copies: list[Any] = []
        self._arrays: list[np.ndarray] = []
        self._keeps_handlers = (
            catches
            and sum(step.opname == "CHECK_EXC_MATCH" for step in steps) <= 1
            and not any(step.opname == "BUILD_TUPLE" for step in steps)
            and not any(map(_is_exception, captured.frozen))
            and all(issubclass(error, tuple(caught)) for error in errors)
            and _Unknown not in errors
        )
        self._redoes_raised = _Unknown in errors or (catches and not self._keeps_handlers)
        self._redoes_non_finite = catches and silent

    @property
    def _handles(self) -> bool:
        return self._keeps_handlers and not (self._hasty or self._counts)

    def _for_numba(self, value: Any) -> Any:
        """Numba catches only `Exception`, and keeps an array for good unless it is lent."""
        if _is_exception(value) and self._handles:
            return Exception
        if type(value) is tuple:
            return tuple(map(self._for_numba, value))
        if type(value) is not np.ndarray or value.dtype.kind not in "fiubc":
            return value
        self._arrays.append(value)
        return np.asarray(types.SimpleNamespace(__array_interface__=value.__array_interface__))

    def _jit(self, function: types.FunctionType) -> Any:
        if not self._handles:
            function.__code__ = function.__code__.replace(co_exceptiontable=b"")
        compiler = IntegerCompiler if self._counts else FloatCompiler
        options = {"pipeline_class": compiler, "no_cfunc_wrapper": True, **_OPTIONS}
        self._copies.append(numba.njit(**options)(function))
        return self._copies[-1]

    def kernel(self, dtype: np.dtype) -> Kernel:
        """Compile a tile kernel."""
        redo = on_tiles(functools.partial(redo_non_finite, self._function), self._arity, dtype)
        loops = [self._loop(dtype, id(redo))]
        if not self._counts and any(map(computes_integers, self._copies)):
            self._counts = True
            loops = [self._loop(dtype, id(redo))]
        if self._has_angles:
            self._hasty = True
            loops.append(self._loop(dtype, loops[0].address))
        # Large arrays are read where they lie.
        return Kernel(loops[-1].address, (loops, redo, self._arrays))

    def _loop(self, dtype: np.dtype, redo: int) -> Any:
        """`redo` is the id of what recomputes non-finite lanes, or if hasty the careful kernel."""
        names = {key: entry[0] for key, entry in _BY_IDENTITY.items()}
        names |= _HASTY if self._hasty else {}
        copy = rebound(self._function, names, self._jit, closed=is_library, leaf=self._for_numba)
        on_tuple = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(lambda row: copy(*row))
        loop = specialise(
            _guarded,
            SCALAR=on_tuple,
            ARITY=self._arity,
            REDO=redo,
            IS_HASTY=self._hasty,
            REDOES_RAISED=self._redoes_raised or self._hasty or self._counts,
            REDOES_NON_FINITE=self._redoes_non_finite,
        )
        return callback(loop, tile_signature(dtype))


# Bound for each kernel.
SCALAR: Any = None
ARITY = REDO = 0
IS_HASTY = REDOES_RAISED = REDOES_NON_FINITE = False


def _guarded(count: int, registers: Pointer, instruction: Pointer, stream: Pointer) -> None:
    out = pointer_to(registers, instruction[0])
    rows = operand_rows(registers, instruction, ARITY)
    unsure = False
    for i in range(count):
        result, raised = attempt(SCALAR, lane(rows, i))
        out[i] = like(out[i], np.nan) if raised else result
        unsure |= (REDOES_RAISED & raised) | (REDOES_NON_FINITE & (not abs(result) < np.inf))
    if unsure & IS_HASTY:
        call_address(REDO, (count, registers, instruction, stream))
    elif unsure:
        call_and_hold(REDO, count, registers, instruction)
