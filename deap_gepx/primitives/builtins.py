"""The built-in primitives. Each is one scalar function, with its other forms beside it."""

# Derivatives name functions that are defined further down.
# mypy: disable-error-code="has-type"

import builtins
import dataclasses
import functools
import importlib
import math
import operator
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from deap_gepx._jit.policy import compiled_form, inline
from deap_gepx._jit.vector_math import huge_cos, huge_sin, like
from deap_gepx.primitives import elementary as el
from deap_gepx.primitives.elementary import divide, truth, where
from deap_gepx.primitives.record import Primitive, declared, primitive

# A number in a kernel, and a number or an array in Python.
Value = Any

BUILTINS: dict[str, Primitive] = {}
# Standard functions that mean the same as a built-in, by identity.
KIN: dict[int, Primitive] = {}


class _Sympy:
    """The sympy module, loaded when a formula is first exported."""

    def __getattr__(self, name: str) -> Any:
        return getattr(importlib.import_module("sympy"), name)


sp = _Sympy()


def _builtin(
    source: str,
    sympy: Callable[..., Any] | None,
    derivative: Callable[..., Any] | None,
    *kin: Any,
    neutral: float | None = None,
    **extras: Any,
) -> Any:
    def define(function: Any) -> Any:
        name = extras.pop("name", function.__name__)
        if derivative is not None:
            derivative.__qualname__ = f"derivative_of_{name}"
            inline(derivative)
        primitive(sympy=sympy, derivative=derivative, neutral=neutral)(inline(function))
        record = dataclasses.replace(declared(function), builtin=name, source=source, **extras)
        BUILTINS[name] = function.primitive = record
        KIN.update({id(relative): record for relative in kin})
        return function

    return define


_rational = functools.partial(_builtin, is_rational=True)


def _abs(a: Any) -> Any:
    # Evaluating would bring in real and imaginary parts, as symbols are not declared real.
    return sp.Abs(a, evaluate=bool(a.is_number or isinstance(a, sp.Abs)))


def _cases(condition: Any, then: Any, otherwise: Any) -> Any:
    from deap_gepx.primitives.sympy_cases import Cases

    return Cases(then, condition, otherwise, sp.true)


def _is_zero(a: Any) -> Any:
    return sp.Eq(a, 0, evaluate=bool(a.is_number))


def _flag(a: Any) -> Any:
    return _cases(_is_zero(a), 0, 1)


def _less(a: Any, b: Any) -> Any:
    if sp.nan in (a, b):  # which sympy refuses to compare
        return sp.nan
    return _cases(sp.false if a == b else sp.Lt(a, b, evaluate=False), 1, 0)


_TRUTH = "np.where(np.isnan({0}) | np.isnan({1}), np.nan, 1.0 * (%s))"
_ALL = (
    "np.where(({0} == 0) | ({1} == 0), 0.0, np.where(np.isnan({0}) | np.isnan({1}), np.nan, 1.0))"
)
_ANY = "np.where((np.abs({0}) > 0) | (np.abs({1}) > 0), 1.0, np.abs({0}) + np.abs({1}))"

# Arithmetic


@_rational("{0} + {1}", operator.add, lambda a, b: (1.0, 1.0), operator.add, np.add, neutral=0)
def add(a: Value, b: Value) -> Value:
    return a + b


@_rational(
    "{0} - {1}", operator.sub, lambda a, b: (1.0, -1.0), operator.sub, np.subtract, neutral=0
)
def sub(a: Value, b: Value) -> Value:
    return a - b


@_rational(
    "{0} * {1}",
    operator.mul,
    lambda a, b: (b, a),
    operator.mul,
    np.multiply,
    neutral=1,
    zeros=(0, 1),
)
def mul(a: Value, b: Value) -> Value:
    return a * b


@_rational(
    "{0} / {1}",
    operator.truediv,
    lambda a, b: (inv(b), -a * inv(b) * inv(b)),
    operator.truediv,
    np.divide,
    neutral=1,
    pole=1,
    zeros=(0,),
)
def div(a: Value, b: Value) -> Value:
    return divide(a, b)


@_rational("-{0}", operator.neg, lambda a: (-1.0,), operator.neg, np.negative, zeros=(0,))
def neg(a: Value) -> Value:
    return -a


@_builtin(
    "np.abs({0})",
    _abs,
    lambda a: (np.sign(a),),
    abs,
    operator.abs,
    math.fabs,
    np.abs,
    np.fabs,
    name="abs",
    zeros=(0,),
)
def absolute(a: Value) -> Value:
    return abs(a)


@_builtin("{0} * {0}", lambda a: a**2, lambda a: (a + a,), np.square, power=2.0, zeros=(0,))
def square(a: Value) -> Value:
    return a * a


@_builtin("{0} * {0} * {0}", lambda a: a**3, lambda a: (3 * a * a,), power=3.0, zeros=(0,))
def cube(a: Value) -> Value:
    return a * a * a


@_rational(
    "1.0 / {0}", lambda a: 1 / a, lambda a: (-inv(a * a),), np.reciprocal, power=-1.0, pole=0
)
def inv(a: Value) -> Value:
    return divide(like(a, 1), a)


@_builtin(
    "np.sqrt({0})",
    lambda a: sp.sqrt(a),
    lambda a: (0.5 * inv(sqrt(a)),),
    math.sqrt,
    np.sqrt,
    power=0.5,
    zeros=(0,),
)
def sqrt(a: Value) -> Value:
    return el.sqrt(a)


@_builtin(
    "np.float_power({0}, {1})",
    operator.pow,
    lambda a, b: (b * power(a, b - like(b, 1)), power(a, b) * plog(a)),
    operator.pow,
    builtins.pow,
    math.pow,
    np.power,
    neutral=1,
    name="pow",
    pole=0,
    zeros=(0,),
)
def power(a: Value, b: Value) -> Value:
    return el.power(a, b)


@_builtin("np.exp({0})", lambda a: sp.exp(a), lambda a: (exp(a),), math.exp, np.exp)
def exp(a: Value) -> Value:
    return el.exp(a)


@_builtin("np.log({0})", lambda a: sp.log(a), lambda a: (inv(a),), math.log, np.log, pole=0)
def log(a: Value) -> Value:
    return el.log(a)


@_builtin(
    "np.sin({0})",
    lambda a: sp.sin(a),
    lambda a: (cos(a),),
    math.sin,
    np.sin,
    huge=huge_sin,
    period=2 * math.pi,
)
def sin(a: Value) -> Value:
    return el.sin(a)


@_builtin(
    "np.cos({0})",
    lambda a: sp.cos(a),
    lambda a: (-sin(a),),
    math.cos,
    np.cos,
    huge=huge_cos,
    period=2 * math.pi,
)
def cos(a: Value) -> Value:
    return el.cos(a)


@_builtin(
    "np.tan({0})",
    lambda a: sp.tan(a),
    lambda a: (inv(square(cos(a))),),
    math.tan,
    np.tan,
    huge=el.huge_tan,
    flips_at_poles=True,
    period=math.pi,
)
def tan(a: Value) -> Value:
    return el.tan(a)


@_builtin(
    "np.tanh({0})", lambda a: sp.tanh(a), lambda a: (1 - square(tanh(a)),), math.tanh, np.tanh
)
def tanh(a: Value) -> Value:
    return el.tanh(a)


@_builtin(
    "np.arcsin({0})", lambda a: sp.asin(a), lambda a: (inv(sqrt(1 - a * a)),), math.asin, np.arcsin
)
def asin(a: Value) -> Value:
    return el.asin(a)


@_builtin(
    "np.arccos({0})", lambda a: sp.acos(a), lambda a: (-inv(sqrt(1 - a * a)),), math.acos, np.arccos
)
def acos(a: Value) -> Value:
    return el.acos(a)


@_builtin("np.arctan({0})", lambda a: sp.atan(a), lambda a: (inv(1 + a * a),), math.atan, np.arctan)
def atan(a: Value) -> Value:
    return el.atan(a)


@_builtin(
    "np.minimum({0}, {1})",
    lambda a, b: sp.nan if sp.nan in (a, b) else sp.Min(a, b, evaluate=False),
    lambda a, b: (like(a, a < b), like(a, a >= b)),
    builtins.min,
    np.minimum,
    name="min",
)
def minimum(a: Value, b: Value) -> Value:
    return where((a < b) | (a != a), a, b)


@_builtin(
    "np.maximum({0}, {1})",
    lambda a, b: sp.nan if sp.nan in (a, b) else sp.Max(a, b, evaluate=False),
    lambda a, b: (like(a, a > b), like(a, a <= b)),
    builtins.max,
    np.maximum,
    name="max",
)
def maximum(a: Value, b: Value) -> Value:
    return where((a > b) | (a != a), a, b)


# Protected


@_rational(
    "np.where({1} == 0, 1.0, {0} / {1})",
    lambda a, b: _cases(_is_zero(b), 1, a / b),
    lambda a, b: (where(b == 0, 0.0, inv(b)), where(b == 0, 0.0, -a * inv(b) * inv(b))),
    neutral=1,
    pole=1,
)
def pdiv(a: Value, b: Value) -> Value:
    return where(b == like(b, 0), like(b, 1), divide(a, b))


@_builtin(
    "np.where({0} == 0, 0.0, np.log(np.abs({0})))",
    lambda a: _cases(_is_zero(a), 0, sp.log(_abs(a))),
    lambda a: (where(a == 0, 0.0, inv(a)),),
    pole=0,
)
def plog(a: Value) -> Value:
    return where(a == like(a, 0), like(a, 0), el.log(abs(a)))


@_builtin(
    "np.sqrt(np.abs({0}))",
    lambda a: sp.sqrt(_abs(a)),
    lambda a: (where(a == 0, 0.0, 0.5 * div(psqrt(a), a)),),
)
def psqrt(a: Value) -> Value:
    return el.sqrt(abs(a))


@_builtin(
    "np.power(np.abs({0}), {1})",
    lambda a, b: _abs(a) ** b,
    lambda a, b: (where(a == 0, 0.0, b * div(ppow(a, b), a)), ppow(a, b) * plog(a)),
    neutral=1,
    pole=0,
)
def ppow(a: Value, b: Value) -> Value:
    return el.power(abs(a), b)


@_builtin(
    "{0} / np.sqrt(1.0 + {1} * {1})",
    lambda a, b: a / sp.sqrt(1 + b**2),
    lambda a, b: (inv(sqrt(1 + b * b)), -b * div(aq(a, b), 1 + b * b)),
)
def aq(a: Value, b: Value) -> Value:
    return divide(a, el.sqrt(like(b, 1) + b * b))


# Logic on numbers


@_builtin(_ALL, lambda a, b: _flag(a) * _flag(b), lambda a, b: (0.0, 0.0), np.logical_and)
def and_(a: Value, b: Value) -> Value:
    zero = like(a, 0)
    return where((a == zero) | (b == zero), zero, truth(True, a, b))


@_builtin(_ANY, lambda a, b: _flag(_flag(a) + _flag(b)), lambda a, b: (0.0, 0.0), np.logical_or)
def or_(a: Value, b: Value) -> Value:
    zero = like(a, 0)
    return where((abs(a) > zero) | (abs(b) > zero), like(a, 1), truth(False, a, b))


@_builtin(
    "np.where(np.isnan({0}), np.nan, 1.0 * ({0} == 0))",
    lambda a: _cases(_is_zero(a), 1, 0),
    lambda a: (0.0,),
    operator.not_,
    np.logical_not,
)
def not_(a: Value) -> Value:
    return truth(a == like(a, 0), a, a)


@_builtin(
    _TRUTH % "({0} == 0) != ({1} == 0)",
    lambda a, b: (_flag(a) - _flag(b)) ** 2,
    lambda a, b: (0.0, 0.0),
    np.logical_xor,
)
def xor(a: Value, b: Value) -> Value:
    return truth((a == like(a, 0)) != (b == like(b, 0)), a, b)


@_builtin(f"1.0 - {_ALL}", lambda a, b: 1 - _flag(a) * _flag(b), lambda a, b: (0.0, 0.0))
def nand(a: Value, b: Value) -> Value:
    return like(a, 1) - and_(a, b)


@_builtin(f"1.0 - {_ANY}", lambda a, b: (1 - _flag(a)) * (1 - _flag(b)), lambda a, b: (0.0, 0.0))
def nor(a: Value, b: Value) -> Value:
    return like(a, 1) - or_(a, b)


@_builtin(
    _TRUTH % "{0} > {1}", lambda a, b: _less(b, a), lambda a, b: (0.0, 0.0), operator.gt, np.greater
)
def gt(a: Value, b: Value) -> Value:
    return truth(a > b, a, b)


@_builtin(_TRUTH % "{0} < {1}", _less, lambda a, b: (0.0, 0.0), operator.lt, np.less)
def lt(a: Value, b: Value) -> Value:
    return truth(a < b, a, b)


@_builtin(
    "np.where(np.isnan({0}), np.nan, np.where({0} == 0, {2}, {1}))",
    lambda c, a, b: _cases(_is_zero(c), b, a),
    lambda c, a, b: (0.0, like(c, c != 0), like(c, c == 0)),
)
def if_(c: Value, a: Value, b: Value) -> Value:
    return where(c != c, c, where(c == like(c, 0), b, a))


@_builtin(
    "np.where(np.abs({0}) > 0, {1}, {0})",
    lambda a, b: _cases(_is_zero(a), 0, b),
    lambda a, b: (0.0, like(a, a != 0)),
)
def and_pass(a: Value, b: Value) -> Value:
    return where(abs(a) > like(a, 0), b, a)


@_builtin(
    "np.where({0} == 0, {1}, {0})",
    lambda a, b: _cases(_is_zero(a), b, a),
    lambda a, b: (like(a, a != 0), like(a, a == 0)),
)
def or_pass(a: Value, b: Value) -> Value:
    return where(a == like(a, 0), b, a)


# Bitwise logic on whole numbers, which is what operator.and_ and its kin compute


def integer(a: Value) -> Value:
    with np.errstate(invalid="ignore"):
        return np.asarray(a).astype(np.int64)


def integer_of_number(a: Value) -> Value:
    return np.int64(a if abs(a) < 2.0**63 else 0)


compiled_form(integer)(lambda a: integer_of_number)


@inline
def _if_whole(bits: Value, a: Value, b: Value) -> Value:
    return where((integer(a) == a) & (integer(b) == b), like(a, bits), like(a, np.nan))


_BITWISE = (
    "np.where(({0} %% 1 == 0) & ({1} %% 1 == 0) & (np.maximum(np.abs({0}), np.abs({1})) < 2.0**63),"
    " np.asarray({0}).astype(np.int64) %s np.asarray({1}).astype(np.int64), np.nan)"
)


@_builtin(_BITWISE % "&", None, lambda a, b: (0.0, 0.0), operator.and_, np.bitwise_and)
def bit_and(a: Value, b: Value) -> Value:
    return _if_whole(integer(a) & integer(b), a, b)


@_builtin(_BITWISE % "|", None, lambda a, b: (0.0, 0.0), operator.or_, np.bitwise_or)
def bit_or(a: Value, b: Value) -> Value:
    return _if_whole(integer(a) | integer(b), a, b)


@_builtin(_BITWISE % "^", None, lambda a, b: (0.0, 0.0), operator.xor, np.bitwise_xor)
def bit_xor(a: Value, b: Value) -> Value:
    return _if_whole(integer(a) ^ integer(b), a, b)


# Other


@_builtin("{0}", lambda a: a, lambda a: (1.0,), operator.pos, np.positive, power=1.0)
def copy(a: Value) -> Value:
    return a


@inline
def _between(low: Value, high: Value, draw: Value) -> Value:
    return low + (high - low) * draw


@_builtin(
    "{0} + ({1} - {0}) * np.random.random(shape)", None, None, random.uniform, of_draw=_between
)
def unif(low: Value, high: Value) -> Value:
    return _between(low, high, random.random())


def arity_of(record: Primitive) -> int:
    return record.function.__code__.co_argcount


def resolve(function: Callable[..., Any], arity: int) -> Primitive:
    """Return the built-in that `function` is at this arity, or else its own record."""
    relative = KIN.get(id(function))
    if relative is not None and arity_of(relative) == arity:
        return relative
    return declared(function)
