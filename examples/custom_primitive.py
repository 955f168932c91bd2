"""A primitive of your own: one scalar function, which runs as fast as a built-in."""

import argparse
import random

import numpy as np
from deap import base, creator, tools

import deap_gepx as gx


@gx.primitive(sympy=lambda dose, half: dose**2 / (half**2 + dose**2))  # optional, for the export
def hill(dose, half):
    return dose * dose / (half * half + dose * dose)


creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
creator.create("Individual", gx.PrefixChromosome, fitness=creator.FitnessMin)


def main():
    dose, gain = np.random.default_rng(0).uniform(0.1, 5, (2, 200))
    pset = gx.PrimitiveSet(["dose", "gain"], ["add", "mul", hill], constants=[1, 2, 3])
    toolbox = base.Toolbox()
    toolbox.register(
        "evaluate", gx.Evaluator(np.column_stack([dose, gain]), gain * hill(dose, 2) + 1)
    )
    toolbox.register("select", gx.selTournament)
    toolbox.register("mate", gx.cxNPoint, n=2)
    toolbox.register("mutate", gx.mutPoint, indpb=0.1)
    population = [creator.Individual.random(pset, 11) for _ in range(2000)]
    best = tools.HallOfFame(1)
    gx.eaGEP(population, toolbox, 200, halloffame=best, target=1e-20)
    print("formula:", best[0], "=", gx.to_sympy(best[0]))
    print("mse:", best[0].fitness.values[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
