"""DEAP's own loops, unmodified."""

import multiprocessing
import random

import numpy as np
import pytest
from deap import algorithms, base, tools
from support import ARITHMETIC, KINDS, sample, table

import deap_gepx as gx

LOOPS = {
    "simple": lambda p, t, **k: algorithms.eaSimple(p, t, 0.6, 0.3, 12, **k),
    "plus": lambda p, t, **k: algorithms.eaMuPlusLambda(p, t, 60, 90, 0.6, 0.3, 12, **k),
    "comma": lambda p, t, **k: algorithms.eaMuCommaLambda(p, t, 60, 120, 0.6, 0.3, 12, **k),
}


def evolve(loop, kind, select, rubrics=("mse",), mapper=gx.map):
    random.seed(1)
    evaluate, toolbox = gx.Evaluator(*table(), rubrics), base.Toolbox()
    toolbox.register("evaluate", evaluate)
    toolbox.register("mate", tools.cxTwoPoint if loop == "comma" else gx.cxNPoint)
    toolbox.register("mutate", gx.mutPoint, indpb=0.1)
    toolbox.register("select", select)
    toolbox.register("map", mapper)
    population = sample(kind, 60, gx.PrimitiveSet(2, ARITHMETIC), weights=evaluate.weights)
    stats = tools.Statistics(lambda individual: individual.fitness.values[0])
    stats.register("median", np.median)
    stats.register("spread", np.std)
    hall = tools.HallOfFame(3) if len(rubrics) == 1 else tools.ParetoFront()
    _, log = LOOPS[loop](population, toolbox, stats=stats, halloffame=hall, verbose=False)
    assert all(evaluate(each) == each.fitness.values for each in hall)
    assert log[-1]["median"] < log[0]["median"]
    return list(hall)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("loop", LOOPS)
def test_one_objective(loop, kind):
    assert len(evolve(loop, kind, gx.selTournament)) == 3


@pytest.mark.parametrize("loop", ["plus", "comma"])
def test_two_objectives(loop):
    front = evolve(loop, "binary", tools.selNSGA2, ("mse", "size"))
    assert len({each.size for each in front}) > 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_every_map_gives_the_same_run():
    expected = evolve("simple", "binary", gx.selTournament)
    assert evolve("simple", "binary", gx.selTournament, mapper=map) == expected
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert evolve("simple", "binary", gx.selTournament, mapper=pool.map) == expected
