"""Binary prefix GEP, which needs only these nine parameters."""

import argparse
import random

import numpy as np
from deap import base, creator, tools

import deap_gepx as gx

POPULATION = 500
LENGTH = 24
GENERATIONS = 200
MUTATION = 0.02
ROTATION = 0.2
ONE_POINT = 0.3
TWO_POINT = 0.3
FUNCTIONS = ["add", "sub", "mul", "div"]
TERMINALS = ["x"]

creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
creator.create("Individual", gx.BinaryChromosome, fitness=creator.FitnessMin)


def main():
    x = np.linspace(-1, 1, 20)
    toolbox = base.Toolbox()
    toolbox.register("evaluate", gx.Evaluator(x, x**4 + x**3 + x**2 + x))
    toolbox.register("select", gx.selRoulette)
    toolbox.register("mutate", gx.mutPoint, indpb=MUTATION)
    toolbox.register("rotate", gx.mutRotate)
    toolbox.register("one_point", gx.cxNPoint, n=1)
    toolbox.register("two_point", gx.cxNPoint, n=2)

    pset, best = gx.PrimitiveSet(TERMINALS, FUNCTIONS), tools.HallOfFame(1)
    population = [creator.Individual.random(pset, LENGTH) for _ in range(POPULATION)]
    mutations = {"mutate": 1, "rotate": ROTATION}
    crossovers = {"one_point": ONE_POINT, "two_point": TWO_POINT}
    gx.eaGEP(
        population,
        toolbox,
        GENERATIONS,
        mutations=mutations,
        crossovers=crossovers,
        halloffame=best,
    )
    print("bits:", "".join(map(str, best[0])))
    print("formula:", best[0])
    print("mse:", best[0].fitness.values[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
