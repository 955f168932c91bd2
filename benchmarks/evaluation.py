"""`Evaluator.batch` against Operon's interpreter, with threads, and with a user's primitives."""

import functools
import math

import numpy as np
import pyoperon
from common import (
    ARITHMETIC,
    INPUTS,
    MIXED,
    OperonTable,
    expressions,
    fastest,
    report,
    table,
    without_shortcuts,
)

import deap_gepx as gx

TARGETS = {
    (False, 10_000, "float32"): 8,
    (False, 10_000, "float64"): 4,
    (True, 10_000, "float32"): 4,
    (True, 10_000, "float64"): 2,
    (False, 100, "float64"): 2,
    (True, 100, "float64"): 2,
}


def population(formulas, functions, kind=gx.PrefixChromosome):
    pset = gx.PrimitiveSet(INPUTS, functions)
    return [kind.from_symbols(symbols, pset) for symbols in formulas.values()]


def against_operon(mixed, n_rows):
    formulas = expressions(1000, 31, mixed)
    individuals = population(formulas, MIXED if mixed else ARITHMETIC)
    X, y = table(n_rows)
    peer = OperonTable(X, y)
    trees, dispatch = [peer.parse(text) for text in formulas], pyoperon.DispatchTable()
    outputs = np.empty(len(trees) * n_rows, np.float32)

    def one_by_one():
        for tree in trees:
            pyoperon.Evaluate(dispatch, tree, peer.dataset, peer.rows)

    def together():
        pyoperon.EvaluateTrees(trees, peer.dataset, peer.rows, outputs, 1)

    together()
    ours = np.array([gx.compile(individual)(*X.T) for individual in individuals])
    agreement = np.isclose(outputs.reshape(ours.shape), ours, rtol=1e-3, atol=1e-4, equal_nan=True)
    assert agreement.mean() > 0.9, "the two sides compute different things"

    for dtype in ("float32", "float64"):
        # Counting failures turns off the early exit, so that every row is computed.
        full = gx.Evaluator(X, y, ["mse", "failures"], dtype=dtype, n_jobs=1)
        usual = gx.Evaluator(X, y, dtype=dtype, n_jobs=1)
        in_full = functools.partial(full.batch, individuals)
        in_full = without_shortcuts(in_full) if n_rows > 1000 else in_full
        times = fastest(in_full, functools.partial(usual.batch, individuals), one_by_one, together)
        work = f"{'mixed' if mixed else 'arithmetic'}, {n_rows} rows, {dtype}"
        report(work, times[0], min(times[2:]), TARGETS.get((mixed, n_rows, dtype)))
        report("    with early exit and sharing", times[1], min(times[2:]))


def threads():
    individuals = population(expressions(1000, 31, False), ARITHMETIC)
    one, two = (gx.Evaluator(*table(10_000), n_jobs=n_jobs) for n_jobs in (1, 2))
    times = fastest(lambda: two.batch(individuals), lambda: one.batch(individuals), rounds=30)
    report("two threads against one, 10000 rows", *times, 1.7)


def user_primitives():
    def add(a, b):
        return a + b

    def sub(a, b):
        return a - b

    def mul(a, b):
        return a * b

    def div(a, b):
        try:
            return a / b
        except ZeroDivisionError:
            return 1

    def sin(a):
        return math.sin(a)

    def exp(a):
        return math.exp(a)

    for mixed in (False, True):
        formulas = expressions(1000, 31, mixed)
        users = population(formulas, [add, sub, mul, div, sin, exp])
        protected = {text: [s.replace("div", "pdiv") for s in p] for text, p in formulas.items()}
        builtins = population(protected, ["add", "sub", "mul", "pdiv", "sin", "exp"])
        for dtype in ("float32", "float64"):
            ev = gx.Evaluator(*table(10_000), dtype=dtype, n_jobs=1)
            times = fastest(*(lambda ev=ev, p=p: ev.batch(p) for p in (users, builtins)))
            work = f"user's primitives against built-ins, {'mixed' if mixed else 'arithmetic'}"
            report(f"{work}, {dtype}", *times, 0.67)


if __name__ == "__main__":
    symbols = [s for p in expressions(1000, 31, True).values() for s in p if s in MIXED]
    print(f"sin and exp are {np.isin(symbols, ['sin', 'exp']).mean():.0%} of mixed functions")
    for mixed in (False, True):
        for n_rows in (100, 1000, 10_000):
            against_operon(mixed, n_rows)
    threads()
    user_primitives()
