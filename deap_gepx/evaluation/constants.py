"""Edit the constants of expressed individuals, and write the ones that help back."""

import functools

import numpy as np

from deap_gepx.evaluation.evaluator import Evaluator
from deap_gepx.genomes.front_ends import is_stock
from deap_gepx.genomes.genome import Individual, layout_of
from deap_gepx.genomes.population import Population, Subpopulation
from deap_gepx.genomes.trees import is_tree, tree_batch, with_value
from deap_gepx.ir.batch import Batch
from deap_gepx.primitives.pset import table_of
from deap_gepx.primitives.table import INPUT


class ConstantEditor:
    """Holds the programs of an individual, or of `Subpopulation`.

    Change ``batch.values``, then call `keep_improvements`, and at the end `write_back`.
    """

    def __init__(self, name: str, individual: Individual, evaluator: Evaluator) -> None:
        self._individual = individual
        self._genomes: Subpopulation | None = None
        self._scorer = evaluator.first_scorer()
        self.runner, rubric = self._scorer.runner, self._scorer.rubrics[0]
        # Whether a smaller sum of squares in float64 is sure to be a better score.
        self.judges_by_squares = rubric.is_least_squares and self.runner.dtype == np.float64
        if is_tree(individual):
            if evaluator.pset is None:
                raise TypeError(f"{name} on a tree needs an Evaluator with pset=")
            self.batch: Batch = tree_batch([individual], table_of(evaluator.pset))
            is_stochastic, self.n_weights = self.batch.table.is_stochastic, 0
        elif (in_arrays := isinstance(individual, Subpopulation)) or is_stock(type(individual)):
            self._genomes = individual if in_arrays else Population.of([individual]).whole()
            layout = layout_of(individual)
            is_stochastic, self.n_weights = layout.is_stochastic, layout.n_weights
            self.batch = self.runner.programs(self._genomes)
        else:
            raise TypeError(
                f"{name} takes a chromosome, a machine or a tree, not a {type(individual).__name__}"
                + "; give it objective= for any other" * (name == "mutTune")
            )
        if is_stochastic:
            raise ValueError(f"{name} needs scores that repeat: no random order or random function")
        self.values = self.batch.values[: self.batch.starts[-1]]
        self._original = self.values.copy()
        self._kept: tuple[np.ndarray, np.ndarray] | None = None

    @functools.cached_property
    def owners(self) -> np.ndarray:
        """The program of each node."""
        return np.repeat(np.arange(self.batch.n_programs), self.batch.sizes)

    @functools.cached_property
    def origins(self) -> np.ndarray:
        """The row or position that each constant came from, or -1 for other nodes."""
        nodes = self.batch.nodes[: len(self.values)]
        return np.where(self.batch.table.symbols["role"][nodes[:, 0]] > INPUT, nodes[:, 1], -1)

    def _merits(self, values: np.ndarray) -> np.ndarray:
        batch = self.batch._replace(values=values)
        scores = self._scorer.score(batch, lambda _: self._individual).sum(axis=1)
        return scores if self._scorer.rubrics[0].maximize else -scores

    def keep_improvements(self) -> None:
        """Undo the changes since the last call in every program that they did not improve."""
        kept, best = self._kept or (self._original, self._merits(self._original))
        merits = self._merits(self.values)
        np.copyto(self.values, kept, where=(merits <= best)[self.owners])
        self._kept = self.values.copy(), np.maximum(merits, best)

    def write_back(self, *, as_symbols: bool) -> None:
        """Store the constants. With `as_symbols`, a fixed constant's value becomes that symbol."""
        table, nodes, genomes = self.batch.table, self.batch.nodes, self._genomes
        changed = np.flatnonzero(self.values.view(np.int64) != self._original.view(np.int64))
        if genomes is not None:
            if as_symbols:
                nodes[changed, 0] = [table.lookup(v)[0] for v in self.values[changed].tolist()]
            genomes.write_constants(self.batch, changed, are_new=as_symbols)
            if self._individual is not genomes:
                genomes.population.store(0, self._individual)
            return
        for origin, value in zip(nodes[changed, 1].tolist(), self.values[changed].tolist()):
            self._individual[origin] = with_value(self._individual[origin], value)
