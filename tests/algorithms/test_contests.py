"""The hall of fame and the archive under stochastic individuals."""

import random

import numpy as np
import pytest
from deap import tools
from support import gep_toolbox, individual_class

import deap_gepx as gx


def noise(a):
    return a + random.gauss(0, 1)


pytestmark = pytest.mark.filterwarnings("ignore:.*Python")
PSET = gx.PrimitiveSet(["x"], ["add", "neg", noise])
# Every program's expected score is that of its noiseless form, and the luckiest are far below it.
EVALUATOR = gx.Evaluator([1.0], rubrics=lambda outputs: outputs[0])


def start(size=60):
    cls = individual_class(gx.PrefixChromosome)
    texts = ["noise noise noise noise x", "noise noise noise x", "noise neg x"]
    return [cls.from_symbols(texts[k % 3], PSET, length=5) for k in range(size)]


STILL = {"mutations": {}, "crossovers": {}}


@pytest.mark.parametrize("mapper", [gx.map, lambda f, xs: [f(x) for x in xs]])
@pytest.mark.parametrize("make", [lambda: tools.HallOfFame(2), tools.ParetoFront])
def test_the_hall_holds_the_best_with_an_unbiased_score(make, mapper):
    toolbox, scores = gep_toolbox(EVALUATOR), []
    toolbox.register("map", mapper)
    toolbox.register("select", tools.selRandom)
    for _ in range(8):
        gx.eaGEP(start(), toolbox, 2, halloffame=(hall := make()), **STILL)
        assert hall[0].symbols[1] == "neg"
        scores.append(hall[0].fitness.values[0])
    assert np.mean(scores) == pytest.approx(-1, abs=0.3)


@pytest.mark.parametrize("on_islands", [False, True])
def test_the_archive_has_unbiased_scores(on_islands):
    toolbox, scores = gep_toolbox(EVALUATOR), []
    for _ in range(8):
        if on_islands:
            archives = gx.eaIslands([start(), start()], toolbox, 2, loop=gx.eaPareto, **STILL)[0]
        else:
            archives = [gx.eaPareto(start(), toolbox, 2, **STILL)[0]]
        scores += [archive[0].fitness.values[0] for archive in archives]
    assert np.mean(scores) == pytest.approx(-1, abs=0.3)


def test_contests_are_a_small_share_and_leave_the_run_alone():
    def run(hall):
        random.seed(0)
        toolbox = gep_toolbox(lambda individual: (calls.append(0), EVALUATOR(individual))[1])
        return list(gx.eaGEP(start(100), toolbox, 40, halloffame=hall)[1]), random.random()

    calls = []
    with_hall = run(tools.HallOfFame(1))
    assert 1.1 < len(calls) / 4100 < 1.35
    assert with_hall == run(None)
