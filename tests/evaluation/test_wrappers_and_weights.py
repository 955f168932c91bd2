"""Evaluators inside other functions, and linear weights that were fitted in another process."""

import copy
import pickle

import numpy as np
import pytest
from deap import algorithms, tools
from support import ARITHMETIC, gep_toolbox, individual_class, sample, table

import deap_gepx as gx

X, Y = table()
PSET = gx.PrimitiveSet(2, ARITHMETIC, constants=[1, 2])


def elsewhere(function, individuals):
    """Map as a process pool does."""
    return [pickle.loads(pickle.dumps(function))(copy.deepcopy(each)) for each in individuals]


def scored_elsewhere(evaluator, text="mul x0 x0 | x1"):
    cls = individual_class(gx.PrefixChromosome)
    individual = cls.from_symbols(text, PSET, linker="linear")
    (individual.fitness.values,) = elsewhere(evaluator, [individual])
    assert individual.weights is None
    return individual


@pytest.mark.parametrize("rubric", ["mse", "error_rate"])
def test_lost_weights_are_fitted_again_only_on_the_training_data(rubric):
    # Both are fitted perfectly, so the scores alone would not tell them apart.
    x = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
    train, test = gx.Evaluator(x, x[:, 0], rubric), gx.Evaluator(x, 1 - x[:, 0], rubric)
    individual = scored_elsewhere(train)
    for call in (test, lambda each: test.batch([each]), lambda each: gx.map(test, [each])):
        with pytest.raises(ValueError, match=r"ev\.fit\(individual\) with the training"):
            call(individual)
        assert individual.weights is None
    assert train(individual) == individual.fitness.values
    assert test(individual)[0] == pytest.approx(1)


def test_an_equal_evaluator_recovers_them():
    individual = scored_elsewhere(gx.Evaluator(X, np.exp(Y)))
    with pytest.raises(ValueError, match="no linear weights"):
        gx.Evaluator(X[:30], np.exp(Y[:30])).errors([individual])
    assert gx.Evaluator(X, np.exp(Y))(individual) == individual.fitness.values
    assert individual.weights is not None


@pytest.mark.parametrize(
    "vary",
    [
        lambda each: gx.mutPoint(each, indpb=1),
        lambda each: gx.cxNPoint(copy.deepcopy(each), each),
        lambda each: each.__setitem__(0, "add"),
    ],
)
@pytest.mark.parametrize("linker", ["linear", "add"])
def test_variation_invalidates_a_fitness_only_with_the_weights(vary, linker):
    (individual,) = sample("prefix", 1, PSET, (-1.0,), genes=2, linker=linker)
    individual.fitness.values = gx.Evaluator(X, Y)(individual)
    vary(individual)
    assert individual.fitness.valid == (linker == "add")


def test_lexicase_neither_stores_weights_nor_depends_on_the_map():
    def evolve(mapper):
        evaluator = gx.Evaluator(X, np.exp(Y))
        toolbox, population = gep_toolbox(evaluator), copy.deepcopy(first)
        toolbox.register("map", mapper)
        toolbox.register("select", gx.selLexicase, evaluator=evaluator, downsample=4, rng=0)
        algorithms.eaSimple(population, toolbox, 0, 0, 2, verbose=False)
        return population

    first = sample("karva", 30, PSET, (-1.0,), linker="linear")
    here, there = evolve(gx.map), evolve(elsewhere)
    assert [each.weights for each in there] == [None] * 30
    assert list(map(list, here)) == list(map(list, there))


class Holder:
    def __init__(self, evaluator):
        self.parts = {"error": evaluator}

    def score(self, individual):
        return (np.sqrt(self.parts["error"](individual)[0]) + 1e-3 * individual.size,)


def through_loop(function, population):
    toolbox = gep_toolbox(function)
    toolbox.register("map", lambda f, xs: [f(x) for x in xs])
    return gx.eaGEP(population, toolbox, 1)


@pytest.mark.parametrize("score", [gx.map, through_loop])
@pytest.mark.parametrize(
    "wrap",
    [
        tools.DeltaPenalty(lambda each: each.size < 9, -1e9, lambda each: each.size),
        lambda ev: lambda each: ev(each),
        lambda ev: Holder(ev).score,
    ],
)
def test_maximising_a_wrapped_error_is_refused(wrap, score):
    with pytest.raises(ValueError, match=r"use weights=ev\.weights"):
        score(wrap(gx.Evaluator(X, Y)), sample("karva", 40, PSET, (1.0,)))


@pytest.mark.parametrize("score", [gx.map, through_loop])
@pytest.mark.parametrize(
    ("rescale", "weights"),
    [
        (lambda error, each: (1 / (1 + error),), (1.0,)),
        (lambda error, each: (-error,), (1.0,)),
        (lambda error, each: (each.size, error), (1.0, -1.0)),
        (lambda error, each: (each.size * (error < 1e9),), (1.0,)),
    ],
)
def test_a_wrapper_that_means_something_else_is_accepted(rescale, weights, score):
    evaluator = gx.Evaluator(X, Y)
    score(lambda each: rescale(evaluator(each)[0], each), sample("karva", 40, PSET, weights))
