"""What running some individuals has left, as the rubrics ask for it."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from deap_gepx.evaluation.runner import Block, Result, Runner
from deap_gepx.ir.batch import Batch
from deap_gepx.ir.printer import format_program


def mean_of(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.mean(arrays, axis=0)


def _by_case(values: np.ndarray) -> np.ndarray:
    values = np.asarray(values[0] if len(values) == 1 else values.T, np.float64).view()
    values.flags.writeable = False
    return values


class Outcome:
    """`runs` has one result for each repeat, or none if no rubric needs outputs."""

    # The mean number of failed cases of each individual, and whose scores these make the worst.
    failures: np.ndarray
    failed: np.ndarray

    def __init__(
        self, block: Block, runner: Runner, runs: list[Result], individual_at: Callable[[int], Any]
    ) -> None:
        self._block, self._runner, self._individual_at = block, runner, individual_at
        self.runs, self.data, self.threshold = runs, runner.data, runner.threshold

    @functools.cached_property
    def programs(self) -> Batch:
        block = self._block
        if self.runs and self.runs[0].programs is not None:
            return self.runs[0].programs
        if isinstance(block, Batch) or self.data.n_targets:
            return self._runner.programs(block)
        return block.population.express(block.chosen)

    def sizes(self) -> np.ndarray:
        block = self._block
        if isinstance(block, Batch) or block.population.layout.has_fixed_order:
            return self.programs.sizes
        return block.population.sizes(block.chosen)

    def characters(self) -> np.ndarray:
        parts = (self.programs.part(k, k + 1) for k in range(self.programs.n_programs))
        return np.array([len(format_program(part)) for part in parts])

    def facts(self, index: int, asked: set[str]) -> Iterator[dict[str, Any]]:
        """Yield what a user's rubric has `asked` of one individual, for each run that differs."""
        data, known = self.data, dict[str, Any]()
        if "targets" in asked:
            known["targets"] = data.y
        for name in asked & {"weights", "sample_weight"}:
            weights = data.weights
            known[name] = _by_case(weights[None]) if len(weights) else np.ones(data.n_rows)
        if "individual" in asked:
            known["individual"] = self._individual_at(index)
        if asked & {"mean", "variance"}:
            outputs = np.array([_by_case(run.outputs[index]) for run in self.runs])
            known["mean"], known["variance"] = outputs.mean(axis=0), outputs.var(axis=0)
        if not asked & {"outputs", "state"}:
            yield known
            return
        for run in self.runs:
            if "outputs" in asked:
                known["outputs"] = _by_case(run.outputs[index])
            if "state" in asked and run.state is not None:
                known["state"] = _by_case(run.state[index]).reshape(data.n_rows, -1)
            yield known
