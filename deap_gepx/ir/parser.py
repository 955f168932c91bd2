"""Read a formula, as text or from sympy, into an `Expression`. No text is ever executed."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple, NoReturn

from deap_gepx.ir.expression import Expression, applied
from deap_gepx.ir.printer import INFIX, POWER, SIGN
from deap_gepx.primitives.table import EPHEMERAL, FUNCTION, SymbolTable

MAX_TEXT = 1_000_000
_MAX_REPEATED_FACTORS = 16

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
        | (?P<name>[^\W\d]\w*)
        | `(?P<quoted>(?:[^`]|``)*+)`
        | (?P<sign>\*\*|\S)
    )""",
    re.VERBOSE,
)
_OPERATORS = {sign.strip(): (name, strength) for name, (sign, strength) in INFIX.items()}
_OPERATORS["^"] = _OPERATORS["**"]


class Unspellable(Exception):
    """The set cannot spell something."""


class Builder:
    """Spells operations with whatever functions a set has."""

    def __init__(self, table: SymbolTable) -> None:
        self.table = table

    def number(self, value: float) -> Expression:
        if not math.isfinite(value):
            raise Unspellable(f"the constant {value} is not finite")
        return Expression(self.table.lookup(value)[0], value=value)

    def terminal(self, name: str) -> Expression:
        code = self.table.codes.get(name)
        if code is not None and self.table.entries[code].role not in (FUNCTION, EPHEMERAL):
            return Expression(code)
        if name == "pi":
            return self.number(math.pi)
        raise Unspellable(
            f"{name!r} is not an input or a constant; the inputs are {self.table.inputs}"
        )

    def apply(self, code: int, operands: tuple[Expression, ...]) -> Expression:
        if len(operands) != self.table.arities[code]:
            name, arity = self.table.entries[code].name, self.table.arities[code]
            raise Unspellable(f"{name} takes {arity} operands, not {len(operands)}")
        return applied(code, operands)

    def has(self, builtin: str) -> bool:
        return builtin in self.table.builtin_codes

    def call(self, name: str, *operands: Expression) -> Expression:
        code = self.table.function_code(name)
        return self.builtin(name, *operands) if code is None else self.apply(code, operands)

    def builtin(self, name: str, *operands: Expression) -> Expression:
        values = [operand.value for operand in operands]
        if name == "neg" and len(values) == 1 and values[0] is not None:
            return self.number(-values[0])
        if self.has(name):
            return self.apply(self.table.builtin_codes[name], operands)
        if name == "neg" and (self.has("sub") or self.has("mul")):
            other, factor = ("sub", 0.0) if self.has("sub") else ("mul", -1.0)
            return self.builtin(other, self.number(factor), *operands)
        if name == "sub" and self.has("add") and len(operands) == 2:
            return self.builtin("add", operands[0], self.builtin("neg", operands[1]))
        if name == "div" and len(values) == 2:
            if values[0] is not None and values[1]:
                return self.number(values[0] / values[1])
            if self.has("pdiv"):
                return self.builtin("pdiv", *operands)
            if self.has("inv"):
                inverse = self.builtin("inv", operands[1])
                return inverse if values[0] == 1 else self.builtin("mul", operands[0], inverse)
        if name == "pow" and len(values) == 2 and values[1] is not None:
            return self.power(operands[0], values[1])
        raise Unspellable(f"the primitive set has no function {name!r}")

    def respelled(self, expression: Expression, source: SymbolTable) -> Expression:
        """Write an expression of another table with this one's symbols, which go by name."""
        name = source.entries[expression.code].name
        if not expression.operands:
            value = expression.value
            return self.terminal(name) if value is None else self.number(value)
        operands = [self.respelled(operand, source) for operand in expression.operands]
        builtin = source.records[expression.code].builtin
        return self.builtin(builtin, *operands) if builtin else self.call(name, *operands)

    def power_function(self, exponent: float) -> str | None:
        """Return the name of the set's function for just this power, if it has one."""
        records = self.table.records.values()
        return next((record.builtin for record in records if record.power == exponent != 1), None)

    def power(self, base: Expression, exponent: float) -> Expression:
        if named := self.power_function(exponent):
            return self.builtin(named, base)
        if exponent < 0:
            return self.builtin("div", self.number(1.0), self.power(base, -exponent))
        if exponent == 1:
            return base
        if exponent != int(exponent) or not 1 < exponent <= _MAX_REPEATED_FACTORS:
            raise Unspellable("the primitive set has no function 'pow'")
        return self.builtin("mul", self.power(base, exponent - 1), base)


def _tokens(text: str) -> Iterator[tuple[str, str, int]]:
    for match in _TOKEN.finditer(text.rstrip()):
        kind = match.lastgroup or ""
        word = match[kind].replace("``", "`") if kind == "quoted" else match[kind]
        yield "name" if kind == "quoted" else kind, word, match.start(kind)
    yield "sign", "", len(text)


class _Open(NamedTuple):
    """An operator that waits for its right operand, or with strength -1 a bracket."""

    name: str | None
    strength: int
    first_operand: int
    position: int


def _parse_text(text: str, build: Builder) -> list[Expression]:
    """Dijkstra's shunting yard, which takes any depth of brackets."""
    if len(text) > MAX_TEXT:
        raise ValueError(f"a formula of {len(text)} characters is over the limit, {MAX_TEXT}")
    terms: list[Expression] = []
    waiting: list[_Open] = []

    def refuse(problem: str, position: int) -> NoReturn:
        near = text[max(0, position - 20) : position + 20]
        where = f"at position {position} of the formula, near {near!r}"
        raise ValueError(f"{problem}, {where}") from None

    def close() -> None:
        name, strength, first, position = waiting.pop()
        try:
            if name is not None:
                apply = build.call if strength < 0 else build.builtin
                terms[first:] = [apply(name, *terms[first:])]
        except Unspellable as missing:
            refuse(str(missing), position)

    tokens, wants_operand, index = list(_tokens(text)), True, 0
    while index < len(tokens):
        kind, word, position = tokens[index]
        index += 1
        if wants_operand and kind == "name" and tokens[index][:2] == ("sign", "("):
            waiting.append(_Open(word, -1, len(terms), position))
            index += 1
        elif wants_operand and kind != "sign":
            try:
                leaf = build.number(float(word)) if kind == "number" else build.terminal(word)
                terms.append(leaf)
            except Unspellable as missing:
                refuse(str(missing), position)
            wants_operand = False
        elif wants_operand and word in ("(", "-"):
            opened: tuple[str | None, int] = (None, -1) if word == "(" else ("neg", SIGN)
            waiting.append(_Open(*opened, len(terms), position))
        elif wants_operand:
            if word != "+":
                refuse(f"expected a number or a name but found {word or 'the end'!r}", position)
        elif kind == "sign" and word in _OPERATORS:
            name, strength = _OPERATORS[word]
            while waiting and waiting[-1].strength >= strength + (strength == POWER):
                close()
            waiting.append(_Open(name, strength, len(terms) - 1, position))
            wants_operand = True
        elif kind == "sign" and word in (")", ",", ""):
            while waiting and waiting[-1].strength >= 0:
                close()
            if word == ")" and waiting:
                close()
            elif word == ")" or (waiting and (word == "" or waiting[-1].name is None)):
                refuse("the brackets do not match", position)
            wants_operand = word == ","
        else:
            refuse(f"expected an operator but found {word!r}", position)
    return terms


def _from_sympy(expression: Any, build: Builder) -> Expression:
    def fold(name: str, parts: Any) -> Expression:
        first, *rest = parts
        for part in rest:
            first = build.builtin(name, first, part)
        return first

    def convert(parts: Any) -> list[Expression]:
        return [_from_sympy(part, build) for part in parts]

    if expression.is_Symbol:
        return build.terminal(expression.name)
    if expression.is_number and expression.is_real:
        return build.number(float(expression))
    if expression.is_Add:
        terms = expression.as_ordered_terms()
        total, *rest = sorted(terms, key=lambda term: term.could_extract_minus_sign())
        result = _from_sympy(total, build)
        for term in rest:
            name, part = ("sub", -term) if term.could_extract_minus_sign() else ("add", term)
            result = build.builtin(name, result, _from_sympy(part, build))
        return result
    if expression.is_Mul or (expression.is_Pow and expression.exp.is_negative):
        factors = expression.as_ordered_factors()
        below = [f for f in factors if f.is_Pow and f.exp.is_negative]
        above = [f for f in factors if f not in below and f != -1]
        result = fold("mul", convert(above)) if above else build.number(1.0)
        if below:
            divisor = fold("mul", convert(f.base**-f.exp for f in below))
            result = build.builtin("div", result, divisor)
        return build.builtin("neg", result) if -1 in factors else result
    if expression.is_Pow:
        if build.has("sqrt") and (expression.exp - 0.5).is_zero:
            return build.builtin("sqrt", *convert([expression.base]))
        return build.builtin("pow", *convert(expression.args))
    name = type(expression).__name__
    if name == "Brackets":
        return _from_sympy(expression.args[0], build)
    if name in ("Min", "Max", "Abs"):
        parts = convert(expression.args)
        return build.builtin("abs", *parts) if name == "Abs" else fold(name.lower(), parts)
    if not expression.is_Function or name == "Piecewise":
        raise Unspellable(f"{expression} cannot be written with the functions of a primitive set")
    return build.call(name, *convert(expression.args))


def parse(formula: Any, table: SymbolTable) -> list[Expression]:
    """Return the term of each output of a formula: text, a sympy expression, or a list of them."""
    build = Builder(table)
    if isinstance(formula, str):
        return _parse_text(formula, build)
    if isinstance(formula, list | tuple) and formula:
        return [term for part in formula for term in parse(part, table)]
    if not hasattr(formula, "is_Symbol"):
        raise TypeError(f"a formula must be text or a sympy expression, not {formula!r}")
    try:
        return [_from_sympy(formula, build)]
    except Unspellable as missing:
        raise ValueError(str(missing)) from None
    except RecursionError:
        raise ValueError("the sympy expression nests too deeply; pass it as text") from None
