"""DEAP's `PrimitiveTree` as a front end."""

import copy
import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from deap import gp

from deap_gepx._checks import is_number
from deap_gepx.engine.calling import NUMBER_TYPES, arguments_in_order
from deap_gepx.engine.direct import MAX_SLOTS, direct_calls
from deap_gepx.engine.program import Program
from deap_gepx.engine.reference import Calls, call_of
from deap_gepx.ir.batch import Batch
from deap_gepx.ir.lowering import prefix_batch
from deap_gepx.primitives.pset import table_of
from deap_gepx.primitives.table import EPHEMERAL, FUNCTION, SymbolTable, per_table


def is_tree(individual: object) -> bool:
    return isinstance(individual, gp.PrimitiveTree) or (
        isinstance(individual, list)
        and bool(individual)
        and isinstance(individual[0], gp.Primitive | gp.Terminal)
    )


def with_value(node: gp.Terminal, value: float) -> gp.Terminal:
    """Return a new constant. Nodes are shared between trees, so the old one is left as it is."""
    new = gp.Terminal(value, False, node.ret) if type(node) is gp.Terminal else copy.copy(node)
    new.value = value
    return new


def _unknown(name: str) -> ValueError:
    return ValueError(f"the tree uses {name!r}, which is not in the primitive set")


@per_table
def _codes_by_name(table: SymbolTable) -> tuple[dict[str, int], ...]:
    """Return the codes of the functions, of the named terminals and of the ephemerals."""
    groups: tuple[dict[str, int], ...] = ({}, {}, {})
    for code, entry in enumerate(table.entries[: table.literal]):
        groups[{FUNCTION: 0, EPHEMERAL: 2}.get(entry.role, 1)].setdefault(entry.name, code)
    return groups


def tree_batch(trees: Sequence[gp.PrimitiveTree], table: SymbolTable) -> Batch:
    """Express trees. A constant's origin is its position in its tree."""
    functions, named, ephemerals = _codes_by_name(table)
    codes: list[int] = []
    places, values = [], []
    primitive, terminal = gp.Primitive, gp.Terminal
    try:
        for node in itertools.chain.from_iterable(trees):
            if type(node) is primitive or (
                type(node) is not terminal and isinstance(node, primitive)
            ):
                codes.append(functions[node.name])
            elif node.conv_fct is str:
                codes.append(named[node.value])
            elif type(node) is terminal and node.name in named:
                codes.append(named[node.name])
            else:
                places.append(len(codes))
                values.append(node.value)
                codes.append(ephemerals.get(node.name, table.literal))
    except KeyError as error:
        raise _unknown(error.args[0]) from None
    constants = np.zeros(len(codes))
    numeric = table.holds_numbers and (
        {*map(type, values)} <= {float, int} or all(map(is_number, values))
    )
    if numeric:
        constants[places] = values
    batch = prefix_batch(table, codes, constants, [len(tree) for tree in trees])
    if numeric:
        return batch
    # A tree's nodes are its symbols in reverse.
    objects = batch.values.astype(object)
    owners = np.searchsorted(batch.starts, places, side="right")
    for place, owner, value in zip(places, owners, values):
        objects[batch.starts[owner] - 1 - (place - batch.starts[owner - 1])] = value
    return batch._replace(values=objects)


def _tree_steps(tree: gp.PrimitiveTree, pset: gp.PrimitiveSetTyped) -> Calls:
    """Return the calls that `gp.compile` would make, in the same order."""
    context = pset.context
    slots = {name: slot for slot, name in enumerate(pset.arguments)}
    n_inputs = len(slots)
    # Every node has a slot for a constant, so that the slots of results are known in one pass.
    first_result = n_inputs + len(tree)
    constants: list[Any] = [None] * len(tree)
    calls: list[Any] = []
    open_calls: list[tuple[Any, list[int], int]] = []
    outputs: list[int] = []
    function: Any = None
    operands, arity = outputs, -1
    for index, node in enumerate(tree):
        if isinstance(node, gp.Primitive):
            open_calls.append((function, operands, arity))
            function, operands, arity = context[node.name], [], node.arity
        elif node.conv_fct is str and node.value in slots:
            operands.append(slots[node.value])
        else:
            constants[index] = context[node.value] if node.conv_fct is str else node.value
            operands.append(n_inputs + index)
        while len(operands) == arity:
            calls.append(call_of(function, operands))
            function, operands, arity = open_calls.pop()
            operands.append(first_result + len(calls) - 1)
    if open_calls or len(outputs) != 1:
        raise ValueError("the tree is not one complete expression in prefix order")
    return Calls(n_inputs, constants, calls, outputs)


_COLUMNS = (np.ndarray, list, tuple, range)


def _is_column(arg: Any) -> bool:
    return isinstance(arg, _COLUMNS) or (hasattr(arg, "__array__") and hasattr(arg, "__len__"))


class _TreeCaller:
    """Runs numbers and other objects in Python, and arrays in kernels.

    Calling the user's own functions is what makes single values, their types and their exceptions
    exactly those of `gp.compile`.
    """

    owner: Any  # a weak reference to the CompiledTree

    def __init__(self, tree: gp.PrimitiveTree, pset: gp.PrimitiveSetTyped) -> None:
        self.tree, self.pset = list(tree), pset
        self._n_calls = 0
        try:
            self._steps = _tree_steps(tree, pset)
        except KeyError as error:
            raise _unknown(error.args[0]) from None

    @functools.cached_property
    def program(self) -> Program:
        return Program(tree_batch([self.tree], table_of(self.pset)))

    def call(self, /, *args: Any, **named: Any) -> Any:
        steps = self._steps
        if named or len(args) != steps.n_inputs:
            args = arguments_in_order(self.pset.arguments, args, named)
        for arg in args:
            if type(arg) not in NUMBER_TYPES and _is_column(arg):
                return self.program(*args)
        self._n_calls += 1
        # One call is not worth a plan.
        if self._n_calls == 2 and len(self.tree) < MAX_SLOTS and (owner := self.owner()):
            owner.__call__ = direct_calls(steps, self.call)
        return steps.run(*args)


class CompiledTree:
    """A tree as a function. Its `__call__` is a slot, so that a kernel can take its place."""

    __slots__ = ("__call__", "__dict__", "__weakref__", "_caller")
    __call__: Callable[..., Any]

    def __init__(self, tree: gp.PrimitiveTree, pset: gp.PrimitiveSetTyped) -> None:
        self._caller = caller = _TreeCaller(tree, pset)
        self.__call__, caller.owner = caller.call, weakref.ref(self)

    def express(self) -> Program:
        return self._caller.program

    @property
    def code(self) -> np.ndarray:
        """The array that `gx.run` takes."""
        return self.express().code

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledTree, (self._caller.tree, self._caller.pset)
