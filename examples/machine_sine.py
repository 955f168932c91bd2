"""Fit sin x with a register machine that runs its steps in a new random order for every case."""

import argparse
import random

import numpy as np
from deap import tools

import deap_gepx as gx


def main():
    x, fresh = np.linspace(-np.pi, np.pi, 24), np.random.default_rng(0).uniform(-np.pi, np.pi, 1000)
    pset = gx.PrimitiveSet(["x"], ["add", "sub", "mul"])
    toolbox = gx.make_toolbox(gx.RegisterMachine, pset, gx.Evaluator(x, np.sin(x)))
    hall = tools.HallOfFame(1)  # which our loops fill by the mean of fresh draws
    gx.eaGEP(toolbox.population(500), toolbox, 150, halloffame=hall)

    best = hall[0]
    print(best)
    print("mse on fresh draws:", gx.Evaluator(fresh, np.sin(fresh))(best)[0])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
