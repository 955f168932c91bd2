"""Many genomes of one layout, as one array."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from deap_gepx._jit.intrinsics import pointer_to, prefetch
from deap_gepx._jit.policy import kernel
from deap_gepx._jit.randomness import GOLDEN, scramble
from deap_gepx.genomes.layout import MACHINE, VALUE, Layout
from deap_gepx.ir.batch import Batch
from deap_gepx.ir.linear import link_linear


@kernel
def _digests(sites: np.ndarray, lengths: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    digests = np.zeros(len(chosen), np.uint64)
    for i in range(len(chosen)):
        words = sites[chosen[i], : lengths[chosen[i]]].reshape(-1).view(np.uint64)
        for k in range(len(words)):
            digests[i] += scramble(scramble(words[k]) + GOLDEN * np.uint64(k + 1))
    return digests


@kernel
def gather(source: np.ndarray, chosen: np.ndarray, target: np.ndarray) -> None:
    """Copy the `chosen` genomes. Fetching ahead hides the wait for memory in a large population."""
    size = source.shape[1] * source.shape[2]
    for i in range(len(chosen)):
        ahead = pointer_to(source, chosen[min(i + 6, len(chosen) - 1)] * size)
        for k in range(0, size, 8):
            prefetch(pointer_to(ahead, k))
        old, new = pointer_to(source, chosen[i] * size), pointer_to(target, i * size)
        for k in range(size):
            new[k] = old[k]


class Population:
    """Genome i is the first ``lengths[i]`` rows of ``sites[i]``, header included."""

    def __init__(self, layout: Layout, sites: np.ndarray, lengths: np.ndarray) -> None:
        self.layout, self.sites, self.lengths = layout, sites, lengths

    @classmethod
    def of(cls, layout: Layout, contents: Sequence[bytes]) -> "Population":
        """Stack the contents of individuals."""
        row_bytes = 8 * layout.width
        if layout.is_fixed_length:
            lengths = np.empty(len(contents), np.int64)
            lengths[:] = len(contents[0]) // row_bytes
        else:
            lengths = np.array([len(content) // row_bytes for content in contents])
            longest = int(lengths.max()) * row_bytes
            contents = [content.ljust(longest, b"\0") for content in contents]
        shape = (len(contents), len(contents[0]) // row_bytes, layout.width)
        return cls(layout, np.ndarray(shape, np.float64, bytearray().join(contents)), lengths)

    def __len__(self) -> int:
        return len(self.lengths)

    def content(self, index: int) -> bytes:
        return self.sites[index, : self.lengths[index]].tobytes()

    def contents(self, chosen: np.ndarray) -> list[bytes]:
        memory, row = self.sites.reshape(-1).view(np.uint8).data, 8 * self.layout.width
        starts = chosen * (self.sites.shape[1] * row)
        ends = starts + self.lengths[chosen] * row
        return [bytes(memory[start:end]) for start, end in zip(starts.tolist(), ends.tolist())]

    def take(self, chosen: np.ndarray) -> "Population":
        """Return copies of some genomes, with no more room than the longest needs."""
        lengths = self.lengths[chosen]
        if self.layout.is_fixed_length:
            return Population(self.layout, self.sites.take(chosen, axis=0), lengths)
        sites = self.sites[chosen, : lengths.max(initial=self.layout.header)]
        return Population(self.layout, np.ascontiguousarray(sites), lengths)

    def put(self, chosen: np.ndarray, other: "Population") -> None:
        self.reserve(other.sites.shape[1])
        self.sites[chosen, : other.sites.shape[1]] = other.sites
        self.lengths[chosen] = other.lengths

    def joined(self, other: "Population") -> "Population":
        self.reserve(other.sites.shape[1])
        other.reserve(self.sites.shape[1])
        sites, lengths = (
            np.concatenate([self.sites, other.sites]),
            np.append(self.lengths, other.lengths),
        )
        return Population(self.layout, sites, lengths)

    def distinct(self, chosen: np.ndarray) -> np.ndarray:
        """Return `chosen` without those whose content an earlier one has."""
        if len(chosen) < 2:
            return chosen
        _, firsts = np.unique(_digests(self.sites, self.lengths, chosen), return_index=True)
        return chosen[np.sort(firsts)]

    def sizes(self, chosen: np.ndarray) -> np.ndarray:
        """Return each genome's `size`."""
        layout: Any = self.layout
        if layout.kind == MACHINE and not layout.in_order:
            return layout.effective(self.sites, self.lengths, chosen).sum(axis=1)
        return self.express(chosen).sizes

    def reserve(self, n_rows: int) -> None:
        """Make room for genomes of `n_rows`."""
        if n_rows > self.sites.shape[1]:
            self.sites = np.pad(self.sites, ((0, 0), (0, n_rows - self.sites.shape[1]), (0, 0)))

    @property
    def weights(self) -> np.ndarray:
        """A view of each genome's intercept and linear weights. They are NaN when stale."""
        return self.sites[:, : self.layout.n_weights, VALUE]

    def parts(self, chosen: np.ndarray) -> Batch:
        """Express the `chosen` genomes, leaving the parts of a linear linker as outputs."""
        return self.layout.decode(self.sites, self.lengths, chosen)

    def express(self, chosen: np.ndarray) -> Batch:
        batch = self.parts(chosen)
        return link_linear(batch, self.weights[chosen]) if self.layout.n_weights else batch


class Rows:
    """Some genomes of a population. Given this, an operator varies them all in one call.

    A crossover takes two, and pairs them off.
    """

    def __init__(self, population: Population, chosen: np.ndarray) -> None:
        self.population, self.chosen = population, chosen
        self._layout: Any = population.layout

    def part(self, first: int, last: int) -> "Rows":
        return Rows(self.population, self.chosen[first:last])
