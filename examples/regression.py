"""Evolve a formula for the progression of diabetes, and score it on held-out patients."""

import argparse
import random

from deap import tools
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

import deap_gepx as gx


def main():
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    pset = gx.PrimitiveSet(X.columns, ["add", "sub", "mul", "div"], ephemeral=(0, 10))

    # Four short genes, each with a least-squares weight.
    shape = {"length": 5, "genes": 4, "linker": "linear"}
    toolbox = gx.make_toolbox(gx.PrefixChromosome, pset, gx.Evaluator(X_train, y_train), **shape)

    best = tools.HallOfFame(1)
    gx.eaGEP(toolbox.population(1000), toolbox, 50, halloffame=best)

    (unexplained,) = gx.Evaluator(X_test, y_test, "nmse")(best[0])
    print("formula:", gx.to_sympy(best[0], digits=3))
    print(f"held-out R²: {1 - unexplained:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
