"""Tune an individual's constants against any function of it, by SciPy's optimisers."""

import contextlib
import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from deap import gp

from deap_gepx._checks import WORST, is_number, one_of, whole_number
from deap_gepx.evaluation.evaluator import evaluator_in
from deap_gepx.genomes.adfs import is_forest
from deap_gepx.genomes.genome import Individual, drop_fitness, layout_of, set_weights
from deap_gepx.genomes.trees import is_tree, with_value

METHODS = ("Nelder-Mead", "Powell", "COBYLA", "BFGS")
# The first steps are this share of each constant, or at least this. Smaller ones would not leave
# the plateaus that simulators have.
_STEP, _LEAST_STEP = 0.5, 0.1


class _Spent(Exception):
    pass


def _ephemerals(individual: Individual) -> list[tuple[gp.PrimitiveTree, int]]:
    """Return where trees have drawn constants that are floats."""
    trees = individual if is_forest(individual) else [individual]
    return [
        (tree, at)
        for tree in trees
        for at, node in enumerate(tree)
        if isinstance(type(node), gp.MetaEphemeral) and isinstance(node.value, float)
    ]


def _read(individual: Individual) -> np.ndarray:
    if hasattr(type(individual), "parameters") or hasattr(individual, "parameters"):
        return np.array(individual.parameters, float)
    if is_tree(individual) or is_forest(individual):
        return np.array([tree[at].value for tree, at in _ephemerals(individual)], float)
    raise TypeError(
        f"mutTune cannot find the constants of a {type(individual).__name__}: give it a "
        "`parameters` attribute to read and assign"
    )


def _write(individual: Individual, values: np.ndarray) -> None:
    if hasattr(individual, "parameters"):
        individual.parameters = values.copy()
        return
    for (tree, at), value in zip(_ephemerals(individual), values.tolist()):
        tree[at] = with_value(tree[at], value)


def _cost(result: Any, individual: Individual, maximize: bool | None) -> float:
    """Return what is to be made least."""
    first = result if is_number(result) else next(iter(np.ravel(result)), None)
    if not is_number(first):
        raise TypeError(f"the objective must return a number or a fitness tuple, not {result!r}")
    if maximize is None:
        maximize = getattr(getattr(individual, "fitness", None), "weights", (-1,))[0] > 0
        if maximize and is_number(result):
            raise ValueError(
                "the fitness is maximised, and the objective returns a plain number: pass "
                "maximize=True or False, or return a tuple as toolbox.evaluate does"
            )
    return (-1.0 if maximize else 1.0) * float(first) if math.isfinite(first) else WORST  # type: ignore[arg-type]


def tune_against(
    individual: Individual,
    objective: Callable[[Individual], Any],
    maximize: bool | None,
    method: str,
    max_evals: int,
) -> None:
    from scipy.optimize import minimize

    one_of("method", method, METHODS)
    if maximize is None and (evaluator := evaluator_in(objective)):
        maximize = evaluator.weights[0] > 0
    start, tried = _read(individual), dict[tuple[float, ...], float]()
    whole_number("max_evals", max_evals, 1, 2**62)
    if not len(start):
        return
    steps = np.maximum(_STEP * np.abs(start), _LEAST_STEP)

    def cost(moves: np.ndarray) -> float:
        values = start + steps * moves
        if not np.isfinite(values).all():
            return WORST
        if (key := tuple(values.tolist())) not in tried:
            if len(tried) == max_evals:
                raise _Spent
            _write(trial := copy.deepcopy(individual), values)
            drop_fitness(trial)
            with np.errstate(**settings):
                tried[key] = _cost(objective(trial), individual, maximize)
            weights[key] = trial.weights if layout_of(trial) else None
        return tried[key]

    # The linear weights that the objective fitted for each trial.
    weights: dict[tuple[float, ...], Any] = {}
    origin, settings = np.zeros(len(start)), np.geterr()
    options: dict[str, Any] = {"maxiter": 10 * max_evals + len(start) + 2}
    if method == "Nelder-Mead":
        simplex = np.vstack([origin, np.eye(len(start))])
        options |= {"initial_simplex": simplex, "adaptive": len(start) > 2}
    cost(origin)
    with contextlib.suppress(_Spent), np.errstate(all="ignore"):
        minimize(cost, origin, method=method, tol=1e-12, options=options)
    if (best := min(tried, key=tried.__getitem__)) != tuple(start.tolist()):
        _write(individual, np.array(best))
    if weights[best] is not None:
        set_weights(individual, weights[best])
