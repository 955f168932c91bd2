"""Programs as text. Brackets show the exact order of operations."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from deap_gepx._checks import is_number
from deap_gepx.ir.batch import Batch
from deap_gepx.primitives.table import FIXED, FUNCTION, INPUT, SymbolTable

SUM, PRODUCT, SIGN, POWER, ATOM = range(5)
# The sign and the binding strength of the built-ins that are written between their operands.
INFIX = {
    "add": (" + ", SUM),
    "sub": (" - ", SUM),
    "mul": ("*", PRODUCT),
    "div": ("/", PRODUCT),
    "pow": ("**", POWER),
}


def quoted(name: str) -> str:
    """Put a name in backticks unless it is an identifier that the parser reads as one word."""
    is_word = name.isidentifier() and re.fullmatch(r"\w+", name)
    return name if is_word else "`" + name.replace("`", "``") + "`"


def input_text(table: SymbolTable, name: str) -> str:
    """Write an input so that it cannot be taken for π or for a function."""
    is_taken = name == "pi" or table.function_code(name) is not None
    return f"`{name}`" if is_taken else quoted(name)


def function_text(table: SymbolTable, code: int) -> str:
    """Write a function. A built-in gets its name back if it lost it only to a terminal."""
    name, builtin = table.entries[code].name, table.records[code].builtin
    if builtin and name.startswith(f"{builtin}_") and table.function_code(builtin) == code:
        return builtin
    return quoted(name)


def number_text(value: Any) -> str:
    return repr(float(value)).removesuffix(".0") if is_number(value) else repr(value)


def part_prefix(taken: Any, prefix: str = "t") -> str:
    """Return a prefix that makes, with a number, a name that is not among those `taken`."""
    while any(name.startswith(prefix) and name[len(prefix) :].isdigit() for name in taken):
        prefix += "_"
    return prefix


def _bracket(part: tuple[str, int], strength: int) -> str:
    return part[0] if part[1] >= strength else f"({part[0]})"


def format_program(program: Batch, number: Callable[[Any], str] = number_text) -> str:
    """Write one program. A part that is used twice gets a name and a line of its own."""
    table, span = program.table, slice(program.starts[0], program.starts[1])
    nodes, outputs = program.nodes[span].tolist(), program.outputs[0].tolist()
    operands_of = [node[1 : 1 + table.arities[node[0]]] for node in nodes]
    uses = Counter([*outputs, *(operand for operands in operands_of for operand in operands)])
    parts: dict[int, tuple[str, int]] = {}
    lines: list[str] = []
    prefix = ""
    for index, (node, value) in enumerate(zip(nodes, program.values[span].tolist())):
        entry = table.entries[node[0]]
        if entry.role == INPUT:
            parts[index] = input_text(table, entry.name), ATOM
            continue
        if entry.role == FIXED and entry.name != str(entry.value):
            parts[index] = quoted(entry.name), ATOM
            continue
        if entry.role != FUNCTION:
            text = number(entry.value if entry.role == FIXED else value)
            parts[index] = text, SIGN if text[0] == "-" else ATOM
            continue
        # Dropping each text after its only use keeps memory linear.
        operands = [parts[k] if uses[k] > 1 else parts.pop(k) for k in operands_of[index]]
        builtin = table.records[node[0]].builtin
        if builtin in INFIX:
            sign, strength = INFIX[builtin]
            left = _bracket(operands[0], strength + (strength == POWER))
            right = _bracket(operands[1], ATOM if operands[1][0][0] == "-" else strength + 1)
            parts[index] = left + sign + right, strength
        elif builtin == "neg":
            strength = ATOM + 1 if operands[0][0][0].isdigit() else POWER
            parts[index] = "-" + _bracket(operands[0], strength), SIGN
        else:
            listed = ", ".join(text for text, _ in operands)
            parts[index] = f"{function_text(table, node[0])}({listed})", ATOM
        if uses[index] != 1:
            prefix = prefix or part_prefix(table.codes)
            name = f"{prefix}{len(lines) + 1}"
            lines.append(f"{name} = {parts[index][0]}")
            parts[index] = name, ATOM
    return "\n".join([*lines, ", ".join(parts[output][0] for output in outputs)])
