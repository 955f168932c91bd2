"""Run and tune whole formulas, and pay for the work."""

from collections.abc import Sequence

import numpy as np

from deap_gepx._checks import FLOAT64
from deap_gepx.additive import settings
from deap_gepx.additive.objective import Objective
from deap_gepx.algorithms.budget import Budget
from deap_gepx.engine.fitting.marquardt import Problem, derivatives, fit_constants
from deap_gepx.engine.tiles import interpret
from deap_gepx.ir.batch import Batch
from deap_gepx.primitives.table import SymbolTable


def with_free(program: Batch, free: Sequence[int]) -> Batch:
    """Return a copy in which only the constants at these nodes are parameters."""
    nodes = program.nodes.copy()
    nodes[nodes[:, 0] == program.table.literal, 1] = -1
    nodes[list(free), 1] = list(free)
    return program._replace(nodes=nodes, values=program.values.copy())


class FormulaRunner:
    def __init__(self, table: SymbolTable, budget: Budget) -> None:
        self.table, self.budget, self._column_of = table, budget, np.arange(len(table.inputs))

    def _pay(self, fixed: float, passes: int, batch: Batch, columns: np.ndarray) -> None:
        node_rows = passes * len(batch.nodes) * columns.shape[1]
        self.budget.work += fixed + node_rows / settings.NODE_ROWS

    def _run(self, program: Batch, columns: np.ndarray) -> np.ndarray:
        self._pay(settings.FORMULA_RUN_WORK, 1, program, columns)
        kernels = self.table.row_kernels(FLOAT64, "a search that samples rows")
        return interpret(program, kernels, columns, self._column_of, keep_outputs=True)[1][0]

    def outputs(self, program: Batch, columns: np.ndarray) -> np.ndarray:
        return self._run(program, columns)[0]

    def inner_values(self, program: Batch, nodes: Sequence[int], columns: np.ndarray) -> np.ndarray:
        return self._run(program._replace(outputs=np.array([nodes], np.int32)), columns)

    def derivatives(self, program: Batch, nodes: Sequence[int], columns: np.ndarray) -> np.ndarray:
        """Return the derivatives by the constants at `nodes`, which are in rising order."""
        self._pay(settings.FORMULA_RUN_WORK, 1, program, columns)
        return derivatives(with_free(program, nodes), columns, self._column_of)

    def least_squares(
        self, batch: Batch, problem: Problem, iterations: int, is_final: bool = False
    ) -> np.ndarray:
        """Tune any number of programs in place, and return their sums of squares."""
        self._pay(settings.FORMULA_TUNE_WORK, iterations, batch, problem.columns)
        tolerance = settings.TOLERANCE ** (1 + is_final)
        return fit_constants(batch, problem, self._column_of, 0, iterations, tolerance)

    def tune(
        self, program: Batch, objective: Objective, outputs: np.ndarray, iterations: int
    ) -> np.ndarray:
        """Tune in place by reweighted least squares, and return the new outputs."""
        error, is_final = objective.error(outputs), iterations >= settings.FINAL_ITERATIONS
        rounds = iterations if is_final else min(iterations, settings.FORMULA_REWEIGHTINGS)
        for done in range(min(rounds, 1) if objective.loss.is_quadratic else rounds):
            before = program.values.copy()
            self.least_squares(
                program,
                objective.problem(outputs),
                min(iterations, settings.FIT_ITERATIONS) if done else iterations,
                is_final,
            )
            for _ in range(settings.STEP_HALVINGS):  # reweighting can overshoot
                reached = objective.error(found := self.outputs(program, objective.columns))
                if reached <= error * (1 + settings.TOLERANCE):
                    break
                program.values[:] = (program.values + before) / 2
            if not (reached <= error and np.isfinite(found).all()):
                program.values[:] = before
                break
            has_settled = reached > error * (1 - settings.SETTLED_GAIN[is_final])
            outputs, error = found, reached
            if has_settled:
                break
        return outputs
