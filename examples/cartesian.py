"""Cartesian GP (Miller, 2000): a genome of your own, whose programs are built from arrays."""

import argparse
import array
import random

import numpy as np
from deap import base, creator, tools

import deap_gepx as gx

INPUTS, FUNCTIONS, NODES = ["a", "b"], ["add", "sub", "mul", "pdiv"], 50
pset = gx.PrimitiveSet(INPUTS, FUNCTIONS)
# A node is a function and two earlier addresses. The last number is the address of the output.
BOUNDS = [n for k in range(NODES) for n in (len(FUNCTIONS), len(INPUTS) + k, len(INPUTS) + k)]
BOUNDS.append(len(INPUTS) + NODES)


class Cartesian(array.array):
    def __new__(cls, numbers):
        return super().__new__(cls, "q", numbers)

    def __deepcopy__(self, memo):
        clone = type(self)(self)
        clone.fitness.wvalues = self.fitness.wvalues
        return clone

    @staticmethod
    def express_all(individuals):
        """An `Evaluator` calls this once for a whole generation."""
        genomes = np.frombuffer(b"".join(individuals), np.int64).reshape(len(individuals), -1)
        nodes = genomes[:, :-1].reshape(len(genomes), NODES, 3)
        return gx.Programs.from_arrays(nodes[:, :, 0], nodes[:, :, 1:], genomes[:, -1:], pset)

    def express(self):
        return self.express_all([self])[0]


def mutRedraw(individual, count):
    for position in random.sample(range(len(BOUNDS)), count):
        individual[position] = random.randrange(BOUNDS[position])
    return (individual,)


creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
creator.create("Individual", Cartesian, fitness=creator.FitnessMin)


def main():
    a, b = np.random.default_rng(0).uniform(0.5, 2, (2, 200))
    toolbox = base.Toolbox()
    toolbox.register("evaluate", gx.Evaluator(np.column_stack([a, b]), (a + b) ** 2 / b + a))
    toolbox.register("select", gx.selTournament)
    toolbox.register("mutate", mutRedraw, count=8)

    population = [creator.Individual(map(random.randrange, BOUNDS)) for _ in range(300)]
    best = tools.HallOfFame(1)
    gx.eaGEP(population, toolbox, 1000, crossovers={}, halloffame=best, target=1e-20)
    print("formula:", gx.to_sympy(best[0], simplify=True))
    print("mse:", best[0].fitness.values[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
