"""DEAP's usual tree program for the quartic, with only its evaluation swapped."""

import argparse
import functools
import math
import operator
import random

from deap import algorithms, base, creator, gp, tools

import deap_gepx as gx


def guarded_division(a, b):
    try:
        return a / b
    except ZeroDivisionError:
        return 1


pset = gp.PrimitiveSet("MAIN", 1)
pset.renameArguments(ARG0="x")
for function in (operator.add, operator.sub, operator.mul, guarded_division):
    pset.addPrimitive(function, 2)
for function in (operator.neg, math.cos, math.sin):
    pset.addPrimitive(function, 1)
pset.addEphemeralConstant("whole", functools.partial(random.randint, -1, 1))

creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
creator.create("Individual", gp.PrimitiveTree, fitness=creator.FitnessMin)


def main():
    points = [x / 10 for x in range(-10, 10)]
    toolbox = base.Toolbox()
    # These two lines are the only change.
    toolbox.register(
        "evaluate", gx.Evaluator(points, [x**4 + x**3 + x**2 + x for x in points], pset=pset)
    )
    toolbox.register("map", gx.map)

    toolbox.register("select", tools.selTournament, tournsize=3)
    toolbox.register("mate", gp.cxOnePoint)
    toolbox.register(
        "mutate", gp.mutUniform, expr=functools.partial(gp.genFull, min_=0, max_=2), pset=pset
    )
    population = [creator.Individual(gp.genHalfAndHalf(pset, 1, 2)) for _ in range(1000)]
    best = tools.HallOfFame(1)
    algorithms.eaSimple(population, toolbox, 0.5, 0.1, 40, halloffame=best, verbose=False)
    print("tree:", best[0])
    print("mse:", best[0].fitness.values[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
