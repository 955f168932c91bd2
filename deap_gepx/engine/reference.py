"""The plain Python evaluator: the reference for the kernels, and what runs non-numeric sets."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from deap_gepx.engine.batch import Batch
from deap_gepx.primitives.python_kernels import on_numbers
from deap_gepx.primitives.table import FIXED, FUNCTION, INPUT

# After this many calls, writing the steps out as a function costs less than looping over them.
_CALLS_BEFORE_UNROLLING = 40


class Steps:
    """Calls in order. Each reads slots and appends its result to them.

    The slots start as the inputs followed by the constants.
    """

    def __init__(
        self,
        n_inputs: int,
        constants: list[Any],
        calls: list[tuple[Callable[..., Any], list[int]]],
        outputs: list[int],
    ) -> None:
        self.n_inputs, self._constants, self._calls = n_inputs, constants, calls
        self._outputs = outputs
        self._n_calls = 0
        self.run: Callable[..., Any] = self._loop

    def _loop(self, *inputs: Any) -> Any:
        self._n_calls += 1
        if self._n_calls == _CALLS_BEFORE_UNROLLING:
            self.run = self._unrolled()
        slots = [*inputs, *self._constants]
        for function, operands in self._calls:
            if len(operands) == 2:
                slots.append(function(slots[operands[0]], slots[operands[1]]))
            else:
                slots.append(function(*[slots[operand] for operand in operands]))
        return operator.itemgetter(*self._outputs)(slots)

    def _unrolled(self) -> Callable[..., Any]:
        # The text holds only numbered names: none of a user's text is ever executed.
        def names(slots: Sequence[int]) -> str:
            return ", ".join(f"s{slot}" for slot in slots)

        space = {f"s{k}": value for k, value in enumerate(self._constants, self.n_inputs)}
        lines = [f"def run({names(range(self.n_inputs))}):"]
        for slot, (function, operands) in enumerate(self._calls, self.n_inputs + len(space)):
            space[f"f{slot}"] = function
            lines.append(f" s{slot} = f{slot}({names(operands)})")
        exec("\n".join([*lines, f" return {names(self._outputs)}"]), space)
        return space["run"]


def _guarded(function: Callable[..., Any], *operands: Any) -> Any:
    return on_numbers(function, operands)


def python_steps(program: Batch, *, as_numbers: bool) -> Steps:
    """Return one program's steps.

    With `as_numbers`, functions follow the rules of the kernels: IEEE arithmetic, and NaN for an
    arithmetic error. Without it they are called just as the user gave them.
    """
    table, span = program.table, slice(program.starts[0], program.starts[1])
    nodes, values = program.nodes[span].tolist(), program.values[span].tolist()
    n_inputs = len(table.inputs)
    n_constants = sum(table.entries[node[0]].role not in (FUNCTION, INPUT) for node in nodes)
    constants: list[Any] = []
    calls: list[tuple[Callable[..., Any], list[int]]] = []
    slots = []
    for (code, *operands), value in zip(nodes, values):
        entry = table.entries[code]
        if entry.role == INPUT:
            slots.append(code - table.n_functions)
        elif entry.role == FUNCTION:
            function, record = entry.value, table.records[code]
            if as_numbers:
                builtin = record.builtin is not None
                function = record.function if builtin else functools.partial(_guarded, function)
            slots.append(n_inputs + n_constants + len(calls))
            calls.append((function, [slots[operand] for operand in operands[: entry.arity]]))
        else:
            slots.append(n_inputs + len(constants))
            constants.append(entry.value if entry.role == FIXED and not as_numbers else value)
    return Steps(n_inputs, constants, calls, [slots[node] for node in program.outputs[0]])
