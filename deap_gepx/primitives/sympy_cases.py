"""A piecewise function that sympy leaves alone. Import this module only when exporting.

Sympy expands a `Piecewise` that it finds in a condition or a power, at a cost that is exponential
in the nesting, and fails on the branches that divide by zero. So formulas are built with `Cases`,
which at the end becomes `Piecewise` everywhere else.
"""

from typing import Any

import sympy
from sympy.functions.elementary.piecewise import ExprCondPair


class Cases(sympy.Function):
    """``Cases(value, condition, value, condition, ...)``: the first value whose condition holds."""

    @classmethod
    def eval(cls, *args: Any) -> Any:
        for value, condition in zip(args[::2], args[1::2]):
            if condition != sympy.false:
                return value if condition == sympy.true else None
        return sympy.nan

    def _pairs(self) -> list[tuple[Any, Any]]:
        return list(zip(self.args[::2], self.args[1::2]))

    def _eval_derivative(self, symbol: Any) -> Any:
        return Cases(
            *(part for value, test in self._pairs() for part in (value.diff(symbol), test))
        )

    def _eval_evalf(self, precision: int) -> None:
        return None

    def _eval_is_commutative(self) -> bool:
        return True

    def _as_code(self, printer: Any, exp: str | None = None) -> str:
        pairs = (ExprCondPair(*pair) for pair in self._pairs())
        text = printer._print(sympy.Piecewise(*pairs, evaluate=False))
        return text if exp is None else rf"\left({text}\right)^{{{exp}}}"

    _numpycode = _pythoncode = _mpmathcode = _lambdacode = _ccode = _latex = _as_code


def without_piecewise(expression: Any) -> Any:
    if not expression.has(sympy.Piecewise):
        return expression
    return expression.replace(
        sympy.Piecewise, lambda *pairs: Cases(*(part for pair in pairs for part in pair))
    )


def with_piecewise(expression: Any) -> Any:
    if expression.is_Pow or not expression.has(Cases):
        return expression
    if isinstance(expression, Cases):
        pairs = ((with_piecewise(value), test) for value, test in expression._pairs())
        return sympy.Piecewise(*pairs, evaluate=False)
    return expression.func(*map(with_piecewise, expression.args), evaluate=False)
