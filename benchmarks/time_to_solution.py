"""Time to an exact solution with `make_toolbox`, against DEAP's trees: python time_to_solution.py.

A run has 500 individuals, at most 50 generations, and the rates 0.7 and 0.3. A problem's figure is
all the time spent over the runs solved, and problems are joined by their geometric mean. The trees
are set up as in DEAP's quartic example.
"""

import argparse
import functools
import itertools
import math
import operator
import random
import time

import numpy as np
from deap import algorithms, base, creator, gp, tools
from single_calls import ARITHMETIC, LOGIC, WAVES, choose, untyped

import deap_gepx as gx

EXACT = 1e-20
LINE = np.linspace(-1, 1, 20)[:, None]
PLANE = np.random.default_rng(0).uniform(-1, 1, (40, 2))


def numeric(rows, law):
    pset = untyped(rows.shape[1], ARITHMETIC + WAVES)
    pset.addEphemeralConstant("whole", WHOLE)
    return pset, rows.tolist(), law(*rows.T).tolist()


def logic(n_inputs, law, *more):
    rows = list(itertools.product([0, 1], repeat=n_inputs))
    return untyped(n_inputs, [*LOGIC, *more]), rows, [int(law(*row)) for row in rows]


WHOLE = functools.partial(random.randint, -1, 1)
PROBLEMS = {
    # These guided the settings.
    "guiding": {
        "cubic": numeric(LINE, lambda x: x**3 + x**2 + x),
        "quartic": numeric(LINE, lambda x: x**4 + x**3 + x**2 + x),
        "quintic": numeric(LINE, lambda x: x**5 - 2 * x**3 + x),
        "sines": numeric(3 * LINE, lambda x: np.sin(x) + np.sin(x + x**2)),
        "two sines": numeric(PLANE, lambda a, b: np.sin(a) + np.sin(b * b)),
        "two inputs": numeric(PLANE, lambda a, b: a * a * b + a * b - b),
        "multiplexer": logic(6, lambda a, b, *data: data[2 * a + b], (choose, 3)),
        "majority": logic(5, lambda *bits: sum(bits) > 2),
        "parity": logic(5, lambda *bits: sum(bits) % 2, (operator.xor, 2)),
        "comparator": logic(4, lambda a, b, c, d: 2 * a + b > 2 * c + d),
    },
    "fresh": {
        "square of a sum": numeric(LINE, lambda x: (x * x + x) ** 2),
        "even powers": numeric(LINE, lambda x: x**6 + x**4 + x**2),
        "odd cubic": numeric(2 * LINE, lambda x: x**3 - 2 * x + 1),
        "harmonics": numeric(3 * LINE, lambda x: np.sin(x) + np.sin(2 * x) + np.sin(3 * x)),
        "product of waves": numeric(2 * PLANE, lambda a, b: 2 * np.sin(a) * np.cos(b)),
        "saddle": numeric(PLANE, lambda a, b: a * a - b * b + a * b),
        "carry": logic(4, lambda a, b, c, d: 2 * a + b + 2 * c + d > 3),
        "exactly one": logic(3, lambda *bits: sum(bits) == 1),
        "equal pairs": logic(4, lambda a, b, c, d: (a, b) == (c, d), (operator.xor, 2)),
        "two of four": logic(4, lambda *bits: sum(bits) >= 2),
    },
}
KINDS = {"binary": gx.BinaryChromosome, "prefix": gx.PrefixChromosome, "Karva": gx.KarvaChromosome}
creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
creator.create("Tree", gp.PrimitiveTree, fitness=creator.FitnessMin)


def tree_toolbox(pset, rows, targets):
    def evaluate(tree):
        function = gp.compile(tree, pset)
        try:
            return (math.fsum((function(*row) - y) ** 2 for row, y in zip(rows, targets)),)
        except (OverflowError, ValueError):
            return (math.inf,)

    toolbox = base.Toolbox()
    toolbox.register("individual", lambda: creator.Tree(gp.genHalfAndHalf(pset, 1, 2)))
    toolbox.register("population", tools.initRepeat, list, toolbox.individual)
    toolbox.register("evaluate", evaluate)
    toolbox.register("select", tools.selTournament, tournsize=3)
    toolbox.register("mate", gp.cxOnePoint)
    branch = functools.partial(gp.genFull, min_=0, max_=2)
    toolbox.register("mutate", gp.mutUniform, expr=branch, pset=pset)
    for alias in ("mate", "mutate"):
        toolbox.decorate(alias, gp.staticLimit(operator.attrgetter("height"), 17))
    return toolbox


class Solved(Exception):
    pass


class Watcher:
    """A hall of fame that ends `eaSimple` at a solution."""

    def update(self, population):
        if max(each.fitness.wvalues[0] for each in population) >= -EXACT:
            raise Solved


def under_simple(toolbox):
    try:
        algorithms.eaSimple(toolbox.population(500), toolbox, 0.7, 0.3, 50, None, Watcher(), False)
    except Solved:
        return True
    return False


def under_gep(toolbox):
    rates = {"mutations": {"mutate": 0.3}, "crossovers": {"mate": 0.7}}
    _, log = gx.eaGEP(toolbox.population(500), toolbox, 50, target=EXACT, progress=False, **rates)
    return log.stop_reason == "target"


def measure(loop, toolbox, n_runs):
    """Return the share of runs solved, and the seconds for each. None counts as half of one."""
    started, solved = time.process_time(), 0
    for seed in range(n_runs):
        random.seed(seed)
        solved += loop(toolbox)
    return solved / n_runs, (time.process_time() - started) / max(solved, 0.5)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--runs", type=int, default=20)
    options = parser.parse_args()
    for suite in options.suites:
        results = {}
        for name, (pset, rows, targets) in PROBLEMS[suite].items():
            row = {"trees": measure(under_simple, tree_toolbox(pset, rows, targets), options.runs)}
            for (kind, cls), loop in itertools.product(KINDS.items(), (under_simple, under_gep)):
                toolbox = gx.make_toolbox(cls, pset, gx.Evaluator(rows, targets, n_jobs=1))
                loop(toolbox)  # loads the kernels
                row[f"{kind}, {loop.__name__}"] = measure(loop, toolbox, options.runs)
            print(
                f"{name:18}", *(f"{s:4.0%} {t:6.3f}" for s, t in row.values()), sep="  ", flush=True
            )
            for label, result in row.items():
                results.setdefault(label, []).append(result)
        means = {
            k: (np.mean(v, axis=0)[0], np.exp(np.log(np.array(v)[:, 1]).mean()))
            for k, v in results.items()
        }
        for label, (share, seconds) in means.items():
            ratio = means["trees"][1] / seconds
            print(f"{suite}, {label:22} {share:4.0%} solved, {seconds:6.3f} s, {ratio:6.1f}×")
