"""Compute the parity of three bits with logic steps that run in random order."""

import argparse
import itertools
import random

import numpy as np

import deap_gepx as gx


def main():
    bits = np.array(list(itertools.product([0, 1], repeat=3)))
    odd = bits.sum(axis=1) % 2
    pset = gx.PrimitiveSet(3, ["and_", "or_", "not_", "xor"])
    evaluate = gx.Evaluator(bits, odd, "error_rate", repeats=10)
    toolbox = gx.make_toolbox(gx.RegisterMachine, pset, evaluate, n_read_only=0, n_connectors=6)
    population, _ = gx.eaGEP(toolbox.population(200), toolbox, 20)

    careful = gx.Evaluator(bits, odd, "error_rate", repeats=100)
    best = population[careful.batch(population).argmin()]
    print(best)
    print("error rate on fresh draws:", careful(best)[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
