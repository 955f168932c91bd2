"""A population as the loops hold it: in arrays where that is possible, or else as individuals.

A loop never changes a pool that it has reported. It takes offspring from it, which are copies.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np
from deap import base

from deap_gepx.algorithms.toolbox_scorer import ToolboxScorer
from deap_gepx.evaluation.evaluator import bare
from deap_gepx.genomes.front_ends import blocks, is_stock, sizes_seen
from deap_gepx.genomes.genome import (
    Genome,
    Individual,
    Pset,
    clone_of,
    has_only_fitness,
    have_one_layout,
)
from deap_gepx.genomes.population import Population, Subpopulation, gather
from deap_gepx.genomes.trees import is_tree
from deap_gepx.operators.dispatch import Operator, takes_arrays
from deap_gepx.operators.order import has_own_comparison, holds_nan, is_infeasible, is_scored
from deap_gepx.operators.pareto import best_first
from deap_gepx.operators.selection import Scored, weighted_values

_CHUNK = 1024


def _children(operator: Operator, parents: list[Individual]) -> Sequence[Individual]:
    children = operator(*parents)
    is_sequence = isinstance(children, tuple | list) and not hasattr(children, "fitness")
    if not is_sequence or len(children) != len(parents):
        name = getattr(operator, "__name__", operator)
        raise TypeError(
            f"{name} must return a tuple of {len(parents)} individuals, not {children!r}"
        )
    return children


def copy_of(individual: Individual, clone: Operator) -> Individual:
    twin = clone(individual)
    # DEAP's copy of a ConstrainedFitness forgets what it has violated.
    if is_infeasible(individual.fitness):
        twin.fitness.constraint_violation = individual.fitness.constraint_violation
    return twin


class ListPool:
    """Any individuals, one Python object each."""

    def __init__(
        self, members: list[Individual], clone: Operator, sizes: np.ndarray | None = None
    ) -> None:
        self.members, self.clone = members, clone
        # NaN marks a size as unknown.
        self.known_sizes = np.full(len(members), np.nan) if sizes is None else sizes

    def __len__(self) -> int:
        return len(self.members)

    @property
    def weights(self) -> Sequence[float]:
        return self.members[0].fitness.weights

    @property
    def wvalues(self) -> np.ndarray:
        return weighted_values(self.members)

    @property
    def is_scored(self) -> np.ndarray:
        return np.array([is_scored(each.fitness) for each in self.members])

    @property
    def has_own_order(self) -> bool:
        return has_own_comparison(self.members[0].fitness)

    def sizes(self, pset: Pset) -> np.ndarray:
        """Return the expressed sizes. Plain bits have one only with the set that they spell."""
        sizes, first = self.known_sizes, self.members[0]
        unknown = np.flatnonzero(np.isnan(sizes))
        members = self.individuals(unknown)
        sizes[unknown] = list(map(_size, members))
        if members and pset is not None and not (is_tree(first) or hasattr(first, "express")):
            # A wrapper's individuals need not be what it gives to its Evaluator.
            with contextlib.suppress(TypeError, ValueError):
                for positions, block in blocks(members, pset):
                    is_batch = not isinstance(block, Population)
                    own = block.sizes if is_batch else block.sizes(np.arange(len(block)))  # type: ignore[operator]
                    sizes[unknown[positions]] = own
        return sizes

    def individuals(self, positions: np.ndarray | None = None) -> list[Individual]:
        return list(self.members) if positions is None else [self.members[p] for p in positions]

    def _sorted(self, positions: Sequence[int]) -> list[int]:
        return sorted(positions, key=lambda position: self.members[position].fitness, reverse=True)

    def ranked(self) -> np.ndarray:
        """Return all positions, best first by the fitness's own comparison. Ties keep order."""
        if not self.has_own_order:
            return best_first(self.wvalues)
        broken = np.array([holds_nan(each.fitness) for each in self.members])
        sound = self._sorted(np.flatnonzero(~broken).tolist())
        return np.array([*sound, *np.flatnonzero(broken)], np.int64)

    def best(self, count: int) -> np.ndarray:
        """Return the positions of the best, by the fitness's own comparison."""
        usable = np.flatnonzero(self.wvalues[:, 0] > -np.inf)[::-1].tolist() or range(len(self))
        return np.resize(np.array(self._sorted(usable), np.int64), count)

    def take(self, positions: np.ndarray) -> ListPool:
        copies = [copy_of(self.members[p], self.clone) for p in positions]
        return ListPool(copies, self.clone, self.known_sizes[positions])

    def invalidated(self) -> ListPool:
        for member in self.members:
            del member.fitness.values
        return self

    def holding(self, wvalues: np.ndarray) -> ListPool:
        for member, own in zip(self.members, wvalues.tolist()):
            if member.fitness.valid:
                member.fitness.wvalues = tuple(own)
        return self

    def select(self, operator: Operator, count: int, first: np.ndarray) -> tuple[Pool, np.ndarray]:
        """Select `count` to follow those at `first`. Return a pool and their places in it."""
        chosen = [*self.individuals(first), *operator(self.members, count)]
        known = dict(zip(map(id, self.members), self.known_sizes.tolist()))
        sizes = np.array([known.get(id(each), np.nan) for each in chosen])
        return ListPool(chosen, self.clone, sizes), np.arange(len(chosen))

    def joined(self, other: Pool) -> ListPool:
        sizes = np.concatenate([self.known_sizes, other.known_sizes])
        return ListPool(self.members + other.individuals(), self.clone, sizes)

    def put(self, positions: np.ndarray, individuals: list[Individual]) -> ListPool:
        """Take back those whom `individuals` gave, which here are the members themselves."""
        return self

    def vary(self, operator: Operator, *groups: np.ndarray) -> ListPool:
        """Apply a mutation to one group of positions, or a crossover to two."""
        for positions in zip(*(group.tolist() for group in groups)):
            children = _children(operator, [self.members[p] for p in positions])
            for position, child in zip(positions, children):
                del child.fitness.values
                self.members[position] = child
        for group in groups:
            self.known_sizes[group] = np.nan
        return self

    def unscored(self, scorer: ToolboxScorer) -> np.ndarray:
        """Return who needs a score, which is everyone whose score is a matter of chance."""
        stale = [not is_scored(each.fitness) or scorer.is_stochastic(each) for each in self.members]
        return np.flatnonzero(stale)

    def score(self, scorer: ToolboxScorer, positions: np.ndarray) -> ListPool:
        individuals, sizes = self.individuals(positions), dict[int, int]()
        token = sizes_seen.set(sizes)
        try:
            scorer.score(individuals)
        finally:
            sizes_seen.reset(token)
        self.known_sizes[positions] = [sizes.get(id(each), np.nan) for each in individuals]
        return self


def _size(individual: Individual) -> int:
    if isinstance(individual, Genome):
        return individual.size
    if hasattr(individual, "express"):
        return individual.express().size
    return len(individual) if hasattr(individual, "__len__") else 0


@dataclasses.dataclass(eq=False)
class ArrayPool:
    """Genomes of one class and layout. Individuals are made only for a step that needs them."""

    model: Individual
    population: Population
    # NaN marks a size as unknown, and in the first column a fitness.
    wvalues: np.ndarray
    known_sizes: np.ndarray
    # Each individual's other attributes, if any has some.
    extras: np.ndarray | None

    has_own_order = False

    @classmethod
    def of(cls, individuals: Sequence[Individual]) -> ArrayPool:
        model, count = individuals[0], len(individuals)
        population = Population.of(individuals)
        wvalues = np.full((count, len(model.fitness.weights)), np.nan)
        scored = [position for position, each in enumerate(individuals) if each.fitness.wvalues]
        if scored:
            wvalues[scored] = weighted_values([individuals[position] for position in scored])
        extras = None
        if not all(map(has_only_fitness, individuals)):
            extras = np.array([{**vars(each), "fitness": None} for each in individuals], object)
        return cls(copy.copy(model), population, wvalues, np.full(count, np.nan), extras)

    def __len__(self) -> int:
        return len(self.wvalues)

    @property
    def weights(self) -> Sequence[float]:
        return self.model.fitness.weights

    @property
    def is_scored(self) -> np.ndarray:
        return ~np.isnan(self.wvalues[:, 0])

    def sizes(self, pset: Pset) -> np.ndarray:
        unknown = np.flatnonzero(np.isnan(self.known_sizes))
        for start in range(0, len(unknown), _CHUNK):
            chosen = unknown[start : start + _CHUNK]
            self.known_sizes[chosen] = self.population.sizes(chosen)
        return self.known_sizes

    def individuals(self, positions: np.ndarray | None = None) -> list[Individual]:
        positions = np.arange(len(self)) if positions is None else positions
        made = self.population.individuals(positions, self.model, self.wvalues[positions])
        if self.extras is not None:
            for individual, extras in zip(made, self.extras[positions]):
                vars(individual).update(copy.deepcopy(extras), fitness=individual.fitness)
        return made

    def ranked(self) -> np.ndarray:
        return best_first(self.wvalues)

    def best(self, count: int) -> np.ndarray:
        first = self.wvalues[:, 0]
        if count == 0:
            return np.empty(0, np.int64)
        bar = first.max() if count == 1 else np.partition(first, -count)[-count]
        # Of equals the last is taken, so that an elite gives way to its neutral variants.
        contenders = np.flatnonzero(first >= bar)[::-1]
        return contenders[best_first(self.wvalues[contenders])[:count]]

    def take(self, positions: np.ndarray) -> ArrayPool:
        extras = None if self.extras is None else self.extras[positions]
        scores = self.wvalues.take(positions, axis=0), self.known_sizes[positions]
        return ArrayPool(self.model, self.population.take(positions), *scores, extras)

    def invalidated(self) -> ArrayPool:
        self.wvalues[:] = np.nan
        return self

    def holding(self, wvalues: np.ndarray) -> ArrayPool:
        self.wvalues = wvalues
        return self

    def _part(self, index: np.ndarray | slice, sites: np.ndarray) -> ArrayPool:
        """Return the pool of those at `index`, with `sites` as the room for their genomes."""
        population = Population(self.population.layout, sites, self.population.lengths[index])
        extras = None if self.extras is None else self.extras[index]
        scores = self.wvalues[index], self.known_sizes[index]
        return ArrayPool(self.model, population, *scores, extras)

    def take_by_blocks(self, positions: np.ndarray, size: int) -> Iterator[ArrayPool]:
        """Yield the pool that `take` would give, still empty, and then a view of each block of it.

        A block is filled just before it is yielded, and so is in the cache.
        """
        source = self.population.sites
        sites = np.empty((len(positions), *source.shape[1:]))
        yield (whole := self._part(positions, sites))
        for block in (slice(start, start + size) for start in range(0, len(positions), size)):
            gather(source, positions[block], sites[block])
            yield whole._part(block, sites[block])

    def select(self, operator: Operator, count: int, first: np.ndarray) -> tuple[Pool, np.ndarray]:
        if takes_arrays(operator):
            chosen = operator(Scored(self.wvalues, self.weights, self.population.whole()), count)
            return self, np.concatenate([first, chosen])
        members = self.individuals()
        chosen = [*(members[position] for position in first), *operator(members, count)]
        return pool_of(chosen), np.arange(len(chosen))

    def joined(self, other: Pool) -> Pool:
        alike = isinstance(other, ArrayPool) and other.population.layout is self.population.layout
        if not (isinstance(other, ArrayPool) and alike and self.extras is other.extras is None):
            return pool_of(self.individuals() + other.individuals())
        wvalues = np.concatenate([self.wvalues, other.wvalues])
        sizes = np.concatenate([self.known_sizes, other.known_sizes])
        return ArrayPool(self.model, self.population.joined(other.population), wvalues, sizes, None)

    def put(self, positions: np.ndarray, individuals: list[Individual]) -> Pool:
        """Take individuals back in, or give up on arrays if a user's step made them unsuitable."""
        if not _suit_arrays([self.model, *individuals]):
            pool = ListPool(self.individuals(), copy.deepcopy)
            for position, individual in zip(positions, individuals):
                pool.members[position] = individual
            return pool
        part = ArrayPool.of(individuals)
        self.population.put(positions, part.population)
        self.wvalues[positions], self.known_sizes[positions] = part.wvalues, np.nan
        if part.extras is not None or self.extras is not None:
            self.extras = np.full(len(self), {}) if self.extras is None else self.extras
            self.extras[positions] = {} if part.extras is None else part.extras
        return self

    def vary(self, operator: Operator, *groups: np.ndarray) -> Pool:
        if not len(groups[0]):
            return self
        if takes_arrays(operator):
            operator(*[Subpopulation(self.population, group) for group in groups])
            first = self.wvalues[:, 0]
            for group in groups:
                first[group] = np.nan
            return self
        positions = np.concatenate(groups)
        part = ListPool(self.individuals(positions), copy.deepcopy)
        part.vary(operator, *np.arange(len(positions)).reshape(len(groups), -1))
        return self.put(positions, part.members)

    def unscored(self, scorer: ToolboxScorer) -> np.ndarray:
        if scorer.rescores or self.population.layout.is_stochastic:
            return np.arange(len(self))
        return np.flatnonzero(np.isnan(self.wvalues[:, 0]))

    def score(self, scorer: ToolboxScorer, positions: np.ndarray) -> Pool:
        if not len(positions):
            return self
        if scorer.batch is None:
            individuals = self.individuals(positions)
            scorer.score(individuals)
            return self.put(positions, individuals)
        scores, self.known_sizes[positions] = scorer.batch.score_rows(
            Subpopulation(self.population, positions),
            lambda k: self.individuals(positions[k : k + 1])[0],
        )
        self.wvalues[positions] = scores * self.weights
        return self


Pool = ListPool | ArrayPool


def _is_stock_fitness(kind: type) -> bool:
    """Tell whether a fitness class differs from DEAP's in nothing but its weights."""
    own = {name for each in kind.__mro__[:-2] for name in vars(each)}
    harmless = {"weights", "reduce_args", "__init__", "__module__", "__doc__", "__slotnames__"}
    harmless |= {"__firstlineno__", "__static_attributes__", "__annotations__"}
    return kind.__mro__[-2] is base.Fitness and own <= harmless and not vars(kind())


def _suit_arrays(individuals: Sequence[Individual]) -> bool:
    kinds = set(map(type, individuals))
    # Unpickling makes a new class each time, so classes are compared by name and ancestry.
    is_one_class = len({(kind.__name__, kind.__bases__) for kind in kinds}) == 1
    if not (is_one_class and all(map(is_stock, kinds)) and have_one_layout(individuals)):
        return False
    fitness_kinds = {type(each.fitness) for each in individuals}
    has_one_goal = len({tuple(kind.weights) for kind in fitness_kinds}) == 1
    return has_one_goal and all(map(_is_stock_fitness, fitness_kinds))


def checked_population(population: list[Individual]) -> list[Individual]:
    if not isinstance(population, list):
        raise TypeError(f"the population must be a list, not a {type(population).__name__}")
    if not population:
        raise ValueError("the population is empty")
    if not isinstance(getattr(population[0], "fitness", None), base.Fitness):
        raise TypeError("individuals need a fitness: make their class with creator.create")
    return population


def copied(pool: Pool) -> Pool:
    return pool.take(np.arange(len(pool)))


def first_of(pool: Pool) -> Individual:
    return pool.individuals(np.zeros(1, np.int64))[0]


def pool_of(individuals: Sequence[Individual], clone: Operator = copy.deepcopy) -> Pool:
    """Return a pool of copies of `individuals`."""
    if bare(clone) in (copy.deepcopy, clone_of) and _suit_arrays(individuals):
        return ArrayPool.of(individuals)
    return ListPool([copy_of(each, clone) for each in individuals], clone)
