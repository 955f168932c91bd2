"""What a formula is fitted to: the weighted mean of a loss on some rows."""

import functools
import math

import numpy as np

from deap_gepx.additive import settings
from deap_gepx.additive.terms import orthogonalise
from deap_gepx.engine.fitting.marquardt import Problem
from deap_gepx.evaluation.losses import Loss


class Objective:
    """`n_cases` is how many independent observations the rows are worth."""

    # An error that may be the fault of how the target was worked out, and not of a formula.
    tolerance = 0.0

    def __init__(
        self,
        loss: Loss,
        columns: np.ndarray,
        target: np.ndarray,
        weights: np.ndarray,
        n_cases: float | None = None,
    ) -> None:
        self.loss, self.columns, self.target = loss, columns, target
        self.weights, self.n_cases = weights / weights.sum(), n_cases or len(target)
        mean = np.sum(self.weights * (target - target[0])) + target[0]
        self.constant = float(loss.constant(mean))
        # The error of a constant, and that which is mere rounding.
        self.baseline = self.error(np.full(len(target), self.constant))
        if self.baseline == math.inf:  # under relative noise, no constant has both signs
            self.baseline = self.error(2 * target)
        rounding = self.error(target * (1 + settings.ROUNDING)) if loss.is_regression else 0
        exact = settings.EXACT ** (loss.order / 2) * self.baseline
        self.floor = max(exact, rounding if rounding < math.inf else 0, loss.rounding, 1e-300)

    def error(self, outputs: np.ndarray) -> float:
        error = float((self.weights * self.loss(outputs, self.target)).sum())
        return error if abs(error) < math.inf else math.inf

    def deviance(self, error: float) -> float:
        deviance = self.loss.deviance(error := max(error, self.floor))
        if error >= self.tolerance:
            return deviance
        least = self.loss.deviance(self.tolerance)
        return least + (deviance - least) * settings.METHOD_CASES / self.n_cases

    def problem(self, outputs: np.ndarray) -> Problem:
        """Return the least squares that is like this objective near `outputs`."""
        target, weights = self.loss.linearised(outputs, self.target, self.weights)
        return Problem(self.columns, target[None], np.sqrt(weights))

    def deviance_of(self, outputs: np.ndarray) -> float:
        """Return the deviance, with a few rows set apart as outliers if that is shorter.

        Naming an outlier is cheaper than a term that reaches for it, so no such term pays.
        """
        losses = self.weights * self.loss(outputs, self.target)
        n_rows, error = len(losses), float(losses.sum())
        if not abs(error) < math.inf:
            return math.inf
        plain, counts = self.deviance(error), self._outlier_counts
        if not counts or error <= self.floor:
            return plain
        largest = np.sort(np.partition(losses, -counts[-1])[-counts[-1] :])[::-1].cumsum()
        for count in counts:
            share, apart = count / n_rows, float(largest[count - 1])
            rest = max(error - apart, settings.LEAST_INLIER_SHARE**self.loss.order * error) / (
                1 - share
            )
            mixed = (1 - share) * (self.deviance(rest) - 2 * math.log(1 - share))
            mixed += share * (self.deviance(apart / share) - 2 * math.log(share))
            plain = min(plain, mixed + 2 * settings.OUTLIERS_NATS / self.n_cases)
        return plain

    def deviance_refitted(self, outputs: np.ndarray, slopes: np.ndarray) -> float:
        """Like `deviance_of`, as if the constants with these derivatives had ignored the outliers.

        Outliers pull a least-squares fit off the other rows, and a term that reaches for them
        would be credited with putting it back.
        """
        deviance = self.deviance_of(outputs)
        if self.loss.order != 2 or not deviance < self.deviance(self.error(outputs)):
            return deviance
        problem, is_apart = self.problem(outputs), np.zeros(len(outputs), bool)
        left = misses = problem.targets[0] - outputs
        # One outlier can hide the next, so they are peeled off in turn.
        for _ in range(self._outlier_counts[-1]):
            losses = np.square(left * problem.root_weights * ~is_apart)
            if not losses.max() > settings.GROSS_SHARE * losses.sum():
                break
            is_apart[losses.argmax()] = True
            vectors = np.vstack([slopes, misses]) * (problem.root_weights * ~is_apart)
            orthogonalise(vectors)
            left = np.where(is_apart, misses, vectors[-1] / problem.root_weights)
            deviance = min(deviance, self.deviance_of(problem.targets[0] - left))
        return deviance

    @functools.cached_property
    def _outlier_counts(self) -> list[int]:
        most = int(settings.OUTLIER_SHARE * len(self.target)) * self.loss.is_regression
        if self.loss.order == 2:
            few, share = settings.SQUARED_OUTLIERS
            most = min(most, int(few + share * len(self.target)))
        return sorted({round(most**power) for power in np.linspace(0, 1, 8)}) if most else []

    def misfit(self, deviance: float) -> float:
        """Return minus the log likelihood, in a form that compares across noise models."""
        misfit = self.n_cases * (deviance / 2 + self._mean_log_spread)
        if self.loss.noise != "relative":
            return misfit
        # Wide scatter is more likely misfit than noise, and other weights would then cost accuracy.
        per_case = settings.WIDE_SCATTER * math.exp(min(deviance, 0))
        return misfit + settings.RELATIVE_NATS + self.n_cases * min(per_case, settings.MOST_WIDE)

    @functools.cached_property
    def _mean_log_spread(self) -> float:
        return float(np.log(self.loss.spread(self.target)).mean()) * self.loss.is_regression

    def unexplained(self, deviance: float) -> float:
        """Return the share of a constant's error that is left, as if the loss were squared."""
        if not self.loss.is_regression:
            return deviance / self.deviance(self.baseline)
        return math.exp(min(deviance - self.deviance(self.baseline), 0))

    def root_information(self, outputs: np.ndarray, deviance: float) -> np.ndarray:
        """Return one over the standard error with which each row measures its output."""
        least = self.loss.deviance(self.loss.known) if self.loss.known else -math.inf
        scale = math.exp(max(deviance, least) / 2) if self.loss.is_regression else 1.0
        return np.sqrt(self.n_cases * self.weights) / (scale * self.loss.spread(outputs))
