"""Many genomes of one layout, as one array."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from deap_gepx.engine.batch import Batch
from deap_gepx.engine.linear import link_linear
from deap_gepx.genomes.layout import VALUE, Layout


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
