"""The experiments of Banzhaf and Lasarczyk (2004): python machine_results.py ann_thyroid.tsv.gz.

Every run scores 250,000 machines, each generation on a new sample of training cases. Its answer is
the member of the last generation that does best on the training data. That is then scored on fresh
draws and held-out rows.
"""

import argparse
import dataclasses
import itertools
import random
import time

import numpy as np
from deap import base, creator, tools

import deap_gepx as gx

PAPER_FUNCTIONS = ("add", "sub", "mul", "pdiv", "ppow", "and_", "or_", "not_")


@dataclasses.dataclass(frozen=True)
class Recipe:
    """The defaults are the paper's settings. Its rates and samples are unknown, so are ours."""

    functions: tuple[str, ...] = PAPER_FUNCTIONS
    order: str = "random"
    length: int = 100
    min_length: int = 4
    max_length: int = 200
    n_read_only: int = 11
    n_connectors: int = 30
    cycles: int = 5
    parents: int = 100
    # Generations of epsilon-lexicase before truncation.
    lexicase: int = 0
    crossover: float = 0.3
    mutate: float = 0.5
    constants: float = 0.5
    resize: float = 0.0
    indpb: float = 0.0
    sigma: float = 0.1
    rows: int = 100
    standardise: bool = False


def truncation(population, k, parents):
    return random.choices(tools.selBest(population, parents), k=k)


def lexicase_then_truncation(generations, weights):
    """Keep specialists for some generations. The mean error alone settles on a simple answer."""
    turns = itertools.count()

    def select(population, k):
        errors = np.square([each.fitness.wvalues for each in population]).clip(max=1e6) @ weights
        best = [population[i] for i in np.argsort(errors)[:50]]
        if next(turns) >= generations:
            return random.choices(best, k=k)
        return best[:4] + gx.selLexicase(population, k - 4, epsilon="semi-dynamic")

    return select


def evolve(recipe, n_inputs, sample, weights, training):
    """`sample()` gives the Evaluator of each generation, whose cases have these `weights`."""

    def scores(_, machines):
        return (sample().errors if recipe.lexicase else sample().batch)(machines).tolist()

    fitness = type(
        "Fitness", (base.Fitness,), {"weights": (-1.0,) * (recipe.rows if recipe.lexicase else 1)}
    )
    cls = creator.MetaCreator("Machine", gx.RegisterMachine, {"fitness": fitness})
    pset, toolbox = gx.PrimitiveSet(n_inputs, recipe.functions), base.Toolbox()
    limits = {"min_length": recipe.min_length, "max_length": recipe.max_length}
    toolbox.register("evaluate", lambda machine: scores(None, [machine])[0])
    toolbox.register("map", scores)
    toolbox.register("select", truncation, parents=recipe.parents)
    if recipe.lexicase:
        toolbox.register("select", lexicase_then_truncation(recipe.lexicase, weights))
    toolbox.register("mate", gx.cxMultiset, **limits)
    toolbox.register("mutate", gx.mutEffective)
    toolbox.register("constants", gx.mutConstants, indpb=0.3, sigma=recipe.sigma)
    toolbox.register("resize", gx.mutInsertDelete, **limits)
    toolbox.register("drift", gx.mutPoint, indpb=recipe.indpb)
    names = ("order", "length", "n_read_only", "n_connectors", "cycles")
    options = {name: getattr(recipe, name) for name in names}
    population = [cls.random(pset, input_mode="read_only", **options) for _ in range(500)]
    # Everyone passes through "drift", and so is scored on each new sample.
    mutations = {
        name: getattr(recipe, name, 1) for name in ("mutate", "constants", "resize", "drift")
    }
    rates = {"mutations": mutations, "crossovers": {"mate": recipe.crossover}}
    gx.eaGEP(population, toolbox, 497, elites=0, progress=False, **rates)
    # A machine that only rarely fails can look good once, so the best few are scored many times.
    finalists = [population[k] for k in training.batch(population).ravel().argsort()[:20]]
    return finalists[sum(training.batch(finalists) for _ in range(20)).argmin()]


def sine(recipe, _):
    """Return the training and the test error."""

    def points(count):
        x = np.pi * (2 * (np.arange(count) + random.random()) / count - 1)
        return gx.Evaluator(x, np.sin(x), n_jobs=1)

    training = points(2000)
    best = evolve(recipe, 1, lambda: points(recipe.rows), np.ones(recipe.rows), training)
    return training(best)[0], points(5000)(best)[0]


def thyroid(recipe, table):
    X, ill = table[:, :-1].copy(), table[:, -1] != 3
    train, test = slice(0, 3772), slice(3772, None)
    if recipe.standardise:
        real = [k for k in range(X.shape[1]) if len(np.unique(X[train, k])) > 2]
        X[:, real] = (X[:, real] - X[train, real].mean(axis=0)) / X[train, real].std(axis=0)
    groups = [np.flatnonzero(ill[train] == label).tolist() for label in (False, True)]
    counts = [recipe.rows * 3 // 4, recipe.rows // 4]
    weights = np.repeat([len(group) / k for group, k in zip(groups, counts)], counts)

    def sample():
        """A quarter of the rows are of ill patients, weighted back to their true share."""
        rows = [row for group, k in zip(groups, counts) for row in random.sample(group, k)]
        return gx.Evaluator(X[rows], ill[rows], "error_rate", sample_weight=weights, n_jobs=1)

    training = gx.Evaluator(X[train], ill[train], "error_rate", n_jobs=1)
    best = evolve(recipe, X.shape[1], sample, weights, training)
    held_out = gx.Evaluator(X[test], ill[test], "error_rate", repeats=5)
    return 100 * training(best)[0], 100 * held_out(best)[0]


DRIFTING = {"crossover": 0.1, "mutate": 0, "indpb": 0.05, "constants": 0.1, "sigma": 0.3}
SMALL = {"n_read_only": 5, "n_connectors": 10, "length": 12, "max_length": 24, "cycles": 12}
EXPERIMENTS = {
    "sine, paper's settings": (sine, Recipe(min_length=40, max_length=40, **DRIFTING)),
    "sine, best recipe": (
        sine,
        Recipe(
            (*PAPER_FUNCTIONS[:4], "min", "max"), lexicase=400, rows=24,
            crossover=0.05, mutate=0.1, indpb=0.08, constants=0.3, **SMALL,
        ),
    ),
    "thyroid, paper's settings": (
        thyroid,
        Recipe(
            min_length=20, max_length=20, rows=300, standardise=True,
            crossover=0.1, mutate=0.2, indpb=0.06, sigma=0.03,
        ),
    ),
    "thyroid, best recipe": (
        thyroid,
        Recipe(
            ("add", "sub", "min"), length=20, max_length=40, n_connectors=6, cycles=12, parents=50,
            rows=800, standardise=True,
            crossover=0.1, mutate=0.2, indpb=0.05, resize=0.3, sigma=0.02,
        ),
    ),
}  # fmt: skip

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("--only", default="", help="run the experiments whose names hold this")
    options = parser.parse_args()
    table = np.loadtxt(options.path, skiprows=1)
    for (name, (problem, recipe)), order in itertools.product(
        EXPERIMENTS.items(), ("random", "sequential")
    ):
        if options.only in name:
            started, errors = time.perf_counter(), []
            for seed in range(10):
                random.seed(seed)
                errors.append(problem(dataclasses.replace(recipe, order=order), table)[1])
            seconds = (time.perf_counter() - started) / len(errors)
            print(f"{name}, {order}: mean {np.mean(errors):.3g}, best {min(errors):.3g}, ", end="")
            print(f"{seconds:.0f} s a run;", *(f"{error:.3g}" for error in errors), flush=True)
