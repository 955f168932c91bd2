"""How well a formula's constants are known, and how far a new observation may lie from it.

All of it takes the formula's form as given.
"""

import dataclasses
import math

import numpy as np
import scipy.stats

from deap_gepx.additive import settings
from deap_gepx.additive.formulas import Formula, FormulaFitter
from deap_gepx.additive.objective import Objective
from deap_gepx.additive.runner import with_free
from deap_gepx.additive.terms import orthogonalise
from deap_gepx.engine.fitting.marquardt import derivatives
from deap_gepx.ir.batch import Batch

# Quantiles of the residuals are kept at these normal scores.
_SCORES = np.linspace(-3, 3, 25)


@dataclasses.dataclass(frozen=True)
class Scatter:
    """Noise about a formula, in units of ``max(|output|, least) ** power``."""

    power: float
    least: float
    centre: float
    deviation: float
    n_rows: int
    # Empty if the noise is taken to be normal.
    quantiles: tuple[float, ...]
    lowest: float


@dataclasses.dataclass(frozen=True)
class Uncertainty:
    # The measured constants, and the rows of a matrix R such that RᵀR is their covariance.
    nodes: tuple[int, ...]
    root: tuple[tuple[float, ...], ...]
    degrees: float
    # By how much each may be rounded, and for an exact fit the target's spread over its error.
    leeway: tuple[float, ...]
    exactness: float
    scatter: Scatter | None
    # By what factor the given error bars were found to be too small.
    excess: float = 1.0

    def standard_errors(self) -> dict[int, float]:
        """Return them by node. That of a constant whose work others can do is NaN."""
        errors = np.hypot.reduce(self._root(), axis=0, initial=0)
        is_lost = (errors == 0) & (not self.exactness)
        return dict(zip(self.nodes, np.where(is_lost, np.nan, errors).tolist()))

    def _root(self) -> np.ndarray:
        return np.array(self.root).reshape(len(self.nodes), len(self.nodes))

    def interval(
        self, program: Batch, columns: np.ndarray, outputs: np.ndarray, level: float,
        sigma: np.ndarray | None,
    ) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
        """Return where a new observation lies with this probability. `sigma` is its error bar."""
        assert self.scatter is not None
        scatter, tails = self.scatter, np.array([1 - level, 1 + level]) / 2
        slopes = derivatives(with_free(program, self.nodes), columns, np.arange(len(columns)))
        doubt = np.hypot.reduce(self._root() @ slopes, axis=0, initial=0)
        scores = scipy.stats.norm.ppf(tails)
        if sigma is not None:
            return tuple(outputs + score * np.hypot(self.excess * sigma, doubt) for score in scores)
        unit = np.maximum(np.abs(outputs), scatter.least) ** scatter.power
        ends = scipy.stats.t.ppf(tails, self.degrees) * scatter.deviation
        if scatter.quantiles:
            seen = np.interp(scores, _SCORES, scatter.quantiles) - scatter.centre
            is_known = tails[0] * scatter.n_rows >= settings.TAIL_ROWS and scores[1] <= _SCORES[-1]
            ends = seen if is_known else np.array([min(ends[0], seen[0]), max(ends[1], seen[1])])
        middle = outputs + scatter.centre * unit
        low, high = (
            middle + math.copysign(1, end) * np.hypot(end * unit, score * doubt)
            for end, score in zip(ends, scipy.stats.t.ppf(tails, self.degrees))
        )
        return np.maximum(low, scatter.lowest), np.maximum(high, scatter.lowest)


def _variance_factor(objective: Objective, outputs: np.ndarray, degrees: float) -> float:
    """Return the variance of normal noise under which least squares would be as precise.

    For a loss with slope ψ this is E[ψ²] / E[ψ']², and both come from shifting the outputs.
    """
    loss, target, weights = objective.loss, objective.target, objective.weights
    misses = (target - outputs) / (spread := loss.spread(outputs))
    pearson = np.sum(weights * misses * misses) * objective.n_cases / degrees
    if loss.known and loss.order == 2:
        fits = scipy.stats.chi2.sf(pearson * degrees, degrees) > settings.SIGNIFICANCE
        return 1.0 if fits else float(pearson)
    width = settings.BANDWIDTH * np.median(np.abs(misses - np.median(misses))) / len(target) ** 0.2
    far, near = (
        [loss(outputs + k * h * spread, target) for k in (-1, 1)] for h in (width, width / 64)
    )
    curvature = np.sum(weights * (sum(far) - 2 * loss(outputs, target))) / width**2
    slopes = (near[1] - near[0]) / (width / 32)
    factor = np.sum(weights * slopes * slopes) / curvature**2 * objective.n_cases / degrees
    is_usable = not loss.is_quadratic and curvature > 0 and 0 < factor < math.inf
    return float(factor if is_usable else pearson)


def _scatter(
    objective: Objective, outputs: np.ndarray, counts: np.ndarray, n_constants: int
) -> Scatter:
    loss, target = objective.loss, objective.target
    least = float(np.abs(target).min(where=target != 0, initial=np.abs(target).max())) / 2 or 1.0
    sizes = np.maximum(np.abs(outputs), least)

    def misfit(power: float) -> float:
        squares = np.average(np.square((target - outputs) / sizes**power), weights=counts)
        return np.log(squares) / 2 + power * np.average(np.log(sizes), weights=counts)

    # A new row comes without a weight or an error bar, so its noise can only follow the output.
    is_even = not np.ptp(objective.weights / counts) and not np.ptp(loss.spread(0 * target))
    power = loss.power if is_even else min((0.0, 0.5, 1.0), key=misfit)
    misses, n_rows = (target - outputs) / sizes**power, counts.sum()
    centre = 0.0 if loss.order == 2 else float(np.median(misses))
    misses = centre + (misses - centre) * math.sqrt(n_rows / max(n_rows - n_constants, 1))
    deviation = math.sqrt(np.average(np.square(misses - centre), weights=counts))
    quantiles: tuple[float, ...] = ()
    if deviation and n_rows >= settings.LEAST_CASES:
        skew, kurtosis = (
            np.average(((misses - centre) / deviation) ** k, weights=counts) for k in (3, 4)
        )
        jarque_bera = n_rows * (skew**2 + (kurtosis - 3) ** 2 / 4) / 6
        if scipy.stats.chi2.sf(jarque_bera, 2) < settings.SIGNIFICANCE:
            order = np.argsort(misses)
            shares = counts[order].cumsum() / (n_rows + 1)
            quantiles = tuple(
                np.interp(scipy.stats.norm.cdf(_SCORES), shares, misses[order]).tolist()
            )
    lowest = 0.0 if loss.power and target.min() >= 0 else -math.inf
    return Scatter(power, least * (power < 1), centre, deviation, int(n_rows), quantiles, lowest)


def uncertainty_of(fitter: FormulaFitter, formula: Formula, counts: np.ndarray) -> Uncertainty:
    objective, outputs = fitter.objectives[formula.noise], fitter.outputs(formula)
    nodes, n_cases, is_regression = (
        formula.measured,
        objective.n_cases,
        objective.loss.is_regression,
    )
    degrees = max(n_cases - len(nodes), 1.0)
    factor = _variance_factor(objective, outputs, degrees) if is_regression else 1.0
    # Constants are taken relative to their size, whose square may not fit in a float.
    sizes = np.abs((program := fitter.program(formula)).values[list(nodes)])
    slopes = fitter.runner.derivatives(program, nodes, fitter.columns) * sizes[:, None]
    information = objective.root_information(outputs, formula.deviance)
    lengths = np.sqrt(np.einsum("ij,ij,j->i", slopes, slopes, information * information))
    leeway = settings.ROUNDING_SHARE * math.sqrt(n_cases / max(len(nodes), 1)) * sizes / lengths
    slopes *= np.sqrt(n_cases * objective.weights) / objective.loss.spread(outputs)
    priors = np.diag(math.sqrt(factor) * sizes / np.array(formula.shrinkage))
    triangle = orthogonalise(
        np.vstack([np.hstack([slopes, priors]), np.zeros(len(outputs) + len(nodes))])
    )
    usable = np.ix_(*[np.flatnonzero(triangle.diagonal())] * 2)
    root = np.zeros((len(nodes), len(nodes)))
    root[usable] = math.sqrt(factor) * np.linalg.inv(triangle[usable])
    unexplained = fitter.unexplained(formula)
    has_bars = objective.loss.noise == "sigma" and objective.loss.order == 2
    return Uncertainty(
        nodes, tuple(map(tuple, (root * sizes).tolist())), degrees, tuple(leeway.tolist()),
        unexplained**-0.5 if unexplained < settings.PRECISE or not factor else 0.0,
        _scatter(objective, outputs, counts, len(nodes)) if is_regression else None,
        math.sqrt(max(factor, 1)) if has_bars else 1.0,
    )  # fmt: skip
