"""A genome and an operator of your own: polynomials, as lists of whole coefficients."""

import argparse
import random

import numpy as np
from deap import algorithms, base, creator, tools

import deap_gepx as gx

pset = gx.PrimitiveSet(["x"], ["add", "mul"])


class Polynomial(list):
    """An `express` method is all that `compile`, `Evaluator` and the exports need."""

    def express(self):
        *lower, highest = self
        horner = [symbol for coefficient in lower for symbol in ("add", coefficient, "mul", "x")]
        return gx.Program.from_prefix([*horner, highest], pset)


def mutNudge(individual):
    """An operator changes its arguments and returns them in a tuple."""
    for position in random.sample(range(len(individual)), random.randint(1, 2)):
        individual[position] += random.choice([-1, 1])
    return (individual,)


creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
creator.create("Individual", Polynomial, fitness=creator.FitnessMin)


def main():
    x = np.linspace(-1.5, 1.5, 30)
    toolbox = base.Toolbox()
    toolbox.register("evaluate", gx.Evaluator(x, 3 * x**3 - 2 * x + 4))
    toolbox.register("map", gx.map)
    toolbox.register("select", gx.selTournament)
    toolbox.register("mate", gx.cxNPoint)
    toolbox.register("mutate", mutNudge)
    population = [creator.Individual(random.choices(range(-5, 6), k=4)) for _ in range(100)]
    best = tools.HallOfFame(1)
    algorithms.eaSimple(population, toolbox, 0.5, 0.5, 40, halloffame=best, verbose=False)
    print("formula:", gx.to_sympy(best[0]).expand())
    print("mse:", best[0].fitness.values[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
