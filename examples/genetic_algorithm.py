"""A plain genetic algorithm with the same operators: maximise x² for a number of 12 bits."""

import argparse
import random

from deap import base, creator, tools

import deap_gepx as gx

creator.create("FitnessMax", base.Fitness, weights=(1.0,))
creator.create("Individual", list, fitness=creator.FitnessMax)


def number(bits):
    return int("".join(map(str, bits)), 2)


def main():
    toolbox = base.Toolbox()
    toolbox.register("evaluate", lambda bits: (number(bits) ** 2,))
    toolbox.register("select", gx.selRoulette)
    toolbox.register("mate", gx.cxNPoint, n=2)
    toolbox.register("mutate", gx.mutPoint, indpb=0.05)
    toolbox.register("rotate", gx.mutRotate)
    population = [creator.Individual(random.choices([0, 1], k=12)) for _ in range(50)]
    best = tools.HallOfFame(1)
    gx.eaGEP(population, toolbox, 100, mutations={"mutate": 1, "rotate": 0.1}, halloffame=best)
    print("x:", number(best[0]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
