"""The operations that built-in primitives are written in.

In Python each takes numbers or arrays and follows IEEE rules without raising or warning. Inside a
kernel each is a branch-free scalar operation.
"""

import math
import operator
from collections.abc import Callable

import numpy as np
from numba import types

from deap_gepx._jit import vector_math
from deap_gepx._jit.policy import compiled_form, inline
from deap_gepx._jit.vector_math import Numbers, like

Operation = Callable[..., Numbers]


def _ieee(on_numbers: Operation, on_arrays: np.ufunc, in_kernels: Operation) -> Operation:
    def operation(*args: Numbers) -> Numbers:
        if isinstance(args[0], float | int) and isinstance(args[-1], float | int):
            try:
                return on_numbers(*map(float, args))
            except (ArithmeticError, ValueError):
                pass
        with np.errstate(all="ignore"):
            result = on_arrays(*(np.multiply(arg, 1.0) for arg in args))
        return result if result.ndim else float(result)

    def unary(a: float) -> float:
        return in_kernels(a)

    def binary(a: float, b: float) -> float:
        return in_kernels(a, b)

    compiled = unary if on_arrays.nin == 1 else binary
    operation.__qualname__ = operation.__name__ = compiled.__qualname__ = on_arrays.__name__
    compiled_form(operation)(lambda *operands: compiled)
    return operation


@inline
def _tangent(a: float) -> float:
    return vector_math.sin(a) / vector_math.cos(a)


@inline
def huge_tan(a: float) -> float:
    return vector_math.huge_sin(a) / vector_math.huge_cos(a)


divide = _ieee(operator.truediv, np.divide, operator.truediv)
sqrt = _ieee(math.sqrt, np.sqrt, math.sqrt)
power = _ieee(math.pow, np.power, vector_math.power)
exp = _ieee(math.exp, np.exp, vector_math.exp)
log = _ieee(math.log, np.log, vector_math.log)
tanh = _ieee(math.tanh, np.tanh, vector_math.tanh)
asin = _ieee(math.asin, np.arcsin, math.asin)
acos = _ieee(math.acos, np.arccos, math.acos)
atan = _ieee(math.atan, np.arctan, math.atan)
# In kernels these three are right only where `vector_math.is_huge` is false.
sin = _ieee(math.sin, np.sin, vector_math.sin)
cos = _ieee(math.cos, np.cos, vector_math.cos)
tan = _ieee(math.tan, np.tan, _tangent)


def where(condition: Numbers, a: Numbers, b: Numbers) -> Numbers:
    if isinstance(condition, np.ndarray):
        return np.where(condition, a, b)
    return a if condition else b


@compiled_form(where)
def _where(condition: types.Type, a: types.Type, b: types.Type) -> Operation:
    return lambda condition, a, b: a if condition else b


@inline
def truth(condition: Numbers, a: Numbers, b: Numbers) -> Numbers:
    """Return `condition` as 0 or 1, or NaN if either operand is NaN."""
    return where((a != a) | (b != b), like(a, np.nan), like(a, condition))
