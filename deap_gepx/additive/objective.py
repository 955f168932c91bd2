"""What an additive model is fitted to: the weighted mean of a loss on some rows."""

import numpy as np

from deap_gepx.additive import settings
from deap_gepx.engine.fitting.marquardt import Problem
from deap_gepx.evaluation.losses import Loss


class Objective:
    def __init__(
        self, loss: Loss, columns: np.ndarray, target: np.ndarray, weights: np.ndarray
    ) -> None:
        self.loss, self.columns, self.target = loss, columns, target
        self.weights = weights / weights.sum()
        mean = np.sum(self.weights * (target - target[0])) + target[0]
        self.constant = float(loss.constant(mean))
        # The error of a constant, and that which is mere rounding.
        self.baseline = self.error(np.full(len(target), self.constant))
        rounding = self.error(target * (1 + settings.ROUNDING)) * loss.is_regression
        self.floor = max(settings.EXACT * self.baseline, rounding, 1e-300)

    def error(self, outputs: np.ndarray) -> float:
        error = float(np.sum(self.weights * self.loss(outputs, self.target)))
        return error if error == error else np.inf

    def deviance(self, error: float) -> float:
        return self.loss.deviance(max(error, self.floor))

    def problem(self, outputs: np.ndarray) -> Problem:
        """Return the least squares that is like this objective near `outputs`."""
        target, weights = self.loss.linearised(outputs, self.target, self.weights)
        return Problem(self.columns, target[None], np.sqrt(weights))
