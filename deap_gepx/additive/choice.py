"""Tidy what a search has found, and choose one formula."""

import numpy as np

from deap_gepx.additive import settings
from deap_gepx.additive.constraints import stays_in_range
from deap_gepx.additive.formulas import Formula
from deap_gepx.additive.search import Search


def tidy_front(search: Search) -> list[Formula]:
    """Return the trade-off by size. The best formulas are tidied first, in case time runs out."""
    found = search.archive.formulas
    ranked = sorted(found.values(), key=lambda formula: (formula.has_pole, search.cost(formula)))
    found.clear()
    for rank, formula in enumerate(ranked):
        if search.is_new(formula):
            has_time = rank < settings.ALWAYS_TIDIED or not search.budget.reason_to_stop()
            tidies = has_time and not formula.is_tidy
            search.keep(search.fitter.tidied(formula) if tidies else formula)
    by_size = sorted(found.items())
    found.clear()
    for key, formula in by_size:
        if search.is_new(formula):
            found[key] = formula
    return list(found.values())


def choose(search: Search, front: list[Formula]) -> int:
    """Return the row of the smallest sound formula that is not clearly worse than the cheapest."""
    objective, n_cases = search.objective, search.task.n_cases

    def outputs(formula: Formula, columns: np.ndarray = objective.columns) -> np.ndarray:
        return search.fitter.outputs(formula, columns)[None]

    sound = [formula for formula in front if not formula.has_pole]
    if search.unexplained > settings.NOISY:
        sound = [f for f in sound if stays_in_range(outputs(f), outputs(f, search.beyond))]
    best = min(sound, key=search.cost)
    error, losses = best.error, objective.loss(outputs(best)[0], objective.target)
    least = min(settings.NEGLIGIBLE[0] * error, settings.NEGLIGIBLE[1] * objective.baseline)
    of_error, of_baseline, times_error = settings.VAST
    most = max(of_error * error, min(of_baseline * objective.baseline, times_error * error))

    def is_as_good(formula: Formula) -> bool:
        gains = objective.loss(outputs(formula)[0], objective.target) - losses
        standard_error = np.sqrt(np.sum(objective.weights * gains**2) / n_cases)
        # The more symbols a gain took, the more ways there were to find it by chance.
        extra_symbols = max(best.size - formula.size, 0)
        chance = settings.CHANCE * np.sqrt(n_cases * search.price * extra_symbols)
        slack = max(least, min(most, max(settings.STANDARD_ERRORS, chance) * standard_error))
        return formula is best or formula.error <= max(error + slack, objective.floor)

    return front.index(next(filter(is_as_good, sound)))
