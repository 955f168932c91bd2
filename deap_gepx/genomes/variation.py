"""Run one kernel on one individual or on a whole population.

An operator is written once, as a function over the matrix of a genome (see `genomes.layout`):

- a mutation, ``body(genome, length, options, context)``, returns the new length;
- a crossover, ``body(a, a_length, b, b_length, options, context)``, returns both.

Lengths count rows, header included. The DEAP function checks its options and passes them here with
its arguments, each an individual or a `Subpopulation`. A body that calls functions `BY_KIND` is
made into a helper for each kind, and needs a decorator only if it is `allocating`.
"""

import functools
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from deap_gepx._jit.intrinsics import stack_cell
from deap_gepx._jit.policy import Record, helper, inline, kernel
from deap_gepx._jit.randomness import Rng, seed_from
from deap_gepx.genomes.genome import STORED, Individual, drop_fitness
from deap_gepx.genomes.layout import KINDS, VALUE, Context, Layout, Options, unpack
from deap_gepx.genomes.population import Subpopulation

# Bound for each operator.
BODY: Any = None
_NAN = np.float64(np.nan).tobytes()[-2:]


@inline
def copy_row(target: np.ndarray, at: int, source: np.ndarray, row: int) -> None:
    for column in range(source.shape[1]):
        target[at, column] = source[row, column]


@inline
def swap_rows(a: np.ndarray, a_row: int, b: np.ndarray, b_row: int) -> None:
    for column in range(a.shape[1]):
        a[a_row, column], b[b_row, column] = b[b_row, column], a[a_row, column]


@helper
def reverse_rows(genome: np.ndarray, start: int, end: int) -> None:
    for k in range((end - start) // 2):
        swap_rows(genome, start + k, genome, end - 1 - k)


@helper
def rotate_rows(genome: np.ndarray, start: int, middle: int, end: int) -> None:
    """Move rows `middle` to `end` before rows `start` to `middle`."""
    reverse_rows(genome, start, middle)
    reverse_rows(genome, middle, end)
    reverse_rows(genome, start, end)


@inline
def _make_stale(genome: np.ndarray, spec: Record) -> None:
    for row in range(spec.n_weights):
        genome[row, VALUE] = np.nan


def _mutate_one(
    content: bytearray, n_bytes: int, packed: bytes, options: Options, seed: int
) -> int:
    spec, symbols = unpack(packed)
    row, context = 8 * spec.width, Context(spec, symbols, stack_cell(np.uint64(seed)))
    genome = np.frombuffer(content, np.float64).reshape(-1, spec.width)
    _make_stale(genome, spec)
    return row * BODY(genome, n_bytes // row, options, context)


def _mutate_all(
    sites: np.ndarray, lengths: np.ndarray, chosen: np.ndarray,
    packed: bytes, options: Options, seed: int,
) -> None:  # fmt: skip
    spec, symbols = unpack(packed)
    context = Context(spec, symbols, stack_cell(np.uint64(seed)))
    for i in chosen:
        _make_stale(sites[i], spec)
        lengths[i] = BODY(sites[i], lengths[i], options, context)


def _mate_one(
    contents: bytearray, a_bytes: int, b_bytes: int, packed: bytes, options: Options, seed: int
) -> tuple[int, int]:
    spec, symbols = unpack(packed)
    row, context = 8 * spec.width, Context(spec, symbols, stack_cell(np.uint64(seed)))
    pair = np.frombuffer(contents, np.float64).reshape(2, -1, spec.width)
    _make_stale(pair[0], spec)
    _make_stale(pair[1], spec)
    a, b = BODY(pair[0], a_bytes // row, pair[1], b_bytes // row, options, context)
    return a * row, b * row


def _mate_all(
    sites: np.ndarray, lengths: np.ndarray, first: np.ndarray, second: np.ndarray,
    packed: bytes, options: Options, seed: int,
) -> None:  # fmt: skip
    spec, symbols = unpack(packed)
    context = Context(spec, symbols, stack_cell(np.uint64(seed)))
    for i, j in zip(first, second):
        _make_stale(sites[i], spec)
        _make_stale(sites[j], spec)
        lengths[i], lengths[j] = BODY(sites[i], lengths[i], sites[j], lengths[j], options, context)


@functools.cache
def _kernel(runner: Callable[..., Any], body: Callable[..., Any]) -> Callable[..., Any]:
    return kernel(runner, body.__qualname__, BODY=body)


class _Variation:
    """An operator for each kind that has the capability which it `needs`, such as "has_genes"."""

    _runners: tuple[Callable[..., Any], Callable[..., Any]]

    def __init__(self, name: str, body: Callable[..., Any], needs: str | None = None) -> None:
        self._name, self._body, self._needs = name, body, needs
        self._one: dict[type[Layout], Callable[..., Any]] = {}
        self._all: dict[type[Layout], Callable[..., Any]] = {}

    @classmethod
    def named(cls, name: str, needs: str | None = None) -> Callable[[Callable[..., Any]], Self]:
        """Decorate a body, which then stands for the whole operator."""
        return functools.partial(cls, name, needs=needs)

    def layout_of(self, individual: Individual) -> Any:
        """Return the layout of an individual or a `Subpopulation`, if the operator suits it."""
        if isinstance(individual, STORED) and type(individual._layout) in self._one:
            return individual._layout
        suitable = [k for k in KINDS.values() if self._needs is None or getattr(k, self._needs)]
        kind = type(individual._layout) if isinstance(individual, STORED) else None
        if kind is None or kind not in suitable:
            names = " or ".join(sorted(each.genome_class.__name__ for each in suitable))
            given = kind.genome_class if kind else type(individual)
            raise TypeError(f"{self._name} takes a {names}, not a {given.__name__}")
        one, for_all = self._kernels_for(kind, self._runners)
        # `_one` comes last, as other threads take it to mean that both are there.
        self._all[kind] = for_all
        self._one[kind] = one
        return individual._layout

    def _kernels_for(self, kind: type[Layout], runners: Any) -> Any:
        return [_kernel(runner, kind.bind(self._body, is_kernel=False)) for runner in runners]


class Mutation(_Variation):
    _runners = _mutate_one, _mutate_all

    def __call__(
        self, individual: Individual, options: Options, rng: Rng, growth: int = 0
    ) -> tuple[Individual]:
        """Mutate in place. A genome may grow by `growth` rows."""
        layout = self.layout_of(individual)
        if type(individual) is Subpopulation:
            population, chosen = individual.population, individual.chosen
            if growth:
                population.reserve(int(population.lengths.max()) + growth)
            arrays = (population.sites, population.lengths, chosen)
            self._all[type(layout)](*arrays, layout.packed, options, seed_from(rng))
            if layout.draws_in_python:
                layout.finish_constants(population.sites)
            return (individual,)
        data = individual._data
        content = bytearray(data + bytes(8 * layout.width * growth) if growth else data)
        mutate = self._one[type(layout)]
        n_bytes = mutate(content, len(data), layout.packed, options, seed_from(rng))
        if layout.draws_in_python and _NAN in content:
            layout.finish_constants(np.frombuffer(content).reshape(-1, layout.width))
        individual._data = bytes(content)[:n_bytes]
        if layout.n_weights:
            drop_fitness(individual)
        return (individual,)


class Crossover(_Variation):
    _runners = _mate_one, _mate_all

    def __call__(
        self, first: Individual, second: Individual, options: Options, rng: Rng, max_length: int = 0
    ) -> tuple[Individual, Individual]:
        """Cross in place. A child may be as long as both parents, up to `max_length` sites."""
        layout = self.layout_of(first)
        if getattr(second, "_layout", None) is not layout:
            layout.require_same(self.layout_of(second))
        if type(first) is Subpopulation:
            population = first.population
            if max_length:
                n_rows = 2 * int(population.lengths.max())
                population.reserve(min(n_rows, layout.header + max_length))
            arrays = (population.sites, population.lengths, first.chosen, second.chosen)
            self._all[type(layout)](*arrays, layout.packed, options, seed_from(rng))
            return first, second
        a, b = first._data, second._data
        room = len(a)
        if layout.is_fixed_length:
            contents = bytearray(a + b)
        else:
            longest = 8 * layout.width * (layout.header + max_length)
            room = max(room, len(b), min(room + len(b), longest))
            contents = bytearray(a.ljust(room, b"\0") + b.ljust(room, b"\0"))
        mate = self._one[type(layout)]
        a_bytes, b_bytes = mate(contents, len(a), len(b), layout.packed, options, seed_from(rng))
        both = bytes(contents)
        first._data, second._data = both[:a_bytes], both[room : room + b_bytes]
        if layout.n_weights:
            drop_fitness(first)
            drop_fitness(second)
        return first, second
