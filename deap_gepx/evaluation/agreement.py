"""Compare two sets of scores of the same individuals."""

import numpy as np

from deap_gepx._checks import has_failed_weighted

# The relative difference that another order of summation can make.
SCORE_ROUNDING = 1e-9


def agree(old: np.ndarray, new: np.ndarray, tolerance: float = SCORE_ROUNDING) -> np.ndarray:
    """Tell for each row whether its scores are the same but for rounding."""
    sizes = np.where(has_failed_weighted(old), 0.0, np.abs(old))
    # The error of an exact fit is all rounding, so it is measured against the others' errors.
    floor = 1e-6 * tolerance * np.median(sizes, axis=0)
    return np.isclose(new, old, rtol=tolerance, atol=floor, equal_nan=True).all(axis=1)


def is_distinctive(scores: np.ndarray, n_cases: int) -> np.ndarray:
    """Tell which scores other data would not give by chance, as it may give 0 or a count."""
    totals = np.where(has_failed_weighted(scores), 0.0, scores) * n_cases
    return np.abs(totals - np.round(totals)) > 1e-12


def rise_together(a: np.ndarray, b: np.ndarray) -> bool:
    """Tell whether Kendall's tau is high, and beyond what unrelated numbers would give."""
    n = len(a)
    if n < 2:
        return False
    tau = (np.sign(a[:, None] - a) * np.sign(b[:, None] - b)).sum() / (n * (n - 1))
    standard_error = np.sqrt(2 * (2 * n + 5) / (9 * n * (n - 1)))
    return bool(tau > max(0.6, 2.4 * standard_error))
