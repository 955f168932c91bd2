import itertools
import math
import random

import numpy as np
import pytest
from deap import tools
from support import KINDS, gep_toolbox, sample, scored, shares, table

import deap_gepx as gx


def test_plain_lexicase_has_the_known_probabilities():
    errors = [(2, 2, 4, 2), (1, 2, 4, 3), (2, 2, 3, 4), (0, 2, 5, 5), (0, 3, 5, 2)]
    expected = [1 / 4, 0, 1 / 3, 5 / 24, 5 / 24]
    assert shares(gx.selLexicase, scored(errors)) == pytest.approx(expected, abs=0.012)
    flipped = scored([(-a, b, c, d) for a, b, c, d in errors], weights=(1.0, -1.0, -1.0, -1.0))
    assert shares(gx.selLexicase, flipped) == pytest.approx(expected, abs=0.012)


def exact_shares(errors, epsilon):
    def deviation(values):
        values = values[values < gx.WORST]
        return np.median(np.abs(values - np.median(values))) if len(values) else 0

    result, orders = np.zeros(len(errors)), list(itertools.permutations(errors.T))
    for cases in orders:
        pool = np.arange(len(errors))
        for case in cases:
            best = (case if epsilon == "static" else case[pool]).min()
            slack = (
                epsilon
                if epsilon == 0.5
                else deviation(case[pool] if epsilon == "dynamic" else case)
            )
            passed = pool[case[pool] <= best + slack]
            pool = passed if len(passed) else pool
        result[pool] += 1 / len(pool) / len(orders)
    return result


@pytest.mark.parametrize("epsilon", [0.5, "static", "semi-dynamic", "dynamic"])
def test_epsilon_variants_against_every_order_of_cases(epsilon):
    for seed in range(5):
        errors = np.random.default_rng(seed).integers(0, 12, (10, 4)) / 4
        errors[0], errors[1:7, seed % 4] = errors[9], gx.WORST
        found = shares(gx.selLexicase, scored(errors.tolist()), epsilon=epsilon)
        assert found == pytest.approx(exact_shares(errors, epsilon), abs=0.015)


def test_down_sampling_runs_fewer_cases():
    rows = []

    @gx.primitive(pure=False)
    def note(a):
        rows.append(a)
        return a

    programs = [gx.Program.from_prefix("note x", gx.PrimitiveSet(["x"], [note]))] * 3
    evaluator = gx.Evaluator(range(50), range(50))
    gx.selLexicase(programs, 9, evaluator=evaluator, downsample=0.1)
    assert (len(rows), len(set(rows))) == (15, 5)
    with pytest.raises(ValueError, match=r"downsample=1\.5"):
        gx.selLexicase(programs, 9, evaluator=evaluator, downsample=1.5)


@pytest.mark.parametrize("kind", KINDS)
def test_the_hall_keeps_the_best_aggregate_under_lexicase(kind):
    evaluator, hall = gx.Evaluator(*table()), tools.HallOfFame(1)
    toolbox = gep_toolbox(evaluator)
    toolbox.register("select", gx.selLexicase, evaluator=evaluator, epsilon="dynamic", downsample=9)
    log = gx.eaGEP(sample(kind, 80, weights=(-1.0,)), toolbox, 10, halloffame=hall)[1]
    assert hall[0].fitness.values[0] == min(log.select("best"))
    assert log[-1]["median"] < log[0]["median"]


@pytest.mark.parametrize("n_objectives", [1, 2, 3])
def test_nsga2_selects_whom_deap_selects(n_objectives):
    weights = (-1.0, 2.0, -1.0)[:n_objectives]
    for _ in range(20):
        population = scored([[random.random() for _ in weights] for _ in range(50)], weights)
        expected = tools.selNSGA2(population, 50)
        distances = [each.fitness.crowding_dist for each in population]
        assert sorted(gx.selNSGA2(population, 99)) == sorted(expected)
        assert [each.fitness.crowding_dist for each in population] == pytest.approx(distances)
        ours, theirs = gx.selNSGA2(population, 25), tools.selNSGA2(population, 25)
        assert sorted(e.fitness.crowding_dist for e in ours) == pytest.approx(
            sorted(e.fitness.crowding_dist for e in theirs)
        )


def test_nsga2_with_ties_and_nan():
    population = scored([(random.randrange(4), random.randrange(4)) for _ in range(60)])
    fronts = tools.sortNondominated(population, 60)
    count = len(fronts[0]) + len(fronts[1])
    assert sorted(gx.selNSGA2(population, count)) == sorted(fronts[0] + fronts[1])
    assert gx.selNSGA2(scored([(math.nan, 0), (5, 5)]), 1) == [[1]]
