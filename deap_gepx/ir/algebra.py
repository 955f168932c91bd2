"""Enough algebra to tidy a formula in a fraction of a millisecond.

An expression is a float, the code of an input, or a tuple of a function and its operands. The
function is a built-in's name, or the code of a user's. Simplifying gathers like terms and like
factors. It never multiplies a sum out, and holds wherever the original is finite.
"""

import math
from typing import Any

from deap_gepx.ir.parser import Builder, Term
from deap_gepx.primitives.builtins import BUILTINS
from deap_gepx.primitives.table import INPUT, SymbolTable

Expression = Any
# A product is a set of (base, exponent), and a sum maps products to their coefficients.
Product = tuple[tuple[Expression, float], ...]
Sum = dict[Product, float]

_POWERS = {"square": 2.0, "cube": 3.0, "sqrt": 0.5, "inv": -1.0, "copy": 1.0}


class Input(int):
    """The code of an input. It never equals a number."""

    def __eq__(self, other: object) -> bool:
        return type(other) is Input and int(self) == int(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = int.__hash__

    def __repr__(self) -> str:
        return f"x{int(self):04}"


def from_prefix(pairs: Any, table: SymbolTable) -> Expression:
    """Read (code, value) pairs in prefix order."""
    stack: list[Expression] = []
    for code, value in reversed(list(pairs)):
        code = int(code)
        if table.arities[code]:
            operands = [stack.pop() for _ in range(table.arities[code])]
            stack.append((table.records[code].builtin or code, *operands))
        else:
            stack.append(Input(code) if table.entries[code].role == INPUT else float(value))
    return stack[0]


def _atom(expression: Expression) -> Sum:
    return {((expression, 1.0),): 1.0}


def _as_product(total: Sum) -> tuple[float, Product]:
    """Return a sum as one coefficient and one product."""
    if len(total) < 2:
        return next(((c, product) for product, c in total.items()), (0.0, ()))
    # Taking one coefficient out saves a constant, which tuning could not have settled anyway.
    sizes = [abs(c) for product, c in sorted(total.items(), key=repr) if product]
    scale = 1.0 if 1.0 in sizes or total.get((), 0) in (1, -1) else sizes[0]
    return scale, ((_from_sum({product: c / scale for product, c in total.items()}), 1.0),)


def _times(a: Sum, b: Sum) -> Sum:
    (c, first), (d, second) = _as_product(a), _as_product(b)
    exponents = dict(first)
    for base, exponent in second:
        exponents[base] = exponents.get(base, 0.0) + exponent
    product = tuple(sorted(((k, e) for k, e in exponents.items() if e), key=repr))
    return {product: c * d} if c * d else {}


def _power(total: Sum, exponent: float) -> Sum:
    c, product = _as_product(total)
    # The root of a product is not the product of the roots where factors are negative.
    if exponent != int(exponent) and (
        c < 0 or len(product) > 1 or any(e % 2 == 0 for _, e in product)
    ):
        c, product = 1.0, ((_from_sum(total), 1.0),)
    scale = BUILTINS["pow"].function(c, exponent)
    return {tuple((base, e * exponent) for base, e in product if exponent): scale}


def _to_sum(expression: Expression) -> Sum:
    if isinstance(expression, float):
        return {(): expression} if expression else {}
    if not isinstance(expression, tuple):
        return _atom(expression)
    name, *operands = expression
    sums = list(map(_to_sum, operands))
    if name in ("add", "sub", "neg"):
        total = dict(sums[0]) if name != "neg" else {}
        for product, c in sums[-1].items():
            total[product] = total.get(product, 0.0) + (c if name == "add" else -c)
        return {product: c for product, c in total.items() if c}
    if name in ("mul", "div"):
        return _times(sums[0], sums[1] if name == "mul" else _power(sums[1], -1.0))
    if name in _POWERS or (
        name == "pow" and set(sums[1]) <= {()} and math.isfinite(sums[1].get((), 0))
    ):
        return _power(sums[0], _POWERS.get(name) or sums[1].get((), 0.0))
    operands = list(map(_from_sum, sums))
    if name in BUILTINS and all(isinstance(operand, float) for operand in operands):
        return _to_sum(float(BUILTINS[name].function(*operands)))
    if name == "exp":  # a constant in the exponent is a factor
        rest = {product: c for product, c in sums[0].items() if product}
        if abs(sums[0].get((), 0.0)) < 30:
            return {((("exp", _from_sum(rest)), 1.0),): math.exp(sums[0].get((), 0.0))}
    return _atom((name, *operands))


def _from_product(c: float, product: Product) -> Expression:
    def chain(factors: list[Expression]) -> Expression:
        return factors[0] if len(factors) == 1 else ("mul", chain(factors[:-1]), factors[-1])

    def raised(base: Expression, exponent: float) -> Expression:
        return base if exponent == 1 else ("pow", base, exponent)

    above = [raised(base, e) for base, e in product if e > 0]
    below = [raised(base, -e) for base, e in product if e < 0]
    numerator = chain([c] * (c != 1 or not above) + above)
    return ("div", numerator, chain(below)) if below else numerator


def _from_sum(total: Sum) -> Expression:
    # Positive terms first, so that signs become subtractions, and the constant last among each.
    terms = sorted(total.items(), key=lambda term: (term[1] < 0, not term[0], repr(term[0])))
    if not terms:
        return 0.0
    result = _from_product(terms[0][1], terms[0][0])
    for product, c in terms[1:]:
        result = ("sub" if c < 0 else "add", result, _from_product(abs(c), product))
    return result


def simplified(expression: Expression) -> Expression:
    return _from_sum(_to_sum(expression))


def summands(expression: Expression) -> list[Expression]:
    """Return the terms of a sum, without their coefficients or the constant."""
    return [_from_product(1.0, product) for product in _to_sum(expression) if product]


def spelled(expression: Expression, build: Builder) -> Term:
    """Write an expression with the functions of a set, or raise `parser.Unspellable`."""
    if isinstance(expression, float):
        return build.number(expression)
    if not isinstance(expression, tuple):
        return Term(int(expression))
    name, *operands = expression
    terms = [spelled(operand, build) for operand in operands]
    if name == "pow" and isinstance(operands[1], float):
        if build.has({2.0: "square", 3.0: "cube", 0.5: "sqrt"}.get(operands[1], "")):
            return build.power(terms[0], operands[1])
        if not build.has("pow") and operands[1] % 1:
            if operands[1] % 1 == 0.5 and build.has("sqrt"):
                return build.power(build.builtin("sqrt", terms[0]), 2 * operands[1])
            return build.builtin(
                "exp", build.builtin("mul", terms[1], build.builtin("log", terms[0]))
            )
    return build.builtin(name, *terms) if isinstance(name, str) else build.apply(name, tuple(terms))
