"""Sets with several ephemerals, on genomes that keep constants apart from symbols."""

import functools
import random

import numpy as np
import pytest

import deap_gepx as gx
from deap_gepx.genomes.population import Population

LOWS = (10, 20, 30)


@pytest.fixture(params=["rrr", "ccc", "rcr", "crc"])
def pset(request):
    """Each ephemeral is a range or a callable, and its values have their own tens."""
    pset = gx.PrimitiveSet(["x"], ["add", "mul"])
    for kind, low in zip(request.param, LOWS):
        draw = random.uniform if kind == "r" else random.triangular
        pset.addEphemeralConstant(f"e{low}", functools.partial(draw, low, low + 1))
    return pset


def drawn_and_redrawn(make):
    individuals = [make() for _ in range(100)]
    yield individuals
    for individual in individuals:
        individual.constants = np.zeros(len(individual.constants))
    population = Population.of(individuals)
    yield [gx.mutConstants(each, indpb=1, sigma=None)[0] for each in individuals]
    gx.mutConstants(population.whole(), indpb=1, sigma=None)
    for index, individual in enumerate(individuals):
        population.store(index, individual)
    yield individuals


def assert_equal_shares(individuals):
    lows = np.floor([each.constants for each in individuals])
    assert [np.mean(lows == low) for low in LOWS] == pytest.approx([1 / 3] * 3, abs=0.05)


def test_machines_draw_from_every_ephemeral(pset):
    for machines in drawn_and_redrawn(lambda: gx.RegisterMachine.random(pset, 4, n_read_only=20)):
        assert_equal_shares(machines)


def test_a_codon_has_the_value_of_the_ephemeral_that_it_spells(pset):
    make = functools.partial(
        gx.BinaryChromosome.random, pset, 10, genes=2, linker="linear", extra=4
    )
    for chromosomes in drawn_and_redrawn(make):
        assert_equal_shares(chromosomes)
        codons = np.array([each[:-4] for each in chromosomes]).reshape(-1, 3) @ [4, 2, 1]
        lows = np.floor([each.constants for each in chromosomes]).ravel()
        for codon, low in enumerate(LOWS, 0b101):
            assert set(lows[codons == codon]) == {low}
