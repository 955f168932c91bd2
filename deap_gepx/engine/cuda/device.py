"""`Device`, which runs batches and machines on data that stays on the GPU."""

from collections.abc import Sequence

import numpy as np

from deap_gepx.engine.cuda import runtime
from deap_gepx.engine.cuda.folds import can_fold, fold_on_device
from deap_gepx.engine.cuda.functions import device_functions
from deap_gepx.engine.cuda.machines import run_machines
from deap_gepx.engine.cuda.programs import run_programs
from deap_gepx.engine.cuda.runtime import DeviceArray
from deap_gepx.engine.machines.frame import Machines
from deap_gepx.engine.reducers import Reducer
from deap_gepx.engine.tiles import Folding, fold_outputs
from deap_gepx.ir.batch import Batch


class Device:
    def __init__(self, columns: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> None:
        runtime.require_gpu()
        self._columns, _, _ = map(runtime.resident, (columns, targets, weights))
        self._dtype = columns.dtype
        # A `Folding` knows its reducers only by their addresses on the CPU.
        self._reducers: dict[int, Reducer] = {}

    def learn(self, reducers: Sequence[Reducer], fold: Folding) -> None:
        """Note the reducers that `fold` was made from."""
        self._reducers.update(zip(fold.reducers[:, 0].tolist(), reducers))

    def check(self, batch: Batch) -> None:
        """Refuse programs that only Python can run."""
        device_functions(batch.table, self._dtype)
        if not batch.table.holds_numbers or batch.values.dtype == object:
            raise ValueError('device="cuda" needs a set whose values are numbers or Booleans')

    def interpret(
        self, batch: Batch, column_of: np.ndarray, fold: Folding, *,
        keep_outputs: bool, seed: int, chosen: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
        """Return what `tiles.interpret` does."""
        functions, columns = device_functions(batch.table, self._dtype), self._columns
        chosen = np.arange(batch.n_programs) if chosen is None else chosen
        n_outputs, n_rows = batch.outputs.shape[1], columns.shape[1]
        totals = np.empty((len(chosen), fold.width))
        outputs = np.empty((len(chosen), n_outputs * keep_outputs, n_rows), self._dtype)
        size = max(1, runtime.SCRATCH_BYTES // (n_outputs * n_rows * self._dtype.itemsize))
        for first in range(0, len(chosen), size):
            part = slice(first, first + size)
            results = run_programs(batch, chosen[part], functions, columns, column_of, seed)
            totals[part], outputs[part] = self._collect(results, fold, keep_outputs)
        return totals, outputs

    def run_random_order(
        self, machines: Machines, column_of: np.ndarray, fold: Folding, n_kept: int, seed: int, *,
        keep_outputs: bool,
    ) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
        """Return the totals of each machine's last `n_kept` connectors and, if asked, those too."""
        functions = device_functions(machines.frame.table, self._dtype)
        results = run_machines(machines, functions, self._columns, column_of, n_kept, seed)
        return self._collect(results, fold, keep_outputs)

    def _collect(
        self, results: DeviceArray, fold: Folding, keep: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        sources = [self._reducers[address] for address in fold.reducers[:, 0].tolist()]
        nothing = np.empty((results.shape[0], 0, results.shape[2]), self._dtype)
        if can_fold(sources):
            totals = fold_on_device(results, sources, fold)
            return totals, results.copy_to_host() if keep else nothing
        outputs = results.copy_to_host()  # a user's loss exists only on the CPU
        return fold_outputs(outputs, fold), outputs if keep else nothing
