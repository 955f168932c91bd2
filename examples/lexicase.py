"""Epsilon-lexicase on a function of two regimes, where specialists in each are worth keeping."""

import argparse
import random

import numpy as np
from deap import tools

import deap_gepx as gx


def main():
    X = np.random.default_rng(0).uniform(-2, 2, (300, 2))
    a, b = X.T
    evaluate = gx.Evaluator(X, np.where(a > b, a * b, a + b))
    pset = gx.PrimitiveSet(["a", "b"], ["add", "sub", "mul", "gt", "if_"])
    # The fitness stays the mean squared error, so the hall of fame keeps the best overall.
    toolbox = gx.make_toolbox(gx.PrefixChromosome, pset, evaluate, length=31)
    toolbox.register(
        "select", gx.selLexicase, epsilon="semi-dynamic", evaluator=evaluate, downsample=0.2
    )

    population = toolbox.population(500)
    best = tools.HallOfFame(1)
    gx.eaGEP(population, toolbox, 300, mutations={"mutate": 0.3}, halloffame=best, target=1e-20)
    print("formula:", best[0])
    print("mse:", best[0].fitness.values[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
