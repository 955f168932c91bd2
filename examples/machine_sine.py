"""Fit sin x with a register machine that runs its steps in a new random order for every case."""

import argparse
import random

import numpy as np
from deap import base, creator

import deap_gepx as gx

creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
creator.create("Individual", gx.RegisterMachine, fitness=creator.FitnessMin)


def main():
    x, fresh = np.linspace(-np.pi, np.pi, 24), np.random.default_rng(0).uniform(-np.pi, np.pi, 1000)
    pset = gx.PrimitiveSet(["x"], ["add", "sub", "mul", "min", "max"])
    toolbox = base.Toolbox()
    toolbox.register("evaluate", gx.Evaluator(x, np.sin(x)))
    toolbox.register("select", gx.selTournament)
    toolbox.register("mate", gx.cxMultiset, max_length=24)
    toolbox.register("mutate", gx.mutPoint, indpb=0.06)
    toolbox.register("constants", gx.mutConstants, indpb=0.3, sigma=0.1)
    options = {"n_read_only": 3, "n_connectors": 8, "cycles": 15, "input_mode": "read_only"}
    rates = {"mutations": {"mutate": 1, "constants": 0.5}, "crossovers": {"mate": 0.05}}

    # Some runs settle on a straight line, whose error is 0.196, so there are several.
    careful, finalists = gx.Evaluator(x, np.sin(x), repeats=50), []
    for _ in range(4):
        population = [creator.Individual.random(pset, 12, **options) for _ in range(500)]
        gx.eaGEP(population, toolbox, 200, **rates)
        finalists.append(population[careful.batch(population).argmin()])
    best = min(finalists, key=careful)
    print(best)
    print("mse on fresh draws:", gx.Evaluator(fresh, np.sin(fresh))(best)[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
