"""Random numbers for kernels: SplitMix64 streams, seeded from Python's `random`.

A stream is a pointer to one counter. Any draw is a hash of the counter, so many can be made side
by side, and `substream` gives each piece of work its own draws whichever thread runs it.
"""

import contextlib
import math
import random
import threading
from collections.abc import Iterator
from types import ModuleType

import numpy as np

from deap_gepx._jit import vector_math
from deap_gepx._jit.policy import Pointer, inline

Rng = random.Random | np.random.Generator | int | None

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class _Source(threading.local):
    generator: random.Random | ModuleType = random


_source = _Source()


def seed_from(rng: Rng) -> int:
    """Draw a kernel's seed from `rng`, or from the `random` module if it is None."""
    if rng is None:
        return _source.generator.getrandbits(63)
    if isinstance(rng, random.Random):
        return rng.getrandbits(63)
    if isinstance(rng, np.random.Generator):
        return int(rng.integers(1 << 63))
    if isinstance(rng, int | np.integer):
        return random.Random(int(rng)).getrandbits(63)
    raise TypeError(f"rng={rng!r} must be a seed, a random.Random or a numpy.random.Generator")


def generator(rng: Rng) -> Rng:
    """Turn a seed into a generator, for something that draws more than once."""
    return random.Random(int(rng)) if isinstance(rng, int | np.integer) else rng


@contextlib.contextmanager
def undisturbed(seed: int | None = None) -> Iterator[None]:
    """Leave the global generators as they were found, having seeded them if asked to.

    With a seed, our own draws come from a generator that no other thread can advance.
    """
    python_state, numpy_state = random.getstate(), np.random.get_state()
    generator = _source.generator
    if seed is not None:
        _source.generator = random.Random(seed + 1)
        random.seed(seed)
        np.random.seed(seed % 2**32)
    try:
        yield
    finally:
        _source.generator = generator
        random.setstate(python_state)
        np.random.set_state(numpy_state)


@inline
def scramble(counter: np.uint64) -> np.uint64:
    z = (counter ^ (counter >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@inline
def substream(seed: int | np.uint64, index: int) -> np.uint64:
    """Return the counter that starts stream number `index` of `seed`."""
    return scramble(scramble(np.uint64(seed)) + GOLDEN * np.uint64(index + 1))


@inline
def to_unit(bits: np.uint64) -> float:
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@inline
def next_bits(stream: Pointer) -> np.uint64:
    stream[0] += GOLDEN
    return scramble(stream[0])


@inline
def uniform(stream: Pointer) -> float:
    """Draw from [0, 1)."""
    return to_unit(next_bits(stream))


@inline
def below(stream: Pointer, bound: int) -> int:
    """Draw from 0 to `bound` - 1."""
    return int(uniform(stream) * bound)


@inline
def gaussian(stream: Pointer) -> float:
    radius = math.sqrt(-2.0 * math.log(1.0 - uniform(stream)))
    return radius * math.cos(2.0 * math.pi * uniform(stream))


def gap_scale(probability: float) -> float:
    """Return what `gap` needs to know of a probability of success."""
    return 0.0 if probability == 1 else 1.0 / math.log1p(-max(probability, 1e-300))


@inline
def gap(stream: Pointer, scale: float) -> int:
    """Draw the number of failures before a success, so that rare events cost only themselves."""
    return int(min(vector_math.log(to_unit(next_bits(stream) | np.uint64(2048))) * scale, 2.0**40))
