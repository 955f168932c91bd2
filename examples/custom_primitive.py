"""A primitive of your own: one scalar function, which runs as fast as a built-in."""

import argparse
import random

import numpy as np
from deap import tools

import deap_gepx as gx


@gx.primitive(sympy=lambda dose, half: dose**2 / (half**2 + dose**2))  # optional, for the export
def hill(dose, half):
    return dose * dose / (half * half + dose * dose)


def main():
    dose, gain = np.random.default_rng(0).uniform(0.1, 5, (2, 200))
    pset = gx.PrimitiveSet(["dose", "gain"], ["add", "mul", hill], constants=[1, 2, 3])
    evaluate = gx.Evaluator(np.column_stack([dose, gain]), gain * hill(dose, 2) + 1)
    toolbox = gx.make_toolbox(gx.PrefixChromosome, pset, evaluate, length=11)

    best = tools.HallOfFame(1)
    gx.eaGEP(toolbox.population(1000), toolbox, 200, halloffame=best, target=1e-20)
    print("formula:", best[0], "=", gx.to_sympy(best[0]))
    print("mse:", best[0].fitness.values[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
