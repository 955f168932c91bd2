"""Enough algebra to tidy a formula in a fraction of a millisecond.

Simplifying gathers like terms and like factors. It never multiplies a sum out, and holds wherever
the original is finite. `rewritings` are bolder. Both may use arithmetic that the set lacks, until
`spelled` writes that out.
"""

import contextlib
import copy
import functools
import itertools
import math
from collections.abc import Iterable, Iterator

from deap_gepx.ir.expression import Expression, applied
from deap_gepx.ir.parser import Builder
from deap_gepx.primitives.builtins import BUILTINS
from deap_gepx.primitives.pset import function_entry
from deap_gepx.primitives.table import SymbolTable

# A product is a set of (base, exponent), and a sum maps products to their coefficients.
Factor = tuple[Expression, float]
Product = tuple[Factor, ...]
Sum = dict[Product, float]
# Beyond this, a constant in an exponent would make an extreme factor.
_MAX_LOG_FACTOR = 60
# The most terms that multiplying out may make at once.
_MAX_EXPANDED = 24
# The least ratio of two weights that may be the same.
_ALIKE = 0.9
_FLAGS = "_expands", "_joins", "_ignores_signs"


class _TooLong(Exception):
    """Multiplying out would make too many terms."""


def _atom(expression: Expression) -> Sum:
    return {((expression, 1.0),): 1.0}


def _total(sums: Iterable[Sum]) -> Sum:
    total: Sum = {}
    for product, c in (term for each in sums for term in each.items()):
        total[product] = total.get(product, 0.0) + c
    return {product: c for product, c in total.items() if c}


class Algebra:
    """Works on the expressions of one table."""

    # Whether to multiply sums out, to take roots as if every factor were positive, and to put sums
    # over one denominator.
    _expands = _ignores_signs = _joins = False

    def __init__(self, table: SymbolTable) -> None:
        self._build = Builder(table)
        for name in ("add", "sub", "mul", "div", "neg", "pow", "sqrt", "exp", "log"):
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
        if self._joins and (joined := self._joined(total)):
            return self._as_product(joined)
        # Taking one coefficient out saves a constant, which tuning could not have settled anyway.
        sizes = {product: abs(c) for product, c in total.items() if product}
        has_unit = 1.0 in sizes.values() or total.get((), 0) in (1, -1)
        scale = 1.0 if has_unit else sizes[min(sizes, key=self._rank)]
        scale *= -1 if max(total.values()) < 0 else 1
        return scale, ((self._from_sum({p: c / scale for p, c in total.items()}), 1.0),)

    def _times(self, a: Sum, b: Sum) -> Sum:
        if self._expands and len(a) * len(b) > 1:
            if len(a) * len(b) > _MAX_EXPANDED:
                raise _TooLong
            return _total(self._times({p: a[p]}, {q: b[q]}) for p in a for q in b)
        (c, first), (d, second) = self._as_product(a), self._as_product(b)
        exponents = dict(first)
        for base, exponent in second:
            exponents[base] = exponents.get(base, 0.0) + exponent
        factors = [(base, e) for base, e in exponents.items() if e]
        if first and second:
            factors = sorted(self._with_one_exp(factors), key=self._rank)
        return {tuple(factors): c * d} if c * d else {}

    def _joined(self, total: Sum) -> Sum | None:
        """Return a sum over the first of its denominators, if it has one."""
        below = [factor for product in total for factor in product if factor[1] in (-1, -2)]
        if len(total) < 2 or not below:
            return None
        (base, exponent), plain, bold = below[0], self._with(None), self._with("_expands")
        raised = _total(plain._times({p: c}, {((base, -exponent),): 1.0}) for p, c in total.items())
        return plain._times(bold._to_sum(self._from_sum(raised)), {(below[0],): 1.0})

    def _with(self, flag: str | None) -> "Algebra":
        other = copy.copy(self)
        other._expands, other._joins, other._ignores_signs = (flag == each for each in _FLAGS)
        return other

    def _is(self, name: str, expression: Expression) -> bool:
        return expression.code == self._table.builtin_codes[name]

    def _with_one_exp(self, factors: Iterable[Factor]) -> list[Factor]:
        """Gather exponentials and their powers into one."""
        factors = list(factors)
        own = [(base, e) for base, e in factors if self._is("exp", base)]
        if not own or (len(own) == 1 and abs(own[0][1]) == 1):
            return factors
        sums = ({p: c * e for p, c in self._to_sum(base.operands[0]).items()} for base, e in own)
        total = _total(sums)
        gathered = [(self.call("exp", self._from_sum(total)), 1.0)] if total else []
        return [factor for factor in factors if factor not in own] + gathered

    def _power(self, total: Sum, exponent: float) -> Sum:
        if self._expands and len(total) > 1 and exponent in range(2, 9):
            return self._times(self._power(total, exponent - 1) if exponent > 2 else total, total)
        c, product = self._as_product(total)
        if self._expands and exponent == 2 and len(product) == 1 and product[0][1] == 1:
            record = self._table.records.get((base := product[0][0]).code)
            if record and record.builtin in ("sin", "cos") and self._build.has("cos"):
                doubled = self._to_sum(self.call("cos", self.call("mul", 2.0, base.operands[0])))
                half = c * c / (2 if record.builtin == "cos" else -2)
                return _total([{(): abs(half)}, {p: own * half for p, own in doubled.items()}])
        # The root of a product is not the product of the roots where factors are negative.
        is_signed = c < 0 or len(product) > 1 or any(e % 2 == 0 for _, e in product)
        if exponent != int(exponent) and is_signed and (c < 0 or not self._ignores_signs):
            inside = self._from_sum({p: own / abs(c) for p, own in total.items()})
            c, product = abs(c), ((inside, 1.0),)
        scale = BUILTINS["pow"].function(c, exponent)
        factors = self._with_one_exp((base, e * exponent) for base, e in product if exponent)
        return {tuple(factors): scale}

    def _distributed(self, total: Sum) -> Sum:
        """Multiply out a sum that has only a coefficient, unless it shifts an input far."""
        if len(total) == 1 and len(product := next(iter(total))) == 1 and product[0][1] == 1:
            inner = self._to_sum(product[0][0])
            if len(inner) > 1 and 0 < abs(inner.get((), 0) * total[product]) < _MAX_LOG_FACTOR:
                return {own: c * total[product] for own, c in inner.items()}
        return _total([total])

    def _exp(self, total: Sum) -> Sum:
        """Take logarithms out of an exponent as powers, and its constant as a factor."""
        result: Sum = {(): 1.0}
        rest: Sum = {}
        for product, c in self._distributed(total).items():
            if not product and abs(c) < _MAX_LOG_FACTOR:
                result = self._times(result, {(): math.exp(c)})
            elif len(product) == 1 and product[0][1] == 1 and self._is("log", product[0][0]):
                result = self._times(
                    result, self._power(self._to_sum(product[0][0].operands[0]), c)
                )
            elif len(total) == 1 and self._build.has("pow") and (log := self._log_in(product)):
                others = self._from_product(c, tuple(f for f in product if f != (log, 1)))
                result = self._times(result, _atom(self.call("pow", log.operands[0], others)))
            else:
                rest[product] = c
        return (
            self._times(result, _atom(self.call("exp", self._from_sum(rest)))) if rest else result
        )

    def _log_in(self, product: Product) -> Expression | None:
        return next((base for base, e in product if e == 1 and self._is("log", base)), None)

    def _wave(self, name: str, total: Sum) -> Sum:
        """Make a frequency positive, and take whole quarter turns out of a phase."""
        sign = 1.0
        if all(c < 0 for product, c in total.items() if product):
            total, sign = {p: -c for p, c in total.items()}, 1.0 if name == "cos" else -1.0
        if name != "tanh" and 1 < abs((spread := self._distributed(total)).get((), 0)) < 1e6:
            step = 1 if self._build.has("sin") and self._build.has("cos") else 2
            turns = step * round(spread[()] / (step * math.pi / 2))
            total = _total([spread, {(): -turns * math.pi / 2}])
            turns += name == "cos"
            name, sign = ("sin", "cos")[turns % 2], -sign if turns % 4 > 1 else sign
        return {((self.call(name, self._from_sum(total)), 1.0),): sign}

    def _to_sum(self, expression: Expression) -> Sum:
        if expression.value is not None:
            return {(): expression.value} if expression.value else {}
        if not expression.operands:
            return _atom(expression)
        record = self._table.records[expression.code]
        name, sums = record.builtin, list(map(self._to_sum, expression.operands))
        if name in ("add", "sub", "neg"):
            last = sums[-1] if name == "add" else {product: -c for product, c in sums[-1].items()}
            return _total([*sums[:-1], last])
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
        if name == "pow" and (base := operands[0].value or 0) > 0:
            return self._exp({product: c * math.log(base) for product, c in sums[1].items()})
        if name == "exp":
            return self._exp(sums[0])
        if name in ("sin", "cos", "tanh"):
            return self._wave(name, sums[0])
        if name == "log" and self._is("exp", operands[0]):
            return self._to_sum(operands[0].operands[0])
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

    def rewritings(self, expression: Expression) -> Iterator[Expression]:
        """Yield other ways to write it. Some hold only nearly, or where all is positive."""
        for flag in _FLAGS:
            with contextlib.suppress(_TooLong):
                total = self._with(flag)._to_sum(expression)
                yield self._from_sum((flag == "_joins" and self._joined(total)) or total)
                if flag == "_ignores_signs" and total != self._to_sum(expression):
                    yield self._from_sum({product: -c for product, c in total.items()})
        # The two weights that are closest in size may be one.
        terms = sorted((total := self._to_sum(expression)).items(), key=lambda term: abs(term[1]))
        if len(terms) > 1:
            (p, c), (q, d) = max(itertools.pairwise(terms), key=lambda t: abs(t[0][1] / t[1][1]))
            if abs(c / d) > _ALIKE:
                tied = self._from_sum({p: math.copysign(1, c * d), q: 1.0})
                rest = {product: own for product, own in total.items() if product not in (p, q)}
                yield self._from_sum({**rest, ((tied, 1.0),): d})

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
