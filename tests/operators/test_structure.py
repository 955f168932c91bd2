"""Operators that move subtrees, subgraphs and unaligned pieces."""

import collections
import copy
import graphlib
import random

import numpy as np
import pytest
from support import ARITHMETIC

import deap_gepx as gx

PSET = gx.PrimitiveSet(["a", "b"], [*ARITHMETIC, "neg", "if_"], ephemeral=(-1, 1))
CLASSES = gx.PrefixChromosome, gx.BinaryChromosome, gx.KarvaChromosome


def subtrees(individual):
    """Yield each subtree, with what stands before and after it."""
    tree = gx.to_tree(individual)
    names = tuple(str(getattr(node, "value", node.name)) for node in tree)
    for span in map(tree.searchSubtree, range(len(tree))):
        yield names[: span.start], names[span], names[span.stop :]


def whole(individual):
    return next(subtrees(individual))[1]


@pytest.mark.parametrize("cls", CLASSES)
def test_subtrees_are_exchanged_and_inserted(cls):
    n_crossed = n_grown = 0
    for _ in range(100):
        one, other = (cls.random(PSET, 14, size=(3, 11)) for _ in range(2))
        possible = {
            (a + theirs + b, c + ours + d)
            for a, ours, b in subtrees(one)
            for c, theirs, d in subtrees(other)
        }
        before = whole(one), whole(other)
        gx.cxSubtree(one, other)
        assert (whole(one), whole(other)) in possible | {before}
        n_crossed += whole(one) != before[0]
        old = collections.Counter(whole(one))
        gx.mutSubtree(one, insertpb=1)
        assert old <= collections.Counter(whole(one))
        n_grown += one.size > old.total()
    assert n_crossed > 70 and n_grown > 70


@pytest.mark.parametrize("n", [1, 2, 5])
def test_unaligned_cuts_keep_lengths_and_material(n):
    n_new = 0
    for _ in range(50):
        one, other = gx.cxNPoint(list(range(9)), list(range(10, 16)), n=n, aligned=False)
        assert (len(one), len(other), one[0], other[0]) == (9, 6, 0, 10)
        assert sorted(one + other) == [*range(9), *range(10, 16)]
        bits = gx.BinaryChromosome.random(PSET, 12, extra=2)
        twins = gx.cxNPoint(copy.deepcopy(bits), copy.deepcopy(bits), n=n, aligned=False)
        assert sorted(map(str, twins[0].symbols + twins[1].symbols)) == sorted(
            map(str, bits.symbols * 2)
        )
        n_new += twins[0] != bits
    assert n_new > 35


@pytest.mark.parametrize("input_mode", ["read_only", "connectors", "both"])
@pytest.mark.parametrize("outputs", [1, 2])
def test_subgraph_operators_keep_a_machine_free_of_races(input_mode, outputs):
    options = {"n_connectors": 12, "n_read_only": 3, "input_mode": input_mode, "outputs": outputs}
    machines = [gx.RegisterMachine.random(PSET, size=(1, 4), **options) for _ in range(6)]
    first, sizes = 3 + 2 * (input_mode != "connectors"), set()
    for _ in range(300):
        one, other = random.sample(machines, 2)
        gx.mutSubgraph(one) if random.random() < 0.7 else gx.cxSubgraph(one, other)
        writers = {first + step.target: step.args for step in one}
        assert len(writers) == len(one)
        graphlib.TopologicalSorter(writers).prepare()  # raises on a loop
        in_order = gx.RegisterMachine(
            one.program, PSET, read_only=one.read_only, connectors=one.connectors,
            order="sequential", input_mode=input_mode, outputs=outputs,
        )  # fmt: skip
        at_random = gx.compile(one, steps=2000)(0.3, 1.7)
        np.testing.assert_array_equal(at_random, gx.compile(in_order)(0.3, 1.7))
        sizes.add(len(one))
    assert max(sizes) >= 9


def test_subgraph_operators_take_any_machine():
    for _ in range(200):
        shape = {"n_connectors": random.randint(2, 5), "n_read_only": random.randint(0, 2)}
        one, other = (gx.RegisterMachine.random(PSET, random.randint(0, 30), **shape) for _ in "ab")
        gx.cxSubgraph(one, *gx.mutSubgraph(other))
        for machine in (one, other):  # the constructor checks every step
            gx.RegisterMachine(machine[:], PSET, read_only=one.read_only, connectors=one.connectors)
