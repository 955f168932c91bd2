"""Weights that share one normal prior, whose width the data sets (MacKay's evidence procedure).

Where there are many weak terms, each then costs little, and their weights are drawn towards 0.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from deap_gepx.additive import settings
from deap_gepx.additive.objective import Objective
from deap_gepx.algorithms.budget import Budget


class Ridge(NamedTuple):
    weights: np.ndarray
    # For each weight that is shrunk: the width of its prior, and its square over its variance.
    scales: np.ndarray
    strengths: np.ndarray
    # What the width of the prior costs to state.
    nats: float
    work: float


def ridge(
    objective: Objective, terms: np.ndarray, start: np.ndarray, n_shrunk: int, outputs: np.ndarray
) -> Ridge:
    """Fit the terms' weights, which are `start` in `outputs`. One past `n_shrunk` is constant."""
    shares, has_intercept = objective.weights, len(terms) > n_shrunk
    rest = outputs - np.einsum("i,ij", start, terms)
    means = np.einsum("ij,j", terms, shares) * has_intercept * (np.arange(len(terms)) < n_shrunk)
    spreads = np.sqrt(np.einsum("ij,j", np.square(terms - means[:, None]), shares)) + 1e-300
    standard = (terms - means[:, None]) / spreads[:, None]
    weights = start * spreads
    weights[n_shrunk:] += np.sum(start * means) * terms[-1, 0]
    width = np.sqrt(np.mean(np.square(weights[:n_shrunk]))) + 1e-150
    # The width has a prior of its own for log odds, which have a natural scale.
    n_prior, usual = (0.0, 0.0) if objective.loss.is_regression else settings.ODDS_PRIOR
    if n_prior and width > settings.WIDEST_START:
        weights, width = weights * settings.WIDEST_START / width, settings.WIDEST_START
    n_used, precisions, passes = 0.0, np.zeros(len(terms)), 0
    for passes in range(1, settings.RIDGE_PASSES + 1):
        outputs = rest + np.einsum("i,ij", weights, standard)
        problem, error = objective.problem(outputs), objective.error(outputs)
        deviance = objective.deviance(error / max(1 - n_used / objective.n_cases, 0.1))
        rows = np.square(problem.root_weights) * objective.n_cases
        if objective.loss.is_regression:
            rows *= np.square(objective.root_information(outputs, deviance)).sum() / rows.sum()
        weighted, precisions[:n_shrunk] = standard * rows, width**-2
        matrix = weighted @ standard.T + np.diag(precisions + 1e-12 * rows.sum() + 1e-300)
        if not np.isfinite(matrix).all():
            break
        covariance = np.linalg.inv(matrix)
        before, pulls = weights, np.einsum("ij,j", weighted, problem.targets[0] - rest)
        weights = np.einsum("ij,j", covariance, pulls)
        n_used = max(n_shrunk - np.sum(precisions * covariance.diagonal()), 1e-3)
        squares = np.sum(np.square(weights[:n_shrunk])) + n_prior * usual**2
        width = np.sqrt(squares / (n_used + n_prior)) + 1e-150
        if passes > 1 and np.abs(weights - before).max() < settings.RIDGE_TOLERANCE * width:
            break
    strengths = np.square(weights) / (covariance.diagonal() if passes > 1 else 1)
    weights = weights / spreads
    weights[n_shrunk:] -= np.sum(weights * means) * terms[-1, 0]
    products = (len(terms) + settings.REGRESS_EXTRA_TERMS) ** 2 * len(outputs)
    work = passes * (
        settings.RIDGE_WORK + len(outputs) / settings.RIDGE_ROWS + products / settings.PRODUCTS
    )
    nats = n_prior * (np.log(width / usual) + ((usual / width) ** 2 - 1) / 2) if n_prior else 0.0
    nats += settings.SHRINKAGE_NATS
    return Ridge(weights, width / spreads[:n_shrunk], strengths[:n_shrunk], nats, work)


def distinctness(columns: np.ndarray) -> float:
    """Return how many independent inputs these are worth, as a share of their number."""
    few = columns[: settings.PATH_INPUTS, : settings.PROBES]
    if len(few := few[np.ptp(few, axis=1) > 0]) < 2:
        return 1.0
    # Chance alone gives each pair a squared correlation of one over the rows.
    shared = np.nan_to_num(np.corrcoef(few) ** 2).sum() / len(few) - (len(few) - 1) / few.shape[1]
    return 1 / max(float(shared), 1)


def strongest_inputs(objective: Objective, count: int) -> np.ndarray:
    """Return the inputs that vary most closely with the target."""
    weights = objective.weights
    both = objective.columns, objective.target
    x, y = ((v - np.sum(v * weights, -1, keepdims=True)) * weights**0.5 for v in both)
    strengths = np.nan_to_num(np.abs(np.sum(x * y, axis=1)) / np.sqrt(np.sum(x * x, axis=1)))
    order = np.argsort(-strengths, kind="stable")
    return order[np.ptp(objective.columns[order], axis=1) > 0][:count]


def linear_path(objective: Objective, budget: Budget) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield inputs and their weights, intercept last, as the weakest input is dropped in turn."""
    inputs, n_rows = strongest_inputs(objective, settings.PATH_INPUTS), len(objective.target)
    scale = np.sqrt(objective.baseline) if objective.loss.is_quadratic else 1.0
    signs = np.resize([1.0, -1.0], len(inputs))
    weights = signs * scale / len(inputs) / objective.columns[inputs].std(axis=1)
    weights = np.append(
        weights, objective.constant - weights @ objective.columns[inputs].mean(axis=1)
    )
    while len(inputs):
        terms = np.vstack([objective.columns[inputs], np.ones(n_rows)])
        fit = ridge(objective, terms, weights, len(inputs), np.einsum("i,ij", weights, terms))
        budget.work += fit.work
        yield inputs, fit.weights
        weak = np.argsort(fit.strengths)[: max(1, (len(inputs) - settings.PATH_SINGLY) // 3)]
        weights = np.delete(fit.weights, weak)
        weights[-1] += fit.weights[weak] @ terms[weak].mean(axis=1)
        inputs = np.delete(inputs, weak)
