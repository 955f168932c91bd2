"""Balance a pole on a cart. The simulator is compiled once and calls any machine."""

import argparse
import math
import random

import numba
import numpy as np
from deap import base, creator

import deap_gepx as gx

TICKS, SECONDS_PER_TICK = 500, 0.02
STARTING_ANGLES = (-0.15, -0.05, 0.05, 0.15)


@numba.njit
def share_of_time_balanced(code, connectors):
    push, ticks = np.empty(1), 0
    for start in STARTING_ANGLES:
        place, speed, angle, spin = 0.0, 0.0, start, 0.0
        memory = connectors.copy()  # the machine keeps its registers from tick to tick
        for _ in range(TICKS):
            gx.run(code, (place, speed, angle, spin), push, memory)
            # A cart of 1 kg, with a pole of 0.1 kg and 1 m, is pushed either way with 10 N.
            drive = ((10.0 if push[0] > 0 else -10.0) + 0.05 * spin**2 * math.sin(angle)) / 1.1
            turning = (9.8 * math.sin(angle) - math.cos(angle) * drive) / (
                2 / 3 - math.cos(angle) ** 2 / 22
            )
            place, angle = place + SECONDS_PER_TICK * speed, angle + SECONDS_PER_TICK * spin
            speed += SECONDS_PER_TICK * (drive - turning * math.cos(angle) / 22)
            spin += SECONDS_PER_TICK * turning
            if abs(place) > 2.4 or abs(angle) > 0.21:
                break
            ticks += 1
    return ticks / (TICKS * len(STARTING_ANGLES))


def evaluate(machine):
    return (share_of_time_balanced(gx.compile(machine).code, np.array(machine.connectors)),)


creator.create("FitnessMax", base.Fitness, weights=(1.0,))
creator.create("Individual", gx.RegisterMachine, fitness=creator.FitnessMax)


def main():
    pset = gx.PrimitiveSet(["place", "speed", "angle", "spin"], ["add", "sub", "mul"])
    toolbox = gx.make_toolbox(creator.Individual, pset, evaluate, n_connectors=4, cycles=5)
    population = toolbox.population(300)
    gx.eaGEP(population, toolbox, 40, mutations={"mutate": 0.5}, crossovers={"mate": 0.3})

    best = max(population, key=lambda machine: min(evaluate(machine) for _ in range(5)))
    print(best)
    print(
        "share of the time balanced, on fresh draws:", np.mean([evaluate(best) for _ in range(10)])
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
