"""Several classes. Each has a formula for its odds, and the probabilities are scaled to sum to 1.

One class is fitted at a time, for the likelihood of all, while its rivals' formulas hold still.
"""

import numpy as np
import scipy.special

from deap_gepx.additive import settings
from deap_gepx.additive.formulas import Formula
from deap_gepx.additive.objective import Objective
from deap_gepx.additive.search import Search
from deap_gepx.evaluation.losses import LogLoss


def log_chances(odds: np.ndarray) -> np.ndarray:
    """Return the log probabilities of classes, given a row of log odds for each."""
    return scipy.special.log_softmax(-np.logaddexp(0, -odds), axis=0)


class AmongRivals(LogLoss):
    """The log loss of one class, given the log odds of the others on the same rows.

    Scaling ignores what all formulas share. A little of the plain log loss settles that, and keeps
    each formula near the log odds of its class against the rest.
    """

    def __init__(self, rivals: np.ndarray) -> None:
        super().__init__(settings.DOUBT)
        self._log_rivals = scipy.special.logsumexp(-np.logaddexp(0, -rivals), axis=0)

    def _scaled_odds(self, outputs: np.ndarray) -> np.ndarray:
        return np.minimum(outputs, 0) - np.log1p(np.exp(-np.abs(outputs))) - self._log_rivals

    def __call__(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        plain = super().__call__
        return plain(self._scaled_odds(outputs), targets) + settings.ALONE * plain(outputs, targets)

    def spread(self, outputs: np.ndarray) -> np.ndarray:
        scaled = scipy.special.expit(-outputs) / super().spread(self._scaled_odds(outputs))
        return (scaled * scaled + settings.ALONE / super().spread(outputs) ** 2) ** -0.5

    def slope(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        scaled = super().slope(self._scaled_odds(outputs), targets) * scipy.special.expit(-outputs)
        return scaled + settings.ALONE * super().slope(outputs, targets)


def _odds(searches: list[Search]) -> np.ndarray:
    return np.array([search.fitter.outputs(search.archive.best) for search in searches])


def among_rivals(searches: list[Search], index: int, n_formulas: int | None = None) -> Search:
    """Return one class's search, with its formulas fitted beside the best of the others."""
    (own,), loss = (
        searches[index].task.objectives,
        AmongRivals(np.delete(_odds(searches), index, 0)),
    )
    objective = Objective(loss, own.columns, own.target, own.weights, own.n_cases)
    return searches[index].under([objective], n_formulas)


def joint_errors(searches: list[Search], index: int, formulas: list[Formula]) -> list[float]:
    """Return the log loss of all classes, with each formula in turn for one of them."""
    odds, objectives, errors = _odds(searches), [each.task.objectives[0] for each in searches], []
    weights = np.array([objective.target * objective.weights for objective in objectives])
    for formula in formulas:
        odds[index] = searches[index].fitter.outputs(formula)
        errors.append(-float(np.sum(weights * log_chances(odds))))
    return errors
