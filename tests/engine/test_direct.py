"""Calls on single numbers go straight to a kernel, and must change nothing else."""

import math
import operator
import sys
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from deap import gp
from support import choose, random_trees

import deap_gepx as gx

GAIN = 2.0


def outcome(function, *args):
    try:
        result = function(*args)
    except Exception as error:
        return type(error)
    return type(result), repr(result)


def test_a_tree_gives_the_values_types_and_errors_of_deap():
    pset = gp.PrimitiveSet("MAIN", 2)
    for function in (operator.add, operator.sub, operator.mul, operator.truediv, operator.xor):
        pset.addPrimitive(function, 2)
    for function, arity in ((operator.neg, 1), (math.sqrt, 1), (choose, 3)):
        pset.addPrimitive(function, arity)
    pset.addTerminal(1)
    rows = [(1, 2), (0.5, 0), (True, False), (10**30, 3), (np.int64(3), -2.0), (1j, 2)] * 2
    for tree in random_trees(pset, 200, depth=3):
        ours, theirs = gx.compile(tree, pset), gp.compile(tree, pset)
        with np.errstate(all="ignore"):
            assert [outcome(ours, *r) for r in rows] == [outcome(theirs, *r) for r in rows]


@pytest.mark.parametrize("as_tree", [False, True])
def test_other_calls_still_work_and_no_reference_is_lost(as_tree):
    pset = gx.PrimitiveSet(["a", "b"], ["add", "mul"])
    for text, expected in (("add a mul a b", 6.0), ("a", 1.5)):
        program = gx.Program.from_prefix(text, pset)
        function = gx.compile(gx.to_tree(program, pset) if as_tree else program, pset)
        a = float("1.5")
        assert function(a, 3) == function(a, 3) == function(b=3, a=a) == expected
        count = sys.getrefcount(a), sys.getallocatedblocks()
        for _ in range(10_000):
            function(a, 3)
        assert sys.getrefcount(a) == count[0] and sys.getallocatedblocks() < count[1] + 100
        assert function(a, np.full(2, 3)).tolist() == [expected] * 2
        with pytest.raises(TypeError, match="one argument for each"):
            function(a)


def test_a_program_follows_what_its_functions_read(monkeypatch):
    offset = 1.0

    def scaled(x, power=1):
        return GAIN * x**power + offset

    program = gx.Program.from_prefix("scaled x", gx.PrimitiveSet(["x"], [scaled]))
    assert [program(3.0), program(3.0)] == [7, 7]
    monkeypatch.setitem(globals(), "GAIN", 5.0)
    assert [program(3.0), program(3.0)] == [16, 16]
    offset = 0.0
    assert [program(3.0), program(3.0)] == [15, 15]
    scaled.__defaults__ = (2,)
    assert [program(3.0), program(3.0)] == [45, 45]
    with pytest.raises(OverflowError):
        program(10**400)


@pytest.mark.parametrize("size", [5, 61, 201])
def test_single_values_equal_those_of_arrays(size):
    pset = gx.PrimitiveSet(2, ["add", "sub", "mul", "sin"], ephemeral=(-1, 1))
    rows = np.random.default_rng(0).normal(size=(5, 2))
    for _ in range(20):
        function = gx.compile(gx.PrefixChromosome.random(pset, size, genes=2, linker=None))
        assert [function(*row) for row in rows] == list(zip(*function(*rows.T)))


def test_a_list_is_always_a_column():
    function = gx.Program.from_prefix("mul a b", gx.PrimitiveSet(["a", "b"], ["mul"]))
    assert function([Decimal(1), Fraction(1, 2), 10**20], 2).tolist() == [2, 1, 2e20]
    assert np.isnan(function(np.ma.masked_equal([1, 9], 9), 2)).tolist() == [False, True]
    for column in ([1, None], ["1", "2"], np.array(["1", "2"], object)):
        with pytest.raises(TypeError, match="'a' must hold only numbers"):
            function(column, 2)
