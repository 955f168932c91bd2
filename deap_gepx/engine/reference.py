"""The plain Python evaluator: the reference for the kernels, and what runs non-numeric sets."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from deap_gepx.ir.batch import Batch
from deap_gepx.primitives.table import FIXED, FUNCTION, INPUT, SymbolTable
from deap_gepx.primitives.user.python_calls import on_numbers

# A function and the slots of its operands. The usual arities are spelled out, for speed: the last
# item is -1 for one operand, and None if the one before is a list of any number.
Call = tuple[Callable[..., Any], Any, int | None]


def call_of(function: Callable[..., Any], operands: list[int]) -> Call:
    if len(operands) not in (1, 2):
        return function, operands, None
    return function, operands[0], operands[1] if len(operands) == 2 else -1


class Calls(NamedTuple):
    """Calls in order. Each reads slots and appends its result to them.

    The slots start as the inputs followed by the constants.
    """

    n_inputs: int
    constants: list[Any]
    calls: list[Call]
    outputs: list[int]

    def run(self, *inputs: Any) -> Any:
        _, constants, calls, outputs = self
        slots = [*inputs, *constants]
        for function, a, b in calls:
            if b is None:
                slots.append(function(*[slots[operand] for operand in a]))
            elif b < 0:
                slots.append(function(slots[a]))
            else:
                slots.append(function(slots[a], slots[b]))
        return slots[outputs[0]] if len(outputs) == 1 else tuple(slots[k] for k in outputs)


def _guarded(function: Callable[..., Any], *operands: Any) -> Any:
    return on_numbers(function, operands)


def number_forms(table: SymbolTable) -> dict[int, Callable[..., Any]]:
    """Return the functions under the kernels' rules: IEEE arithmetic, and NaN for an error."""
    users = {c: functools.partial(_guarded, u.function) for c, u in table.user_functions.items()}
    return {code: record.function for code, record in table.records.items()} | users


def python_steps(program: Batch, forms: Mapping[int, Callable[..., Any]] | None = None) -> Calls:
    """Return one program's steps. A function with none of the `forms` is called as it was given."""
    table, span = program.table, slice(program.starts[0], program.starts[1])
    nodes, values = program.nodes[span].tolist(), program.values[span].tolist()
    n_inputs = len(table.inputs)
    n_constants = sum(table.entries[node[0]].role not in (FUNCTION, INPUT) for node in nodes)
    constants: list[Any] = []
    calls: list[Call] = []
    slots = []
    for (code, *operands), value in zip(nodes, values):
        entry = table.entries[code]
        if entry.role == INPUT:
            slots.append(code - table.n_functions)
        elif entry.role == FUNCTION:
            function = (forms or {}).get(code, entry.value)
            slots.append(n_inputs + n_constants + len(calls))
            calls.append(call_of(function, [slots[k] for k in operands[: entry.arity]]))
        else:
            slots.append(n_inputs + len(constants))
            constants.append(entry.value if entry.role == FIXED else value)
    return Calls(n_inputs, constants, calls, [slots[node] for node in program.outputs[0]])
