"""The experiments of Banzhaf and Lasarczyk (2004): python machine_results.py ann_thyroid.tsv.gz.

Every run scores at most 250,500 machines. Its answer is the member of the last generation that does
best on the training data, and is then scored on fresh draws and held-out rows.
"""

import argparse
import dataclasses
import random
import time

import numpy as np
from deap import base, creator, tools

import deap_gepx as gx

PAPER_FUNCTIONS = ("add", "sub", "mul", "pdiv", "ppow", "and_", "or_", "not_")
creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
creator.create("Machine", gx.RegisterMachine, fitness=creator.FitnessMin)


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The defaults are the paper's settings. Its mutation rates are unknown, so these are ours."""

    functions: tuple[str, ...] = PAPER_FUNCTIONS
    order: str = "random"
    length: int = 100
    max_length: int = 200
    n_read_only: int = 11
    n_connectors: int = 30
    cycles: int = 5
    parents: int = 100
    generations: int = 500
    crossover: float = 0.3
    mutate: float = 0.5
    constants: float = 0.5
    resize: float = 0.0
    sigma: float = 0.1
    loss: str = "error_rate"
    rows: int = 200


def evolve(recipe, n_inputs, sample, training):
    """Run (parents, 500) selection. `sample()` gives the Evaluator of each generation."""
    pset, toolbox = gx.PrimitiveSet(n_inputs, recipe.functions), base.Toolbox()
    limits = {"min_length": 4, "max_length": recipe.max_length}
    toolbox.register("evaluate", training)
    toolbox.register("map", lambda _, machines: gx.map(sample(), machines))
    toolbox.register("select", lambda pool, k: random.choices(tools.selBest(pool, recipe.parents), k=k))
    toolbox.register("mate", gx.cxMultiset, **limits)
    toolbox.register("mutate", gx.mutEffective)
    toolbox.register("constants", gx.mutConstants, indpb=0.3, sigma=recipe.sigma)
    toolbox.register("resize", gx.mutInsertDelete, **limits)
    names = ("order", "length", "n_read_only", "n_connectors", "cycles")
    options = {name: getattr(recipe, name) for name in names}
    population = [creator.Machine.random(pset, input_mode="read_only", **options) for _ in range(500)]
    mutations = {name: getattr(recipe, name) for name in ("mutate", "constants", "resize")}
    # A new sample makes old scores stale, so everyone has to count as changed.
    toolbox.register("touch", gx.mutPoint, indpb=0)
    rates = {"mutations": {**mutations, "touch": 1}, "crossovers": {"mate": recipe.crossover}}
    gx.eaGEP(population, toolbox, recipe.generations - 1, elites=0, progress=False, **rates)
    return population[training.batch(population).argmin()]


def sine(recipe, _):
    def points(count):
        x = np.array([random.uniform(-np.pi, np.pi) for _ in range(count)])
        return gx.Evaluator(x, np.sin(x), n_jobs=1)

    best = evolve(recipe, 1, lambda: points(recipe.rows // 2), points(3000))
    return 0, points(3000)(best)[0]


def thyroid(recipe, table):
    X, ill = table[:, :-1], table[:, -1] != 3
    train, test = slice(0, 3772), slice(3772, None)
    X = (X - X[train].mean(axis=0)) / X[train].std(axis=0)
    groups = [np.flatnonzero(ill[train] == label).tolist() for label in (False, True)]

    def sample():
        """Half the rows are of ill patients, weighted back to their true share."""
        rows = [row for group in groups for row in random.choices(group, k=recipe.rows // 2)]
        weights = np.repeat([len(group) for group in groups], recipe.rows // 2)
        return gx.Evaluator(X[rows], ill[rows], recipe.loss, sample_weight=weights, n_jobs=1)

    training = gx.Evaluator(X[train], ill[train], "error_rate", n_jobs=1)
    best = evolve(recipe, X.shape[1], sample, training)
    return 100 * training(best)[0], 100 * gx.Evaluator(X[test], ill[test], "error_rate", repeats=5)(best)[0]


if __name__ == "__main__":
    pass
