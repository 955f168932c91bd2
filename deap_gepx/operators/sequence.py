"""Operators that know nothing of symbols. They take our genomes, lists, arrays and ndarrays."""

import copy
from collections.abc import Sequence

import numpy as np
from deap import gp

from deap_gepx._checks import whole_number
from deap_gepx._jit.intrinsics import pointer_to, stack_cell, stack_floats
from deap_gepx._jit.policy import Pointer, allocating, helper, inline, kernel
from deap_gepx._jit.randomness import Rng, below, seed_from
from deap_gepx.genomes.genome import STORED, Genome, Individual
from deap_gepx.genomes.layout import Context, Options
from deap_gepx.genomes.population import Subpopulation
from deap_gepx.genomes.variation import Crossover, Mutation, copy_row, rotate_rows, swap_rows
from deap_gepx.operators.dispatch import array_operator

_MAX_CUTS = 10_000


def require_sequence(name: str, individual: Individual) -> None:
    if isinstance(individual, gp.PrimitiveTree) or not hasattr(individual, "__setitem__"):
        raise TypeError(
            f"{name} takes a genome or a mutable sequence, not a {type(individual).__name__}"
        )


@inline
def draw_cuts(length: int, n: int, cuts: Pointer, stream: Pointer) -> int:
    """Write up to `n` distinct places within a sequence, in order, and return how many."""
    n = max(0, min(n, length - 1))
    for count in range(n):
        cut, at = 1.0 + below(stream, length - 1 - count), 0
        while at < count and cuts[at] <= cut:
            cut, at = cut + 1, at + 1
        for k in range(count, at, -1):
            cuts[k] = cuts[k - 1]
        cuts[at] = cut
    return n


@Crossover.named("cxNPoint")
@helper
def _cross(
    a: np.ndarray, a_length: int, b: np.ndarray, b_length: int, options: Options, context: Context
) -> tuple[int, int]:
    """The options are the number of cuts, and the place of the only one if it is given."""
    spec, _, stream = context
    cuts = stack_floats(int(options[0]))
    n = draw_cuts(min(a_length, b_length) - spec.header, int(options[0]), cuts, stream)
    if options[1] >= 0:
        n, cuts[0] = 1, options[1]
    for k in range(0, n, 2):
        end = spec.header + int(cuts[k + 1]) if k + 1 < n else max(a_length, b_length)
        for row in range(spec.header + int(cuts[k]), end):
            swap_rows(a, row, b, row)
    return (b_length, a_length) if n % 2 else (a_length, b_length)


@kernel
def _cuts(length: int, n: int, seed: int) -> np.ndarray:
    cuts = np.empty(n)
    count = draw_cuts(length, n, pointer_to(cuts, 0), stack_cell(np.uint64(seed)))
    return cuts[:count].astype(np.int64)


@kernel
def _two_cuts(length: int, seed: int) -> tuple[int, int]:
    """The same as `_cuts` for the usual case, which is spared an array."""
    cuts = stack_floats(2)
    draw_cuts(length, 2, cuts, stack_cell(np.uint64(seed)))
    return int(cuts[0]), int(cuts[1])


@allocating
def _unaligned(a_length: int, b_length: int, n: int, stream: Pointer) -> np.ndarray:
    """Return the places of both children's items, end to end, among those of both parents."""
    n = max(0, min(n, a_length - 1, b_length - 1))
    borders, children = np.zeros((2, n + 2)), np.empty((2, a_length + b_length), np.int64)
    for parent, length in enumerate((a_length, b_length)):
        draw_cuts(length, n, pointer_to(borders, parent * (n + 2) + 1), stream)
        borders[parent, n + 1] = length
    count = 0
    for child in range(2):
        first, count = count, 0
        for piece in range(n + 1):
            parent = (child + piece) % 2
            for place in range(int(borders[parent, piece]), int(borders[parent, piece + 1])):
                children[child, count], count = place + parent * a_length, count + 1
    # What one child has too many goes to the end of the other.
    a, b = children[0, :first], children[1, : a_length + b_length - first]
    return np.concatenate((a[:a_length], b[b_length:], b[:b_length], a[a_length:]))


@Crossover.named("cxNPoint")
@allocating
def _cross_unaligned(
    a: np.ndarray, a_length: int, b: np.ndarray, b_length: int, options: Options, context: Context
) -> tuple[int, int]:
    spec, _, stream = context
    unit, start = spec.codon, spec.header
    n_a, n_b = (a_length - start) // unit, (b_length - start) // unit
    both = np.concatenate((a[start : start + n_a * unit], b[start : start + n_b * unit]))
    for at, place in enumerate(_unaligned(n_a, n_b, int(options[0]), stream)):
        child, row = (a, start + at * unit) if at < n_a else (b, start + (at - n_a) * unit)
        for bit in range(unit):
            copy_row(child, row + bit, both, place * unit + bit)
    return a_length, b_length


@kernel
def _unaligned_places(a_length: int, b_length: int, n: int, seed: int) -> np.ndarray:
    return _unaligned(a_length, b_length, n, stack_cell(np.uint64(seed)))


def _cross_at_own_places(ind1: Individual, ind2: Individual, n: int, rng: Rng) -> None:
    if isinstance(ind1, STORED) or isinstance(ind2, Genome):
        _cross_unaligned(ind1, ind2, (float(n),), rng)
        return
    require_sequence("cxNPoint", ind1)
    require_sequence("cxNPoint", ind2)
    # The rows of an ndarray are views.
    both = [
        item for p in (ind1, ind2) for item in (np.array(p) if isinstance(p, np.ndarray) else p)
    ]
    places = iter(_unaligned_places(len(ind1), len(ind2), n, seed_from(rng)).tolist())
    for child in (ind1, ind2):
        for at, place in zip(range(len(child)), places):
            child[at] = both[place]


def _shortest(individual: Individual) -> int:
    if isinstance(individual, Subpopulation):
        return int(individual.population.lengths.min()) - individual.population.layout.header
    return len(individual)


@array_operator
def cxNPoint(
    ind1: Individual,
    ind2: Individual,
    *,
    n: int = 1,
    cuts: Sequence[int] | None = None,
    aligned: bool = True,
    rng: Rng = None,
) -> tuple[Individual, Individual]:
    """Cut both parents and exchange every second piece.

    Parameters
    ----------
    n : int
        The number of cuts. They fall within the shorter parent, and are fewer if it has no room.
    cuts : sequence of int, optional
        The places to cut, in place of random ones.
    aligned : bool
        Cut both at the same places. If False, each is cut at its own, between codons, so that even
        like parents make something new. What one child has too many goes to the end of the other.

    Examples
    --------
    >>> ["".join(child) for child in gx.cxNPoint([*"AAAAAAAA"], [*"bbbbbbbb"], cuts=(2, 5, 6))]
    ['AAbbbAbb', 'bbAAAbAA']
    """
    if type(n) is not int or not 0 < n <= _MAX_CUTS:
        n = whole_number("n", n, 1, _MAX_CUTS)
    if not aligned:
        if cuts is not None:
            raise ValueError("cuts= are the same for both parents, so they need aligned=True")
        _cross_at_own_places(ind1, ind2, n, rng)
        return ind1, ind2
    if cuts is not None:
        length = min(_shortest(ind1), _shortest(ind2))
        cuts = sorted(whole_number("a cut", cut, 0, length) for cut in cuts)
        if len(set(cuts)) < len(cuts):
            raise ValueError(f"cuts={cuts} must be distinct")
    if isinstance(ind1, STORED) or isinstance(ind2, Genome):
        if cuts is None:
            return _cross(ind1, ind2, (float(n), -1.0), rng)
        for cut in cuts:
            _cross(ind1, ind2, (1.0, float(cut)), 0)
        return ind1, ind2

    require_sequence("cxNPoint", ind1)
    require_sequence("cxNPoint", ind2)
    length = min(len(ind1), len(ind2))
    if n == 2 and cuts is None and length > 2 and isinstance(ind1, list):
        start, end = _two_cuts(length, seed_from(rng))
        ind1[start:end], ind2[start:end] = ind2[start:end], ind1[start:end]
        return ind1, ind2
    places = _cuts(length, n, seed_from(rng)).tolist() if cuts is None else list(cuts)
    if len(places) % 2:  # an ndarray cannot change its length
        places.append(length if isinstance(ind1, np.ndarray) else None)
    for k in range(0, len(places), 2):
        piece = slice(places[k], places[k + 1])
        kept = copy.copy(ind1[piece]) if isinstance(ind1, np.ndarray) else ind1[piece]
        ind1[piece], ind2[piece] = ind2[piece], kept
    return ind1, ind2


@inline
def _draw_shift(length: int, stream: Pointer) -> int:
    return 1 + below(stream, length - 1) if length > 1 else 0


@Mutation.named("mutRotate")
@helper
def _rotate(genome: np.ndarray, length: int, options: Options, context: Context) -> int:
    spec, _, stream = context
    units = (length - spec.header) // spec.codon
    if units:
        shift = int(options[1]) % units if options[0] else _draw_shift(units, stream)
        rotate_rows(genome, spec.header, spec.header + shift * spec.codon, length)
    return length


@kernel
def _shift(length: int, seed: int) -> int:
    return _draw_shift(length, stack_cell(np.uint64(seed)))


@array_operator
def mutRotate(
    individual: Individual, *, k: int | None = None, rng: Rng = None
) -> tuple[Individual]:
    """Move the first `k` items to the end, which brings silent material into play.

    Parameters
    ----------
    k : int, optional
        By default random. For a `BinaryChromosome` it counts codons.

    Examples
    --------
    >>> gx.mutRotate([1, 2, 3, 4], k=1)
    ([2, 3, 4, 1],)
    """
    if k is not None:
        k = whole_number("k", k, -(2**40), 2**40)
    if isinstance(individual, STORED):
        return _rotate(individual, (float(k is not None), float(k or 0)), rng)
    require_sequence("mutRotate", individual)
    k = _shift(len(individual), seed_from(rng)) if k is None else k % max(len(individual), 1)
    if isinstance(individual, np.ndarray):
        individual[:] = np.roll(individual, -k, axis=0)
    else:
        individual[:] = individual[k:] + individual[:k]
    return (individual,)
