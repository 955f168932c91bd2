"""Additive models: an intercept plus weighted terms, which are the genes of a prefix chromosome.

The expensive question in searching for such a model is how much a new term would help. With the
other terms made orthonormal once, the answer takes a few dot products per candidate.
"""

from collections.abc import Sequence

import numpy as np

from deap_gepx._checks import FLOAT64
from deap_gepx._jit.policy import kernel, summing
from deap_gepx.additive import settings
from deap_gepx.algorithms.budget import Budget
from deap_gepx.engine.fitting.marquardt import Problem, fit_constants
from deap_gepx.engine.reducers import Reducer, projections
from deap_gepx.engine.tiles import folding, interpret
from deap_gepx.genomes.layout import VALUE
from deap_gepx.genomes.population import Population
from deap_gepx.genomes.prefix import PrefixLayout
from deap_gepx.ir.batch import Batch
from deap_gepx.primitives.table import EPHEMERAL, SymbolTable

# The sites of a coding region, one row per symbol.
Term = np.ndarray
_NO_WEIGHTS = np.empty(0)
# Tuning solves for linear weights first, so a start that adds nothing to the residual is best.
_UNFITTED = 1e-60


@summing
def _dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@kernel
def orthogonalise(vectors: np.ndarray) -> np.ndarray:
    """Make each row orthogonal to the earlier ones, and all but the last of length 1 or 0.

    Return the lower triangle that gives back the old rows.
    """
    triangle = np.zeros((len(vectors), len(vectors)))
    for j in range(len(vectors)):
        row, length = vectors[j], _dot(vectors[j], vectors[j])
        for k in range(j):
            triangle[j, k] = overlap = _dot(row, vectors[k])
            for i in range(len(row)):
                row[i] -= overlap * vectors[k, i]
        left = _dot(row, row)
        is_new = j == len(vectors) - 1 or 1e-16 * length < left < np.inf
        triangle[j, j] = np.sqrt(left) if is_new else 0.0
        if j < len(vectors) - 1:
            for i in range(len(row)):
                row[i] = row[i] / triangle[j, j] if triangle[j, j] else 0.0
    return triangle


def orthogonalised(values: np.ndarray, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    """Return a weighted basis of 1 and the terms, followed by the residual, and its triangle."""
    vectors = np.empty((len(values) + 2, values.shape[1]))
    vectors[0], vectors[1:-1], vectors[-1] = 1.0, values, problem.targets[0]
    vectors *= problem.root_weights
    return vectors, orthogonalise(vectors)


@kernel
def _solve(triangle: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    n = len(triangle) - 1
    inverse, weights, variances = np.zeros((n, n)), np.zeros(n), np.zeros(n)
    for j in range(n):
        for k in range(j + 1 if triangle[j, j] else 0):
            rest = 1.0 if k == j else 0.0
            for i in range(k, j):
                rest -= triangle[j, i] * inverse[i, k]
            inverse[j, k] = rest / triangle[j, j]
            weights[k] += triangle[n, j] * inverse[j, k]
            variances[k] += inverse[j, k] ** 2
    return weights, variances


def variances(slopes: np.ndarray) -> np.ndarray:
    """Return the variance of each constant, given derivatives in standard errors.

    It is 0 for one whose work the earlier ones can do.
    """
    return _solve(orthogonalise(np.vstack([slopes, np.zeros(slopes.shape[1])])))[1]


def regress(values: np.ndarray, problem: Problem) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the weights, what dropping each term would add to the sum of squares, and that sum."""
    _, triangle = orthogonalised(values, problem)
    weights, spreads = _solve(triangle)
    return weights, (weights * weights / (spreads + (spreads == 0)))[1:], triangle[-1, -1] ** 2


@kernel
def _left_over(totals: np.ndarray, residual: float, max_leverage: float) -> np.ndarray:
    errors = np.full(len(totals), np.inf)
    for i in range(len(totals)):
        length = new = totals[i, 1]
        for k in range(3, totals.shape[1] - 1):
            new -= totals[i, k] * totals[i, k]
        if new > 1e-12 * length and totals[i, 2] <= max_leverage * length * length < np.inf:
            errors[i] = max(residual - totals[i, -1] * (totals[i, -1] / new), residual * 1e-13)
    return errors


class Terms:
    """Runs, screens and tunes the terms of one symbol table. It pays for its work."""

    def __init__(
        self, table: SymbolTable, length: int, column_of: np.ndarray, budget: Budget, n_threads: int
    ) -> None:
        self.length, self.column_of, self.n_threads = length, column_of, n_threads
        self.table = PrefixLayout.of(table, length, linker="linear").table
        self._layout = PrefixLayout.of(self.table, length)
        self._kernels = self.table.row_kernels(FLOAT64, "a search that samples rows")
        if self.table.is_stochastic:
            raise ValueError("terms can be fitted only with functions of numbers that draw none")
        self._is_constant = self.table.symbols["role"] == EPHEMERAL
        self.budget = budget

    def stacked(self, terms: Sequence[Term]) -> np.ndarray:
        sites = np.zeros((len(terms), self.length, 2))
        for own, term in zip(sites, terms):
            own[: len(term)] = term
        return sites

    def _batch(self, sites: np.ndarray) -> Batch:
        return self._layout.decode(sites, _NO_WEIGHTS, np.arange(len(sites)))

    def _run(self, batch: Batch, columns: np.ndarray) -> np.ndarray:
        term_rows = batch.n_programs * columns.shape[1]
        self.budget.work += settings.RUN_WORK + term_rows / settings.WORK_ROWS
        return interpret(batch, self._kernels, columns, self.column_of, keep_outputs=True)[1]

    def values(self, terms: Sequence[Term], columns: np.ndarray) -> np.ndarray:
        """Return each term's values, as (terms, rows)."""
        if not len(terms):
            return np.empty((0, columns.shape[1]))
        return self._run(self._batch(self.stacked(terms)), columns)[:, 0]

    def inner_values(self, sites: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return the values of the subexpression at each position, as (terms, positions, rows)."""
        batch = self._batch(sites)
        sizes = batch.sizes
        nodes = np.maximum(sizes[:, None] - 1 - np.arange(sizes.max()), 0)
        return self._run(batch._replace(outputs=nodes.astype(np.int32)), columns)

    def screen(
        self, sites: np.ndarray, problem: Problem, basis: np.ndarray, max_leverage: float
    ) -> tuple[np.ndarray, Batch]:
        """Return the sum of squares left once each candidate joins a basis, and their programs.

        It is infinite for a candidate that fails, adds nothing or rests on a very few rows.
        """
        batch, roots = self._batch(sites), problem.root_weights
        targets = np.empty((len(basis) + 1, len(roots)))
        targets[0], targets[1:] = roots * roots, basis * roots
        reducer = Reducer(projections, None, (float(len(basis)), 0.0, 0.0), 2 + len(basis))
        fold = folding([reducer], targets, _NO_WEIGHTS, FLOAT64, True)._replace(failure_shows=True)
        totals, _ = interpret(
            batch, self._kernels, problem.columns, self.column_of, fold,
            keep_outputs=False, n_threads=self.n_threads,
        )  # fmt: skip
        # Drawing a candidate costs about what screening it on the usual sample does.
        per_candidate = 1 + len(roots) / settings.WORK_ROWS
        self.budget.work += settings.SCREEN_WORK + len(sites) * per_candidate / 2
        return _left_over(totals, float(np.square(basis[-1]).sum()), max_leverage), batch

    def tuned(
        self, others: Sequence[Term], sites: np.ndarray, problem: Problem, iterations: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Tune all constants of `others` together with each candidate in `sites`.

        Return the sums of squares, and the genes as (candidates, terms, length, 2).
        """
        count, n_terms = len(sites), len(others) + 1
        layout = PrefixLayout.of(self.table, self.length, genes=n_terms, linker="linear")
        genomes = np.empty((count, layout.header + n_terms * self.length, 2))
        genomes[:, : layout.header] = _UNFITTED
        genes = genomes[:, layout.header :].reshape(count, n_terms, self.length, 2)
        genes[:, :-1], genes[:, -1] = self.stacked(others), sites
        batch = Population(layout, genomes, np.zeros(count, np.int64)).express(np.arange(count))
        options = layout.n_weights, iterations, settings.TERM_TOLERANCE, self.n_threads
        errors = fit_constants(batch, problem, self.column_of, *options)
        leaves = np.flatnonzero(self._is_constant[batch.nodes[: batch.starts[-1], 0]])
        owners = np.searchsorted(batch.starts, leaves, "right") - 1
        genomes[owners, batch.nodes[leaves, 1], VALUE] = batch.values[leaves]
        node_rows = iterations * int(batch.starts[-1]) * problem.columns.shape[1]
        self.budget.work += (
            settings.TUNE_WORK + count * settings.TUNED_WORK + node_rows / settings.NODE_ROWS
        )
        return errors, genes
