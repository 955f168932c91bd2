"""Least squares from accumulated products, for linear weights and for tuning."""

import numpy as np

from deap_gepx.primitives.jit import helper, kernel

# A column is left out if the others explain all but this share of its variance.
_DEPENDENT = 1e-13


@helper
def solve_normal(
    products: np.ndarray, n: int, damping: float, factor: np.ndarray, solution: np.ndarray
) -> float:
    """Solve for `n` columns by Cholesky's method, and return the sum of squares that they explain.

    `products` is a lower triangle whose row `n` is the target's. A column that adds nothing to the
    earlier ones gets 0. `damping` inflates the diagonal, as Marquardt's method does.
    """
    explained = 0.0
    for j in range(n):
        pivot = products[j, j] * (1.0 + damping)
        for k in range(j):
            pivot -= factor[j, k] * factor[j, k]
        inverse = 1.0 / np.sqrt(pivot) if _DEPENDENT * products[j, j] < pivot < np.inf else 0.0
        factor[j, j] = inverse
        for i in range(j + 1, n + 1):
            rest = products[i, j]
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


@kernel
def linear_weights(totals: np.ndarray, n_parts: int, epsilon: float) -> np.ndarray:
    """Return each program's intercept and weights, given its failures and `moments`."""
    n = n_parts + 1
    weights, factor = np.empty((len(totals), n)), np.empty((n, n))
    for program in range(len(totals)):
        own, fitted = totals[program], weights[program]
        means, products = own[2 : 2 + n], own[2 + n :].reshape(n, n)
        for j in range(n_parts):
            if (
                products[j, j] <= own[1] * (16 * epsilon * means[j]) ** 2
            ):  # constant but for rounding
                products[j, j] = 0.0
        solve_normal(products, n_parts, 0.0, factor, fitted[1:])
        fitted[0] = means[n_parts]
        overflowed = own[0] > 0
        for j in range(n_parts):
            fitted[0] -= fitted[1 + j] * means[j]
            overflowed |= not products[j, j] < np.inf
        # With every part left in, the failure shows in the scores.
        if overflowed or not abs(fitted[0]) < np.inf:
            fitted[:] = 1.0
    return weights
