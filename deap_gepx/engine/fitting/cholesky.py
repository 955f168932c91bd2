"""Solve the normal equations of least squares."""

import numpy as np

from deap_gepx._jit.policy import helper

# A column is left out if the others explain all but this share of its variance.
_DEPENDENT = 1e-13


@helper
def solve_normal(
    products: np.ndarray, target: int, n: int, n_undamped: int, damping: float,
    factor: np.ndarray, solution: np.ndarray,
) -> float:  # fmt: skip
    """Solve for `n` columns by Cholesky's method, and return the sum of squares that they explain.

    `products` is a lower triangle with a row for the `target`. A column that adds nothing to the
    earlier ones gets 0. Past the first `n_undamped`, a column is damped as in Marquardt's method,
    in proportion to what those leave of it.
    """
    explained = 0.0
    for j in range(n):
        pivot = products[j, j]
        for k in range(j + 1):
            pivot *= 1.0 + damping if k == n_undamped else 1.0
            pivot -= factor[j, k] * factor[j, k] if k < j else 0.0
        inverse = 1.0 / np.sqrt(pivot) if _DEPENDENT * products[j, j] < pivot < np.inf else 0.0
        factor[j, j] = inverse
        for i in range(j + 1, n + 1):
            rest = products[i if i < n else target, j]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            factor[i, j] = rest * inverse if inverse else 0.0
        explained += factor[n, j] * factor[n, j]
    for j in range(n - 1, -1, -1):
        rest = factor[n, j]
        for i in range(j + 1, n):
            rest -= factor[i, j] * solution[i]
        solution[j] = rest * factor[j, j]
    return explained
