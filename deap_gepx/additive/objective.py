"""What an additive model is fitted to. Any loss is met by weighted least squares."""

from collections.abc import Callable

import numpy as np

from deap_gepx.engine.fitting.marquardt import Problem

# Squared errors below this share of the variance are rounding.
EXACT = 1e-22


class Objective:
    """The weighted mean of the squared error."""

    is_quadratic = True

    def __init__(self, columns: np.ndarray, target: np.ndarray, weights: np.ndarray) -> None:
        self.columns, self.target, self.weights = columns, target, weights / weights.sum()
        mean = np.sum(self.weights * (target - target[0])) + target[0]
        self.baseline = self.error(np.full(len(target), self.start(mean)))
        # A large offset leaves fewer digits for the variation.
        self.floor = max(
            EXACT * self.baseline, self.error(target * (1 + 2e-15)) * self.is_regression, 1e-300
        )

    is_regression = True

    def start(self, mean: float) -> float:
        """Return the constant to predict for a target of this mean."""
        return mean

    def losses(self, outputs: np.ndarray) -> np.ndarray:
        return np.square(outputs - self.target)

    def error(self, outputs: np.ndarray) -> float:
        error = float(np.sum(self.weights * self.losses(outputs)))
        return error if error == error else np.inf

    def deviance(self, error: float) -> float:
        """Return -2 log likelihood per row, up to a constant."""
        return float(np.log(max(error, self.floor)))

    def linearised(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the target and weights of the least squares that is like it near `outputs`."""
        return self.target, self.weights

    def problem(self, outputs: np.ndarray) -> Problem:
        target, weights = self.linearised(outputs)
        return Problem(self.columns, target[None], np.sqrt(weights))


class LossObjective(Objective):
    """The weighted mean of a loss of the output and the target that is 0 where they agree."""

    is_quadratic = False

    def __init__(
        self,
        columns: np.ndarray,
        target: np.ndarray,
        weights: np.ndarray,
        loss: Callable[..., np.ndarray],
    ) -> None:
        self._loss = loss
        super().__init__(columns, target, weights)

    def losses(self, outputs: np.ndarray) -> np.ndarray:
        return self._loss(outputs, self.target)

    def deviance(self, error: float) -> float:
        return 2 * super().deviance(error)

    def linearised(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Weigh each row by the loss's slope over its residual, as in reweighted least squares."""
        residuals = outputs - self.target
        smallest = max(
            1e-2 * np.median(np.abs(residuals)), 1e-12 * np.abs(self.target).max(), 1e-150
        )
        residuals = np.copysign(np.maximum(np.abs(residuals), smallest), residuals)
        rise = self.losses(self.target + 1.01 * residuals) - self.losses(
            self.target + 0.99 * residuals
        )
        weights = self.weights * np.nan_to_num(np.maximum(rise, 0) / np.square(residuals), posinf=0)
        return self.target, weights / weights.sum() if weights.any() else self.weights


class LogisticObjective(Objective):
    """The log loss of an output that is the log odds, for a target of 0 or 1."""

    is_quadratic = is_regression = False
    # Not quite certain labels keep the weights finite when the classes can be separated.
    _DOUBT = 1e-4

    def start(self, mean: float) -> float:
        mean = min(max(mean, self._DOUBT), 1 - self._DOUBT)
        return float(np.log(mean / (1 - mean)))

    def losses(self, outputs: np.ndarray) -> np.ndarray:
        size = np.abs(outputs)
        wrong = (outputs > 0) != (self.target > 0.5)
        return np.log1p(np.exp(-size)) + size * wrong + self._DOUBT * np.log1p(size)

    def deviance(self, error: float) -> float:
        return 2 * error

    def linearised(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chance = 0.5 + 0.5 * np.tanh(outputs / 2)
        slope = self.target - chance - self._DOUBT * np.sign(outputs) / (1 + np.abs(outputs))
        # A row far on the wrong side has no curvature, and would ask for an endless step.
        curvature = np.maximum(chance * (1 - chance), np.abs(slope) / (4 + np.abs(outputs)))
        return outputs + slope / curvature, self.weights * curvature
