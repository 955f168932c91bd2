"""A formula's constants as users read them: their names, errors and the digits that matter."""

import math
from typing import Any

from deap_gepx.additive import settings
from deap_gepx.additive.simple_numbers import simple_form
from deap_gepx.additive.uncertainty import Uncertainty
from deap_gepx.engine.program import Program
from deap_gepx.export.symbolic import to_sympy
from deap_gepx.ir.expression import Expression, applied, from_batch, to_batch
from deap_gepx.ir.printer import format_program, part_prefix
from deap_gepx.primitives.builtins import sp

# Rounding may move an exact fit by this share of the target's spread, however few the digits.
_EXACT_LEEWAY = 0.02


def digits_needed(
    program: Program, uncertainty: Uncertainty | None, least: int
) -> dict[float, int]:
    """Return, by each measured constant's size, the digits from `least` up that keep the fit."""
    needed: dict[float, int] = {}
    if uncertainty is not None:
        share = min(_EXACT_LEEWAY, 10.0 ** (2 - least)) / settings.ROUNDING_SHARE
        for node, leeway in zip(uncertainty.nodes, uncertainty.leeway):
            size = abs(float(program.batch.values[node]))
            leeway *= max(uncertainty.exactness * share, 1)
            enough = (
                d for d in range(least, 17) if not abs(float(f"{size:.{d}g}") - size) > leeway
            )
            needed[size] = max(next(enough, 17), needed.get(size, 0))
    return needed


def exact_sympy(program: Program, uncertainty: Uncertainty | None, digits: int | None) -> Any:
    """Return the formula with simple constants as fractions and multiples of π."""
    expression, replacements = to_sympy(program), {}
    needed = {} if digits is None else digits_needed(program, uncertainty, digits)
    # Sympy may have multiplied constants together, and a product is as touchy as the worst of them.
    for_others = max([digits or 0, *(count + (count > (digits or 0)) for count in needed.values())])
    for number in expression.atoms(sp.Float):
        if form := simple_form(float(number), program.table):
            replacements[number] = sp.Rational(*form[0].as_integer_ratio()) * sp.pi ** form[1]
        elif digits is not None:
            count = needed.get(abs(float(number)), for_others)
            replacements[number] = sp.Float(f"{float(number):.{count}g}", count)
    return expression.xreplace(replacements)


def constants_table(program: Program, uncertainty: Uncertainty) -> Any:
    """Return a DataFrame of the constants, in the order in which the formula has them."""
    import pandas

    table, errors = program.table, uncertainty.standard_errors()
    names = {code: record.builtin for code, record in table.records.items()}
    prefix = part_prefix(table.codes, "c")
    # Nodes are in reverse prefix order.
    nodes, rows = iter(range(program.size - 1, -1, -1)), list[list[Any]]()

    def weight_of(part: Expression) -> float | None:
        is_product = names.get(part.code) in ("mul", "div")
        return weight_of(part.operands[0]) if is_product else part.value

    def named(part: Expression, is_negated: bool) -> Expression:
        """Return it with each constant's row as its value. A weight takes the sign before it."""
        node, name = next(nodes), names.get(part.code)
        if part.value is not None:
            if not part.value and program.size > 1:  # the 0 of a change of sign
                return part._replace(value=math.inf)
            rows.append([-part.value if is_negated else part.value, errors.get(node, 0.0)])
            return part._replace(value=float(len(rows) - 1))
        if name == "sub" and weight_of(part.operands[1]):
            operands = named(part.operands[0], False), named(part.operands[1], True)
            return applied(table.builtin_codes["add"], operands)
        return applied(
            part.code, [named(o, is_negated and not k) for k, o in enumerate(part.operands)]
        )

    def text(value: float) -> str:
        return "0" if value == math.inf else f"{prefix}{int(value)}"

    general = format_program(to_batch(named(from_batch(program.batch)[0], False), table), text)
    frame = pandas.DataFrame(rows, list(map(text, range(len(rows)))), ["value", "std_error"], float)
    frame.columns.name = frame.attrs["formula"] = general
    return frame
