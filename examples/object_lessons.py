"""Two lessons in what the primitive set decides: a missing function, and missing constants."""

import argparse
import random

import numpy as np
from deap import tools

import deap_gepx as gx

ARITHMETIC = ["add", "sub", "mul", "div"]


def fit(title, x, y, functions, ephemeral=None):
    pset, evaluate = (
        gx.PrimitiveSet(["x"], functions, ephemeral=ephemeral),
        gx.Evaluator(x, y, "nmse"),
    )
    toolbox = gx.make_toolbox(gx.PrefixChromosome, pset, evaluate, length=31)
    toolbox.register("tune", gx.mutTune, evaluator=evaluate)
    population = toolbox.population(1000)
    best, mutations = tools.HallOfFame(1), {"mutate": 0.5, "tune": gx.Schedule(rate=0.1)}
    gx.eaGEP(population, toolbox, 60, mutations=mutations, halloffame=best, target=1e-20)
    (error,) = best[0].fitness.values
    print(f"{title}: error {error:.1e}, {gx.to_sympy(best[0], digits=4)}")
    return error


def main():
    x = np.linspace(-3, 3, 40)
    lacking = [fit("sin x by arithmetic", x, np.sin(x), ARITHMETIC)]
    given = [fit("sin x with sin", x, np.sin(x), [*ARITHMETIC, "sin"])]
    lacking += [fit("1964 + 9x² + 11x without constants", x, 1964 + 9 * x**2 + 11 * x, ARITHMETIC)]
    given += [fit("with constants", x, 1964 + 9 * x**2 + 11 * x, ARITHMETIC, ephemeral=(-9, 9))]
    print("largest error with, over the smallest without:", max(given) / min(lacking))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
