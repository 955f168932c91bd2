"""Evolve a formula for the progression of diabetes, and score it on held-out patients."""

import argparse
import random

from deap import base, creator, tools
from sklearn.datasets import load_diabetes
from sklearn.model_selection import train_test_split

import deap_gepx as gx

creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
creator.create("Individual", gx.PrefixChromosome, fitness=creator.FitnessMin)


def main():
    X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
    pset = gx.PrimitiveSet(X.columns, ["add", "sub", "mul", "div"], ephemeral=(0, 10))

    toolbox = base.Toolbox()
    toolbox.register("evaluate", gx.Evaluator(X_train, y_train))
    toolbox.register("select", gx.selTournament, tournsize=4)
    toolbox.register("mate", gx.cxNPoint, n=2)
    toolbox.register("mutate", gx.mutPoint, indpb=0.05)

    # Four short genes, each with a least-squares weight.
    population = [creator.Individual.random(pset, 5, genes=4, linker="linear") for _ in range(1000)]
    best = tools.HallOfFame(1)
    gx.eaGEP(population, toolbox, 50, halloffame=best)

    (unexplained,) = gx.Evaluator(X_test, y_test, "nmse")(best[0])
    print("formula:", gx.to_sympy(best[0], digits=3))
    print(f"held-out R²: {1 - unexplained:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
