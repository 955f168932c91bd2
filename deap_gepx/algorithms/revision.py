"""Lend a population to a callback, and take it back with whatever the callback has changed."""

import array
import enum

import numpy as np
from deap import gp

from deap_gepx.algorithms.pools import ArrayPool, Pool, copy_of
from deap_gepx.genomes.genome import Genome, Individual, bytes_of, has_only_fitness, layout_of
from deap_gepx.operators.dispatch import Operator
from deap_gepx.operators.order import is_infeasible

# Nodes of trees are shared between individuals, and so are never edited in place.
_ATOMS = (int, float, complex, str, bytes, np.generic, gp.Primitive, gp.Terminal)


class Change(enum.IntEnum):
    """What has changed since a generation was scored. Each includes those before it."""

    NOTHING = 0
    ATTRIBUTES = 1
    MEMBERS = 2
    PROBLEM = 3


def _content(value: object, depth: int = 5) -> object:
    """Return a copy of what an individual consists of, which `==` can compare."""
    if isinstance(value, Genome):
        return id(layout_of(value)), bytes_of(value)
    if isinstance(value, np.ndarray | array.array):
        return value.tobytes()
    if isinstance(value, _ATOMS):
        return value
    if isinstance(value, set | frozenset):
        return frozenset(value)
    if depth and isinstance(value, list | tuple):
        if all(issubclass(kind, _ATOMS) for kind in set(map(type, value))):
            return list(value)
        return [_content(item, depth - 1) for item in value]
    if depth and (isinstance(value, dict) or hasattr(value, "__dict__")):
        parts = value if isinstance(value, dict) else vars(value)
        return {key: _content(part, depth - 1) for key, part in parts.items() if key != "fitness"}
    return id(value)


def _standing(individual: Individual) -> tuple[tuple[float, ...], bool]:
    fitness = individual.fitness
    return fitness.wvalues, is_infeasible(fitness)


class Loan:
    """The members of some pools as one list, for the length of one callback."""

    def __init__(self, pools: dict[str, Pool]) -> None:
        self._pools = pools
        self._lent = [each for pool in pools.values() for each in pool.individuals()]
        self._before = [(_content(each), _standing(each)) for each in self._lent]
        self.members = list(self._lent)

    def _places(self) -> list[Individual]:
        """Return who has each lent one's place, or None, and then any for whom there is none.

        Whoever is still in the list keeps their place, so sorting it changes nothing.
        """
        vacant = {id(each): place for place, each in enumerate(self._lent)}
        places, newcomers = list[Individual]([None] * len(self._lent)), []
        for member in self.members:
            if id(member) in vacant:
                places[vacant.pop(id(member))] = member
            elif hasattr(member, "fitness"):
                newcomers.append(member)
            else:
                raise TypeError(f"run.population must hold individuals, not {member!r:.80}")
        for place, newcomer in zip(vacant.values(), newcomers):
            places[place] = newcomer
        return places + newcomers[len(vacant) :]

    def returned(self, clone: Operator) -> tuple[dict[str, list[Individual]], Change]:
        """Return each pool's members and what has changed. Changed ones have lost their fitness."""
        places, n_untouched, n_rescored = self._places(), 0, 0
        for place, member in enumerate(places):
            if member is None:
                continue
            content, standing = self._before[place] if place < len(self._lent) else (None, None)
            if _content(member) != content:
                places[place] = copy_of(member, clone)
                del places[place].fitness.values
            elif _standing(member) == standing:
                n_untouched += 1
            else:
                n_rescored += 1
        if n_rescored or not n_untouched:
            change = Change.PROBLEM
        elif n_untouched < len(places):
            change = Change.MEMBERS
        else:
            change = Change.ATTRIBUTES if self._may_have_attributes(places) else Change.NOTHING
        groups, start = {}, 0
        for number, (name, pool) in enumerate(self._pools.items(), 1):
            end = len(places) if number == len(self._pools) else start + len(pool)
            groups[name], start = [each for each in places[start:end] if each is not None], end
            if not groups[name]:
                raise ValueError("the callback has left run.population, or an island of it, empty")
        return groups, change

    def _may_have_attributes(self, members: list[Individual]) -> bool:
        """A pool of objects has lent its own, but arrays must be told of new attributes."""
        if any(new is not old for new, old in zip(members, self._lent)):
            return True
        in_arrays = [pool for pool in self._pools.values() if isinstance(pool, ArrayPool)]
        has_extras = any(pool.extras is not None for pool in in_arrays)
        return has_extras or (bool(in_arrays) and not all(map(has_only_fitness, members)))
