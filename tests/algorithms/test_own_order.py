"""Fitness classes with a comparison or a dominance of their own."""

import copy
import random

import numpy as np
import pytest
from deap import base, creator, tools
from support import gep_toolbox

import deap_gepx as gx


class Constrained(base.ConstrainedFitness):
    weights = (1.0,)


class Even(base.Fitness):
    """Any even first value is better than any odd one."""

    weights = (1.0,)

    def _key(self):
        return self.wvalues[0] % 2 == 0, self.wvalues

    def __lt__(self, other):
        return self._key() < other._key()

    def __le__(self, other):
        return self._key() <= other._key()


class EvenFront(Even):
    def dominates(self, other):
        mine, theirs = self._key()[0], other._key()[0]
        return mine > theirs or (mine == theirs and super().dominates(other))


class Bits(list):
    def __init__(self, bits, kind, values=()):
        super().__init__(bits)
        self.fitness = kind(values)


def constrained(bits):
    if sum(bits) % 2:
        bits.fitness.constraint_violation = [True]
        return ()
    return (sum(bits),)


CASES = [(Constrained, constrained), (Even, lambda b: (sum(b),)), (EvenFront, lambda b: (sum(b),))]


def test_tournaments_follow_the_comparison():
    population = [Bits([k], Even, (k,)) for k in range(4)]
    chosen = [each[0] for each in gx.selTournament(population, 16_000, tournsize=2)]
    assert np.bincount(chosen) / 1000 == pytest.approx([5, 1, 7, 3], abs=0.3)


def test_the_infeasible_need_no_values():
    population = [Bits([k], Constrained, (k,) * (k < 3)) for k in range(5)]
    for individual in population[3:]:
        individual.fitness.constraint_violation = [True]
    assert gx.selTournament(population, 1, tournsize=99) == [[2]]
    assert gx.selNSGA2(population, 3) == [[2], [1], [0]]
    population[4].fitness.constraint_violation = None
    with pytest.raises(ValueError, match="evaluate them first"):
        gx.selNSGA2(population, 3)


def test_nsga2_has_deaps_fronts():
    kind = type("Two", (EvenFront,), {"weights": (1.0, -1.0)})
    population = [Bits([k], kind, (k, random.random())) for k in range(40)]
    count = 0
    for front in tools.sortNondominated(population, 40):
        chosen = gx.selNSGA2(population, count + len(front))[count:]
        assert sorted(chosen) == sorted(front)
        count += len(front)


@pytest.mark.parametrize("loop", ["gep", "pareto", "islands"])
@pytest.mark.parametrize(("kind", "evaluate"), CASES)
def test_the_loops_follow_it(kind, evaluate, loop):
    def run(ngen, **control):
        random.seed(0)
        population = [Bits([1] * 9, kind)]  # the largest value, but odd
        population += [Bits([0, *random.choices([0, 1], [2, 1], k=8)], kind) for _ in range(29)]
        toolbox, hall, bests = gep_toolbox(evaluate), tools.HallOfFame(1), []
        control |= {"halloffame": hall, "callback": lambda run: bests.append(sum(run.best))}
        if loop == "islands":
            islands = [population[:15], population[15:]]
            log = gx.eaIslands(islands, toolbox, ngen, interval=2, **control)[1]
        else:
            result, log = (gx.eaGEP if loop == "gep" else gx.eaPareto)(
                population, toolbox, ngen, **control
            )
            assert loop == "gep" or list(map(sum, result)) == [8]
        assert log.select("best") == bests == sorted(bests)
        assert {best % 2 for best in bests} == {0}
        assert sum(hall[0]) == 8
        return log

    log = run(300, target=8)
    assert log.stop_reason == "target"
    assert log[0]["best"] < 8
    assert run(None, patience=60).select("best").count(8) == (31 if loop == "islands" else 61)


def test_migrants_replace_the_worst_in_that_order():
    islands = [[Bits([1] * k, Even) for k in counts] for counts in ((2, 9), (4, 7))]
    toolbox = gep_toolbox(lambda bits: (sum(bits),))
    toolbox.register("select", lambda members, k: tools.selWorst(members, k))
    gx.eaIslands(islands, toolbox, 2, interval=1, mutations={}, crossovers={})
    assert [list(map(sum, island)) for island in islands] == [[4, 2], [4, 2]]


@pytest.mark.parametrize("loop", [gx.eaGEP, gx.eaPareto])
def test_violations_come_back_from_workers_and_checkpoints(loop, tmp_path):
    def run(ngen, path):
        random.seed(0)
        population = [creator.Limited(random.choices([0, 1], k=30)) for _ in range(20)]
        toolbox = gep_toolbox(constrained)
        toolbox.register("map", lambda f, members: [f(copy.deepcopy(each)) for each in members])
        result, log = loop(population, toolbox, ngen, checkpoint=path, patience=4)
        assert all(each.fitness.valid == (sum(each) % 2 == 0) for each in population)
        return result, list(log)

    creator.create("Limited", list, fitness=Constrained)
    expected = run(99, None)
    run(len(expected[1]) - 3, tmp_path / "run")
    assert run(99, tmp_path / "run") == expected
