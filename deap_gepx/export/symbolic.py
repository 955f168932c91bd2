"""Export to sympy."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from deap_gepx._checks import is_number
from deap_gepx._jit.randomness import Rng
from deap_gepx.engine.program import Program
from deap_gepx.genomes.front_ends import program_of
from deap_gepx.genomes.genome import Individual, Pset
from deap_gepx.ir.expression import Expression, constant_of, fold, from_batch
from deap_gepx.primitives.builtins import sp
from deap_gepx.primitives.record import Primitive
from deap_gepx.primitives.table import FIXED, FUNCTION, INPUT, SymbolTable
from deap_gepx.primitives.user.python_calls import on_numbers

if TYPE_CHECKING:
    from sympy import Expr
else:  # sympy is loaded only to export
    Expr = Any

# Sympy writes shared parts out in full, and recurses once per level.
MAX_EXPANDED_SIZE = 20_000
MAX_GUARDED_SIZE = 3 * MAX_EXPANDED_SIZE
MAX_DEPTH = 120
# Sympy raises a product's coefficient to any power exactly, so it is not given one beyond this.
_STEEP = 64


def sympy_number(value: float, digits: int | None = None) -> Expr:
    if not math.isfinite(value):
        return sp.nan if math.isnan(value) else sp.oo if value > 0 else -sp.oo
    if digits is not None:
        value = float(f"{value:.{digits}g}")
    if value == int(value) and abs(value) < 1e15:
        return sp.Integer(int(value))
    # Built from its text, a Float keeps and prints every digit.
    text = repr(float(value))
    significant = len(text.partition("e")[0].strip("-").replace(".", "").lstrip("0"))
    return sp.Float(text, digits or max(15, significant))


def _extent(expression: Expr, known: dict[Expr, tuple[int, int]]) -> tuple[int, int]:
    """Return the depth of an expression, and its size when written out."""
    if expression not in known:
        depths, sizes = zip((0, 0), *(_extent(arg, known) for arg in expression.args))
        known[expression] = 1 + max(depths), 1 + sum(sizes)
    return known[expression]


def _refuse_unwieldy(expression: Expr, known: dict[Expr, tuple[int, int]]) -> None:
    depth, size = _extent(expression, known)
    if depth > MAX_DEPTH:
        raise ValueError(
            f"this formula nests over {MAX_DEPTH} deep, too deep for sympy; use to_source"
        )
    # A guard repeats the operand that it tests, so nested guards double the size at each level.
    if size > MAX_GUARDED_SIZE:
        raise ValueError(
            f"with its guards, this formula has over {MAX_GUARDED_SIZE} symbols; use to_source"
        )


def _is_steep(number: Expr) -> bool:
    if not number.is_Number:
        return False
    return bool(abs(float(number)) > _STEEP or (number.is_Rational and number.q > _STEEP))


def _exp(argument: Expr, digits: int | None) -> Expr:
    """Like sympy's, which takes ``exp(a + 798.2)`` and ``exp(n*log(9*a))`` apart at any cost."""
    from deap_gepx.export.sympy_numbers import bracketed

    if argument.has(sp.log) and any(map(_is_steep, argument.atoms(sp.Rational))):
        return sp.exp(bracketed(argument))
    shift, rest = argument.as_coeff_Add()
    if not (shift.is_Float and _is_steep(shift) and math.isfinite(shift)):
        return sp.exp(argument)
    whole = round(float(shift))  # sympy leaves a whole number where it is
    return sympy_number(math.exp(float(shift) - whole), digits) * sp.exp(rest + whole)


def _if_negative(value: Expr, then: Expr, otherwise: Expr) -> Expr:
    from deap_gepx.primitives.sympy_cases import Cases

    if then == otherwise or value is sp.nan:
        return otherwise
    return Cases(then, sp.Lt(value, 0, evaluate=bool(value.is_Number)), otherwise, sp.true)


class _Part(NamedTuple):
    """A node's expression. Sympy has one zero and floats have two, so a zero also has a sign."""

    expression: Expr
    zero_sign: Expr = 1

    @property
    def sign(self) -> Expr:
        """-1 or 1, or an expression that is one of them."""
        expression, zero_sign = self
        return sp.S(zero_sign) if expression == 0 else _if_negative(expression, -1, 1)


def _in_floats(function: Callable[..., Any], operands: Sequence[_Part]) -> Expr:
    """Apply a function of floats for each sign of the operands. Any but a number counts as ±1."""
    if not operands:
        return function()
    first, *rest = operands
    size = abs(float(first.expression)) if first.expression.is_Number else 1.0
    cases = (_in_floats(functools.partial(function, value), rest) for value in (-size, size))
    return sp.S(_if_negative(sp.S(first.sign), *cases))


class _Exporter:
    """Applies the sympy form of each function so that the result has the program's values."""

    def __init__(self, table: SymbolTable, digits: int | None) -> None:
        self._table, self._digits = table, digits
        self._unsafe: dict[Expr, frozenset[Expr]] = {}

    def apply(self, code: int, index: int, parts: list[_Part]) -> _Part:
        record, name = self._table.records[code], self._table.entries[code].name
        operands = [part.expression for part in parts]
        if record.of_draw or (record.builtin is None and not self._table.user_functions[code].pure):
            # Two draws are two different numbers, and must not cancel.
            return _Part(sp.Function(f"{name}_{index}")(*operands))
        if record.sympy is None:
            return _Part(sp.Function(name)(*operands))
        if all(operand.is_Number for operand in operands):
            result = self._folded(record, parts)
        elif record.builtin == "div" and operands[1] == 0:
            result = operands[0] * parts[1].sign * sp.oo
        else:
            result = self._evaluated(record, operands)
        cancels = record.builtin in ("add", "sub") and 0 not in operands
        if result != 0 or cancels or record.builtin is None:
            return _Part(result)
        sign = _in_floats(lambda *values: int(math.copysign(1, record.function(*values))), parts)
        return _Part(result, sign)

    def _folded(self, record: Primitive, parts: list[_Part]) -> Expr:
        """As floats, constants stay real and a tower of powers cannot take for ever."""
        from deap_gepx.export.sympy_numbers import unsafe_numbers

        operands = [part.expression for part in parts]
        if record.sympy and record.is_rational and all(o.is_Rational for o in operands):
            exact = sp.S(record.sympy(*operands))
            if not unsafe_numbers(exact, self._unsafe):
                return exact

        def number(*values: float) -> Expr:
            return sympy_number(float(on_numbers(record.function, values)), self._digits)

        return _in_floats(number, parts) if record.builtin else number(*map(float, operands))

    def _evaluated(self, record: Primitive, operands: list[Expr]) -> Expr:
        from deap_gepx.export.sympy_numbers import bracketed, unsafe_numbers

        form: Any = record.sympy
        if record.builtin == "exp":
            form = functools.partial(_exp, digits=self._digits)
        is_power = record.builtin in ("pow", "ppow")
        # In floats, NaN to the power 0 is 1.
        if not (is_power and (operands[0] is sp.nan or _is_steep(operands[1]))):
            result = sp.sympify(form(*operands), strict=True)
            given = unsafe_numbers(sp.Tuple(*operands), self._unsafe)
            # Sympy cannot order, and so cannot print, factors that have a bare NaN in a branch.
            hides_nan = sp.nan in operands and result is not sp.nan and result.has(sp.nan)
            if not hides_nan and unsafe_numbers(result, self._unsafe) <= given:
                return result
        result = sp.sympify(form(*map(bracketed, operands)), strict=True)
        # A user's form that divides by zero gives a real infinity, not sympy's complex one.
        return result.xreplace({sp.zoo: sp.oo})


def _expressions(program: Program, digits: int | None) -> list[Expr]:
    """Return one expression per output, with `Cases` where it branches."""
    from deap_gepx.primitives.sympy_cases import without_piecewise

    table, numbers = program.table, itertools.count()
    exporter, extents = _Exporter(table, digits), dict[Expr, tuple[int, int]]()

    def visit(node: Expression, operands: list[_Part]) -> _Part:
        entry, index, value = table.entries[node.code], next(numbers), constant_of(node, table)
        if entry.role == FUNCTION:
            part = exporter.apply(node.code, index, operands)
            if not table.records[node.code].builtin:
                part = _Part(without_piecewise(part.expression))
            _refuse_unwieldy(sp.Tuple(*part) if part.expression == 0 else part.expression, extents)
            return part
        if is_number(value):
            return _Part(sympy_number(float(value), digits), int(math.copysign(1, value)))
        return _Part(sp.Symbol(entry.name if entry.role in (INPUT, FIXED) else repr(value)))

    from_batch(program.batch, MAX_EXPANDED_SIZE)
    return [part.expression for part in fold(program.batch, visit)]


def to_sympy(
    individual: Individual,
    pset: Pset = None,
    *,
    digits: int | None = None,
    simplify: bool = False,
    steps: int | None = None,
    rng: Rng = None,
) -> Expr:
    """Return the formula as a sympy expression, or a tuple of them if there are several outputs.

    Protected functions export with their guards, and a user's function with no sympy form as a
    named function. Inputs become plain symbols with exactly their names.

    Parameters
    ----------
    individual
        Anything that `compile` takes.
    pset : deap.gp.PrimitiveSet, optional
        For a tree or a plain sequence of bits.
    digits : int, optional
        Round constants to this many significant digits. By default every digit is kept.
    simplify : bool
        Look for a shorter formula with the same value wherever this one is a real number. The
        search runs in another process, and after 10 seconds the formula is returned as it is.
    steps, rng : optional
        For a machine. One with random or shared order needs `rng`, and gives that one draw.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["x"], ["add", "mul", "sin"])
    >>> gx.to_sympy(gx.PrefixChromosome.from_symbols("add mul x x sin mul 1.5 x", pset))
    x**2 + sin(1.5*x)
    """
    from deap_gepx.export.simplify import simplified, substituted
    from deap_gepx.primitives.sympy_cases import with_piecewise

    program = program_of(individual, pset, steps=steps, rng=rng)
    outputs = _expressions(program, None if simplify else digits)
    if simplify:
        outputs = simplified(outputs)
    if simplify and digits is not None:
        # Rounding comes last, since simplifying makes new constants.
        numbers = sp.Tuple(*outputs).atoms(sp.Float)
        rounded = {number: sympy_number(float(number), digits) for number in numbers}
        outputs = [substituted(output, rounded) for output in outputs]
    # Sympy prints its own constants just as it prints inputs of those names.
    namesakes = {each: each.evalf(digits or 17) for each in (sp.pi, sp.E)}
    for constant, value in namesakes.items():
        if str(constant) in program.inputs:
            outputs = [substituted(o, {constant: value}) if o.has(constant) else o for o in outputs]
    results = tuple(map(with_piecewise, outputs))
    return results[0] if len(results) == 1 else results
