"""Trees with ADFs, genomes that build programs from arrays, and `parameters`."""

import operator
import pickle
import random

import numpy as np
import pytest
from deap import gp
from support import KINDS, gep_toolbox, individual_class, sample

import deap_gepx as gx

X = np.random.default_rng(0).uniform(0.5, 2, (9, 2))


def adf_sets():
    sets = [gp.PrimitiveSet(name, n) for name, n in (("MAIN", 2), ("ADF0", 2), ("ADF1", 1))]
    for number, pset in enumerate(sets):
        pset.addPrimitive(operator.add, 2)
        # One name, with another meaning in each set.
        pset.addPrimitive((operator.mul, operator.sub, max)[number], 2, "own")
        pset.addTerminal(number + 0.5)
        for later in sets[number + 1 :]:
            pset.addADF(later)
    return sets


def test_adfs_score_as_under_deap(tmp_path):
    sets = adf_sets()
    forests = [[gp.PrimitiveTree(gp.genHalfAndHalf(s, 0, 3)) for s in sets] for _ in range(100)]
    expected = [[gp.compileADF(each, sets)(*row) for row in X] for each in forests]
    evaluator = gx.Evaluator(X, np.zeros(9), pset=sets)
    for own in (evaluator, pickle.loads(pickle.dumps(evaluator))):
        np.testing.assert_allclose(own.errors(forests), np.abs(expected))
    np.testing.assert_allclose([gx.compile(each, sets)(*X.T) for each in forests], expected)
    gx.save(forests, tmp_path / "saved.json")
    assert gx.load(tmp_path / "saved.json", pset=sets) == forests
    with pytest.raises(ValueError, match="must be 3 trees"):
        evaluator(forests[0][:2])
    with pytest.raises(ValueError, match="list of sets"):
        gx.Evaluator(X, np.zeros(9), pset=sets[0])


def test_programs_from_arrays_compute_their_graphs():
    rng, pset = np.random.default_rng(0), gx.PrimitiveSet(2, ["add", "mul", "neg"])
    functions, constants = rng.integers(3, size=(50, 8)), rng.normal(size=(50, 1))
    operands, outputs = (
        rng.integers(3 + np.arange(8)[:, None], size=(50, 8, 2)),
        rng.integers(11, size=(50, 2)),
    )
    programs = gx.Programs.from_arrays(functions, operands, outputs, pset, constants=constants)
    for k, program in enumerate(programs):
        values = [*X.T, np.full(9, constants[k, 0])]
        for code, (a, b) in zip(functions[k], operands[k]):
            values.append([values[a] + values[b], values[a] * values[b], -values[a]][code])
        np.testing.assert_allclose(program(*X.T), [values[place] for place in outputs[k]])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (([[2]], [[[0, 0]]], [[1]]), r"functions\[0, 0\] is 2"),
        (([[0]], [[[0, 1]]], [[1]]), r"operands\[0, 0\].*from 0 to 0"),
        (([[0]], [[[0, 0]]], [[-1]]), r"outputs\[0, 0\] is -1"),
        (([[0]], [[[0]]], [[1]]), "at most 1 operands"),
        (([[0.5]], [[[0, 0]]], [[1]]), "whole numbers"),
    ],
)
def test_a_wrong_address_is_named(arrays, message):
    with pytest.raises(ValueError, match=message):
        gx.Programs.from_arrays(*arrays, gx.PrimitiveSet(1, ["add"]))


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_users_genome_is_expressed_once_for_each_score(wrapped):
    pset, calls = gx.PrimitiveSet(["x"], ["add"]), []

    class Sum(list):
        def express(self):
            calls.append(self)
            return gx.Program.from_prefix(["add", "x"] * sum(self) + [1], pset)

    evaluator, cls = gx.Evaluator(X[:, 0], X[:, 1]), individual_class(Sum)
    toolbox = gep_toolbox((lambda each: (gx.compile(each)(2.0),)) if wrapped else evaluator)
    population = [cls(random.choices([0, 1], k=6)) for _ in range(30)]
    _, log = gx.eaGEP(population, toolbox, 5, mutations={"mutate": 0.3})
    assert len(calls) == 1 + sum(log.select("nevals"))  # and once to see its primitive set
    assert log[-1]["size"] == pytest.approx(np.mean([1 + 2 * sum(each) for each in population]))


@pytest.mark.parametrize("kind", KINDS)
def test_parameters_are_the_constants_that_matter(kind):
    for individual in sample(kind, 40):
        text, before = str(individual.express()), individual.parameters.copy()
        marks = 1000.5 + np.arange(len(before))
        individual.constants = -777.5 + 0 * individual.constants
        individual.parameters = marks
        assert "777" not in str(individual.express())
        assert all(str(mark) in str(individual.express()) for mark in marks)
        for place, value in enumerate(before):
            individual.parameters[place] = value
        assert str(individual.express()) == text
    with pytest.raises(ValueError, match="parameters must be"):
        individual.parameters = np.ones(len(before) + 1)
