"""Run a block of individuals on data, by whichever engine suits it."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from deap_gepx._jit.randomness import seed_from
from deap_gepx.engine.arrays import outputs_in_python
from deap_gepx.engine.fitting.least_squares import linear_weights
from deap_gepx.engine.fitting.marquardt import Problem
from deap_gepx.engine.machines.random_order import run_random_order
from deap_gepx.engine.reducers import Reducer, moments
from deap_gepx.engine.score_cache import ScoreCache
from deap_gepx.engine.tiles import Folding, fold_outputs, folding, interpret
from deap_gepx.evaluation.data import Data
from deap_gepx.genomes.population import Population, Subpopulation
from deap_gepx.ir.batch import Batch
from deap_gepx.ir.linear import link_linear

Block = Subpopulation | Batch
_NO_OUTPUTS = np.empty((0, 0, 0))


class Result(NamedTuple):
    totals: np.ndarray  # (individuals, 1 + reducers' totals); the first counts the failed cases
    outputs: np.ndarray  # (individuals, outputs, rows), if they were asked for
    state: np.ndarray | None = None  # (individuals, connectors, rows)
    programs: Batch | None = None  # unless each run draws its own


def output_count(block: Block) -> int:
    return block.outputs.shape[1] if isinstance(block, Batch) else block.population.layout.n_outputs


@functools.cache
def _settle_allocator() -> None:
    """Allocate and free one large array, without touching it.

    Until a process has done so, glibc returns each generation's arrays to the system, and faulting
    them in again takes a quarter of a run's time.
    """
    np.empty(24 << 20, np.uint8)


class Runner:
    def __init__(
        self, data: Data, steps: int | None, n_threads: int, threshold: float, device: str = "cpu"
    ) -> None:
        self.data, self.steps, self.n_threads = data, steps, n_threads
        self.threshold = threshold
        # What each folding found recently, while one of our loops runs.
        self.memories: dict[bytes, tuple[Any, int, ScoreCache]] | None = None
        _settle_allocator()
        self.dtype = data.columns.dtype
        self.device, self._gpu = device, None
        if device == "cuda":
            from deap_gepx.engine.cuda.device import Device

            self._gpu = Device(data.columns, data.targets, data.weights)

    def folding(self, reducers: Sequence[Reducer], stop_at_failure: bool) -> Folding:
        fold = folding(reducers, self.data.targets, self.data.weights, self.dtype, stop_at_failure)
        if self._gpu is not None:
            self._gpu.learn(reducers, fold)
        return fold

    def run_programs(self, batch: Batch, fold: Folding, keep_outputs: bool) -> Result:
        table, columns = batch.table, self.data.columns
        column_of = self.data.column_of(table.inputs)
        if self._gpu is not None:
            self._gpu.check(batch)
        kernels = table.kernels(self.dtype) if batch.values.dtype != object else None
        seed = seed_from(None) if table.draws_numbers else 0
        if kernels is None:
            whole = functools.partial(self.data.whole, table, column_of)
            outputs = outputs_in_python(batch, columns[column_of], seed, whole)
            return Result(fold_outputs(outputs, fold), outputs, None, batch)
        run = functools.partial(
            interpret, batch, kernels, columns, column_of, fold,
            keep_outputs=keep_outputs, seed=seed, n_threads=self.n_threads,
        )  # fmt: skip
        if self._gpu is not None:
            run = functools.partial(
                self._gpu.interpret, batch, column_of, fold, keep_outputs=keep_outputs, seed=seed
            )
        # What runs in Python can read state that changes unseen.
        is_fixed = not (kernels.in_python or fold.in_python or table.draws_numbers)
        if self.memories is None or keep_outputs or not is_fixed:
            return Result(*run(), None, batch)
        # Totals hold only as long as the symbols, the kernels and the reducers stay the same.
        key = (table, kernels.addresses.tobytes(), fold.settings.tobytes(), fold.stop_at_failure)
        known = self.memories.get(fold.reducers.tobytes())
        if known is None or known[0] != key or known[1] != fold.width:
            known = self.memories[fold.reducers.tobytes()] = key, fold.width, ScoreCache(fold.width)
        totals = known[2].totals(batch, lambda missing: run(chosen=missing)[0])
        return Result(totals, _NO_OUTPUTS, None, batch)

    @functools.cached_property
    def fitting_targets(self) -> np.ndarray:
        """What least squares aims at. Two classes lie 1 either side of the threshold."""
        data = self.data
        if data.n_targets != 1 or (data.is_labelled and len(data.classes) != 2):  # type: ignore[arg-type]
            raise ValueError("least squares needs y to be one column of numbers, or two classes")
        return 2 * data.targets - 1 + self.threshold if data.is_labelled else data.targets

    def problem(self, n_outputs: int) -> Problem:
        """Return what constants are tuned on."""
        if n_outputs != self.data.n_targets:
            raise ValueError(
                f"tuning needs one target per output, not {self.data.n_targets} for {n_outputs}"
            )
        return self._problem

    @functools.cached_property
    def _problem(self) -> Problem:
        data = self.data
        targets = self.fitting_targets if data.is_labelled else data.targets[: data.n_targets]
        weights = data.weights if len(data.weights) else np.ones(data.n_rows)
        rows = slice(None) if weights.all() else weights > 0
        parts = (data.columns[:, rows], targets[:, rows], np.sqrt(weights[rows]))
        return Problem(*(np.ascontiguousarray(part, np.float64) for part in parts))

    def fit(self, population: Population, chosen: np.ndarray) -> Batch:
        """Fit and store the linear weights of the `chosen` genomes. Return their parts."""
        parts = population.parts(chosen, self.steps)
        n = parts.outputs.shape[1] + 1
        fold = self.folding([Reducer(moments, width=1 + n + n * n)], stop_at_failure=True)
        fold = fold._replace(targets=self.fitting_targets)
        totals = self.run_programs(parts, fold, False).totals
        population.weights[chosen] = linear_weights(totals, n - 1, float(np.finfo(self.dtype).eps))
        return parts

    def programs(self, block: Block) -> Batch:
        """Express a block, first fitting any linear weights that are stale."""
        if isinstance(block, Batch):
            return block
        population, chosen = block.population, block.chosen
        if not population.layout.n_weights:
            return population.parts(chosen, self.steps)
        stale = chosen[np.isnan(population.weights[chosen, 0])]
        parts = self.fit(population, stale) if len(stale) else None
        if parts is None or len(stale) < len(chosen):
            parts = population.parts(chosen, self.steps)
        return link_linear(parts, population.weights[chosen])

    def run(self, block: Block, fold: Folding, keep_outputs: bool, keep_state: bool) -> Result:
        if keep_state and (isinstance(block, Batch) or not block.population.layout.n_states):
            raise TypeError("a rubric over the state is for register machines only")
        if isinstance(block, Batch) or (block.population.layout.has_fixed_order and not keep_state):
            return self.run_programs(self.programs(block), fold, keep_outputs)

        layout = block.population.layout
        n_kept = layout.n_states if keep_state else layout.n_parts
        seed = 0 if layout.has_fixed_order else seed_from(None)
        code = layout.one_run(block.population, block.chosen, self.steps, n_kept, seed)
        columns, column_of = self.data.columns, self.data.column_of(layout.table.inputs)
        if isinstance(code, Batch):
            if not keep_state:
                return self.run_programs(code, fold, keep_outputs)._replace(programs=None)
            state = self.run_programs(code, self.folding((), False), True).outputs
        elif self._gpu is not None:
            run = functools.partial(self._gpu.run_random_order, code, column_of)
            if not keep_state:
                return Result(*run(fold, n_kept, seed, keep_outputs=keep_outputs))
            state = run(self.folding((), False), n_kept, seed, keep_outputs=True)[1]
        else:
            state = run_random_order(code, columns, column_of, n_kept, seed, self.n_threads)
        if layout.n_weights:
            return self.run_programs(self.programs(block), fold, keep_outputs)._replace(state=state)
        outputs = np.ascontiguousarray(state[:, n_kept - layout.n_parts :])
        return Result(fold_outputs(outputs, fold), outputs, state)
