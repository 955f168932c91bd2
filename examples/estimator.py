"""Find a pendulum's period from a noisy table, with no toolbox."""

import argparse
import random

import numpy as np
import pandas as pd

import deap_gepx as gx


def main():
    rng = np.random.default_rng(random.getrandbits(32))
    table = pd.DataFrame(rng.uniform(1, 10, (500, 3)), columns=["length", "gravity", "mass"])
    period = 2 * np.pi * np.sqrt(table.length / table.gravity) + rng.normal(0, 0.01, 500)

    model = gx.SymbolicRegressor(max_evals=500_000, random_state=0).fit(table, period)
    print(model.front_)
    print(model.constants_)
    print("formula:", model.sympy())
    print("size:", model.program_.size)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
