"""Sets in the manner of DEAP's GP examples give what `gp.compile` gives."""

import functools
import itertools
import math
import operator
import random

import numpy as np
import pytest
from deap import gp
from support import random_trees, rich_set, sample

import deap_gepx as gx


def safe_division(a, b):
    try:
        return a / b
    except ZeroDivisionError:
        return 1


def array_division(a, b):
    with np.errstate(all="ignore"):
        quotient = np.divide(a, b)
    return np.nan_to_num(quotient, nan=1, posinf=1, neginf=1)


def choose(condition, a, b):
    return a if condition else b


def tree_set(n_inputs, functions, terminals=(), ephemeral=None):
    pset = gp.PrimitiveSet("MAIN", n_inputs)
    for function, arity in functions:
        pset.addPrimitive(function, arity)
    for terminal in terminals:
        pset.addTerminal(terminal)
    if ephemeral:
        pset.addEphemeralConstant("whole", functools.partial(random.randint, -1, 1))
    return pset


def test_regression_on_numbers_and_columns():
    binary = [operator.add, operator.sub, operator.mul, safe_division]
    functions = [(f, 2) for f in binary] + [(f, 1) for f in (operator.neg, math.cos, math.sin)]
    pset = tree_set(1, functions, ephemeral=True)
    pset.renameArguments(ARG0="x")
    x = np.arange(-10, 40) / 10
    trees = random_trees(pset, 100)
    for tree, errors in zip(trees, gx.Evaluator(x, 0 * x, pset=pset).errors(trees)):
        expected = list(map(gp.compile(tree, pset), x.tolist()))
        assert list(map(gx.compile(tree, pset), x.tolist())) == expected
        assert np.isclose(gx.compile(tree, pset)(x), expected, 1e-9, 1e-12).mean() > 0.9
        assert np.isclose(errors, np.abs(expected), 1e-9, 1e-12).mean() > 0.9


@pytest.mark.filterwarnings("ignore::deap_gepx.SlowPrimitiveWarning")
def test_regression_with_numpy_functions():
    pset = tree_set(1, [(np.add, 2), (np.multiply, 2), (array_division, 2), (np.cos, 1)], [0, 1])
    x = np.linspace(-1, 1, 21)
    for tree in random_trees(pset, 50):
        expected = gp.compile(tree, pset)(x)
        np.testing.assert_allclose(gx.compile(tree, pset)(x), expected, rtol=1e-9, atol=1e-12)


def test_boolean_problems():
    functions = [(operator.and_, 2), (operator.or_, 2), (operator.xor, 2), (operator.not_, 1)]
    pset = tree_set(4, [*functions, (choose, 3)], [0, 1])
    cases = list(itertools.product([0, 1], repeat=4))
    for tree in random_trees(pset, 50):
        expected = list(itertools.starmap(gp.compile(tree, pset), cases))
        assert repr(list(itertools.starmap(gx.compile(tree, pset), cases))) == repr(expected)
        assert gx.compile(tree, pset)(*np.array(cases).T).tolist() == expected


def test_actions_and_branches_that_run_one_side():
    log = []

    def both(first, second):
        return lambda: (first(), second())

    def either(first, second):
        return lambda: first() if len(log) % 2 else second()

    pset = tree_set(0, [(both, 2), (either, 2)])
    for name in ("left", "right"):
        pset.addTerminal(functools.partial(log.append, name), name)

    def moves(routine):
        log.clear()
        routine()
        return list(log)

    for tree in random_trees(pset, 20):
        assert moves(gx.compile(tree, pset)) == moves(gp.compile(tree, pset))
    for chromosome in sample("binary", 20, pset):
        assert moves(gx.compile(chromosome)) == moves(gp.compile(gx.to_tree(chromosome), pset))


def test_a_typed_set():
    pset = gp.PrimitiveSetTyped("MAIN", [float, float], bool)
    pset.addPrimitive(operator.and_, [bool, bool], bool)
    pset.addPrimitive(operator.lt, [float, float], bool)
    pset.addPrimitive(safe_division, [float, float], float)
    pset.addPrimitive(choose, [bool, float, float], float)
    pset.addEphemeralConstant("share", random.random, float)
    pset.addTerminal(True, bool)
    X = np.random.default_rng(0).integers(0, 3, (20, 2)) / 2
    trees = random_trees(pset, 40)
    for tree, errors in zip(trees, gx.Evaluator(X, np.zeros(20), pset=pset).errors(trees)):
        expected = list(itertools.starmap(gp.compile(tree, pset), X.tolist()))
        assert list(itertools.starmap(gx.compile(tree, pset), X.tolist())) == expected
        assert errors.tolist() == expected


def test_strings():
    pset = tree_set(1, [(operator.add, 2)], ["!"])
    tree = gp.PrimitiveTree.from_string("add(ARG0, '!')", pset)
    assert gx.compile(tree, pset)("go") == "go!"
    assert gx.compile(gx.PrefixChromosome(["add", "ARG0", "!"], pset))("go") == "go!"


def test_a_scalar_call_raises_as_the_users_function_does():
    pset = tree_set(1, [(math.log, 1)])
    function = gx.compile(gp.PrimitiveTree.from_string("log(ARG0)", pset), pset)
    with pytest.raises(ValueError, match=r"domain|positive"):
        function(-1.0)
    assert np.isnan(function([-1.0]))


def test_bad_trees_are_refused():
    pset = rich_set()
    tree = gp.PrimitiveTree.from_string("add(a, sin(b))", pset)
    X = np.ones((2, 2))
    with pytest.raises(TypeError, match="pass pset="):
        gx.Evaluator(X, [1, 2])(tree)
    for use in (gx.compile, lambda tree, pset: gx.Evaluator(X, [1, 2], pset=pset)(tree)):
        with pytest.raises(ValueError, match="'sin', which is not in"):
            use(tree, gx.PrimitiveSet(["a", "b"], ["add"]))
        with pytest.raises(ValueError, match="not one complete"):
            use(gp.PrimitiveTree(tree[:-1]), pset)
