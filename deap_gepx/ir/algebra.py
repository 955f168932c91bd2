"""Enough algebra to tidy a formula in a fraction of a millisecond.

Simplifying gathers like terms and like factors. It never multiplies a sum out, and holds wherever
the original is finite. It may use arithmetic that the set lacks, until `spelled` writes that out.
"""

import functools
import math

from deap_gepx.ir.expression import Expression, applied
from deap_gepx.ir.parser import Builder
from deap_gepx.primitives.builtins import BUILTINS
from deap_gepx.primitives.pset import function_entry
from deap_gepx.primitives.table import SymbolTable

# A product is a set of (base, exponent), and a sum maps products to their coefficients.
Product = tuple[tuple[Expression, float], ...]
Sum = dict[Product, float]
# Beyond this, a constant in an exponent would make an extreme factor.
_MAX_LOG_FACTOR = 30


def _atom(expression: Expression) -> Sum:
    return {((expression, 1.0),): 1.0}


class Algebra:
    """Works on the expressions of one table."""

    def __init__(self, table: SymbolTable) -> None:
        self._build = Builder(table)
        for name in ("add", "sub", "mul", "div", "neg", "pow", "sqrt", "exp"):
            table, _ = table.including(function_entry(name))
        self._table = table

    def call(self, name: str, *operands: Expression | float) -> Expression:
        """Apply a built-in."""
        parts = (o if isinstance(o, Expression) else self.number(o) for o in operands)
        return applied(self._table.builtin_codes[name], parts)

    def number(self, value: float) -> Expression:
        return Expression(self._table.literal, (), float(value))

    def _rank(self, part: object) -> str:
        """Return a key for terms and factors. Any fixed order would do."""
        if isinstance(part, Expression):
            if not part.operands:
                return f"x{part.code:04}" if part.value is None else repr(part.value)
            part = (self._table.records[part.code].builtin or part.code, *part.operands)
        if not isinstance(part, tuple):
            return repr(part)
        return f"({', '.join(map(self._rank, part))}{',' * (len(part) == 1)})"

    def _as_product(self, total: Sum) -> tuple[float, Product]:
        """Return a sum as one coefficient and one product."""
        if len(total) < 2:
            return next(((c, product) for product, c in total.items()), (0.0, ()))
        # Taking one coefficient out saves a constant, which tuning could not have settled anyway.
        sizes = {product: abs(c) for product, c in total.items() if product}
        has_unit = 1.0 in sizes.values() or total.get((), 0) in (1, -1)
        scale = 1.0 if has_unit else sizes[min(sizes, key=self._rank)]
        return scale, ((self._from_sum({p: c / scale for p, c in total.items()}), 1.0),)

    def _times(self, a: Sum, b: Sum) -> Sum:
        (c, first), (d, second) = self._as_product(a), self._as_product(b)
        exponents = dict(first)
        for base, exponent in second:
            exponents[base] = exponents.get(base, 0.0) + exponent
        factors = [(base, e) for base, e in exponents.items() if e]
        if first and second:
            factors.sort(key=self._rank)
        return {tuple(factors): c * d} if c * d else {}

    def _power(self, total: Sum, exponent: float) -> Sum:
        c, product = self._as_product(total)
        # The root of a product is not the product of the roots where factors are negative.
        is_signed = c < 0 or len(product) > 1 or any(e % 2 == 0 for _, e in product)
        if exponent != int(exponent) and is_signed:
            c, product = 1.0, ((self._from_sum(total), 1.0),)
        scale = BUILTINS["pow"].function(c, exponent)
        return {tuple((base, e * exponent) for base, e in product if exponent): scale}

    def _to_sum(self, expression: Expression) -> Sum:
        if expression.value is not None:
            return {(): expression.value} if expression.value else {}
        if not expression.operands:
            return _atom(expression)
        record = self._table.records[expression.code]
        name, sums = record.builtin, list(map(self._to_sum, expression.operands))
        if name in ("add", "sub", "neg"):
            total = dict(sums[0]) if name != "neg" else {}
            for product, c in sums[-1].items():
                total[product] = total.get(product, 0.0) + (c if name == "add" else -c)
            return {product: c for product, c in total.items() if c}
        if name in ("mul", "div"):
            return self._times(sums[0], sums[1] if name == "mul" else self._power(sums[1], -1.0))
        if record.power is not None:
            return self._power(sums[0], record.power)
        if name == "pow" and set(sums[1]) <= {()} and math.isfinite(sums[1].get((), 0)):
            return self._power(sums[0], sums[1].get((), 0.0))
        operands = list(map(self._from_sum, sums))
        if name is None:
            return _atom(applied(expression.code, operands))
        if all(operand.value is not None for operand in operands):
            return self._to_sum(self.number(record.function(*(o.value for o in operands))))
        if name == "exp" and abs(shift := sums[0].get((), 0.0)) < _MAX_LOG_FACTOR:
            rest = self._from_sum({product: c for product, c in sums[0].items() if product})
            return {((self.call("exp", rest), 1.0),): math.exp(shift)}
        return _atom(self.call(name, *operands))

    def _from_product(self, c: float, product: Product) -> Expression:
        above, below = list[Expression](), list[Expression]()
        for base, exponent in product:
            factor = base if abs(exponent) == 1 else self.call("pow", base, abs(exponent))
            (above if exponent > 0 else below).append(factor)
        times = functools.partial(self.call, "mul")
        numerator = functools.reduce(times, [self.number(c)] * (c != 1 or not above) + above)
        return self.call("div", numerator, functools.reduce(times, below)) if below else numerator

    def _from_sum(self, total: Sum) -> Expression:
        # Positive terms first, so that signs become subtractions, and the constant last among each.
        terms = list(total.items()) or [((), 0.0)]
        if len(terms) > 1:
            terms.sort(key=lambda term: (term[1] < 0, not term[0], self._rank(term[0])))
        result = self._from_product(terms[0][1], terms[0][0])
        for product, c in terms[1:]:
            term = self._from_product(abs(c), product)
            result = self.call("sub" if c < 0 else "add", result, term)
        return result

    def simplified(self, expression: Expression) -> Expression:
        return self._from_sum(self._to_sum(expression))

    def summands(self, expression: Expression) -> list[Expression]:
        """Return the terms of a sum, without their coefficients or the constant."""
        return [self._from_product(1.0, product) for product in self._to_sum(expression) if product]

    def spelled(self, expression: Expression) -> Expression:
        """Write an expression with the set's own functions, or raise `parser.Unspellable`."""
        build = self._build
        if not expression.operands:
            return expression if expression.value is None else build.number(expression.value)
        name = self._table.records[expression.code].builtin
        operands = list(map(self.spelled, expression.operands))
        if name == "pow" and (exponent := expression.operands[1].value) is not None:
            if exponent > 0 and build.power_function(exponent):
                return build.power(operands[0], exponent)
            if not build.has("pow") and exponent % 1:
                if exponent % 1 == 0.5 and build.has("sqrt"):
                    return build.power(build.builtin("sqrt", operands[0]), 2 * exponent)
                logarithm = build.builtin("log", operands[0])
                return build.builtin("exp", build.builtin("mul", operands[1], logarithm))
        return build.builtin(name, *operands) if name else applied(expression.code, operands)
