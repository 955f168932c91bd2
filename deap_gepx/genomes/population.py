"""Many genomes of one layout, as one array."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from deap_gepx._jit.intrinsics import pointer_to, prefetch, stack_cell
from deap_gepx._jit.policy import kernel
from deap_gepx._jit.randomness import GOLDEN, scramble
from deap_gepx.genomes.layout import BY_KIND, VALUE, Context, Layout, unpack
from deap_gepx.ir.batch import Batch
from deap_gepx.ir.linear import link_linear

if TYPE_CHECKING:
    from deap_gepx.genomes.genome import Genome, Individual

WRITE_CONSTANT = BY_KIND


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


def _write_constants(
    code: tuple[np.ndarray, np.ndarray, np.ndarray], leaves: np.ndarray, are_new: bool,
    sites: np.ndarray, chosen: np.ndarray, packed: bytes,
) -> None:  # fmt: skip
    nodes, values, starts = code
    spec, symbols = unpack(packed)
    context, program = Context(spec, symbols, stack_cell(np.uint64(0))), 0
    for leaf in leaves:
        while leaf >= starts[program + 1]:
            program += 1
        genome, row = sites[chosen[program]], nodes[leaf, 1]
        if row < spec.header:
            genome[row, VALUE] = values[leaf]
        else:
            WRITE_CONSTANT(genome, row, nodes[leaf, 0], values[leaf], are_new, context)


class Population:
    """Genome i is the first ``lengths[i]`` rows of ``sites[i]``, header included."""

    def __init__(self, layout: Layout, sites: np.ndarray, lengths: np.ndarray) -> None:
        self.layout, self.sites, self.lengths = layout, sites, lengths

    @classmethod
    def of(cls, genomes: Sequence["Genome"]) -> "Population":
        """Copy the contents of individuals that have one layout."""
        return cls.stacked(genomes[0]._layout, [each._data for each in genomes])

    @classmethod
    def stacked(cls, layout: Layout, contents: Sequence[bytes]) -> "Population":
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

    def store(self, index: int, genome: "Genome") -> "Genome":
        """Give the content at `index` back to the individual that it came from, and return that."""
        genome._data = self.content(index)
        return genome

    def individuals(
        self, chosen: np.ndarray, model: "Individual", wvalues: np.ndarray
    ) -> list["Individual"]:
        """Make individuals of the classes of `model` and its fitness, calling no constructor.

        Each has a row of `wvalues`, or no valid fitness if that starts with NaN.
        """
        layout, kind, fitness_kind = self.layout, type(model), type(model.fitness)
        memory, row = self.sites.reshape(-1).view(np.uint8).data, 8 * layout.width
        starts = chosen * (self.sites.shape[1] * row)
        ends = starts + self.lengths[chosen] * row
        made, new = [], object.__new__
        for start, end, own in zip(starts.tolist(), ends.tolist(), zip(*wvalues.T.tolist())):
            genome: Individual = new(kind)
            genome._layout, genome._data = layout, bytes(memory[start:end])
            genome.fitness = new(fitness_kind)
            genome.fitness.wvalues = own if own[0] == own[0] else ()
            made.append(genome)
        return made

    def whole(self) -> "Subpopulation":
        return Subpopulation(self, np.arange(len(self.lengths)))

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
        sites = np.concatenate([self.sites, other.sites])
        return Population(self.layout, sites, np.append(self.lengths, other.lengths))

    def distinct(self, chosen: np.ndarray) -> np.ndarray:
        """Return `chosen` without those whose content an earlier one has."""
        if len(chosen) < 2:
            return chosen
        _, firsts = np.unique(_digests(self.sites, self.lengths, chosen), return_index=True)
        return chosen[np.sort(firsts)]

    def sizes(self, chosen: np.ndarray) -> np.ndarray:
        """Return each genome's `size`."""
        return self.layout.sizes(self, chosen)

    def reserve(self, n_rows: int) -> None:
        """Make room for genomes of `n_rows`."""
        if n_rows > self.sites.shape[1]:
            self.sites = np.pad(self.sites, ((0, 0), (0, n_rows - self.sites.shape[1]), (0, 0)))

    @property
    def weights(self) -> np.ndarray:
        """A view of each genome's intercept and linear weights. They are NaN when stale."""
        return self.sites[:, : self.layout.n_weights, VALUE]

    def parts(self, chosen: np.ndarray, steps: int | None = None) -> Batch:
        """Express the `chosen` genomes, leaving the parts of a linear linker as outputs."""
        return self.layout.decode(self.sites, self.lengths, chosen, steps)

    def express(self, chosen: np.ndarray) -> Batch:
        batch = self.parts(chosen)
        return link_linear(batch, self.weights[chosen]) if self.layout.n_weights else batch


class Subpopulation:
    """Some genomes of a population. Given this, an operator varies them all in one call.

    A crossover takes two, and pairs them off.
    """

    def __init__(self, population: Population, chosen: np.ndarray) -> None:
        self.population, self.chosen = population, chosen
        self._layout = population.layout

    def part(self, first: int, last: int) -> "Subpopulation":
        return Subpopulation(self.population, self.chosen[first:last])

    def genome(self, index: int) -> "Genome":
        """Return a copy of one, without a fitness."""
        return self._layout.genome_class._of(
            self._layout, self.population.content(self.chosen[index])
        )

    def write_constants(self, batch: Batch, leaves: np.ndarray, *, are_new: bool) -> None:
        """Store some leaves of the genomes' programs, whose symbols may be new too."""
        write, code = self._layout.bind(_write_constants), batch[1:4]
        write(code, leaves, are_new, self.population.sites, self.chosen, self._layout.packed)
