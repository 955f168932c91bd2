"""DEAP's own workflows: the quartic under eaSimple, start-up time and memory."""

import functools
import math
import operator
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from common import fastest, report
from deap import algorithms, base, creator, gp, tools

import deap_gepx as gx

POINTS = [x / 10 for x in range(-10, 10)]
TARGETS = [x**4 + x**3 + x**2 + x for x in POINTS]


def guarded_division(a, b):
    try:
        return a / b
    except ZeroDivisionError:
        return 1


pset = gp.PrimitiveSet("MAIN", 1)
for function in (operator.add, operator.sub, operator.mul, guarded_division):
    pset.addPrimitive(function, 2)
for function in (operator.neg, math.cos, math.sin):
    pset.addPrimitive(function, 1)
pset.addEphemeralConstant("whole", functools.partial(random.randint, -1, 1))
creator.create("FitnessMin", base.Fitness, weights=(-1.0,))
creator.create("Tree", gp.PrimitiveTree, fitness=creator.FitnessMin)
creator.create("Prefix", gx.PrefixChromosome, fitness=creator.FitnessMin)
creator.create("Binary", gx.BinaryChromosome, fitness=creator.FitnessMin)


def tree_toolbox(limited):
    def evaluate(tree):
        function = gp.compile(tree, pset)
        return (math.fsum((function(x) - y) ** 2 for x, y in zip(POINTS, TARGETS)) / 20,)

    toolbox = base.Toolbox()
    toolbox.register("individual", lambda: creator.Tree(gp.genHalfAndHalf(pset, 1, 2)))
    toolbox.register("evaluate", evaluate)
    toolbox.register("select", tools.selTournament, tournsize=3)
    toolbox.register("mate", gp.cxOnePoint)
    branch = functools.partial(gp.genFull, min_=0, max_=2)
    toolbox.register("mutate", gp.mutUniform, expr=branch, pset=pset)
    for alias in ("mate", "mutate") if limited else ():
        toolbox.decorate(alias, gp.staticLimit(operator.attrgetter("height"), 17))
    return toolbox


def our_toolbox(cls, indpb):
    toolbox = base.Toolbox()
    toolbox.register("individual", cls.random, pset, length=32)
    toolbox.register("evaluate", gx.Evaluator(POINTS, TARGETS, n_jobs=1))
    toolbox.register("select", gx.selTournament, tournsize=3)
    toolbox.register("mate", gx.cxNPoint, n=2)
    toolbox.register("mutate", gx.mutPoint, indpb=indpb)
    toolbox.register("map", gx.map)
    return toolbox


def quartic():
    def runs(toolbox, size, sizes):
        for seed in range(5):
            random.seed(seed)
            population = [toolbox.individual() for _ in range(1000)]
            algorithms.eaSimple(population, toolbox, 0.5, 0.1, 40, verbose=False)
            sizes.extend(map(size, population[:50]))

    sizes = {name: [] for name in ("trees", "prefix", "binary")}
    size = operator.attrgetter("size")
    example, peer, *ours = fastest(
        lambda: runs(tree_toolbox(limited=True), len, []),
        lambda: runs(tree_toolbox(limited=False), len, sizes["trees"]),
        lambda: runs(our_toolbox(creator.Prefix, 0.06), size, sizes["prefix"]),
        lambda: runs(our_toolbox(creator.Binary, 0.02), size, sizes["binary"]),
        rounds=2,
    )
    for name, seconds in zip(("prefix", "binary"), ours):
        report(f"the quartic under eaSimple, {name}", seconds / 5, example / 5, 7)
        report("    against trees without the example's height limit", seconds / 5, peer / 5, 7)
    print("    final mean sizes:", {name: float(np.mean(own)) for name, own in sizes.items()})


def start_up():
    example = Path(__file__).parents[1] / "examples" / "first_program.py"
    with tempfile.TemporaryDirectory() as cache:
        times = []
        for _ in range(4):
            start = time.perf_counter()
            environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
            subprocess.run(
                [sys.executable, example], env=environment, check=True, capture_output=True
            )
            times.append(time.perf_counter() - start)
    print(
        f"first_program.py: {times[0]:.1f} s cold (target 20), {min(times):.2f} s warm (target 1.5)"
    )


MEMORY = """
import numpy as np, deap_gepx as gx
def megabytes(field):
    return next(int(line.split()[1]) for line in open("/proc/self/status") if field in line) / 1024
pset = gx.PrimitiveSet(5, ["add", "sub", "mul", "div", "sin"])
population = [gx.PrefixChromosome.random(pset, 31) for _ in range(1000)]
X, y = np.random.default_rng(0).random((1_000_000, 5)), np.ones(1_000_000)
gx.Evaluator(X[:9], y[:9]).batch(population)
before = megabytes("VmRSS")
gx.Evaluator(X, y).batch(population)
extra = megabytes("VmHWM") - before - (X.nbytes + y.nbytes) / 2**20
print(f"1,000 individuals on 1,000,000 rows: one copy of the data plus {extra:.1f} MB (target 50)")
"""

if __name__ == "__main__":
    quartic()
    start_up()
    subprocess.run([sys.executable, "-c", MEMORY], check=True)
