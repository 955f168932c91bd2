"""Tell normal thyroids from the rest with a random-order machine.

The data is ann_thyroid.tsv.gz from the Penn Machine Learning Benchmarks (UCI; Garavan Institute).
"""

import argparse
import random

import numpy as np

import deap_gepx as gx


def main(path):
    table = np.loadtxt(path, skiprows=1)
    X, ill = table[:, :-1], table[:, -1] != 3
    is_real = [len(np.unique(column)) > 2 for column in X[:3772].T]
    X[:, is_real] = (X[:, is_real] - X[:3772, is_real].mean(axis=0)) / X[:3772, is_real].std(axis=0)
    training = gx.Evaluator(X[:3772], ill[:3772], "error_rate")

    pset = gx.PrimitiveSet(21, ["add", "sub", "min", "max"])
    # Selection goes by a new sample of cases in each generation, so the fitness can be a rough one.
    rough = training.subset(range(20))
    toolbox = gx.make_toolbox(gx.RegisterMachine, pset, rough, n_connectors=8, cycles=12)
    toolbox.register("select", gx.selLexicase, evaluator=training, downsample=300)
    population, _ = gx.eaGEP(toolbox.population(300), toolbox, 60, elites=0)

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
