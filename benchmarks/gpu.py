"""The CUDA evaluator against its two targets for an H100. `--tiny` only checks that it runs."""

import argparse
import random

import numpy as np
from common import INPUTS, MIXED, expressions, fastest, report, table
from machines import FUNCTIONS

import deap_gepx as gx

NODES = 31
# Counting failures turns off the CPU's early exit.
RUBRICS = ["mse", "failures"]


def programs(count, n_rows, rounds):
    pset, (X, y) = gx.PrimitiveSet(INPUTS, MIXED), table(n_rows)
    gpu, cpu = (gx.Evaluator(X, y, RUBRICS, dtype=np.float32, device=d) for d in ("cuda", "cpu"))
    for name, mixed in (("+ - * /", False), ("+ - * / sin exp", True)):
        found = expressions(count, NODES, mixed).values()
        population = [gx.PrefixChromosome.from_symbols(symbols, pset) for symbols in found]
        # Rounding decides the score of an expression with a pole, so only most need agree.
        sample = population[:200]
        same = np.isclose(gpu.batch(sample)[:, 0], cpu.batch(sample)[:, 0], rtol=1e-2)
        assert same.mean() > 0.7, "the two devices differ"
        (seconds,) = fastest(lambda p=population: gpu.batch(p), rounds=rounds)
        work = f"{count} expressions of {name}, {n_rows} rows"
        print(f"{work:<58}{count * NODES * n_rows / seconds:>10.2e} node-rows/s  (target 3e11)")


def machines(count, n_rows, rounds):
    pset, x = gx.PrimitiveSet(["x"], FUNCTIONS), np.linspace(-np.pi, np.pi, n_rows)
    population = [gx.RegisterMachine.random(pset, rng=seed) for seed in range(count)]
    gpu, cpu = (gx.Evaluator(x, np.sin(x), RUBRICS, n_jobs=1, device=d) for d in ("cuda", "cpu"))

    def scores(evaluator):
        random.seed(0)  # the same orders on both devices
        return evaluator.batch(population)[:, 0]

    assert np.isclose(scores(gpu), scores(cpu), rtol=1e-3).mean() > 0.7, "the two devices differ"
    times = fastest(lambda: scores(gpu), lambda: scores(cpu), rounds=rounds)
    report(f"{count} machines, {n_rows} rows, against one CPU thread", *times, 100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tiny", action="store_true", help="sizes for the simulator")
    if parser.parse_args().tiny:
        programs(4, 10, 1)
        machines(2, 4, 1)
    else:
        from numba import cuda

        cuda.detect()
        programs(10_000, 100_000, 5)
        machines(1000, 10_000, 2)
