"""Random-order machines against a plain numba loop, and `gx.run` against `gp.compile`."""

import contextlib
import operator
import random

import numba
import numpy as np
from common import INPUTS, expressions, fastest, report
from deap import gp

import deap_gepx as gx

FUNCTIONS = ["add", "sub", "mul", "pdiv", "ppow", "and_", "or_", "not_"]


@numba.njit(error_model="numpy")
def plain_loop(steps, start, x, n_draws):
    """Draw and run every step."""
    outputs, registers = np.empty(len(x)), start.copy()
    for case in range(len(x)):
        for k in range(len(start)):
            registers[k] = start[k]
        registers[11] = x[case]
        for _ in range(n_draws):
            i = np.random.randint(len(steps))
            function, a, b = steps[i, 0], registers[steps[i, 1]], registers[steps[i, 2]]
            if function == 0:
                result = a + b
            elif function == 1:
                result = a - b
            elif function == 2:
                result = a * b
            elif function == 3:
                result = 1.0 if b == 0 else a / b
            elif function == 4:
                result = abs(a) ** b
            elif function == 5:
                result = a != 0 and b != 0
            elif function == 6:
                result = a != 0 or b != 0
            else:
                result = a == 0
            registers[11 + steps[i, 3]] = result
        outputs[case] = registers[-1]
    return outputs


def as_arrays(machine):
    steps = [(FUNCTIONS.index(name), args[0], args[-1], target) for name, args, target in machine]
    return np.array(steps), np.array(machine.read_only + machine.connectors)


def orders():
    pset = gx.PrimitiveSet(["x"], FUNCTIONS)
    for order, n_rows, target in [("random", 1000, 8), ("random", 50, 8), ("shared", 1000, 100)]:
        machines = [gx.RegisterMachine.random(pset, order=order, rng=seed) for seed in range(100)]
        arrays, x = list(map(as_arrays, machines)), np.linspace(-np.pi, np.pi, n_rows)
        # Counting failures turns off the early exit.
        evaluate = gx.Evaluator(x, np.sin(x), ["mse", "failures"], n_jobs=1)

        def plain(arrays=arrays, x=x):
            return np.array([plain_loop(*own, x, 500) for own in arrays])

        if (order, n_rows) == ("random", 1000):
            ours = np.array([gx.compile(machine)(x) for machine in machines])
            shares = [np.mean(np.abs(outputs) < 0.5, axis=1) for outputs in (ours, plain())]
            assert np.abs(shares[0] - shares[1]).mean() < 0.03, "the two sides differ"
        times = fastest(lambda e=evaluate, m=machines: e.batch(m), plain, rounds=4)
        report(f"100 machines, {order} order, {n_rows} rows", *times, target)


@numba.njit
def call_in_a_loop(code, rows):
    out, total = np.empty(1), 0.0
    for row in rows:
        gx.run(code, row, out)
        total += out[0]
    return total


def one_call():
    pset = gx.PrimitiveSet(INPUTS, [operator.add, operator.sub, operator.mul])
    pset.addPrimitive(operator.truediv, 2, name="div")
    X = np.random.default_rng(0).uniform(0.5, 2, (2000, 5))
    rows, pairs = X.tolist(), []
    for symbols in expressions(50, 15, False).values():
        program = gx.Program.from_prefix(symbols, pset)
        function = gp.compile(gx.to_tree(program, pset), pset)
        with contextlib.suppress(ZeroDivisionError):
            function(*rows[0])
            pairs.append((program.code, function))

    def ours():
        return [call_in_a_loop(code, X) for code, _ in pairs]

    def peer():
        return [sum([function(*row) for row in rows]) for _, function in pairs]

    assert np.allclose(ours(), peer())
    times = fastest(ours, peer)
    report(f"{len(pairs) * len(X)} calls of gx.run, 15 nodes", *times, 4)


if __name__ == "__main__":
    random.seed(0)
    orders()
    one_call()
