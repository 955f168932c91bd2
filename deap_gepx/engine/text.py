"""Programs as text. Brackets show the exact order of operations."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from deap_gepx.engine.batch import Batch
from deap_gepx.primitives.table import FIXED, FUNCTION, INPUT, is_number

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
    """Put a name that is not an identifier in backticks."""
    return name if name.isidentifier() else "`" + name.replace("`", "``") + "`"


def number_text(value: Any) -> str:
    return repr(float(value)).removesuffix(".0") if is_number(value) else repr(value)


def part_prefix(taken: Any) -> str:
    """Return a prefix that makes, with a number, a name that is not among those `taken`."""
    prefix = "t"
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
        if entry.role == INPUT or (entry.role == FIXED and entry.name != str(entry.value)):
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
            text = operands[0][0]
            parts[index] = (
                "-" + _bracket(operands[0], ATOM + 1 if text[0].isdigit() else POWER),
                SIGN,
            )
        else:
            parts[index] = f"{quoted(entry.name)}({', '.join(text for text, _ in operands)})", ATOM
        if uses[index] != 1:
            prefix = prefix or part_prefix(table.codes)
            name = f"{prefix}{len(lines) + 1}"
            lines.append(f"{name} = {parts[index][0]}")
            parts[index] = name, ATOM
    return "\n".join([*lines, ", ".join(parts[output][0] for output in outputs)])
