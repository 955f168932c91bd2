"""Find 5·sin(x²) with Karva chromosomes and Ferreira's operators."""

import argparse
import random

import numpy as np
from deap import base, creator, tools

import deap_gepx as gx

creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
creator.create("Individual", gx.KarvaChromosome, fitness=creator.FitnessMin)


def main():
    x = np.linspace(-3, 3, 50)
    pset = gx.PrimitiveSet(["x"], ["add", "sub", "mul", "sin", "cos"], constants=[1, 2, 3])
    toolbox = base.Toolbox()
    toolbox.register("evaluate", gx.Evaluator(x, 5 * np.sin(x**2)))
    toolbox.register("select", gx.selTournament)
    toolbox.register("mate", gx.cxNPoint, n=2)
    toolbox.register("mutate", gx.mutPoint, indpb=0.05)
    toolbox.register("insert", gx.mutIS)
    toolbox.register("insert_at_root", gx.mutRIS)
    toolbox.register("invert", gx.mutInvert)
    toolbox.register("transpose", gx.mutGeneTranspose)
    toolbox.register("swap_gene", gx.cxGene)
    mutations = {"mutate": 1, "insert": 0.1, "insert_at_root": 0.1, "invert": 0.1, "transpose": 0.1}
    crossovers = {"mate": 0.5, "swap_gene": 0.1}

    population = [
        creator.Individual.random(pset, head=5, genes=2, linker="mul") for _ in range(1000)
    ]
    best = tools.HallOfFame(1)
    gx.eaGEP(
        population,
        toolbox,
        500,
        mutations=mutations,
        crossovers=crossovers,
        halloffame=best,
        target=1e-20,
    )
    print("formula:", gx.to_sympy(best[0]))
    print("mse:", best[0].fitness.values[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
