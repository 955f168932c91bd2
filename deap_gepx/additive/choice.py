"""Tidy what a search has found, and choose one formula."""

import time

import numpy as np

from deap_gepx.additive.formulas import Formula
from deap_gepx.additive.search import NOISY, Search


def tidy_front(search: Search, deadline: float) -> list[Formula]:
    """Return the trade-off by size. The best formulas are tidied first, in case time runs out."""
    found = search.findings.formulas
    ranked = sorted(found.values(), key=lambda formula: (formula.has_pole, search.cost(formula)))
    found.clear()
    for rank, formula in enumerate(ranked):
        if search.is_new(formula):
            tidies = not formula.is_tidy and (rank < 2 or time.perf_counter() < deadline)
            search.keep(search.workshop.tidied(formula) if tidies else formula)
    by_size = sorted(found.items())
    found.clear()
    for key, formula in by_size:
        if search.is_new(formula):
            found[key] = formula
    return list(found.values())


def choose(search: Search, front: list[Formula]) -> int:
    """Return the row of the smallest sound formula that is not clearly worse than the cheapest."""
    objective, workshop = search.objective, search.workshop
    sound = [formula for formula in front if not formula.has_pole]
    if search.unexplained > NOISY:
        sound = [formula for formula in sound if workshop.is_tame(formula, search.beyond)]
    best = min(sound, key=search.cost)
    # Where the fit is all but perfect, a few percent of what is left is not worth a symbol.
    least = min(0.1 * best.error, 1e-4 * objective.baseline)
    # A gain that comes from a handful of rows is not to be counted on, unless it is vast.
    most = max(0.3 * best.error, min(0.1 * objective.baseline, 20 * best.error))
    losses = objective.losses(workshop.outputs(best))

    def is_as_good(formula: Formula) -> bool:
        gains = objective.losses(workshop.outputs(formula)) - losses
        standard_error = np.sqrt(np.sum(objective.weights * gains**2) / search.task.n_cases)
        # The more symbols a gain took, the more ways there were to find it by chance.
        chance = 0.35 * np.sqrt(
            search.task.n_cases * search.price * max(best.size - formula.size, 0)
        )
        slack = max(least, min(most, max(1.75, chance) * standard_error))
        return formula is best or formula.error <= max(best.error + slack, objective.floor)

    return front.index(next(filter(is_as_good, sound)))
