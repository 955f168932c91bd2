import math

import numpy as np
import pytest
from support import scored, shares

import deap_gepx as gx


def test_tournament_shares_with_ties_broken_by_later_objectives():
    population = scored([(1, 0), (math.nan, 9), (1, 5), (0, 0)], weights=(-1.0, 1.0))
    expected = np.array([3, 1, 5, 7]) / 16
    assert shares(gx.selTournament, population, tournsize=2) == pytest.approx(expected, abs=0.012)


def test_a_small_tournament_looks_only_at_those_drawn():
    class Counting(list):
        reads = 0

        def __getitem__(self, index):
            self.reads += 1
            return super().__getitem__(index)

        def __iter__(self):
            raise AssertionError("scanned")

    population = Counting(scored(range(1000)))
    assert len(gx.selTournament(population, 2)) == 2
    assert population.reads == 6


@pytest.mark.parametrize(
    ("values", "weight", "expected"),
    [
        ([1, 99], -1.0, np.array([1 / 2, 1 / 100]) / 0.51),
        ([1, 3, 0, -gx.WORST], 1.0, [0.25, 0.75, 0, 0]),
        ([0, 1, 0, gx.WORST], -2.0, [0.5, 0, 0.5, 0]),
        ([5, math.nan, gx.WORST], -0.3, [1, 0, 0]),
        ([gx.WORST, gx.WORST], -1.0, [0.5, 0.5]),
        ([0, 0], 1.0, [0.5, 0.5]),
    ],
)
def test_roulette(values, weight, expected):
    assert shares(gx.selRoulette, scored(values, (weight,))) == pytest.approx(expected, abs=0.012)


@pytest.mark.parametrize("select", [gx.selTournament, gx.selRoulette])
def test_bad_populations_are_refused(select):
    population = scored([1, 2])
    assert select([], 0) == []
    with pytest.raises(ValueError, match="empty"):
        select([], 1)
    del population[0].fitness.values
    with pytest.raises(ValueError, match="evaluate them first"):
        select(population, 9)
