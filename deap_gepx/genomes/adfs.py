"""Trees with automatically defined functions (Koza, 1994), as `gp.compileADF` takes them.

An individual is a list of trees, the main one first, and each has a primitive set of its own. A
call is replaced by the nodes of the tree that it calls, which share their arguments.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from deap import gp

from deap_gepx._checks import is_number
from deap_gepx.genomes.genome import Individual
from deap_gepx.genomes.trees import is_tree
from deap_gepx.ir.batch import MAX_NODES, Batch, pruned
from deap_gepx.primitives.pset import SetWithOptions, Signed, state_of, symbols_of, table_from
from deap_gepx.primitives.table import EPHEMERAL, FUNCTION, INPUT, Entry

# What a name in a tree stands for: one of these, and the code, the argument or the tree.
_SYMBOL, _ARGUMENT, _CALL = range(3)


def is_forest(individual: object) -> bool:
    return isinstance(individual, list) and bool(individual) and is_tree(individual[0])


class AdfSets(SetWithOptions):
    """The sets as they stand now, with one symbol table for them all."""

    def __init__(self, sets: Sequence[gp.PrimitiveSetTyped]) -> None:
        if not sets or not all(isinstance(each, gp.PrimitiveSetTyped) for each in sets):
            raise TypeError(f"pset must be a primitive set or a list of them, not {sets!r:.200}")
        self.sets, self.options = list(sets), {}
        merged: list[Signed] = []
        own_entries: list[dict[str, Entry]] = []
        self._meanings: list[dict[str, tuple[int, int]]] = []
        for number, pset in enumerate(sets):
            # A tree may call only later ones, so no call goes round in a circle.
            calls = {each.name: (_CALL, k) for k, each in enumerate(sets) if k > number}
            self._meanings.append(calls | {a: (_ARGUMENT, k) for k, a in enumerate(pset.arguments)})
            own_entries.append({})
            for entry, signature in symbols_of(pset, calls):
                if entry.role != INPUT:
                    own_entries[-1][entry.name] = _merge(entry, signature, merged)
                elif not number:
                    merged.append((entry, signature))
        self.table = table_from(merged, sets[0].ret)
        for meanings, own in zip(self._meanings, own_entries):
            meanings |= {name: (_SYMBOL, self.table.codes[e.name]) for name, e in own.items()}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "sets": None}  # which need not pickle

    def batch(self, individuals: Sequence[Individual]) -> Batch:
        rows, values, starts, outputs = list[list[int]](), list[Any](), [0], []
        for trees in individuals:
            if len(trees) != len(self._meanings) or not all(map(is_tree, trees)):
                raise ValueError(f"an individual must be {len(self._meanings)} trees, one a set")
            inlined = _Inlined(self, trees)
            outputs.append([inlined.call(0, tuple(range(len(self.table.inputs))))])
            rows += inlined.rows
            values += inlined.values
            starts.append(len(rows))
        if not all(map(is_number, values)):
            raise ValueError("trees with ADFs need constants that are numbers; use gp.compileADF")
        nodes, roots = np.array(rows, np.int32), np.array(outputs, np.int32)
        return pruned(Batch(self.table, nodes, np.array(values, float), np.array(starts), roots))


def _merge(entry: Entry, signature: list[type], merged: list[Signed]) -> Entry:
    """Return a symbol as it is among those of all sets, in which a name has one meaning."""
    while known := [pair for pair in merged if pair[0].name == entry.name]:
        if known[0] == (entry, signature):
            return entry
        entry = entry._replace(name=entry.name + "_")
    merged.append((entry, signature))
    return entry


class _Inlined:
    """The nodes of one individual. The first are the inputs."""

    def __init__(self, sets: AdfSets, trees: Sequence[gp.PrimitiveTree]) -> None:
        self._table, self._meanings, self._trees = sets.table, sets._meanings, trees
        self._padding = [-1] * self._table.max_arity
        first = self._table.n_functions
        self.rows = [[first + k, *self._padding] for k in range(len(self._table.inputs))]
        self.values: list[Any] = [0.0] * len(self.rows)

    def call(self, number: int, arguments: tuple[int, ...]) -> int:
        """Add the nodes of a tree, and return its root."""
        rows, table, meanings, stack = self.rows, self._table, self._meanings[number], list[int]()
        for node in reversed(self._trees[number]):
            is_named = node.arity or isinstance(node, gp.Primitive) or node.conv_fct is str
            name = node.name if isinstance(node, gp.Primitive) or not is_named else node.value
            if is_named and name not in meanings:
                raise ValueError(f"a tree uses {name!r}, which is not in its primitive set")
            sort, index = meanings.get(name, (_SYMBOL, table.literal))
            if len(stack) < node.arity:
                break
            operands = [stack.pop() for _ in range(node.arity)]
            if sort == _SYMBOL:
                entry = table.entries[index]
                value = node.value if entry.role == EPHEMERAL else entry.value
                self.values.append(0.0 if entry.role == FUNCTION else value)
                stack.append(len(rows))
                rows.append([index, *operands, *self._padding[node.arity :]])
            else:
                stack.append(
                    self.call(index, tuple(operands)) if sort == _CALL else arguments[index]
                )
        else:
            if len(rows) > MAX_NODES:
                raise ValueError(f"with its ADFs written out, a tree is over {MAX_NODES} symbols")
            if len(stack) == 1:
                return stack[0]
        raise ValueError("a tree is not one complete expression in prefix order")


def with_adfs(pset: Any) -> AdfSets:
    if isinstance(pset, AdfSets):
        return pset
    if not isinstance(pset, list | tuple):
        raise TypeError("a list of trees needs the list of their primitive sets as pset=")
    # `gp.compileADF` leaves each individual's functions in the sets, which is no change to them.
    names = {getattr(each, "name", "") for each in pset}
    states = (state_of(each, names) for each in pset if isinstance(each, gp.PrimitiveSetTyped))
    return _snapshot(tuple(pset), tuple(states))


@functools.lru_cache(maxsize=8)
def _snapshot(sets: tuple[Any, ...], states: tuple[Any, ...]) -> AdfSets:
    return AdfSets(sets)
