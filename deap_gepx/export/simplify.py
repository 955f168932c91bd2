"""Simplification with a time limit. Import this module only when exporting.

Sympy can work for hours on a short formula, at times inside one call to C. Neither a signal nor a
thread can stop that everywhere, so the work is done by a process that can be killed.
"""

import faulthandler
import functools
import io
import os
import pickle
import subprocess
import sys
import warnings
from typing import Any

import cloudpickle
import numpy as np
import sympy
from sympy.core.function import Application, UndefinedFunction
from sympy.core.relational import Relational
from sympy.functions.elementary import hyperbolic, trigonometric

from deap_gepx.export.sympy_numbers import unsafe_numbers

MAX_SECONDS = 10.0

_ARITHMETIC = (sympy.Add, sympy.Mul)
_CAN_STAY_UNEVALUATED = (*_ARITHMETIC, sympy.Pow, Application, Relational)
# Anything else, such as a guard or a user's function, is an unknown real number to sympy.
_ELEMENTARY = (
    *_ARITHMETIC,
    sympy.Pow,
    sympy.Abs,
    sympy.exp,
    sympy.log,
    hyperbolic.HyperbolicFunction,
    trigonometric.InverseTrigonometricFunction,
    trigonometric.TrigonometricFunction,
)


def _rebuilt(expression: sympy.Expr, operands: list[sympy.Expr]) -> sympy.Expr:
    # Evaluating a function of symbols that are not declared real brings in imaginary parts.
    if isinstance(expression, _CAN_STAY_UNEVALUATED) and not isinstance(expression, _ARITHMETIC):
        return expression.func(*operands, evaluate=False)
    return expression.func(*operands)


def substituted(expression: sympy.Expr, replacements: dict[sympy.Expr, sympy.Expr]) -> sympy.Expr:
    """Like sympy's ``xreplace``, but evaluate only sums and products."""
    if expression in replacements or not expression.args:
        return replacements.get(expression, expression)
    return _rebuilt(expression, [substituted(arg, replacements) for arg in expression.args])


def _masked(expression: sympy.Expr, unknowns: dict[sympy.Expr, sympy.Expr]) -> sympy.Expr:
    if isinstance(expression, _ELEMENTARY):
        return expression.func(*(_masked(arg, unknowns) for arg in expression.args))
    if expression.is_Atom and expression.is_number:
        return expression
    return unknowns.setdefault(expression, sympy.Symbol(f"u{len(unknowns)}", real=True))


def _agrees(original: sympy.Expr, candidate: sympy.Expr, symbols: list[sympy.Expr]) -> bool:
    """Compare in floats, as sympy's rules hold for complex numbers and exact constants."""
    rng = np.random.default_rng(0)
    probes = rng.normal(size=(len(symbols), 600)) * np.repeat([0.1, 1, 10], 200)
    probes[:, ::4] = np.abs(probes[:, ::4])
    probes[:, ::5] = np.round(probes[:, ::5])
    with np.errstate(all="ignore"):
        both = sympy.lambdify(symbols, [original, candidate], "numpy")(*probes)
    before, after = np.broadcast_arrays(*both)
    is_real = np.isfinite(before) & np.isreal(before)
    return bool(is_real.any() and np.allclose(after[is_real], before[is_real], 1e-9, 1e-12))


def _simplest(expression: sympy.Expr) -> sympy.Expr:
    if not isinstance(expression, _ELEMENTARY):
        if not isinstance(expression, Application):
            return expression  # a guard's test stays as written, so it holds at the same points
        return _rebuilt(expression, list(map(_simplest, expression.args)))
    unknowns: dict[sympy.Expr, sympy.Expr] = {}
    try:
        masked = _masked(expression, unknowns)
        shorter = sympy.simplify(masked, ratio=1)
        parts = {symbol: _simplest(part) for part, symbol in unknowns.items()}
        if shorter.has(sympy.I, sympy.zoo, sympy.re, sympy.im, sympy.arg, sympy.Piecewise):
            return expression
        original = substituted(expression, unknowns)
        if not unsafe_numbers(shorter, {}) <= unsafe_numbers(original, {}):
            return expression
        return substituted(shorter, parts) if _agrees(original, shorter, [*parts]) else expression
    except Exception:  # sympy fails in many ways on the formulas that evolution finds
        return expression


class _Pickler(cloudpickle.Pickler):
    """Unpickling an expression would otherwise evaluate it, with no time limit."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, UndefinedFunction):
            return sympy.Function, (value.__name__,)
        if isinstance(value, _CAN_STAY_UNEVALUATED):
            return functools.partial(value.func, evaluate=False), value.args
        return super().reducer_override(value)


def _pickled(value: Any) -> bytes:
    _Pickler(buffer := io.BytesIO()).dump(value)
    return buffer.getvalue()


def simplified(expressions: list[sympy.Expr]) -> list[sympy.Expr]:
    """Return the expressions simplified, or as they are if that takes over `MAX_SECONDS`."""
    try:
        worker = subprocess.run(
            [sys.executable, "-P", "-m", __name__, str(MAX_SECONDS)],
            input=_pickled(expressions),
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            capture_output=True,
            timeout=MAX_SECONDS,
            check=True,
        )
    except subprocess.TimeoutExpired:
        return expressions
    except (OSError, subprocess.CalledProcessError) as error:
        detail = getattr(error, "stderr", b"").decode(errors="replace")[-300:]
        warnings.warn(f"the formula was not simplified: {error} {detail}", stacklevel=3)
        return expressions
    return pickle.loads(worker.stdout)


if __name__ == "__main__":
    # The worker ends itself if its parent dies before killing it.
    faulthandler.dump_traceback_later(float(sys.argv[1]) + 1, exit=True)
    answer, sys.stdout = sys.stdout.buffer, sys.stderr
    answer.write(_pickled(list(map(_simplest, pickle.load(sys.stdin.buffer)))))
    answer.flush()
