"""Turn runs into scores, under the one rule for invalid values."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from deap_gepx._checks import WORST
from deap_gepx.engine.tiles import Folding
from deap_gepx.evaluation.data import Data
from deap_gepx.evaluation.rubrics import (
    RUBRICS,
    Aggregate,
    Cases,
    Failures,
    Form,
    Rubric,
    UserLoss,
    UserRubric,
    check_targets,
)
from deap_gepx.evaluation.runner import Block, Result, Runner, output_count
from deap_gepx.genomes.layout import MACHINE
from deap_gepx.genomes.machine_layout import MachineLayout
from deap_gepx.genomes.population import Rows
from deap_gepx.ir.batch import Batch
from deap_gepx.ir.printer import format_program

# Blocks are cut so that their code stays in the cache and their outputs in this much memory.
_MAX_INDIVIDUALS = 1024
_MAX_OUTPUT_BYTES = 16 << 20
_MAX_NODES = 1 << 21


def case_errors(outputs: np.ndarray, data: Data, threshold: float) -> np.ndarray:
    """Return absolute errors, or misses, as (individuals, cases), each target's cases in turn."""
    if not data.is_labelled:
        check_targets(RUBRICS["cases"], data, outputs.shape[1])
        errors = outputs - data.targets[: data.n_targets]
    else:
        by_threshold = outputs.shape[1] == data.n_targets
        picked = outputs > threshold if by_threshold else outputs.argmax(axis=1, keepdims=True)
        errors = np.where(np.isfinite(outputs[:, : data.n_targets]), picked != data.targets, WORST)
    np.abs(errors, out=errors)
    if outputs.shape[1] > 1:
        errors[np.broadcast_to(~np.isfinite(outputs).all(axis=1, keepdims=True), errors.shape)] = (
            WORST
        )
    np.fmin(errors, WORST, out=errors)
    if len(data.weights):
        errors[:, :, data.weights == 0] = 0.0
    return errors.reshape(len(errors), -1)


def _by_case(values: np.ndarray) -> np.ndarray:
    values = np.asarray(values[0] if len(values) == 1 else values.T, np.float64).view()
    values.flags.writeable = False
    return values


class Scorer:
    """Scores blocks by several rubrics, which share each run."""

    def __init__(self, rubrics: Sequence[Rubric], runner: Runner, repeats: int) -> None:
        self.rubrics, self.runner, self.repeats = tuple(rubrics), runner, repeats
        self.data = data = runner.data
        self.reads = frozenset().union(*(rubric.reads for rubric in rubrics))
        self._runs = bool(self.reads - {"individual", "y", "weights"})
        self._aggregates = [rubric for rubric in rubrics if isinstance(rubric, Aggregate)]
        self._is_strict = any(rubric.is_strict for rubric in rubrics)
        self._counts_failures = any(
            r.reads and not r.is_strict for r in rubrics if not isinstance(r, UserRubric)
        )
        self._has_user_loss = any(isinstance(rubric, UserLoss) for rubric in rubrics)
        self._foldings: dict[int, Folding] = {}
        self.widths = [data.n_rows * data.n_targets if isinstance(r, Cases) else 1 for r in rubrics]

    def _folding(self, n_outputs: int) -> Folding:
        # A user's loss is looked up each time, since a value that it captures may have changed.
        if n_outputs not in self._foldings or self._has_user_loss:
            threshold = self.runner.threshold
            reducers = [
                rubric.reducer(self.data, n_outputs, threshold) for rubric in self._aggregates
            ]
            self._foldings[n_outputs] = self.runner.folding(reducers, not self._counts_failures)
        return self._foldings[n_outputs]

    def _chunk_size(self, block: Block) -> int:
        kept = output_count(block) * ("outputs" in self.reads)
        size = _MAX_INDIVIDUALS
        if isinstance(block, Rows):
            layout, n_sites = block._layout, block.population.sites.shape[1]
            if isinstance(layout, MachineLayout):
                n_sites = 3 * (self.runner.steps or n_sites * layout.cycles)
                if "state" in self.reads or layout.order == "random":
                    kept = len(layout.connectors) if "state" in self.reads else layout.outputs
            size = min(size, _MAX_NODES // max(n_sites, 1))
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
        runs: list[Result] = []
        failed = None
        if self._runs:
            fold = self._folding(output_count(block))
            source = block.table if isinstance(block, Batch) else block._layout
            for _ in range(self.repeats if self.repeats > 1 and source.is_stochastic else 1):
                runs.append(
                    self.runner.run(block, fold, "outputs" in self.reads, "state" in self.reads)
                )
            failures = _mean([run.totals[:, 0] for run in runs])
            failed = failures > 0
        programs = runs[0].programs if runs else None

        column = n_folded = 0
        for rubric, width in zip(self.rubrics, self.widths):
            if isinstance(rubric, Aggregate):
                n_folded += 1
                each = [run.totals[:, n_folded] for run in runs]
                totals = np.max(each, axis=0) if rubric.name == "max_error" else _mean(each)
                values = rubric.finish(totals, self.data)
            elif isinstance(rubric, Failures):
                values = failures
            elif isinstance(rubric, Cases):
                each = [case_errors(run.outputs, self.data, self.runner.threshold) for run in runs]
                values = (
                    each[0]
                    if len(each) == 1
                    else np.where(np.max(each, axis=0) < WORST, _mean(each), WORST)
                )
                scores[:, column : column + width] = values
                column += width
                continue
            elif isinstance(rubric, Form):
                values, programs = self._measure(rubric.name, block, programs)
            else:
                assert isinstance(rubric, UserRubric)
                values = np.array([
                    np.nan if failed is not None and self._is_strict and failed[i]
                    else self._ask(rubric, runs, i, individual_at, first + i)
                    for i in range(len(scores))
                ])  # fmt: skip
            valid = np.abs(values) < np.inf
            if (
                failed is not None
                and self._is_strict
                and (rubric.is_strict or isinstance(rubric, Form))
            ):
                valid &= ~failed
            scores[:, column] = np.where(
                valid, np.minimum(np.maximum(values, -WORST), WORST), rubric.worst
            )
            column += 1
        return runs[0].programs if runs else None

    def _measure(
        self, name: str, block: Block, programs: Batch | None
    ) -> tuple[np.ndarray, Batch | None]:
        if (
            isinstance(block, Rows)
            and name == "size"
            and block._layout.kind == MACHINE
            and not block._layout.in_order
        ):
            return block.population.sizes(block.chosen), programs
        if programs is None and isinstance(block, Rows) and not self.data.n_targets:
            programs = block.population.express(block.chosen)
        elif programs is None:
            programs = self.runner.programs(block)
        if name == "size":
            return programs.sizes, programs
        if name == "chars":
            texts = (format_program(programs.part(i, i + 1)) for i in range(programs.n_programs))
            return np.array([len(text) for text in texts]), programs
        return programs.shapes()[:, ("depth", "complexity", "inputs_used").index(name)], programs

    def _ask(
        self, rubric: UserRubric, runs: list[Result], index: int,
        individual_at: Callable[[int], Any], position: int,
    ) -> float:  # fmt: skip
        asked, data = rubric.asks_for, self.data
        known: dict[str, Any] = {}
        if "targets" in asked:
            known["targets"] = data.y
        if asked & {"weights", "sample_weight"}:
            weights = _by_case(data.weights[None]) if len(data.weights) else np.ones(data.n_rows)
            known.update(dict.fromkeys(asked & {"weights", "sample_weight"}, weights))
        if "individual" in asked:
            known["individual"] = individual_at(position)
        if "mean" in asked or "variance" in asked:
            outputs = np.array([_by_case(run.outputs[index]) for run in runs])
            known["mean"], known["variance"] = outputs.mean(axis=0), outputs.var(axis=0)
        if "outputs" not in asked and "state" not in asked:
            return rubric.score(known)
        total = 0.0
        for run in runs:
            if "outputs" in asked:
                known["outputs"] = _by_case(run.outputs[index])
            if "state" in asked and run.state is not None:
                known["state"] = _by_case(run.state[index]).reshape(data.n_rows, -1)
            total += rubric.score(known)
        return total / len(runs)


def _mean(arrays: list[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.mean(arrays, axis=0)
