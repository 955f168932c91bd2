"""Find x^4 + x^3 + x^2 + x with binary prefix chromosomes in DEAP's own eaSimple."""

import argparse
import random

import numpy as np
from deap import algorithms, base, creator, tools

import deap_gepx as gx

x = np.linspace(-1, 1, 20)
y = x**4 + x**3 + x**2 + x
pset = gx.PrimitiveSet(["x"], ["add", "sub", "mul", "div"])

creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
creator.create("Individual", gx.BinaryChromosome, fitness=creator.FitnessMin)

toolbox = gx.make_toolbox(creator.Individual, pset, gx.Evaluator(x, y))


def main(seed):
    random.seed(seed)
    best = tools.HallOfFame(1)
    population = toolbox.population(n=500)
    algorithms.eaSimple(population, toolbox, 0.7, 0.3, 40, halloffame=best, verbose=False)
    print("formula:", gx.to_sympy(best[0]).expand())
    print("at 0.5:", gx.compile(best[0])(0.5))
    print("mse:", best[0].fitness.values[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    main(parser.parse_args().seed)
