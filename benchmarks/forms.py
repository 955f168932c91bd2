"""What the benchmarks of the estimators share: judging a formula's form, and running many fits."""

import argparse
import concurrent.futures
from pathlib import Path

import numpy as np
import scipy.optimize
import sympy


def options_of(description, parts, seeds):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=parts)
    parser.add_argument("--seeds", nargs="+", type=int, default=seeds)
    parser.add_argument("--jobs", type=int, default=1, help="processes; use 1 to take times")
    parser.add_argument("--show", action="store_true", help="print every fit")
    return parser.parse_args()


def run_all(function, jobs, n_processes):
    with concurrent.futures.ProcessPoolExecutor(n_processes) as pool:
        yield from pool.map(function, *zip(*jobs))


def function_of(expression, n_inputs, parameters=()):
    function = sympy.lambdify([*sympy.symbols(f"x:{n_inputs}"), *parameters], expression)

    def on_rows(X, *values):
        with np.errstate(all="ignore"):
            return function(*X.T, *values) + np.zeros(len(X))

    return on_rows


def with_parameters(expression, kind=sympy.Float):
    """Return it with a symbol for each number of a kind, the symbols, and the numbers."""
    symbols, values = [], []

    def visit(part):
        if isinstance(part, kind) and part != -1:
            symbols.append(sympy.Dummy())
            values.append(float(part))
            return symbols[-1]
        if part.is_Pow and part.exp.is_Rational:
            return visit(part.base) ** part.exp
        return part.func(*map(visit, part.args)) if part.args else part

    return visit(expression), symbols, values


def refitted(expression, X, y, scale, kind=sympy.Float):
    """Return the function of an expression whose constants are fitted to some rows."""
    general, symbols, start = with_parameters(expression, kind)
    function, start = function_of(general, X.shape[1], symbols), np.array(start)

    def residuals(factors):
        return np.nan_to_num((function(X, *(start * factors)) - y) / scale, nan=1e9).clip(-1e9, 1e9)

    if len(start):
        tight = {"ftol": 1e-15, "xtol": 1e-15, "gtol": 1e-15, "max_nfev": 200 * len(start)}
        start = start * scipy.optimize.least_squares(residuals, np.ones(len(start)), **tight).x
    return lambda rows: function(rows, *start)


def has_form(found, law, X, relative):
    """Tell whether fitting its constants to the clean law gives the law, in few operations."""
    if sympy.count_ops(found) > 1.5 * sympy.count_ops(law) + 1:
        return False
    y = function_of(law, X.shape[1])(X)
    X, y = X[np.isfinite(y)], y[np.isfinite(y)]
    scale = np.abs(y) if relative else np.sqrt(np.mean(y**2))
    return bool(np.max(np.abs(refitted(found, X, y, scale)(X) - y) / scale) < 1e-6)
