"""Turn runs into scores, under the one rule for invalid values."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from deap_gepx._checks import WORST
from deap_gepx.engine.tiles import Folding
from deap_gepx.evaluation.outcome import Outcome, mean_of
from deap_gepx.evaluation.rubrics import Rubric, UserLoss
from deap_gepx.evaluation.runner import Block, Result, Runner, output_count
from deap_gepx.genomes.population import Subpopulation
from deap_gepx.ir.batch import Batch

# Blocks are cut so that their code stays in the cache and their outputs in this much memory.
_MAX_INDIVIDUALS = 1024
_MAX_OUTPUT_BYTES = 16 << 20
_MAX_NODES = 1 << 21


class Scorer:
    """Scores blocks by several rubrics, which share each run."""

    def __init__(self, rubrics: Sequence[Rubric], runner: Runner, repeats: int) -> None:
        self.rubrics, self.runner, self.repeats = tuple(rubrics), runner, repeats
        self.data = data = runner.data
        self.reads = frozenset().union(*(rubric.reads for rubric in rubrics))
        self._runs = bool(self.reads - {"individual", "y", "weights"})
        self._is_strict = any(rubric.is_strict for rubric in rubrics)
        # A user's loss is looked up each time, since a value that it captures may have changed.
        self._is_fixed = not any(isinstance(rubric, UserLoss) for rubric in rubrics)
        self._foldings: dict[int, tuple[Folding, list[int]]] = {}
        self.widths = [rubric.width(data) for rubric in rubrics]

    def _folding(self, n_outputs: int) -> tuple[Folding, list[int]]:
        """Return the rubrics' reducers, and where each rubric finds its total."""
        if n_outputs not in self._foldings or not self._is_fixed:
            each = [r.reducer(self.data, n_outputs, self.runner.threshold) for r in self.rubrics]
            stops = not any(rubric.counts_failures for rubric in self.rubrics)
            fold = self.runner.folding([reducer for reducer in each if reducer], stops)
            self._foldings[n_outputs] = fold, np.cumsum(list(map(bool, each))).tolist()
        return self._foldings[n_outputs]

    def _chunk_size(self, block: Block) -> int:
        kept = output_count(block) * ("outputs" in self.reads)
        size = _MAX_INDIVIDUALS
        if isinstance(block, Subpopulation):
            layout, n_rows = block.population.layout, block.population.sites.shape[1]
            n_nodes, always_kept = layout.footprint(n_rows, self.runner.steps)
            kept = layout.n_states if "state" in self.reads else max(kept, always_kept)
            size = min(size, _MAX_NODES // max(n_nodes, 1))
        if kept:
            size = min(size, _MAX_OUTPUT_BYTES // (8 * kept * self.data.n_rows * self.repeats))
        return max(size, 1)

    def score(
        self, block: Block, individual_at: Callable[[int], Any], sizes: np.ndarray | None = None
    ) -> np.ndarray:
        """Return one row of scores per individual. Stale linear weights are fitted in place.

        `sizes` receives the expressed sizes, if they come out of the work at no cost.
        """
        count = block.n_programs if isinstance(block, Batch) else len(block.chosen)
        size = self._chunk_size(block) if count > 1 else 1
        scores = np.empty((count, sum(self.widths)))
        with np.errstate(all="ignore"):
            for first in range(0, count, size):
                part = block if count <= size else block.part(first, first + size)
                programs = self._fill(scores[first : first + size], part, individual_at, first)
                if sizes is not None and programs is not None:
                    sizes[first : first + size] = programs.sizes
        return scores

    def _fill(
        self, scores: np.ndarray, block: Block, individual_at: Callable[[int], Any], first: int
    ) -> Batch | None:
        runs, places = list[Result](), [0] * len(self.rubrics)
        if self._runs:
            fold, places = self._folding(output_count(block))
            source = block.table if isinstance(block, Batch) else block.population.layout
            count = self.repeats if self.repeats > 1 and source.is_stochastic else 1
            keeps = "outputs" in self.reads, "state" in self.reads
            runs = [self.runner.run(block, fold, *keeps) for _ in range(count)]
        outcome = Outcome(block, self.runner, runs, lambda index: individual_at(first + index))
        outcome.failures = mean_of([run.totals[:, 0] for run in runs] or [np.zeros(len(scores))])
        outcome.failed = outcome.failures > (0 if self._is_strict else np.inf)
        column = 0
        for rubric, width, place in zip(self.rubrics, self.widths, places):
            values = rubric.scores(outcome, [run.totals[:, place] for run in runs])
            if values.ndim == 1:
                invalid, own = ~np.isfinite(values), scores[:, column]
                if rubric.is_strict or rubric.follows_strict:
                    invalid |= outcome.failed
                np.minimum(np.maximum(values, -WORST), WORST, out=own)
                own[invalid] = rubric.worst
            else:  # scores by case have had their failures marked
                scores[:, column : column + width] = values
            column += width
        return runs[0].programs if runs else None
