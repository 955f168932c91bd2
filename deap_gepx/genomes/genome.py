"""What every kind of individual shares: content, copying, equality and expression.

Users put attributes of their own on individuals, so ours are private, and the rest of the package
uses the functions at the end of this module.
"""

import copy
import functools
import gc
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np
from deap import base
from numpy.typing import ArrayLike

from deap_gepx.engine.calling import Compiled
from deap_gepx.engine.program import Program
from deap_gepx.genomes.layout import VALUE, Layout
from deap_gepx.genomes.population import Population, Subpopulation

# Whatever a toolbox breeds: a genome, a tree, a list or a user's object, with its attributes.
Individual = Any
# A primitive set, a list of them with ADFs, a `BitFormat`, or None where individuals carry theirs.
Pset: TypeAlias = Any

MAX_SITES = 200_000

_ONLY = np.zeros(1, np.int64)
_STOCK_COPY = base.Fitness.__deepcopy__
_new = object.__new__


class Content(NamedTuple):
    """What a genome's constructor takes in place of its usual arguments."""

    layout: Layout
    data: bytes


class Constants(np.ndarray):
    """A copy of a genome's constants. Assigning to an item also changes the genome."""

    owner: "Genome | None" = None
    # The property that it came from.
    name = "constants"

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.owner is not None:
            current = np.array(getattr(self.owner, self.name))
            current[key] = value
            setattr(self.owner, self.name, current)
        super().__setitem__(key, value)


class Genome:
    """A sequence of sites that expresses a `Program`.

    The content is immutable bytes that every change replaces. Clones can therefore share it, and
    nothing computed from it can go stale.
    """

    __slots__ = ("__dict__", "__weakref__", "_data", "_layout")
    _layout: Layout
    _data: bytes
    _kind: ClassVar[type[Layout]]

    @classmethod
    def _of(cls, layout: Layout, data: bytes) -> Self:
        """Return ``cls(Content(layout, data))``, skipping constructors that add only a fitness."""
        kind = _fitness_alone(cls)  # type: ignore[arg-type]
        if kind is None:
            return cls(Content(layout, data))  # type: ignore[call-arg]
        genome: Individual = _new(cls)
        genome._layout, genome._data, genome.fitness = layout, data, _new(kind)
        return genome

    def _adopt(self, source: object) -> bool:
        """Take the content of `source` if it has one."""
        if type(source) is Content:
            self._layout, self._data = source
        elif isinstance(source, Genome):
            if type(source._layout) is not self._kind:
                raise TypeError(f"a {type(source).__name__} is another kind of genome")
            self._layout, self._data = source._layout, source._data
        else:
            return False
        return True

    @property
    def _matrix(self) -> np.ndarray:
        return np.frombuffer(self._data).reshape(-1, self._layout.width)

    @property
    def _sites(self) -> np.ndarray:
        return self._matrix[self._layout.header :]

    def _store(self, matrix: np.ndarray) -> None:
        """Replace the content after a change, which makes linear weights stale."""
        matrix[: self._layout.n_weights, VALUE] = np.nan
        self._data = matrix.tobytes()
        if self._layout.n_weights:
            drop_fitness(self)

    def __len__(self) -> int:
        return len(self._data) // (8 * self._layout.width) - self._layout.header

    def __getitem__(self, key: int | slice) -> Any:
        if isinstance(key, slice):
            return self._items(self._sites[key])
        return self._items(self._sites[key][None])[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self[:])

    def _items(self, sites: np.ndarray) -> list[Any]:
        raise NotImplementedError

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Genome):
            return NotImplemented
        mine, theirs = self._layout, other._layout
        return self._data == other._data and (
            mine is theirs or mine.fingerprint == theirs.fingerprint
        )

    __hash__ = None  # type: ignore[assignment]

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # DEAP's loops clone everyone each generation, so the usual case skips `copy.deepcopy`.
        clone: Individual = _new(type(self))
        clone._layout, clone._data = self._layout, self._data
        fitness: base.Fitness = getattr(self, "fitness", None)
        kind = type(fitness)
        if _is_plain_fitness.get(kind) and has_only_fitness(self):
            clone.fitness = copied = _new(kind)
            copied.wvalues = fitness.wvalues
            if not memo:  # or `copy.deepcopy` makes this list by way of an exception
                memo[id(memo)] = []
        else:
            if kind not in _is_plain_fitness:
                _note_fitness(kind)
            memo[id(self)] = clone
            for name, value in copy.deepcopy(self.__dict__, memo).items():
                object.__setattr__(clone, name, value)
        return clone

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (type(self), self._layout, self._data), self.__dict__

    def _population(self) -> Population:
        return Population.stacked(self._layout, [self._data])

    def express(self) -> Program:
        """Return the program that this genome stands for."""
        if self._layout.n_weights and self.weights is None:
            raise ValueError(
                "this individual's linear weights are stale: call ev.fit(individual) with the "
                "Evaluator of the training data first"
            )
        return self._form()

    def _form(self) -> Program:
        """Return the program even if its weights are stale, for measuring."""
        return Program(self._population().express(_ONLY))

    def _compiled(self, steps: int | None) -> Compiled | None:
        """Return what `compile` gives in place of the `Program`, if the kind has such a thing."""
        return None

    @property
    def size(self) -> int:
        """The number of functions and leaves in the expressed code.

        For a machine without a fixed order, it is the number of steps that can reach an output.
        """
        return int(self._population().sizes(_ONLY)[0])

    @property
    def height(self) -> int:
        """The depth of the expressed code; 0 for a lone leaf, as in DEAP."""
        return self._form().height

    @property
    def weights(self) -> tuple[float, ...] | None:
        """The intercept and weights of ``linker="linear"``, or None if there are no fresh ones."""
        weights = self._matrix[: self._layout.n_weights, VALUE]
        return tuple(weights.tolist()) if len(weights) and not np.isnan(weights[0]) else None

    def _read(self, name: str, rows: np.ndarray) -> np.ndarray:
        values = self._matrix[rows, VALUE].view(Constants)
        values.owner, values.name = self, name
        return values

    def _assign(self, name: str, rows: np.ndarray, values: ArrayLike) -> None:
        values, matrix = np.asarray(values, np.float64), self._matrix.copy()
        if values.shape != rows.shape or not np.isfinite(values).all():
            raise ValueError(f"{name} must be {len(rows)} finite numbers, not {values}")
        for bit in range(self._layout.constant_rows.step or 1):
            matrix[rows + bit, VALUE] = values
        self._store(matrix)

    @property
    def constants(self) -> np.ndarray:
        """The evolving constants. Assign to the whole array or to an item to change them."""
        return self._read("constants", self._layout.constant_indices)

    @constants.setter
    def constants(self, values: ArrayLike) -> None:
        self._assign("constants", self._layout.constant_indices, values)

    @property
    def parameters(self) -> np.ndarray:
        """Those of the `constants` that are expressed, in order. They can be assigned likewise."""
        return self._read("parameters", self._layout.parameter_rows(self._population()))

    @parameters.setter
    def parameters(self, values: ArrayLike) -> None:
        self._assign("parameters", self._layout.parameter_rows(self._population()), values)


# Whether a fitness class holds nothing but its values, so that a clone needs no constructor.
_is_plain_fitness: dict[type, bool] = {}


def _note_fitness(kind: type) -> None:
    if len(_is_plain_fitness) > 256:  # each unpickling makes a new class
        _is_plain_fitness.clear()
    stock = isinstance(kind, type) and getattr(kind, "__deepcopy__", None) is _STOCK_COPY
    _is_plain_fitness[kind] = stock and not vars(kind())


@functools.lru_cache(maxsize=64)
def _fitness_alone(cls: type) -> type | None:
    """Return the fitness class, if `creator` made `cls` from one of ours and a plain fitness."""
    _, parent, attributes = vars(cls).get("reduce_args", (None, object, {}))
    if not parent.__module__.startswith("deap_gepx.") or list(attributes) != ["fitness"]:
        return None
    _note_fitness(attributes["fitness"])
    return attributes["fitness"] if _is_plain_fitness[attributes["fitness"]] else None


def _restore(cls: type[Genome], layout: Layout, data: bytes) -> Genome:
    genome = _new(cls)
    genome._layout, genome._data = layout, data
    return genome


# What has a layout, and so can be given to a compiled operator.
STORED = (Genome, Subpopulation)


def clone_of(individual: Individual) -> Individual:
    """Do as `copy.deepcopy` does, without its search for the way to copy a genome."""
    if isinstance(individual, Genome):
        return individual.__deepcopy__({})
    return copy.deepcopy(individual)


def kind_of(cls: type[Genome]) -> Any:
    """Return the class of the layouts of a class of genomes."""
    return cls._kind


def layout_of(individual: Individual) -> Any:
    """Return the layout of a genome or a `Subpopulation`, or None for anything else.

    Which subclass of `Layout` it is follows from its capabilities, such as `has_genes`.
    """
    return individual._layout if isinstance(individual, STORED) else None


def have_one_layout(genomes: Sequence[Genome]) -> bool:
    layout = genomes[0]._layout
    return all(each._layout is layout for each in genomes)


def set_layout(genome: Genome, layout: Layout) -> None:
    """Give a genome a layout that differs from its own only in its substructures."""
    genome._layout = layout


def bytes_of(genome: Genome) -> bytes:
    return genome._data


def set_bytes(genome: Genome, data: bytes) -> None:
    """Put back what `bytes_of` gave for a genome of the same layout."""
    genome._data = data


def matrix_of(genome: Genome) -> np.ndarray:
    """Return a view of the content that cannot be written to."""
    return genome._matrix


def has_stale_weights(individual: Individual) -> bool:
    is_linear = isinstance(individual, Genome) and individual._layout.n_weights > 0
    return is_linear and individual.weights is None


def set_weights(genome: Genome, weights: Sequence[float]) -> None:
    matrix = genome._matrix.copy()
    matrix[: genome._layout.n_weights, VALUE] = weights
    genome._data = matrix.tobytes()


def make_weights_stale(genome: Genome) -> None:
    genome._store(genome._matrix.copy())


def drop_fitness(individual: Individual) -> None:
    """Invalidate the fitness, as whatever makes linear weights stale must.

    Stale weights beside a valid fitness then mean that another process fitted and scored.
    """
    if getattr(getattr(individual, "fitness", None), "valid", False):
        del individual.fitness.values


def has_only_fitness(genome: Individual) -> bool:
    # Reading __dict__ would create it, and the garbage collector's work would grow by half.
    held = gc.get_referents(genome)
    return (len(held) == 4 and held[2] is genome.fitness) or len(genome.__dict__) == 1
