"""The trade-off of error against complexity, for approximations of exp x."""

import argparse
import random

import numpy as np

import deap_gepx as gx


def main():
    x = np.linspace(-2, 2, 50)
    evaluate = gx.Evaluator(x, np.exp(x), ["rmse", "complexity"])
    pset = gx.PrimitiveSet(["x"], ["add", "sub", "mul", "div"], ephemeral=(-2, 2))
    toolbox = gx.make_toolbox(gx.PrefixChromosome, pset, evaluate, length=21)
    toolbox.register("tune", gx.mutTune, evaluator=evaluate)
    population = toolbox.population(500)
    archive, _ = gx.eaPareto(
        population, toolbox, 50, mutations={"mutate": 0.5, "tune": gx.Schedule(rate=0.2)}
    )
    for individual in reversed(archive):
        error, complexity = individual.fitness.values
        print(f"{complexity:4.0f}  {error:8.2g}  {gx.to_sympy(individual, digits=3)}")
    print("lowest rmse:", archive[0].fitness.values[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
