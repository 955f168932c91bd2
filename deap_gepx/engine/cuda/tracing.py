"""Rewrite a user's function as one that has no exceptions, which a GPU cannot catch.

The function runs on stand-ins for floats that write down each operation. A comparison is a fork,
and so is an operation on which Python may raise: on one side it does raise, and the function's own
handlers deal with that. Running once for each path gives a tree of plain `if` statements.
"""

import math
import re
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from deap_gepx._checks import is_number
from deap_gepx.primitives.user.rebinding import rebound

MAX_PATHS, MAX_FORKS = 256, 64

_SAME_NAME = "sqrt exp expm1 log log2 log10 log1p sin cos tan sinh cosh tanh fabs floor ceil"
# The functions that traced source may call, by their names in `math`, with their IEEE forms.
FUNCTIONS: dict[str, np.ufunc] = {
    **{name: getattr(np, name) for name in [*_SAME_NAME.split(), "hypot", "copysign", "fmod"]},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")},
    "pow": np.power,
}
_OVERFLOWING = {"exp", "expm1", "sinh", "cosh", "pow"}
# The device's own % rounds the quotient, so it is wrong for large ones. Its fmod is exact.
_REMAINDER = "(r + {1} if r != 0 and (r < 0) != ({1} < 0) else copysign(r, {1}))"
_ARITHMETIC = {
    "add": ("{} + {}", np.add),
    "sub": ("{} - {}", np.subtract),
    "mul": ("{} * {}", np.multiply),
    "truediv": ("{} / {}", np.divide),
    "mod": (re.sub(r"\br\b", "fmod({0}, {1})", _REMAINDER), np.remainder),
}
_COMPARISONS = {
    "lt": ("<", np.less),
    "le": ("<=", np.less_equal),
    "gt": (">", np.greater),
    "ge": (">=", np.greater_equal),
    "eq": ("==", np.equal),
    "ne": ("!=", np.not_equal),
}
_TESTS = {"isnan": "{0} != {0}", "isinf": "abs({0}) == inf", "isfinite": "abs({0}) < inf"}
_UFUNC_VALUES: dict[np.ufunc, str] = {
    **{ufunc: f"{name}({', '.join(['{}'] * ufunc.nin)})" for name, ufunc in FUNCTIONS.items()},
    **{ufunc: template for template, ufunc in _ARITHMETIC.values()},
    np.absolute: "abs({})",
    np.negative: "-{}",
    np.square: "{0} * {0}",
    np.minimum: "{0} if {0} < {1} or {0} != {0} else {1}",
    np.maximum: "{0} if {0} > {1} or {0} != {0} else {1}",
}
_UFUNC_TESTS = {
    **{ufunc: f"{{}} {sign} {{}}" for sign, ufunc in _COMPARISONS.values()},
    **{getattr(np, name): test for name, test in _TESTS.items()},
}

# Whatever a user's function computes with: a `_Float`, a number, or something to refuse.
Operand = Any


class Untraceable(Exception):
    """Says why a function has no form on the device."""


class _Path:
    """One run. It takes the given sides of its first forks, and then the false ones."""

    def __init__(self, sides: list[bool]) -> None:
        self.sides, self.n_forks = sides, 0
        # Each statement that follows the given forks, and the sides that lead into it if it forks.
        self.statements: list[tuple[str, list[bool] | None]] = []
        self.n_values, self.refusal = 0, ""

    def refuse(self, reason: str) -> NoReturn:
        self.refusal = self.refusal or reason  # kept, since the function may catch anything
        raise Untraceable(reason)

    def text(self, value: Operand) -> str:
        if isinstance(value, _Float):
            return value.name
        if isinstance(value, np.ndarray) and value.ndim == 0:  # how ufuncs pass NumPy's scalars
            value = value[()]
        if not is_number(value):
            self.refuse(f"it computes with a {type(value).__name__}")
        return f"float64({float(value)!r})"

    def let(self, template: str, *operands: Operand, is_numpy: bool = False) -> "_Float":
        name, expression = f"v{self.n_values}", template.format(*map(self.text, operands))
        self.n_values += 1
        if self.n_forks >= len(self.sides):
            self.statements.append((f"{name} = {expression}", None))
        return _Float(self, name, is_numpy)

    def fork(self, template: str, *operands: Operand) -> bool:
        condition = template.format(*map(self.text, operands))
        untaken = self.n_forks - len(self.sides)
        self.n_forks += 1
        if self.n_forks > MAX_FORKS:
            self.refuse("it has too many branches, or a loop whose length depends on its operands")
        if untaken < 0:
            return self.sides[untaken]
        self.statements.append((f"if {condition}:", [*self.sides, *[False] * untaken, True]))
        return False


def _is_numpy(*values: Operand) -> bool:
    """NumPy's scalars give inf or NaN where Python's floats raise."""
    return any(v.is_numpy if isinstance(v, _Float) else isinstance(v, np.generic) for v in values)


class _Float:
    """Stands for a float whose value is known only on the device."""

    def __init__(self, path: _Path, name: str, is_numpy: bool = False) -> None:
        self.path, self.name, self.is_numpy = path, name, is_numpy
        self.may_be_negative = True

    def __bool__(self) -> bool:
        return self.path.fork("{} != 0", self)

    def __pos__(self) -> "_Float":
        return self

    def __neg__(self) -> "_Float":
        return self.path.let("-{}", self, is_numpy=self.is_numpy)

    def __abs__(self) -> "_Float":
        result = self.path.let("abs({})", self, is_numpy=self.is_numpy)
        result.may_be_negative = False
        return result

    def __pow__(self, other: Operand) -> Operand:
        return _power(self.path, self, other)

    def __rpow__(self, other: Operand) -> Operand:
        return _power(self.path, other, self)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *operands: Operand, **options: object
    ) -> Operand:
        if method == "__call__" and not options:
            if ufunc in _UFUNC_TESTS:
                return np.bool_(self.path.fork(_UFUNC_TESTS[ufunc], *operands))
            if ufunc in _UFUNC_VALUES:
                return self.path.let(_UFUNC_VALUES[ufunc], *operands, is_numpy=True)
        self.path.refuse(f"numpy.{ufunc.__name__} is not supported there")

    def _unsupported(self, *_: object, **__: object) -> NoReturn:
        self.path.refuse("it uses an operation or a conversion that is not supported there")

    __float__ = __int__ = __index__ = __round__ = __trunc__ = __hash__ = _unsupported
    __floordiv__ = __rfloordiv__ = __divmod__ = __rdivmod__ = _unsupported
    __getattr__ = __array__ = __array_function__ = _unsupported


class _Complex:
    """Stands for a fractional power of a negative number, which is NaN if it is the result."""

    def __init__(self, path: _Path) -> None:
        self.path = path

    def _stays(self, *_: object) -> "_Complex":
        return self

    def _unsupported(self, *_: object, **__: object) -> NoReturn:
        self.path.refuse("it goes on with a power that may be complex; use math.pow or math.sqrt")

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _stays
    __mod__ = __rmod__ = __floordiv__ = __rfloordiv__ = _unsupported
    __truediv__ = __rtruediv__ = __pow__ = __rpow__ = __abs__ = __bool__ = _unsupported
    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __float__ = __getattr__ = _unsupported


def _power(path: _Path, a: Operand, b: Operand) -> Operand:
    result = path.let("pow({}, {})", a, b, is_numpy=_is_numpy(a, b))
    if result.is_numpy:
        return result
    if path.fork("abs({}) < inf and abs({}) < inf and abs({}) == inf", a, b, result):
        raise ZeroDivisionError if path.fork("{} == 0", a) else OverflowError
    may_be_negative = a.may_be_negative if isinstance(a, _Float) else a < 0
    if not may_be_negative or (is_number(b) and float(b).is_integer()):
        return result
    is_complex = path.fork("{0} < 0 and {1} == {1} and {2} != {2}", a, b, result)
    return _Complex(path) if is_complex else result


def _arithmetic(name: str, reflected: bool) -> Callable[..., Any]:
    def method(self: _Float, other: Operand) -> Operand:
        if isinstance(other, _Complex):
            return NotImplemented
        a, b = (other, self) if reflected else (self, other)
        is_numpy = _is_numpy(a, b)
        if name in ("truediv", "mod") and not is_numpy and b == 0:
            raise ZeroDivisionError
        return self.path.let(_ARITHMETIC[name][0], a, b, is_numpy=is_numpy)

    return method


def _comparison(sign: str) -> Callable[..., Any]:
    def method(self: _Float, other: Operand) -> Operand:
        holds = self.path.fork(f"{{}} {sign} {{}}", self, other)
        return np.bool_(holds) if _is_numpy(self, other) else holds

    return method


for _name in _ARITHMETIC:
    setattr(_Float, f"__{_name}__", _arithmetic(_name, False))
    setattr(_Float, f"__r{_name}__", _arithmetic(_name, True))
for _name, (_sign, _) in _COMPARISONS.items():
    setattr(_Float, f"__{_name}__", _comparison(_sign))


def _math(path: _Path, name: str) -> Callable[..., Any]:
    """Return a function of `math` that raises as CPython's does: by what the C function gives."""

    def function(*operands: Operand) -> Operand:
        if not any(isinstance(operand, _Float) for operand in operands):
            return getattr(math, name)(*operands)
        if name in _TESTS:
            return path.fork(_TESTS[name], *operands)
        if len(operands) != FUNCTIONS[name].nin:
            path.refuse(f"math.{name} of {len(operands)} operands is not supported there")
        result = path.let(_UFUNC_VALUES[FUNCTIONS[name]], *operands)
        if name in ("tanh", "atan", "atan2", "fabs", "hypot", "copysign"):
            return result
        if not path.fork("not abs({}) < inf", result):
            return result
        first, last = operands[0], operands[-1]
        if name in ("floor", "ceil"):
            raise ValueError if path.fork("{0} != {0}", first) else OverflowError
        if path.fork("{0} != {0} and {1} == {1} and {2} == {2}", result, first, last):
            raise ValueError
        if path.fork("abs({}) < inf and abs({}) < inf", first, last):
            raise OverflowError if name in _OVERFLOWING and first else ValueError
        return result

    return function


def _run(function: Callable[..., Any], arity: int, sides: list[bool]) -> tuple[_Path, str]:
    """Follow one path. Return it and the source of its result."""
    path = _Path(sides)
    replacements = {id(getattr(math, name)): _math(path, name) for name in (*FUNCTIONS, *_TESTS)}
    replacements[id(float)] = lambda x: _Float(path, x.name) if type(x) is _Float else float(x)
    for inspection in (isinstance, type, hasattr):
        replacements[id(inspection)] = lambda *_: path.refuse("it asks for the type of a value")
    operands = [_Float(path, f"x{k}") for k in range(arity)]
    try:
        result = rebound(function, replacements)(*operands)
        text = path.text(math.nan if isinstance(result, _Complex | complex) else result)
    except (ArithmeticError, ValueError):
        text = path.text(math.nan)
    except Exception as error:
        raise Untraceable(path.refusal or f"it can raise {error!r}") from None
    if path.refusal:
        raise Untraceable(path.refusal)
    return path, text


def traced_source(function: Callable[..., Any], arity: int) -> str:
    """Return the source of ``traced``, which uses `FUNCTIONS`, ``float64``, ``inf`` and ``nan``."""
    n_paths = 0

    def lines(sides: list[bool]) -> list[str]:
        nonlocal n_paths
        n_paths += 1
        if n_paths > MAX_PATHS:
            raise Untraceable(f"it has over {MAX_PATHS} paths through its branches")
        path, result = _run(function, arity, sides)
        found = []
        for statement, into in path.statements:
            found += [statement, *(f"    {line}" for line in (lines(into) if into else ()))]
        return [*found, f"return {result}"]

    body = [*(f"x{k} = float64(a{k})" for k in range(arity)), *lines([])]
    return "\n    ".join([f"def traced({', '.join(f'a{k}' for k in range(arity))}):", *body])
