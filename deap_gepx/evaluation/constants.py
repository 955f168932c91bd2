"""Edit the constants of expressed individuals, and write the ones that help back."""

import copy
from typing import Any

import numpy as np
from deap import gp

from deap_gepx.engine.batch import Batch
from deap_gepx.evaluation.evaluator import Evaluator
from deap_gepx.genomes.binary import encode_codons
from deap_gepx.genomes.front_ends import is_stock
from deap_gepx.genomes.layout import BINARY, CODE, MACHINE, VALUE
from deap_gepx.genomes.population import Rows
from deap_gepx.genomes.trees import is_tree, tree_batch
from deap_gepx.primitives.pset import table_of
from deap_gepx.primitives.table import CONSTANT, INPUT


class ConstantEditor:
    """Holds the programs of an individual, or of `Rows`, and the first score of each.

    Change ``batch.values``, then call `keep_improvements`, and at the end `write_back`.
    """

    def __init__(self, name: str, individual: Any, evaluator: Evaluator) -> None:
        self._individual, self._rows = individual, individual
        self._scorer = evaluator.first_scorer()
        self.runner = self._scorer.runner
        if is_tree(individual):
            if evaluator.pset is None:
                raise TypeError(f"{name} on a tree needs an Evaluator with pset=")
            self.batch: Batch = tree_batch([individual], table_of(evaluator.pset))
            is_stochastic = self.batch.table.is_stochastic
        elif isinstance(individual, Rows) or is_stock(type(individual)):
            if not isinstance(individual, Rows):
                self._rows = Rows(individual._population(), np.zeros(1, np.int64))
            is_stochastic = individual._layout.is_stochastic
            self.batch = self.runner.programs(self._rows)
        else:
            raise TypeError(
                f"{name} takes a chromosome, a machine or a tree, not a {type(individual).__name__}"
            )
        if is_stochastic:
            raise ValueError(f"{name} needs scores that repeat: no random order or random function")
        self.n_weights = 0 if is_tree(individual) else individual._layout.n_weights
        end = self.batch.starts[-1]
        self.owners = np.repeat(np.arange(self.batch.n_programs), self.batch.sizes)
        self.values, self._codes = self.batch.values[:end], self.batch.nodes[:end, 0]
        is_number = self.batch.table.symbols["role"][self._codes] > INPUT
        # The row or position that each constant came from, or -1.
        self.origins = np.where(is_number, self.batch.nodes[:end, 1], -1)
        self._original, self._kept = self.values.copy(), self.values.copy()
        self._merits = self._score()

    def _score(self) -> np.ndarray:
        scores = self._scorer.score(self.batch, lambda _: self._individual).sum(axis=1)
        return scores if self._scorer.rubrics[0].maximize else -scores

    def keep_improvements(self) -> None:
        """Undo the changes since the last call in every program that they did not improve."""
        merits = self._score()
        np.copyto(self._kept, self.values, where=(merits > self._merits)[self.owners])
        self.values[:], self._merits = self._kept, np.maximum(merits, self._merits)

    def write_back(self, *, as_symbols: bool) -> None:
        """Store the constants. With `as_symbols`, a fixed constant's value becomes that symbol."""
        table = self.batch.table
        changed = np.flatnonzero((self.values != self._original) & (self.origins >= 0))
        origins, values, codes = self.origins[changed], self.values[changed], self._codes[changed]
        if as_symbols:
            codes = np.array([table.lookup(value)[0] for value in values.tolist()], np.int32)
        if not isinstance(self._rows, Rows):
            for origin, value in zip(origins.tolist(), values.tolist()):
                node = self._individual[origin]
                # Nodes are shared between trees, so the old one is left as it is.
                node = (
                    copy.copy(node)
                    if type(node) is not gp.Terminal
                    else gp.Terminal(value, False, node.ret)
                )
                node.value = value
                self._individual[origin] = node
            return
        layout, population = self._rows._layout, self._rows.population
        genomes, sites = self._rows.chosen[self.owners[changed]], population.sites
        in_header = origins < layout.header
        sites[genomes[in_header], origins[in_header], VALUE] = values[in_header]
        if layout.kind != MACHINE:
            genomes, origins, values, codes = (
                a[~in_header] for a in (genomes, origins, values, codes)
            )
            rows = genomes[:, None], origins[:, None] + np.arange(layout.codon)
            is_free = (table.symbols["role"][codes] == CONSTANT)[:, None]
            unused = sites[(*rows, VALUE)] if layout.kind == BINARY else 0.0
            sites[(*rows, VALUE)] = np.where(is_free, values[:, None], unused)
            if as_symbols and layout.kind == BINARY:
                codes = encode_codons(codes.astype(np.int64), layout.packed)[:, CODE]
            if as_symbols:
                sites[(*rows, CODE)] = codes.reshape(-1, layout.codon)
        if self._individual is not self._rows:
            self._individual._data = population.content(0)
