"""Classify irises by the largest of three outputs, and by the vote of several runs."""

import argparse
import random

from deap import tools
from sklearn.datasets import load_iris

import deap_gepx as gx


def main():
    iris = load_iris()
    X, y = iris.data, iris.target_names[iris.target]
    evaluate = gx.Evaluator(X[::2], y[::2], "log_loss")
    pset = gx.PrimitiveSet(iris.feature_names, ["add", "sub", "mul"], ephemeral=(0, 5))
    # Without a linker, each gene is the output of one class.
    toolbox = gx.make_toolbox(gx.PrefixChromosome, pset, evaluate, length=9, genes=3, linker=None)

    voters = []
    for _ in range(7):
        voters += tools.selBest(gx.eaGEP(toolbox.population(500), toolbox, 100)[0], 1)
    print("one voter:", voters[0])
    print("its held-out error rate:", gx.Evaluator(X[1::2], y[1::2], "error_rate")(voters[0])[0])
    print("the vote's:", (gx.classifier(voters, evaluate.classes)(*X[1::2].T) != y[1::2]).mean())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
