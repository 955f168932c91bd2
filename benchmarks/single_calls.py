"""`gx.compile` and then calls on single values, against `gp.compile`; and DEAP's typed trees.

The sets are those of DEAP's symbreg, parity, multiplexer and spambase examples.
"""

import functools
import math
import operator
import random

import numpy as np
from common import fastest, report
from deap import gp

import deap_gepx as gx


def guarded_division(a, b):
    try:
        return a / b
    except ZeroDivisionError:
        return 1


def choose(condition, a, b):
    return a if condition else b


def mean(a, b):
    return (a + b) / 2


def untyped(n_inputs, functions, terminals=()):
    pset = gp.PrimitiveSet("MAIN", n_inputs)
    for function, arity in functions:
        pset.addPrimitive(function, arity)
    for terminal in terminals:
        pset.addTerminal(terminal)
    return pset


def typed(n_inputs):
    pset = gp.PrimitiveSetTyped("MAIN", [float] * n_inputs, bool)
    for function in (operator.and_, operator.or_):
        pset.addPrimitive(function, [bool, bool], bool)
    pset.addPrimitive(operator.not_, [bool], bool)
    for function in (operator.add, operator.sub, operator.mul, guarded_division):
        pset.addPrimitive(function, [float, float], float)
    for function in (operator.lt, operator.eq):
        pset.addPrimitive(function, [float, float], bool)
    pset.addPrimitive(choose, [bool, float, float], float)
    pset.addEphemeralConstant("number", functools.partial(random.uniform, 0, 100), float)
    pset.addTerminal(False, bool)
    pset.addTerminal(True, bool)
    return pset


ARITHMETIC = [(f, 2) for f in (operator.add, operator.sub, operator.mul, guarded_division)]
WAVES = [(f, 1) for f in (operator.neg, math.cos, math.sin)]
LOGIC = [(operator.and_, 2), (operator.or_, 2), (operator.not_, 1)]
BIT = functools.partial(random.randint, 0, 1)
# Each set, and what draws an argument.
SETS = {
    "symbreg": (untyped(1, ARITHMETIC + WAVES, [1]), random.random),
    "parity": (untyped(6, [*LOGIC, (operator.xor, 2)], [0, 1]), BIT),
    "multiplexer": (untyped(11, [*LOGIC, (choose, 3)], [0, 1]), BIT),
    "spambase": (typed(57), random.random),
    "Python functions alone": (untyped(2, [(guarded_division, 2), (mean, 2)]), random.random),
}


def calls(name, height, n_calls):
    pset, draw = SETS[name]
    count = max(10, 20_000 // (n_calls + 100))
    trees = [gp.PrimitiveTree(gp.genHalfAndHalf(pset, height - 1, height)) for _ in range(count)]
    chromosomes = [gx.PrefixChromosome.from_symbols(symbols(tree), pset) for tree in trees]
    rows = [[draw() for _ in pset.arguments] for _ in range(n_calls)]

    def use(compile_, individuals):
        functions = (compile_(each, pset) for each in individuals)
        return [[function(*row) for row in rows] for function in functions]

    expected = use(gp.compile, trees)
    assert use(gx.compile, trees) == expected
    assert np.isclose(use(gx.compile, chromosomes), np.array(expected, float)).mean() > 0.99
    peer, *ours = fastest(
        lambda: use(gp.compile, trees),
        lambda: use(gx.compile, trees),
        lambda: use(gx.compile, chromosomes),
        rounds=5,
    )
    size = np.mean([len(tree) for tree in trees])
    ratios = "  ".join(f"{kind} {peer / t:5.2f}×" for kind, t in zip(("tree", "chromosome"), ours))
    print(f"{name:<24}{size:5.0f} nodes{n_calls:7} calls   {ratios}")


def symbols(tree):
    is_drawn = [isinstance(type(node), gp.MetaEphemeral) for node in tree]
    return [node.value if drawn else node.name for node, drawn in zip(tree, is_drawn)]


def typed_evaluator(n_rows):
    pset, _ = SETS["spambase"]
    trees = [gp.PrimitiveTree(gp.genHalfAndHalf(pset, 2, 5)) for _ in range(200)]
    X = np.random.default_rng(0).uniform(0, 100, (n_rows, 57))
    rows, labels = X.tolist(), (X[:, 0] > X[:, 1]).tolist()
    evaluator = gx.Evaluator(X, labels, "error_rate", pset=pset, n_jobs=1)

    def loop():
        functions = (gp.compile(tree, pset) for tree in trees)
        return [sum(f(*row) != label for row, label in zip(rows, labels)) for f in functions]

    assert np.allclose(evaluator.batch(trees)[:, 0] * n_rows, loop())
    times = fastest(lambda: evaluator.batch(trees), loop, rounds=3)
    report(f"an Evaluator on 200 typed trees, {n_rows} rows", *times, 50)


if __name__ == "__main__":
    random.seed(0)
    for name in SETS:
        for height in (2, 5):
            for n_calls in (20, 400, 10_000):
                calls(name, height, n_calls)
    for n_rows in (400, 1000, 4600):
        typed_evaluator(n_rows)
