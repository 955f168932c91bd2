"""Finish what a search has found. The formula with the shortest description is the chosen one."""

import copy

import numpy as np
import scipy.spatial
import scipy.stats

from deap_gepx.additive import settings
from deap_gepx.additive.formulas import Formula
from deap_gepx.additive.objective import Objective
from deap_gepx.additive.search import Search


def tidy(search: Search) -> None:
    """Tidy the best few formulas, and then finish whichever is best until that stays the best."""
    formulas, finished = search.archive.formulas, list[Formula]()
    for rank, formula in enumerate(sorted(formulas.values(), key=lambda each: each.length)):
        is_close = formula.length < search.archive.best.length + settings.CLOSE_NATS
        has_time = not rank or (rank < settings.TIDIED_LAST and not search.budget.reason_to_stop())
        if is_close and has_time and not formula.is_tidy:
            search.keep(search.tidier.tidied(formula))
    while (best := search.archive.best) not in finished and not best.is_start:
        finished += [best, found := search.tidier.finished(best)]
        if found.size == best.size:  # at its optimum, it may be a little longer
            formulas[best.size] = found
        search.keep(found)


def _share_by_weights(objective: Objective, misses: np.ndarray, counts: np.ndarray) -> float:
    """Weights that do not say which rows are more precise leave only Kish's effective size."""
    weights, squares = objective.weights / counts, np.square(misses)
    precisions = weights / np.exp(np.average(np.log(weights), weights=counts))
    if np.sum(counts * squares * precisions) <= np.sum(counts * squares):
        return 1.0
    return 1 / (np.sum(counts * weights * weights) * counts.sum())


def _share_by_neighbours(columns: np.ndarray, misses: np.ndarray) -> float:
    """Neighbours that miss alike are partly one observation, as in a series with a memory."""
    if not len(columns) or len(misses) <= settings.LEAST_CASES:
        return 1.0
    points = (columns.T - columns.mean(axis=1)) / (columns.std(axis=1) + 1e-300)
    # Ranks, or the few rows at the ends of a series would decide.
    own, misses = np.arange(min(len(points), settings.NEIGHBOURS)), scipy.stats.rankdata(misses)
    misses -= misses.mean()
    nearest = scipy.spatial.KDTree(points).query(points[own], 2)[1]
    others = np.where(nearest[:, 0] == own, nearest[:, 1], nearest[:, 0])
    unlike = np.sum(np.square(misses[own] - misses[others]))
    likeness = 1 - unlike / (np.sum(misses[own] ** 2 + misses[others] ** 2) + 1e-300)
    likeness = max(likeness - settings.CHANCE_LIKENESS * (1 - likeness**2) / len(own) ** 0.5, 0)
    share = (1 - likeness) / (1 + likeness)
    return 1.0 if share > settings.ENOUGH_INDEPENDENT else share


def finished(search: Search, counts: np.ndarray) -> Search:
    """Measure every formula again if the best one's residuals show less evidence than rows."""
    best, fitter = search.archive.best, search.fitter
    objective, outputs = fitter.objectives[best.noise], fitter.outputs(best)
    if best.error <= objective.floor or not objective.loss.is_regression:
        return search
    misses = (objective.target - outputs) / objective.loss.spread(outputs)
    codes = fitter.program(best).nodes[:, 0] - fitter.table.n_functions
    used = fitter.columns[np.intersect1d(codes, range(len(fitter.columns)))]
    independent = _share_by_neighbours(used, misses)
    share = max(independent, min(settings.LEAST_CASES / len(misses), 1))
    share *= _share_by_weights(objective, misses, counts)
    if share > 1 - settings.TOLERANCE:
        return search
    objectives = list(map(copy.copy, search.task.objectives))
    if independent < 1 and fitter.unexplained(best) < settings.METHOD_ERROR:
        del objectives[1:]  # what is left is no noise of either kind
    for own in objectives:
        own.n_cases *= share
        # What neighbours share may be an error of method, such as that of a finite difference.
        method_error = settings.METHOD_ERROR ** (own.loss.order / 2) * own.baseline
        own.tolerance = method_error * (independent < 1)
    tidy(search := search.under(objectives))
    return search


def candidates(search: Search) -> list[Formula]:
    """Return by size the best, the user's own, and each that fits better than all smaller ones."""
    archive, misfit, kept = search.archive, search.fitter.misfit, list[Formula]()
    gain, best = settings.FORMULA_GAIN * search.task.objectives[0].n_cases, archive.best
    for formula in sorted([*archive.starts, *archive.formulas.values()], key=lambda f: f.size):
        is_better = all(misfit(formula) < misfit(smaller) - gain for smaller in kept)
        if is_better or formula is best or formula.is_start:
            kept.append(formula)
    return kept
