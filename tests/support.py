"""Individuals and slow, obvious references that many tests share."""

import functools
import operator
import random
from pathlib import Path

import numpy as np
from deap import base, creator, gp

import deap_gepx as gx

ROOT = Path(__file__).parents[1]
ARITHMETIC = ["add", "sub", "mul", "div"]
RICH = [*ARITHMETIC, "sin", "exp", "neg", "pdiv", "plog", "if_", "gt", "max"]
PAPER = ["add", "sub", "mul", "pdiv", "ppow", "and_", "or_", "not_"]


def individual_class(genome, weights=(-1.0,), **attributes):
    creator.create("Fitness", base.Fitness, weights=weights)
    creator.create("Individual", genome, fitness=creator.Fitness, **attributes)
    return creator.Individual


def rich_set():
    return gx.PrimitiveSet(["a", "b"], RICH, constants=[2], ephemeral=(-2, 2))


# For each kind: its class, and the options of `random`.
KINDS = {
    "prefix": (gx.PrefixChromosome, {"length": 12}),
    "prefix-pad-genes": (gx.PrefixChromosome, {"length": 7, "genes": 3, "repair": "pad"}),
    "binary": (gx.BinaryChromosome, {"length": 12}),
    "binary-drop-pad": (
        gx.BinaryChromosome,
        {"length": 8, "genes": 2, "linker": "mul", "spare": "drop", "repair": "pad", "extra": 3},
    ),
    "karva": (gx.KarvaChromosome, {"head": 4, "genes": 2}),
    "machine": (
        gx.RegisterMachine,
        {"length": 12, "n_read_only": 2, "n_connectors": 4, "order": "sequential"},
    ),
}


def sample(kind, count, pset=None, weights=None, **changes):
    """Return individuals that have been mutated far from how `random` makes them."""
    genome, options = KINDS[kind]
    cls = individual_class(genome, weights) if weights else genome
    pset = pset or rich_set()
    made = [cls.random(pset, **{**options, **changes}) for _ in range(count)]
    return [gx.mutPoint(each, indpb=random.choice([0, 0.1, 0.5]))[0] for each in made]


def random_trees(pset, count, depth=4):
    return [gp.PrimitiveTree(gp.genHalfAndHalf(pset, 1, depth)) for _ in range(count)]


def table(n_rows=40, n_inputs=2, seed=0):
    X = np.random.default_rng(seed).uniform(0.3, 2, (n_rows, n_inputs))
    return X, X[:, 0] ** 2 + X[:, -1]


def well_conditioned(program, X):
    """Return the reference outputs, and the rows on which rounding errors stay small."""
    values = np.array([program.reference(*row) for row in X])
    stable = np.isfinite(values)
    for nudge in (1e-11, -1e-11):
        nudged = np.array([program.reference(*row) for row in X * (1 + nudge * np.cos(X))])
        stable &= np.isclose(nudged, values, rtol=1e-8, atol=1e-9)
    return values, stable


def gep_toolbox(evaluate):
    toolbox = base.Toolbox()
    toolbox.register("evaluate", evaluate)
    toolbox.register("select", gx.selTournament)
    toolbox.register("mutate", gx.mutPoint, indpb=0.05)
    toolbox.register("mate", gx.cxNPoint, n=2)
    return toolbox


def scored(rows, weights=None):
    rows = [row if isinstance(row, tuple | list) else (row,) for row in rows]
    cls = individual_class(list, weights or (-1.0,) * len(rows[0]))
    population = [cls([i]) for i in range(len(rows))]
    for individual, row in zip(population, rows):
        individual.fitness.values = row
    return population


def shares(select, population, k=20_000, **options):
    chosen = select(population, k, **options)
    return np.bincount([each[0] for each in chosen], minlength=len(population)) / k


def trees_for(toolbox, pset, count):
    """Return random trees, and register DEAP's operators for them."""
    toolbox.register("mate", gp.cxOnePoint)
    toolbox.register("mutate", gp.mutNodeReplacement, pset=pset)
    cls = individual_class(gp.PrimitiveTree)
    return [cls(gp.genFull(pset, 1, 2)) for _ in range(count)]


def choose(condition, a, b):
    return a if condition else b


NUMBER = functools.partial(random.uniform, 3, 4)


def typed_set():
    pset = gp.PrimitiveSetTyped("T", [float, float, bool], bool)
    for function in (operator.and_, operator.or_):
        pset.addPrimitive(function, [bool, bool], bool)
    for function in (operator.add, operator.sub, operator.mul):
        pset.addPrimitive(function, [float, float], float)
    pset.addPrimitive(operator.not_, [bool], bool)
    pset.addPrimitive(operator.lt, [float, float], bool)
    pset.addPrimitive(choose, [bool, float, float], float)
    pset.addTerminal(True, bool)
    pset.addTerminal(1.0, float)
    pset.addEphemeralConstant("number", NUMBER, float)
    return pset
