"""Keeps sympy's numbers within what floats can hold. Import this module only when exporting.

Sympy evaluates as it builds, with numbers of any size: ``(1e-200*x)**2`` becomes ``1e-400*x**2``,
which is 0 once it is run in floats. It does so again at each substitution, so an expression that
was merely built unevaluated would not survive `lambdify`. `Brackets` do.
"""

import sys

import sympy

# A factor within these bounds leaves two thirds of a float's range to what it multiplies.
_SMALLEST, _LARGEST = 1e-100, 1e100
# NumPy's functions refuse integers of over 64 bits, and exact powers of them take for ever.
_LARGEST_EXACT = 2**53


def _is_subnormal(number: sympy.Expr) -> bool:
    """Sympy divides by multiplying with a reciprocal, and that of such a number is no float."""
    return bool(number.is_Float and abs(number) < sys.float_info.min)


class Brackets(sympy.Function):
    """``Brackets(a)`` is ``(a)``. Sympy moves nothing out of it until `a` is a number."""

    @classmethod
    def eval(cls, inside: sympy.Expr) -> sympy.Expr:
        return inside if inside.is_number and not _is_subnormal(inside) else None

    @classmethod
    def _should_evalf(cls, inside: sympy.Expr) -> int:
        return -1  # or sympy would drop the brackets around any float, whatever `eval` says

    def fdiff(self, argindex: int = 1) -> sympy.Expr:
        return sympy.S.One

    def _eval_evalf(self, precision: int) -> sympy.Expr:
        return self.args[0]._eval_evalf(precision) if self.is_number else None

    def _sympystr(self, printer: sympy.printing.printer.Printer) -> str:
        return f"({printer._print(self.args[0])})"

    _numpycode = _pythoncode = _mpmathcode = _lambdacode = _ccode = _fcode = _sympystr

    def _latex(self, printer: sympy.printing.printer.Printer, exp: str | None = None) -> str:
        text = rf"\left({printer._print(self.args[0])}\right)"
        return text if exp is None else f"{text}^{{{exp}}}"


def _is_safe(number: sympy.Expr) -> bool:
    if number.is_Rational:
        return max(abs(number.p), number.q) <= _LARGEST_EXACT
    value = number.evalf()
    return bool(value.is_Float and _SMALLEST <= abs(value) <= _LARGEST)


def unsafe_numbers(
    expression: sympy.Expr, known: dict[sympy.Expr, frozenset[sympy.Expr]]
) -> frozenset[sympy.Expr]:
    """Return, without signs, the numbers in it that are extreme, infinite or not real."""
    if expression not in known:
        found = frozenset(n for arg in expression.args for n in unsafe_numbers(arg, known))
        if not found and expression.is_number and not _is_safe(expression):
            found = frozenset([abs(expression) if expression.is_Number else expression])
        known[expression] = found
    return known[expression]


def bracketed(operand: sympy.Expr) -> sympy.Expr:
    """Return an operand in a form from which sympy makes no extreme number."""
    if operand.is_Rational and max(abs(operand.p), operand.q) ** 2 > _LARGEST_EXACT:
        return operand.evalf(17)
    if operand.args or _is_subnormal(operand) or operand is sympy.nan:
        return Brackets(operand, evaluate=False)
    return operand
