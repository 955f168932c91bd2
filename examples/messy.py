"""Messy GEP: chromosomes of seven symbols reach a larger formula by naming its parts."""

import argparse
import random

import numpy as np
from deap import tools

import deap_gepx as gx


def main():
    x = np.linspace(-1, 1, 30)
    library = gx.SubstructureLibrary(gx.PrimitiveSet(["x"], ["add", "mul"]), slots=(2, 3, 1))
    evaluate = gx.Evaluator(x, x**4 + x**3 + x**2 + x)
    toolbox = gx.make_toolbox(gx.PrefixChromosome, library.pset, evaluate, length=7)

    population = toolbox.population(1000)
    best = tools.HallOfFame(1)
    gx.eaMessy(population, toolbox, 300, library=library, interval=5, halloffame=best, target=1e-20)
    print("library:", library.entries)
    print("symbols:", *best[0])
    print("formula:", gx.to_sympy(best[0]).expand(), "of size", best[0].size)
    print("mse:", best[0].fitness.values[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
