"""The plain Python evaluator: the reference for the kernels, and what runs non-numeric sets."""

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from deap_gepx.ir.batch import Batch
from deap_gepx.primitives.builtins import BUILTINS
from deap_gepx.primitives.table import FIXED, FUNCTION, INPUT, SymbolTable
from deap_gepx.primitives.user.python_calls import on_numbers

# A function and the slots of its operands. The usual arities are spelled out, for speed: the last
# item is -1 for one operand, and None if the one before is a list of any number.
Call = tuple[Callable[..., Any], Any, int | None]

_OPERATORS = {
    id(function): text
    for name, text in [("add", "{} + {}"), ("sub", "{} - {}"), ("mul", "{} * {}"), ("neg", "-{}")]
    for function in (getattr(operator, name), BUILTINS[name].function)
} | {
    id(operator.truediv): "{} / {}",
    id(operator.and_): "{} & {}",
    id(operator.or_): "{} | {}",
    id(operator.xor): "{} ^ {}",
    id(operator.not_): "not {}",
}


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

    def unrolled(
        self, names: Sequence[str], accepted: set[type], otherwise: Callable[..., Any]
    ) -> Callable[..., Any]:
        """Write the calls out as one function, which pays off after a few dozen runs.

        It hands over to `otherwise` unless each argument is of an `accepted` type. Its text holds
        only numbered names, so none of a user's text is ever executed.
        """
        space = {f"s{k}": value for k, value in enumerate(self.constants, self.n_inputs)}
        space.update(accepted=accepted, otherwise=otherwise)
        inputs = [f"s{k}" for k in range(self.n_inputs)]
        signature = ", ".join(inputs)
        lines = [f"def run({signature}):"]
        for name in inputs:
            refused = f"{name}.__class__ is not float and {name}.__class__ not in accepted"
            lines.append(f" if {refused}: return otherwise({signature})")
        for slot, (function, a, b) in enumerate(self.calls, self.n_inputs + len(self.constants)):
            space[f"f{slot}"] = function
            operands = [f"s{k}" for k in (a if b is None else (a, b)) if k >= 0]
            text = _OPERATORS.get(id(function), "")
            fits = text and text.count("{") == len(operands)
            call = text.format(*operands) if fits else f"f{slot}({', '.join(operands)})"
            lines.append(f" s{slot} = {call}")
        exec("\n".join([*lines, " return " + ", ".join(f"s{k}" for k in self.outputs)]), space)
        run = space["run"]
        locals_ = run.__code__.co_varnames[self.n_inputs :]
        run.__code__ = run.__code__.replace(co_varnames=(*names, *locals_))
        return run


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
