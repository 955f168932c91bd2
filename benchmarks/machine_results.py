"""The experiments of Banzhaf and Lasarczyk (2004): python machine_results.py ann_thyroid.tsv.gz.

Every run scores 250,000 machines. Its answer is chosen on the training data, and then scored on
fresh draws and held-out rows.
"""

import argparse
import dataclasses
import functools
import random
import time

import numpy as np
from deap import base, creator, tools

import deap_gepx as gx

PAPER_FUNCTIONS = ("add", "sub", "mul", "pdiv", "ppow", "and_", "or_", "not_")
TRAIN, TEST = slice(0, 3772), slice(3772, None)


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The paper's settings. Its rates and samples are unknown, so are ours."""

    functions: tuple[str, ...] = PAPER_FUNCTIONS
    order: str = "random"
    length: int = 100
    min_length: int = 4
    max_length: int = 200
    n_read_only: int = 11
    n_connectors: int = 30
    cycles: int = 5
    parents: int = 100
    crossover: float = 0.3
    mutate: float = 0.5
    constants: float = 0.5
    indpb: float = 0.0
    sigma: float = 0.1
    rows: int = 100


def truncation(population, k, parents):
    return random.choices(tools.selBest(population, parents), k=k)


def evolve(recipe, n_inputs, sample, training):
    """`sample()` gives the Evaluator of each generation."""

    def scores(_, machines):
        return sample().batch(machines).tolist()

    fitness = type("Fitness", (base.Fitness,), {"weights": (-1.0,)})
    cls = creator.MetaCreator("Machine", gx.RegisterMachine, {"fitness": fitness})
    pset, toolbox = gx.PrimitiveSet(n_inputs, recipe.functions), base.Toolbox()
    limits = {"min_length": recipe.min_length, "max_length": recipe.max_length}
    toolbox.register("evaluate", lambda machine: scores(None, [machine])[0])
    toolbox.register("map", scores)
    toolbox.register("select", truncation, parents=recipe.parents)
    toolbox.register("mate", gx.cxMultiset, **limits)
    toolbox.register("mutate", gx.mutEffective)
    toolbox.register("constants", gx.mutConstants, indpb=0.3, sigma=recipe.sigma)
    toolbox.register("drift", gx.mutPoint, indpb=recipe.indpb)
    names = ("order", "length", "n_read_only", "n_connectors", "cycles")
    options = {name: getattr(recipe, name) for name in names}
    population = [cls.random(pset, input_mode="read_only", **options) for _ in range(500)]
    # Everyone passes through "drift", and so is scored on each new sample.
    mutations = {name: getattr(recipe, name, 1) for name in ("mutate", "constants", "drift")}
    rates = {"mutations": mutations, "crossovers": {"mate": recipe.crossover}}
    gx.eaGEP(population, toolbox, 497, elites=0, progress=False, **rates)
    # A machine that only rarely fails can look good once, so the best few are scored many times.
    finalists = [population[k] for k in training.batch(population).ravel().argsort()[:20]]
    return finalists[sum(training.batch(finalists) for _ in range(20)).argmin()]


def sine(recipe):
    def points(count):
        x = np.pi * (2 * (np.arange(count) + random.random()) / count - 1)
        return gx.Evaluator(x, np.sin(x), n_jobs=1)

    training = points(2000)
    best = evolve(recipe, 1, lambda: points(recipe.rows), training)
    return points(5000)(best)[0]


def standardised(X):
    real, X = [len(np.unique(column)) > 2 for column in X[TRAIN].T], X.copy()
    X[:, real] = (X[:, real] - X[TRAIN][:, real].mean(axis=0)) / X[TRAIN][:, real].std(axis=0)
    return X


def thyroid(recipe, table):
    X, ill, train, test = standardised(table[:, :-1]), table[:, -1] != 3, TRAIN, TEST
    groups = [np.flatnonzero(ill[train] == label).tolist() for label in (False, True)]
    counts = [recipe.rows * 3 // 4, recipe.rows // 4]
    weights = np.repeat([len(group) / k for group, k in zip(groups, counts)], counts)

    def sample():
        """A quarter of the rows are of ill patients, weighted back to their true share."""
        rows = [row for group, k in zip(groups, counts) for row in random.sample(group, k)]
        return gx.Evaluator(X[rows], ill[rows], "error_rate", sample_weight=weights, n_jobs=1)

    training = gx.Evaluator(X[train], ill[train], "error_rate", n_jobs=1)
    best = evolve(recipe, X.shape[1], sample, training)
    held_out = gx.Evaluator(X[test], ill[test], "error_rate", repeats=5)
    return 100 * held_out(best)[0]


def sine_by_toolbox(functions):
    """Lexicase selection runs each machine once more, so half as many are counted."""
    x, fresh = np.linspace(-np.pi, np.pi, 50), np.random.default_rng(0).uniform(-np.pi, np.pi, 5000)
    evaluate, hall = gx.Evaluator(x, np.sin(x), n_jobs=1), tools.HallOfFame(1)
    toolbox = gx.make_toolbox(gx.RegisterMachine, gx.PrimitiveSet(1, functions), evaluate)
    gx.eaGEP(
        toolbox.population(500), toolbox, None, max_evals=125_000, halloffame=hall, progress=False
    )
    return gx.Evaluator(fresh, np.sin(fresh))(hall[0])[0]


def thyroid_by_toolbox(table):
    """Selection scores everyone on 1,000 new rows. The fitness, of one row, plays no part."""
    X, ill = standardised(table[:, :-1]), table[:, -1] != 3
    training = gx.Evaluator(X[TRAIN], ill[TRAIN], "error_rate", n_jobs=1)
    pset = gx.PrimitiveSet(X.shape[1], ["add", "sub", "mul", "min"])
    toolbox = gx.make_toolbox(
        gx.RegisterMachine, pset, training.subset([0]), n_connectors=9, cycles=16
    )
    toolbox.register("select", gx.selLexicase, evaluator=training, downsample=1000)
    toolbox.register("nudge", gx.mutConstants, indpb=0.3, sigma=0.01)
    rates = {"mutations": {"mutate": 0.5, "nudge": 0.3}, "crossovers": {"mate": 0.3}}
    population, _ = gx.eaGEP(
        toolbox.population(500), toolbox, 498, elites=0, progress=False, **rates
    )
    best = population[training.batch(population).argmin()]
    return 100 * gx.Evaluator(X[TEST], ill[TEST], "error_rate", repeats=5)(best)[0]


DRIFTING = {"crossover": 0.1, "mutate": 0, "indpb": 0.05, "constants": 0.1, "sigma": 0.3}
THYROID = {"rows": 300, "crossover": 0.1, "mutate": 0.2, "indpb": 0.06, "sigma": 0.03}


def experiments(table):
    for order in ("random", "sequential"):
        recipe = Recipe(order=order, min_length=40, max_length=40, **DRIFTING)
        yield f"sine, paper's settings, {order}", functools.partial(sine, recipe)
        recipe = Recipe(order=order, min_length=20, max_length=20, **THYROID)
        yield f"thyroid, paper's settings, {order}", functools.partial(thyroid, recipe, table)
    yield "sine, toolbox, paper's functions", functools.partial(sine_by_toolbox, PAPER_FUNCTIONS)
    yield "sine, toolbox, arithmetic", functools.partial(sine_by_toolbox, PAPER_FUNCTIONS[:4])
    yield "thyroid, toolbox", functools.partial(thyroid_by_toolbox, table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--only", default="", help="run the experiments whose names hold this")
    options = parser.parse_args()
    for name, run in experiments(np.loadtxt(options.path, skiprows=1)):
        if options.only in name:
            started, errors = time.perf_counter(), []
            for seed in range(10):
                random.seed(seed)
                errors.append(run())
            seconds = (time.perf_counter() - started) / len(errors)
            print(f"{name}: mean {np.mean(errors):.3g}, median {np.median(errors):.3g}, ", end="")
            print(f"{seconds:.0f} s a run;", *(f"{error:.3g}" for error in errors), flush=True)
