"""Compute the parity of three bits with logic steps that run in random order."""

import argparse
import itertools
import random

import numpy as np
from deap import base, creator

import deap_gepx as gx

creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
creator.create("Individual", gx.RegisterMachine, fitness=creator.FitnessMin)


def main():
    bits = np.array(list(itertools.product([0, 1], repeat=3)))
    odd = bits.sum(axis=1) % 2
    pset = gx.PrimitiveSet(3, ["and_", "or_", "not_", "xor"])
    toolbox = base.Toolbox()
    toolbox.register("evaluate", gx.Evaluator(bits, odd, "error_rate", repeats=10))
    toolbox.register("select", gx.selTournament)
    toolbox.register("mate", gx.cxMultiset, max_length=20)
    toolbox.register("mutate", gx.mutPoint, indpb=0.08)
    options = {"n_read_only": 0, "n_connectors": 4, "cycles": 12, "input_mode": "read_only"}
    population = [creator.Individual.random(pset, 8, **options) for _ in range(500)]
    gx.eaGEP(population, toolbox, 100, crossovers={"mate": 0.2})

    careful = gx.Evaluator(bits, odd, "error_rate", repeats=100)
    best = population[careful.batch(population).argmin()]
    print(best)
    print("error rate on fresh draws:", careful(best)[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
