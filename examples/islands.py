"""Four islands on a process pool. A `dask.distributed.Client` can take its place."""

import argparse
import random
from concurrent.futures import ProcessPoolExecutor

import numpy as np
from deap import tools

import deap_gepx as gx


def main():
    X = np.random.default_rng(0).uniform(1, 3, (500, 3))
    a, b, c = X.T
    pset = gx.PrimitiveSet(["a", "b", "c"], ["add", "sub", "mul", "div"])
    evaluate = gx.Evaluator(X, a * b / (a + c) + c * c, n_jobs=1)
    toolbox = gx.make_toolbox(gx.KarvaChromosome, pset, evaluate, head=5, genes=2)

    populations = [toolbox.population(500) for _ in range(4)]
    best = tools.HallOfFame(1)
    with ProcessPoolExecutor(2) as executor:
        gx.eaIslands(
            populations,
            toolbox,
            1000,
            executor=executor,
            interval=25,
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
