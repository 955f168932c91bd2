"""What each search method gains or loses against plain tournament selection, in equal time."""

import random

import numpy as np
from deap import base, creator, tools

import deap_gepx as gx

RUNS, SECONDS = 20, 0.5
METHODS = ["tournament", "lexicase", "Pareto-GP", "tuning", "substructures"]
creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
creator.create("Individual", gx.PrefixChromosome, fitness=creator.FitnessMin)


def problems():
    X = np.random.default_rng(0).uniform(-2, 2, (1200, 3))
    a, b, c = X.T
    yield "constants", X, 2.7 * np.sin(1.3 * a) * b + 0.4 * c**2 - 1.9
    yield "two regimes", X, np.where(a > b, a * c, b + c * c)
    yield "repeated part", X, sum((a * b + 1) ** power / power for power in (1, 2, 3)) + c


def run(method, X, y):
    """Return the held-out error, relative to the variance, and the size of the best on training."""
    pset = gx.PrimitiveSet(3, ["add", "sub", "mul", "div", "sin", "gt"], ephemeral=(-2, 2))
    evaluate, best, toolbox = (
        gx.Evaluator(X[:200], y[:200], n_jobs=1),
        tools.HallOfFame(1),
        base.Toolbox(),
    )
    toolbox.register("evaluate", evaluate)
    toolbox.register("select", gx.selTournament, tournsize=5)
    toolbox.register("mate", gx.cxSubtree)
    toolbox.register("mutate", gx.mutSubtree)
    toolbox.register("nudge", gx.mutConstants)
    toolbox.register("tune", gx.mutTune, evaluator=evaluate, iterations=5)
    loop, options = gx.eaGEP, {"mutations": {"mutate": 0.4, "nudge": 0.3}}
    if method == "lexicase":
        toolbox.register(
            "select", gx.selLexicase, epsilon="semi-dynamic", evaluator=evaluate, downsample=0.25
        )
    elif method == "Pareto-GP":
        loop = gx.eaPareto
    elif method == "tuning":
        options["mutations"]["tune"] = gx.Schedule(rate=0.05)
    elif method == "substructures":
        loop, options["library"] = gx.eaMessy, gx.SubstructureLibrary(pset)
        pset, options["interval"] = options["library"].pset, 20
    population = [creator.Individual.random(pset, 40) for _ in range(1000)]
    loop(population, toolbox, None, max_time=SECONDS, halloffame=best, progress=False, **options)
    return gx.Evaluator(X[200:], y[200:], "nmse")(best[0])[0], best[0].size


if __name__ == "__main__":
    print(f"Median held-out nmse (and size) of {RUNS} runs of {SECONDS} s")
    print("| Method |", " | ".join(name for name, *_ in problems()), "|")
    for method in METHODS:
        cells = []
        for _, X, y in problems():
            results = []
            for seed in range(-1, RUNS):  # the first only warms up
                random.seed(seed)
                results.append(run(method, X, y))
            cells.append("{:.2g} ({:.0f})".format(*np.median(results[1:], axis=0)))
        print(f"| {method} |", " | ".join(cells), "|", flush=True)
