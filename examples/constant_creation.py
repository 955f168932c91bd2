"""The constant-creation problems of Li and others (2004), under each way of finding constants."""

import argparse
import random

import numpy as np

import deap_gepx as gx

SEARCHES = {
    "none": {},
    "creep, best only": {"creep": gx.Schedule(best=True)},
    "creep, early": {"creep": gx.Schedule(until=10)},
    "creep, at intervals": {"creep": gx.Schedule(every=10)},
    "random, at intervals": {"jump": gx.Schedule(every=10)},
    "tuning": {"tune": gx.Schedule(rate=0.1)},
}


def final_error(evaluate, functions, search):
    tunes = "tune" in search
    constants = {"ephemeral": (-1, 1)} if tunes else {"constants": [1, 2, 3, 5, 7]}
    pset = gx.PrimitiveSet(1, ["add", "sub", "mul", "div", *functions], **constants)
    shape = {"length": 9, "genes": 3, "linker": "linear" if tunes else "add"}
    toolbox = gx.make_toolbox(gx.PrefixChromosome, pset, evaluate, **shape)
    toolbox.register("select", gx.selTournament)
    toolbox.register("creep", gx.mutCreep, evaluator=evaluate)
    toolbox.register("jump", gx.mutCreep, evaluator=evaluate, method="random")
    toolbox.register("tune", gx.mutTune, evaluator=evaluate)
    population = toolbox.population(500)
    return gx.eaGEP(population, toolbox, 100, mutations={"mutate": 0.7, **search})[1][-1]["best"]


def main():
    x, a = np.linspace(-10, 10, 21), np.linspace(-1, 1, 20)
    cubic = gx.Evaluator(x, x**3 - 0.3 * x**2 - 0.4 * x - 0.6)
    v_shape = gx.Evaluator(a, 4.251 * a**2 + np.log(a**2) + 7.243 * np.exp(a))
    for name, search in SEARCHES.items():
        errors = final_error(cubic, [], search), final_error(v_shape, ["log", "exp"], search)
        print(f"{name:<22}cubic {errors[0]:<10.2g}V {errors[1]:.2g}")
    print("largest mse with tuning:", max(errors))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    random.seed(parser.parse_args().seed)
    main()
