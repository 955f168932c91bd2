"""Export to sympy."""

import math
from typing import Any

from deap_gepx.engine.program import Program
from deap_gepx.genomes.front_ends import program_of
from deap_gepx.primitives.builtins import sp
from deap_gepx.primitives.python_calls import on_numbers
from deap_gepx.primitives.randomness import Rng
from deap_gepx.primitives.table import FIXED, FUNCTION, INPUT, is_number

# Sympy writes shared parts out in full, and recurses once per level.
MAX_EXPANDED_SIZE = 20_000
MAX_GUARDED_SIZE = 3 * MAX_EXPANDED_SIZE
MAX_DEPTH = 120


def sympy_number(value: float, digits: int | None = None) -> Any:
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


def refuse_huge(program: Program, limit: int) -> None:
    """Refuse a program that is over `limit` symbols once its shared parts are written out."""
    sizes: list[int] = []
    for _, operands, _ in program.nodes():
        sizes.append(min(1 + sum(sizes[k] for k in operands), limit + 1))
    if max(sizes) > limit:
        raise ValueError(
            f"written out in full, this formula has over {limit} symbols; "
            "str() and to_source name its shared parts instead"
        )


def _extent(expression: Any, known: dict[Any, tuple[int, int]]) -> tuple[int, int]:
    """Return the depth of an expression, and its size when written out."""
    if expression not in known:
        depths, sizes = zip((0, 0), *(_extent(arg, known) for arg in expression.args))
        known[expression] = 1 + max(depths), 1 + sum(sizes)
    return known[expression]


def _refuse_unwieldy(expression: Any, known: dict[Any, tuple[int, int]]) -> None:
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


def _apply(program: Program, code: int, index: int, operands: list[Any], digits: int | None) -> Any:
    record, name = program.table.records[code], program.table.entries[code].name
    if record.of_draw or (record.builtin is None and not program.table.user_functions[code].pure):
        # Two draws are two different numbers, and must not cancel.
        return sp.Function(f"{name}_{index}")(*operands)
    if record.sympy is None:
        return sp.Function(name)(*operands)
    if all(operand.is_Number for operand in operands):
        # As floats, constants stay real and a tower of powers cannot take for ever.
        value = float(on_numbers(record.function, [float(operand) for operand in operands]))
        exact = record.builtin in ("add", "sub", "mul", "div", "neg", "inv", "pdiv")
        if not (exact and math.isfinite(value) and all(o.is_Rational for o in operands)):
            return sympy_number(value, digits)
    if record.builtin is not None and record.builtin not in ("if_", "and_pass", "or_pass"):
        if any(operand is sp.nan for operand in operands) and record.builtin in (
            "min",
            "max",
            "gt",
            "lt",
        ):
            return sp.nan
        if (
            record.builtin in ("pow", "ppow")
            and operands[1].is_Number
            and abs(float(operands[1])) > 64
        ):
            base = operands[0] if record.builtin == "pow" else sp.Abs(operands[0], evaluate=False)
            return sp.Pow(base, operands[1], evaluate=False)
    result = sp.sympify(record.sympy(*operands), strict=True)
    # Dividing by zero gives a real infinity, not sympy's complex one.
    return result.xreplace({sp.zoo: sp.oo}) if 0 in operands else result


def _expressions(program: Program, digits: int | None) -> list[Any]:
    """Return one expression per output, with `Cases` where it branches."""
    from deap_gepx.primitives.sympy_cases import without_piecewise

    refuse_huge(program, MAX_EXPANDED_SIZE)
    parts: list[Any] = []
    extents: dict[Any, tuple[int, int]] = {}
    for index, (code, operands, value) in enumerate(program.nodes()):
        entry = program.table.entries[code]
        value = entry.value if entry.role == FIXED else value
        if entry.role == FUNCTION:
            part = _apply(program, code, index, [parts[k] for k in operands], digits)
            parts.append(part if program.table.records[code].builtin else without_piecewise(part))
            _refuse_unwieldy(parts[-1], extents)
        elif entry.role != INPUT and is_number(value):
            parts.append(sympy_number(float(value), digits))
        else:
            parts.append(sp.Symbol(entry.name if entry.role in (INPUT, FIXED) else repr(value)))
    return [parts[node].xreplace({sp.zoo: sp.oo}) for node in program.batch.outputs[0]]


def to_sympy(
    individual: Any,
    pset: Any = None,
    *,
    digits: int | None = None,
    simplify: bool = False,
    steps: int | None = None,
    rng: Rng = None,
) -> Any:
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
    results = tuple(map(with_piecewise, outputs))
    return results[0] if len(results) == 1 else results
