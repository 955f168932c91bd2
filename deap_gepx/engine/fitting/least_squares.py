"""The weights of ``linker="linear"``."""

import numpy as np

from deap_gepx._jit.policy import kernel
from deap_gepx.engine.fitting.cholesky import solve_normal


@kernel
def linear_weights(totals: np.ndarray, n_parts: int, epsilon: float) -> np.ndarray:
    """Return each program's intercept and weights, given its failures and `moments`."""
    n = n_parts + 1
    weights, factor = np.empty((len(totals), n)), np.empty((n, n))
    for program in range(len(totals)):
        own, fitted = totals[program], weights[program]
        means, products = own[2 : 2 + n], own[2 + n :].reshape(n, n)
        for j in range(n_parts):
            rounding = own[1] * (16 * epsilon * means[j]) ** 2
            if products[j, j] <= rounding:  # the part is constant
                products[j, j] = 0.0
        solve_normal(products, n_parts, n_parts, n_parts, 0.0, factor, fitted[1:])
        fitted[0] = means[n_parts]
        overflowed = own[0] > 0
        for j in range(n_parts):
            fitted[0] -= fitted[1 + j] * means[j]
            overflowed |= not products[j, j] < np.inf
        # With every part left in, the failure shows in the scores.
        if overflowed or not abs(fitted[0]) < np.inf:
            fitted[:] = 1.0
    return weights
