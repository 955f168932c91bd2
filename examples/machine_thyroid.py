"""Tell normal thyroids from the rest with a random-order machine.

The data is ann_thyroid.tsv.gz from the Penn Machine Learning Benchmarks (UCI; Garavan Institute).
"""

import argparse
import random

import numpy as np
from deap import base, creator

import deap_gepx as gx

creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
creator.create("Individual", gx.RegisterMachine, fitness=creator.FitnessMin)


def main(path):
    table = np.loadtxt(path, skiprows=1)
    X, ill = table[:, :-1], table[:, -1] != 3
    is_real = [len(np.unique(column)) > 2 for column in X[:3772].T]
    X[:, is_real] = (X[:, is_real] - X[:3772, is_real].mean(axis=0)) / X[:3772, is_real].std(axis=0)
    training = gx.Evaluator(X[:3772], ill[:3772], "error_rate")

    def on_a_sample(_, machines):
        return gx.map(training.subset(random.sample(range(3772), 500)), machines)

    pset = gx.PrimitiveSet(21, ["add", "sub"])
    toolbox = base.Toolbox()
    toolbox.register("evaluate", training)
    toolbox.register("select", gx.selTournament)
    toolbox.register("mate", gx.cxMultiset, max_length=30)
    toolbox.register("mutate", gx.mutPoint, indpb=0.05)
    toolbox.register("constants", gx.mutConstants, indpb=0.3, sigma=0.03)
    toolbox.register("map", on_a_sample)
    options = {"n_connectors": 5, "cycles": 8, "input_mode": "read_only"}
    population = [creator.Individual.random(pset, 15, **options) for _ in range(500)]
    gx.eaGEP(
        population,
        toolbox,
        150,
        mutations={"mutate": 1, "constants": 0.5},
        crossovers={"mate": 0.1},
    )

    best = population[training.batch(population).argmin()]
    print(best)
    print("test error:", gx.Evaluator(X[3772:], ill[3772:], "error_rate", repeats=5)(best)[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("path")
    arguments = parser.parse_args()
    random.seed(arguments.seed)
    main(arguments.path)
