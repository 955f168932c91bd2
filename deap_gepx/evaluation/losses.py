"""Losses: how far one output is from its target.

A loss folds itself in kernels for the rubrics, and turns itself into weighted least squares for
whatever fits constants.
"""

import math
from collections.abc import Callable

import numpy as np

from deap_gepx._checks import FLOAT64
from deap_gepx.engine import reducers
from deap_gepx.engine.reducers import Reducer
from deap_gepx.evaluation.signatures import takes_target_first
from deap_gepx.primitives.portable import portable
from deap_gepx.primitives.user.callbacks import call_kernel
from deap_gepx.primitives.user.function import TwoReadings, user_function
from deap_gepx.primitives.user.readings import Reading

# A smaller residual counts as this share of the median one, or its weight would have no bound.
_LEAST_RESIDUAL = 1e-2
# The slope of a loss is taken between these multiples of the residual.
_BELOW, _ABOVE = 0.99, 1.01
# How far from its target towards their mean an output is sent that has no finite loss.
_INWARDS = 1e-3
# The most that one step of logistic regression may move an output, beyond its own size.
_LONGEST_STEP = 4


class Loss:
    """The absolute error, and the base of any loss that is 0 at agreement and grows from there."""

    of_case: Callable[..., float] = staticmethod(reducers.absolute)
    # Whether one pass of least squares minimises it.
    is_quadratic = False
    # Whether outputs are in the target's units, with noise whose scale the data has to tell.
    is_regression = True
    # It grows as this power of a residual, and expects noise that grows as this one of the output.
    order, power = 1.0, 0.0
    # The kind of noise that it stands for, as users read it.
    noise = "constant"
    # The mean loss that noise is known to cause, and that which rounding may.
    known = rounding = 0.0

    def __call__(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return np.asarray(self.of_case(outputs, targets, None))

    def reducer(self) -> Reducer:
        return Reducer(reducers.total, self.of_case)

    def constant(self, mean: float) -> float:
        """Return the output to start from, for targets of this mean."""
        return mean

    def deviance(self, error: float) -> float:
        """Return -2 log likelihood per row, up to a constant, given the mean loss."""
        if error < self.known:
            return 2 / self.order * (math.log(self.known) + error / self.known - 1)
        return 2 / self.order * math.log(error)

    def spread(self, outputs: np.ndarray) -> np.ndarray:
        """Return the size of each row's noise, up to a factor."""
        return np.ones(len(outputs))

    def linearised(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the targets and weights of the least squares that is like it near `outputs`."""
        if self.is_quadratic:
            return targets, weights
        residuals, sizes = outputs - targets, np.abs(outputs - targets)
        least = max(_LEAST_RESIDUAL * np.median(sizes), 1e-12 * np.abs(targets).max(), 1e-150)
        residuals = np.copysign(np.maximum(sizes, least), residuals)
        above, below = (self(targets + share * residuals, targets) for share in (_ABOVE, _BELOW))
        slopes = np.maximum(above - below, 0) / np.square(residuals)
        if not (is_valid := np.isfinite(slopes)).all():
            # An output that the loss does not allow is drawn hard to one that it does.
            slopes[~is_valid] = np.max(slopes, where=is_valid, initial=0)
            targets = np.where(is_valid, targets, targets + _INWARDS * (targets.mean() - targets))
        own = weights * slopes
        return targets, own / own.sum() if own.any() else weights


class SquaredError(Loss):
    of_case = staticmethod(reducers.squared)
    is_quadratic, order = True, 2.0


class LogLoss(Loss):
    """For an output that is the log odds, and a target of 0 or 1.

    `doubt` in the labels keeps fitted constants finite where the classes can be separated.
    """

    of_case = staticmethod(reducers.logistic)
    is_regression = False

    def __init__(self, doubt: float = 0.0) -> None:
        self._doubt = doubt

    def __call__(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        size, wrong = np.abs(outputs), (outputs > 0) != (targets > 0.5)
        return np.log1p(np.exp(-size)) + size * wrong + self._doubt * np.log1p(size * size) / 2

    def constant(self, mean: float) -> float:
        mean = min(max(mean, self._doubt), 1 - self._doubt)
        return float(np.log(mean / (1 - mean)))

    def deviance(self, error: float) -> float:
        return 2 * error

    def spread(self, outputs: np.ndarray) -> np.ndarray:
        return 2 * np.cosh(outputs.clip(-200, 200) / 2)

    def slope(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return how fast the loss falls as each output rises."""
        chance = 0.5 + 0.5 * np.tanh(outputs / 2)
        return targets - chance - self._doubt * outputs / (1 + outputs * outputs)

    def linearised(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        slope, size = self.slope(outputs, targets), np.abs(outputs)
        # A row far on the wrong side has no curvature, and would ask for an endless step.
        curvature = np.maximum(self.spread(outputs) ** -2, np.abs(slope) / (_LONGEST_STEP + size))
        return outputs + slope / curvature, weights * curvature


class ErrorRate(Loss):
    of_case = staticmethod(reducers.miss)
    is_regression = False


class FunctionLoss(Loss):
    """A user's function of one output and its target, compiled as primitives are."""

    def __init__(self, function: Callable[..., float]) -> None:
        self._function = portable(function)
        self._user = user_function(self._function.value, 2)
        self.name = self._user.name
        self._target_first = takes_target_first(self._function.value)

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return FunctionLoss, (self._function,)

    def _address(self) -> int:
        if self._user.refresh() is Reading.EITHER:
            raise TwoReadings(self._user.name)
        if self._user.needs_all_rows:
            raise ValueError(f"the per-case loss {self._user.name} depends on other cases")
        return self._user.kernel(FLOAT64).address

    def __call__(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return call_kernel(self._address(), [outputs, targets][:: -1 if self._target_first else 1])

    def reducer(self) -> Reducer:
        settings = (self._address(), float(self._target_first), 0.0)
        in_python = not self._user.is_compiled
        return Reducer(reducers.total_of_kernel, None, settings, in_python=in_python)


SQUARED_ERROR, ABSOLUTE_ERROR = SquaredError(), Loss()
