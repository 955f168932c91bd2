"""Islands on a local Dask cluster: two workers against one, and what a migration costs."""

import random
import time

from common import ARITHMETIC, INPUTS, table
from deap import base, creator
from distributed import Client, LocalCluster

import deap_gepx as gx
from deap_gepx.algorithms.loop import State
from deap_gepx.algorithms.pools import pool_of
from deap_gepx.primitives.portable import dumps

creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
creator.create("Individual", gx.KarvaChromosome, fitness=creator.FitnessMin)
pset = gx.PrimitiveSet(INPUTS, ARITHMETIC, ephemeral=(-1, 1))


def population():
    return [creator.Individual.random(pset, 7, genes=3) for _ in range(1000)]


def seconds_per_round(client, n_islands, n_rows, interval, **options):
    random.seed(0)
    toolbox, times = base.Toolbox(), []
    toolbox.register("evaluate", gx.Evaluator(*table(n_rows), n_jobs=1))
    toolbox.register("select", gx.selTournament)
    toolbox.register("mate", gx.cxNPoint)
    toolbox.register("mutate", gx.mutPoint, indpb=0.05)
    gx.eaIslands(
        [population() for _ in range(n_islands)], toolbox, 5 * interval, executor=client,
        interval=interval, callback=lambda _: times.append(time.perf_counter()), rng=0, **options,
    )  # fmt: skip
    return (times[-1] - times[1]) / 4


if __name__ == "__main__":
    times = []
    for n_workers in (1, 2):
        options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=n_workers, **options) as cluster, Client(cluster) as client:
            times.append(seconds_per_round(client, 2, 20_000, 200))
            idle = seconds_per_round(client, 16, 10, 1, mutations={}, crossovers={}) / 16
    print(f"a round of two islands: {times[0]:.2f} s on one worker, {times[1]:.2f} s on two")
    print(f"two workers give {times[0] / times[1]:.2f}×  (target 1.7×)")
    size = len(dumps(State({"population": pool_of(population())})))
    print(
        f"an island of 1,000 is {size / 1e6:.2f} MB each way, and costs {idle * 1e3:.1f} ms a round"
    )
