"""Find x^4 + x^3 + x^2 + x with binary prefix chromosomes in DEAP's own eaSimple."""

import argparse
import random

import numpy as np
from deap import algorithms, base, creator, tools

import deap_gepx as gx

x = np.linspace(-1, 1, 20)
y = x**4 + x**3 + x**2 + x
pset = gx.PrimitiveSet(["x"], ["add", "sub", "mul", "div"], ephemeral=(-1, 1))

creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
creator.create("Individual", gx.BinaryChromosome, fitness=creator.FitnessMin)

toolbox = base.Toolbox()
toolbox.register("individual", creator.Individual.random, pset, length=32)
toolbox.register("population", tools.initRepeat, list, toolbox.individual)
toolbox.register("mate", gx.cxNPoint, n=2)
toolbox.register("mutate", gx.mutPoint, indpb=0.02)
toolbox.register("select", gx.selTournament, tournsize=3)
toolbox.register("evaluate", gx.Evaluator(x, y))
toolbox.register("map", gx.map)  # optional: scores a generation in one compiled call


def main(seed):
    random.seed(seed)
    best = tools.HallOfFame(1)
    population = toolbox.population(n=1000)
    algorithms.eaSimple(population, toolbox, 0.7, 0.3, 40, halloffame=best, verbose=False)
    print("formula:", gx.to_sympy(best[0]))
    print("at 0.5:", gx.compile(best[0])(0.5))
    print("mse:", best[0].fitness.values[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    main(parser.parse_args().seed)
