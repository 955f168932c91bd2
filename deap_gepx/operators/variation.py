"""Run one kernel on one individual or on a whole population.

An operator is written once, as a function over the matrix of a genome (see `genomes.layout`):

- a mutation, ``body(genome, length, spec, symbols, options, stream)``, returns the new length;
- a crossover, ``body(a, a_length, b, b_length, spec, symbols, options, stream)``, returns both.

Lengths count rows, header included. `options` is a tuple of floats. The DEAP function checks its
options and passes them here with its arguments, which are individuals or `Rows` of a population.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from deap_gepx._jit.intrinsics import stack_cell
from deap_gepx._jit.policy import Function, Record, helper, inline, kernel
from deap_gepx._jit.randomness import Rng, seed_from
from deap_gepx.genomes.genome import Genome
from deap_gepx.genomes.layout import BINARY, KARVA, MACHINE, PREFIX, VALUE, unpack
from deap_gepx.genomes.population import Rows

OURS = (Genome, Rows)
ALL_KINDS = (PREFIX, BINARY, KARVA, MACHINE)
_KIND_NAMES = ("PrefixChromosome", "BinaryChromosome", "KarvaChromosome", "RegisterMachine")

# Bound for each operator.
BODY: Any = None

# The operators that also take a population in arrays.
_ours: set[int] = set()


def takes_arrays(function: Function) -> Function:
    _ours.add(id(function))
    return function


def is_ours(function: Any) -> bool:
    """Tell whether a function, bare or as the toolbox wraps it, can be given arrays."""
    while type(function) is functools.partial and not function.args:
        function = function.func
    if type(function) is Wrapper:
        return is_ours(function.operator)
    return id(function) in _ours


class Wrapper:
    """An operator around another, which takes arrays if the other does."""

    __slots__ = ("around", "operator")

    def __init__(self, around: Callable[..., Any], operator: Callable[..., Any]) -> None:
        self.around, self.operator = around, operator

    def __call__(self, *individuals: Any, **options: Any) -> Any:
        return self.around(self.operator, *individuals, **options)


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


def _mutate_one(content: bytearray, n_bytes: int, packed: bytes, options: Any, seed: int) -> int:
    spec, symbols = unpack(packed)
    genome = np.frombuffer(content, np.float64).reshape(-1, spec.width)
    _make_stale(genome, spec)
    row = 8 * spec.width
    return row * BODY(genome, n_bytes // row, spec, symbols, options, stack_cell(np.uint64(seed)))


def _mutate_all(
    sites: np.ndarray,
    lengths: np.ndarray,
    chosen: np.ndarray,
    packed: bytes,
    options: Any,
    seed: int,
) -> None:
    spec, symbols = unpack(packed)
    stream = stack_cell(np.uint64(seed))
    for i in chosen:
        _make_stale(sites[i], spec)
        lengths[i] = BODY(sites[i], lengths[i], spec, symbols, options, stream)


def _mate_one(
    contents: bytearray, a_bytes: int, b_bytes: int, packed: bytes, options: Any, seed: int
) -> tuple[int, int]:
    spec, symbols = unpack(packed)
    pair = np.frombuffer(contents, np.float64).reshape(2, -1, spec.width)
    _make_stale(pair[0], spec)
    _make_stale(pair[1], spec)
    row, stream = 8 * spec.width, stack_cell(np.uint64(seed))
    a, b = BODY(pair[0], a_bytes // row, pair[1], b_bytes // row, spec, symbols, options, stream)
    return a * row, b * row


def _mate_all(
    sites: np.ndarray, lengths: np.ndarray, first: np.ndarray, second: np.ndarray,
    packed: bytes, options: Any, seed: int,
) -> None:  # fmt: skip
    spec, symbols = unpack(packed)
    stream = stack_cell(np.uint64(seed))
    for i, j in zip(first, second):
        _make_stale(sites[i], spec)
        _make_stale(sites[j], spec)
        lengths[i], lengths[j] = BODY(
            sites[i], lengths[i], sites[j], lengths[j], spec, symbols, options, stream
        )


class _Variation:
    def __init__(self, name: str, body: Any, kinds: tuple[int, ...], one: Any, every: Any) -> None:
        self.name, self.kinds = name, kinds
        self._one = kernel(one, body.__name__, BODY=body)
        self._all = kernel(every, body.__name__, BODY=body)

    def layout_of(self, individual: Any) -> Any:
        if isinstance(individual, OURS) and individual._layout.kind in self.kinds:
            return individual._layout
        known = isinstance(individual, OURS)
        given = _KIND_NAMES[individual._layout.kind] if known else type(individual).__name__
        suitable = " or ".join(_KIND_NAMES[kind] for kind in self.kinds)
        raise TypeError(f"{self.name} takes a {suitable}, not a {given}")


class Mutation(_Variation):
    def __init__(self, name: str, body: Any, kinds: tuple[int, ...] = ALL_KINDS) -> None:
        super().__init__(name, body, kinds, _mutate_one, _mutate_all)

    def __call__(
        self, individual: Any, options: tuple[float, ...], rng: Rng, growth: int = 0
    ) -> tuple[Any]:
        """Mutate in place. A genome may grow by `growth` rows."""
        layout = self.layout_of(individual)
        if type(individual) is Rows:
            population, chosen = individual.population, individual.chosen
            if growth:
                population.reserve(int(population.lengths.max()) + growth)
            self._all(
                population.sites, population.lengths, chosen, layout.packed, options, seed_from(rng)
            )
            if layout.draws_in_python:
                layout.finish_constants(population.sites)
            return (individual,)
        data = individual._data
        content = bytearray(data + bytes(8 * layout.width * growth) if growth else data)
        n_bytes = self._one(content, len(data), layout.packed, options, seed_from(rng))
        if layout.draws_in_python and _NAN in content:
            layout.finish_constants(np.frombuffer(content).reshape(-1, layout.width))
        individual._data = bytes(content)[:n_bytes]
        if layout.n_weights:
            individual._drop_fitness()
        return (individual,)


_NAN = np.float64(np.nan).tobytes()[-2:]


class Crossover(_Variation):
    def __init__(self, name: str, body: Any, kinds: tuple[int, ...] = ALL_KINDS) -> None:
        super().__init__(name, body, kinds, _mate_one, _mate_all)

    def __call__(
        self, first: Any, second: Any, options: tuple[float, ...], rng: Rng, max_length: int = 0
    ) -> tuple[Any, Any]:
        """Cross in place. A child may be as long as both parents, up to `max_length` sites."""
        layout = self.layout_of(first)
        if getattr(second, "_layout", None) is not layout:
            layout.require_same(self.layout_of(second))
        if type(first) is Rows:
            population = first.population
            if max_length:
                population.reserve(
                    min(2 * int(population.lengths.max()), layout.header + max_length)
                )
            arrays = (population.sites, population.lengths, first.chosen, second.chosen)
            self._all(*arrays, layout.packed, options, seed_from(rng))
            return first, second
        a, b = first._data, second._data
        room = len(a)
        if layout.is_fixed_length:
            contents = bytearray(a + b)
        else:
            longest = 8 * layout.width * (layout.header + max_length)
            room = max(room, len(b), min(room + len(b), longest))
            contents = bytearray(a.ljust(room, b"\0") + b.ljust(room, b"\0"))
        a_bytes, b_bytes = self._one(
            contents, len(a), len(b), layout.packed, options, seed_from(rng)
        )
        both = bytes(contents)
        first._data, second._data = both[:a_bytes], both[room : room + b_bytes]
        if layout.n_weights:
            first._drop_fitness()
            second._drop_fitness()
        return first, second
