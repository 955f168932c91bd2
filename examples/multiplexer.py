"""The 11-multiplexer: three address bits choose among eight data bits."""

import argparse
import random

import numpy as np
from deap import tools

import deap_gepx as gx


def main():
    bits = (np.arange(2048)[:, None] >> np.arange(11)) & 1
    chosen = bits[np.arange(2048), 3 + bits[:, :3] @ [1, 2, 4]]
    names = [f"a{i}" for i in range(3)] + [f"d{i}" for i in range(8)]
    pset = gx.PrimitiveSet(names, ["and_", "or_", "not_", "if_"])
    evaluate = gx.Evaluator(bits, chosen, "error_rate", dtype=np.float32)
    toolbox = gx.make_toolbox(gx.PrefixChromosome, pset, evaluate, length=100)

    population = toolbox.population(1000)
    best = tools.HallOfFame(1)
    gx.eaGEP(population, toolbox, 1000, mutations={"mutate": 0.3}, halloffame=best, target=0)
    print("formula:", best[0])
    print("error rate:", best[0].fitness.values[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
