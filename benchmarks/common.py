"""Timing and workloads that the benchmarks share."""

import random
import time
from unittest import mock

import numpy as np

import deap_gepx as gx
from deap_gepx.engine import tiles

ARITHMETIC = ["add", "sub", "mul", "div"]
MIXED = [*ARITHMETIC, "sin", "exp"]
INPUTS = [f"X{i}" for i in range(1, 6)]
SIGNS = dict(zip(ARITHMETIC, "+-*/"))


def fastest(*functions, rounds=7):
    """Return each function's shortest time. They take turns, so that noise hits all alike."""
    times = [[] for _ in functions]
    for _ in range(rounds + 1):
        for function, own in zip(functions, times):
            start = time.perf_counter()
            function()
            own.append(time.perf_counter() - start)
    return [min(own[1:]) for own in times]


def without_shortcuts(function):
    """Wrap `function` so that every program runs in full, as in the peers."""

    def folding(reducers, targets, weights, dtype, stop_at_failure):
        return tiles.folding(reducers, targets, weights, dtype, False)

    def wrapped():
        with (
            mock.patch("deap_gepx.evaluation.runner.folding", folding),
            mock.patch.object(gx.Evaluator, "for_one_run", lambda evaluator: evaluator),
            mock.patch("deap_gepx.engine.tiles._SHARING_ROWS", float("inf")),
        ):
            return function()

    return wrapped


def report(work, ours, peer, target=None):
    """Print two times and their ratio."""
    goal = "" if target is None else f"  (target {target}×)"
    print(f"{work:<58}{ours * 1e3:>10.3f} ms{peer * 1e3:>11.3f} ms{peer / ours:>8.2f}×{goal}")


def random_expression(rng, size, unary_share):
    """Return an expression of exactly `size` nodes, in prefix order and as infix text."""
    if size == 1:
        name = rng.choice(INPUTS)
        return [name], name
    if unary_share and (size == 2 or rng.random() < unary_share):
        name = rng.choice(["sin", "exp"])
        symbols, text = random_expression(rng, size - 1, unary_share)
        return [name, *symbols], f"{name}({text})"
    # Odd sizes need no unary function, which keeps their share near the one asked for.
    name, left = rng.choice(ARITHMETIC), rng.randrange(1, size - 1, 2)
    a, a_text = random_expression(rng, left, unary_share)
    b, b_text = random_expression(rng, size - 1 - left, unary_share)
    return [name, *a, *b], f"({a_text} {SIGNS[name]} {b_text})"


def expressions(count, size, mixed, seed=0):
    rng, found = random.Random(seed), {}
    while len(found) < count:
        symbols, text = random_expression(rng, size, 0.19 * mixed)
        found[text] = symbols
    return found


def table(n_rows, seed=0):
    X = np.random.default_rng(seed).uniform(0.5, 2, (n_rows, len(INPUTS)))
    return X, X[:, 0] * X[:, 1] + np.sin(X[:, 2]) / X[:, 3] + X[:, 4] ** 2


class OperonTable:
    """Operon's view of a table. It keeps the array alive, which a Dataset does not."""

    def __init__(self, X, y):
        import pyoperon

        self.array = np.asfortranarray(np.column_stack([X, y]), np.float32)
        self.dataset = pyoperon.Dataset(self.array)
        self.rows = pyoperon.Range(0, len(y))
        self.hashes = {variable.Name: variable.Hash for variable in self.dataset.Variables}
        self.parse = lambda text: pyoperon.InfixParser.Parse(text, self.hashes)
