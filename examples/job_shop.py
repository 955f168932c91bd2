"""Evolve a dispatching rule in a compiled job shop, on new instances in each generation."""

import argparse
import random

import numba
import numpy as np
from deap import tools

import deap_gepx as gx

JOBS, MACHINES = 10, 5
# What a rule sees of an operation that waits. The one with the least priority goes first.
FEATURES = ["duration", "work_left", "steps_left", "next_duration", "waited"]
pset = gx.PrimitiveSet(FEATURES, ["add", "sub", "mul", "pdiv", "min", "max"])


def instances(count):
    """Return each job's route through the machines, and the duration of each step."""
    rng, shape = np.random.default_rng(random.getrandbits(64)), (count, JOBS, MACHINES)
    return rng.random(shape).argsort(axis=2), rng.integers(1, 100, shape).astype(float)


@numba.njit
def makespan(rule, routes, durations):
    """Never leave a machine idle while a job waits for it, and let the rule choose among those."""
    step, ready, free = np.zeros(JOBS, np.int64), np.zeros(JOBS), np.zeros(MACHINES)
    priority = np.empty(1)
    for _ in range(JOBS * MACHINES):
        now, machine = np.inf, 0
        for job in range(JOBS):
            if step[job] < MACHINES and max(ready[job], free[routes[job, step[job]]]) < now:
                machine = routes[job, step[job]]
                now = max(ready[job], free[machine])
        chosen, least = -1, np.inf
        for job in range(JOBS):
            if step[job] < MACHINES and routes[job, step[job]] == machine and ready[job] <= now:
                left = durations[job, step[job] :]
                following = left[1] if len(left) > 1 else 0.0
                features = left[0], left.sum(), float(len(left)), following, now - ready[job]
                gx.run(rule, features, priority)
                if chosen < 0 or priority[0] < least:
                    chosen, least = job, priority[0]
        ready[chosen] = free[machine] = now + durations[chosen, step[chosen]]
        step[chosen] += 1
    return ready.max()


@numba.njit
def mean_makespan(rule, routes, durations):
    return sum([makespan(rule, routes[k], durations[k]) for k in range(len(routes))]) / len(routes)


def main():
    shop = list(instances(20))

    def evaluate(individual):
        return (mean_makespan(gx.compile(individual).code, *shop),)

    def new_instances(run):
        shop[:] = instances(20)

    toolbox = gx.make_toolbox(gx.PrefixChromosome, pset, evaluate, length=21)
    population = toolbox.population(200)
    gx.eaGEP(population, toolbox, 30, rescore=True, callback=new_instances)
    # The best of a generation was lucky in its instances, so the finalists get many more.
    shop[:] = instances(500)
    best = min(tools.selBest(population, 20), key=evaluate)

    shop[:] = instances(2000)
    (evolved,), (shortest,) = evaluate(best), evaluate(gx.Program.from_prefix("duration", pset))
    print("priority:", best)
    print(f"mean makespan on fresh instances: {evolved:.1f}; shortest first: {shortest:.1f}")
    print("ratio:", evolved / shortest)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
