import collections
import itertools
import math
import multiprocessing
import random

import numba
import numpy as np
import pytest
from support import PAPER, table

import deap_gepx as gx
from deap_gepx.primitives.builtins import BUILTINS

X_SET = gx.PrimitiveSet(["x"], [*PAPER, "copy", "if_"])
ORDERS = ["random", "shared", "sequential"]
MODES = ["connectors", "read_only", "both"]


def counter(order="random"):
    steps = [gx.Step("add", (0, 1), 0)]
    return gx.RegisterMachine(steps, pset=X_SET, read_only=[1], connectors=[1], order=order)


def obvious_run(machine, inputs, order, input_mode="connectors"):
    fixed = [*machine.read_only, *(inputs if input_mode != "connectors" else ())]
    connectors = list(machine.connectors)
    if input_mode != "read_only":
        connectors[: len(inputs)] = inputs
    program = machine.program
    for index in order:
        function, args, target = program[index]
        registers = fixed + connectors
        connectors[target] = BUILTINS[function].function(*(float(registers[arg]) for arg in args))
    return connectors


@pytest.mark.parametrize("order", ORDERS)
def test_the_counter(order):
    machine = counter(order)
    for steps, expected in [(5, 104), (1, 100), (0, 99)]:
        assert machine.run([99], steps=steps).tolist() == [expected]
        assert gx.compile(machine, steps=steps)(99) == expected
        assert gx.compile(machine, steps=steps)([99, 99]).tolist() == [expected] * 2
    assert machine.trace([99], steps=3).ravel().tolist() == [99, 100, 101, 102]
    x = np.linspace(-3, 3, 7)
    errors = gx.Evaluator(x, np.sin(x), "cases", steps=100)(machine)
    np.testing.assert_allclose(errors, np.abs(x + 100 - np.sin(x)))


@pytest.mark.parametrize("input_mode", MODES)
def test_sequential_machines_against_the_obvious_loop(input_mode):
    pset, (X, _) = gx.PrimitiveSet(2, ["add", "sub", "mul", "pdiv", "neg", "if_"]), table(5)
    for _ in range(40):
        machine = gx.RegisterMachine.random(
            pset,
            15,
            n_read_only=2,
            n_connectors=5,
            order="sequential",
            input_mode=input_mode,
            outputs=2,
        )
        expected = np.array(
            [obvious_run(machine, row, range(15), input_mode) for row in X.tolist()]
        )
        np.testing.assert_array_equal([machine.run(row) for row in X], expected)
        np.testing.assert_array_equal(gx.compile(machine)(*X.T), expected[:, -2:].T)
        options = {"read_only": machine.read_only, "connectors": machine.connectors}
        live = [step for step, effective in zip(machine, machine.effective) if effective]
        program = gx.Program.from_steps(live, pset, input_mode=input_mode, outputs=2, **options)
        assert program == machine.express()


@pytest.mark.parametrize("n_connectors", [3, 80])
@pytest.mark.parametrize("input_mode", MODES)
def test_random_order_has_the_exact_distribution(input_mode, n_connectors):
    pset = gx.PrimitiveSet(["x"], ["add", "sub", "mul", "neg", "if_"])
    fixed, used = 1 + (input_mode != "connectors"), [0, 1, n_connectors - 1]
    readable = [*range(fixed), *(fixed + connector for connector in used)]
    arities = {"add": 2, "sub": 2, "mul": 2, "neg": 1, "if_": 3}
    for _ in range(4):
        steps = [
            (name, random.choices(readable, k=arities[name]), target)
            for name, target in zip(random.choices(list(arities), k=4), [*used, used[-1]])
        ]
        options = {"read_only": [2], "connectors": [1] * n_connectors, "input_mode": input_mode}
        machine, shared = (gx.RegisterMachine(steps, pset, order=o, **options) for o in ORDERS[:2])
        orders = itertools.product(range(4), repeat=5)
        exact = collections.Counter(obvious_run(machine, [3], o, input_mode)[-1] for o in orders)
        one_case, one_draw = gx.compile(machine, steps=5), gx.Evaluator([3], rubrics=last, steps=5)
        for outputs in (
            one_case(np.full(20_000, 3.0)).tolist(),
            [one_case(3) for _ in range(3000)],
            one_draw.batch([shared] * 1000).ravel().tolist(),
        ):
            seen = collections.Counter(outputs)
            assert set(seen) <= set(exact)
            for value, count in exact.items():
                mean = len(outputs) * count / 4**5
                assert abs(seen[value] - mean) < 5 * math.sqrt(mean) + 3


def last(outputs):
    return outputs[-1]


def coin(order="random"):
    """A machine whose output is whichever of its two steps ran last."""
    steps = [("copy", (0,), 1), ("copy", (1,), 1)]
    return gx.RegisterMachine(steps, X_SET, read_only=[0, 1], connectors=[0, 0], order=order)


def test_cases_individuals_and_evaluations_are_independent():
    evaluate = gx.Evaluator(np.zeros(1000), np.zeros(1000))
    flips = np.vstack([evaluate.errors([coin()] * 50) for _ in range(2)]) - 0.5
    for lag in (1, 2, 256, 512):
        assert abs(np.mean(flips[:, lag:] * flips[:, :-lag])) < 0.005
    assert np.abs(np.corrcoef(flips) - np.eye(100)).max() < 0.16
    shared = evaluate.errors([coin("shared")] * 50)
    assert set(shared.mean(axis=1)) == {0, 1}


@pytest.mark.parametrize("order", ORDERS)
def test_a_seed_repeats_scores_at_any_thread_count(order):
    pset = gx.PrimitiveSet(2, [*PAPER, "unif"])
    machines = [gx.RegisterMachine.random(pset, n_connectors=6, order=order) for _ in range(60)]
    scores = []
    for n_jobs, seed in [(1, 1), (2, 1), (3, 1), (1, 2)]:
        random.seed(seed)
        scores.append(gx.Evaluator(*table(3000), "mae", n_jobs=n_jobs).batch(machines).tolist())
    assert scores[0] == scores[1] == scores[2] != scores[3]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_workers_do_not_repeat_one_another():
    evaluate = gx.Evaluator(np.zeros(64), np.zeros(64), "cases")
    seen = {evaluate(coin())}
    for _ in range(2):
        with multiprocessing.get_context("fork").Pool(2) as pool:
            seen.update(pool.map(evaluate, [coin()] * 4, chunksize=1))
    assert len(seen) == 9


def test_repeats_give_rubrics_the_mean_and_the_variance():
    rubrics = ["mae", lambda mean: mean.mean(), lambda variance: variance.mean()]
    scores = gx.Evaluator([0], [0], rubrics, repeats=500)(coin())
    assert scores == pytest.approx((0.5, 0.5, 0.25), abs=0.07)


@pytest.mark.parametrize("order", ORDERS)
def test_rubrics_over_the_state_see_dead_steps(order):
    steps = [("add", (0, 2), 1)]
    machine = gx.RegisterMachine(steps, X_SET, read_only=[1], connectors=[0, 0, 5], order=order)
    evaluate = gx.Evaluator([1, 2], [5, 5], ["mse", lambda state: state.sum()], steps=4)
    assert evaluate(machine) == (0, 1 + 2 + 2 * (4 + 5))
    assert machine.effective == [False]
    assert "c1 = add(1, c1)  # dead" in str(machine)


def test_state_is_kept_between_time_steps():
    machine = gx.RegisterMachine([("add", (0, 1), 1)], X_SET, connectors=[0, 0], order="sequential")
    state = None
    for x in (1, 2, 3):
        state = machine.run([x], state=state)
    assert state.tolist() == [3, 6]

    @numba.njit
    def total(code, state):
        out = np.empty(1)
        for x in range(5):
            gx.run(code, (float(x),), out, state)
        return out[0]

    assert total(gx.compile(machine).code, np.zeros(2)) == 10


def test_exporting_a_random_order_needs_rng():
    machine = gx.RegisterMachine.random(X_SET, 12, n_connectors=3, cycles=1)
    with pytest.raises(ValueError, match="pass rng="):
        gx.to_sympy(machine)
    assert machine.express(rng=1) == machine.express(rng=1)
    assert len({machine.express(rng=seed) for seed in range(9)}) > 1
    np.testing.assert_array_equal(machine.trace([1], rng=4)[-1], machine.run([1], rng=4))
    assert str(gx.to_sympy(counter(), rng=0)) == "x + 5"


@pytest.mark.parametrize("order", ORDERS)
def test_an_empty_program_returns_its_starting_output(order):
    machine = gx.RegisterMachine([], X_SET, connectors=[0, 7], order=order)
    assert gx.compile(machine, steps=3)(1) == 7
    assert gx.Evaluator([1, 2], [7, 7]).batch([machine, machine]).tolist() == [[0], [0]]


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (("add", (0, 9), 0), "no register 9"),
        (("add", (0, -1), 0), "no register -1"),
        (("add", (0, 1), 1), "no connector 1"),
        (("sin", (0,), 0), "'sin' is not a function"),
        (("add", (0,), 0), "takes 2 operands"),
    ],
)
def test_bad_steps_are_refused(step, message):
    with pytest.raises(ValueError, match=message):
        counter()[0] = step


def test_a_machine_is_edited_as_a_list_is():
    machine, new = gx.RegisterMachine.random(X_SET, 12), gx.Step("copy", (0,), 0)
    expected = list(machine)
    for target in (machine, expected):
        target[-2] = new
        target[1:4] = [new]
        target[::4] = [new] * 3
        del target[5:7], target[0]
        target.insert(-1, new)
        target.append(new)
    assert list(machine) == expected


def test_bad_machines_are_refused():
    with pytest.raises(ValueError, match="3 inputs do not fit in 2 connectors"):
        gx.RegisterMachine.random(gx.PrimitiveSet(3, PAPER), n_connectors=2)
    with pytest.raises(ValueError, match="order='any'"):
        counter("any")
    with pytest.raises(ValueError, match="steps=1000000000000"):
        counter().run([1], steps=10**12)


def test_a_formula_that_doubles_at_each_step():
    steps = [("add", (0, 0), 0), ("mul", (0, 0), 0)] * 30
    machine = gx.RegisterMachine(steps, X_SET, connectors=[0], order="sequential")
    assert len(str(machine.express()).splitlines()) == 60
    with pytest.raises(ValueError, match="written out in full"):
        gx.to_sympy(machine)
