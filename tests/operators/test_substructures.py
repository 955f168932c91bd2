import copy
import pickle

import numpy as np
import pytest
from deap import tools
from support import KINDS, gep_toolbox, sample, table

import deap_gepx as gx
from deap_gepx.genomes.genome import layout_of

X, Y = table()
CHROMOSOMES = [kind for kind in KINDS if kind != "machine"]


def new_library(**options):
    return gx.SubstructureLibrary(
        gx.PrimitiveSet(["a", "b"], ["add", "mul", "sin"], [0, 1]), **options
    )


@pytest.mark.parametrize("kind", CHROMOSOMES)
def test_compression_expansion_and_retirement_change_no_output(kind):
    library = new_library()
    names = [library.add(symbols) for symbols in ("add a b", "mul _ a", "add sin _ _", "sin sin _")]
    individuals = [each for each in sample(kind, 600, library.pset) if library.adopt(each)]
    counts = np.zeros(3)
    for individual in individuals:
        gx.mutPoint(individual, indpb=0.1)
        expected, size = gx.compile(individual)(*X.T), individual.size
        retired = copy.copy(library)
        retired.macros = library.macros
        retired.retire(names[1])
        retired.add("add _ b")
        for k, action in enumerate([library.expand, library.compress, retired.adopt]):
            counts[k] += action(individual)
            assert np.array_equal(gx.compile(individual)(*X.T), expected)
            assert individual.size == size
        assert pickle.loads(pickle.dumps(individual)) == individual
    assert counts.min() > 5


def test_entries_are_built_from_entries_within_the_bound():
    library = new_library(max_size=7)
    inner = library.add("mul a add _ 1")
    outer = library.add(f"{inner} sin b")
    library.retire(inner)
    assert library.entries == {outer: "mul a add sin b 1"}
    with pytest.raises(ValueError, match="max_size=7"):
        library.add(f"add {outer} {outer}")
    with pytest.raises(ValueError, match="3 holes"):
        library.add("add _ add _ _")
    with pytest.raises(ValueError, match="its own pset"):
        library.compress(*sample("prefix", 1))


def test_learning_finds_the_common_part():
    library = new_library()
    texts = ["sin(a*b + a) + b", "a*sin(a*b + b)", "sin(a*b + sin(a))"]
    name = library.learn(gx.PrefixChromosome.from_expression(text, library.pset) for text in texts)
    assert library.entries == {name: "sin add mul a b _"}


@pytest.mark.parametrize("kind", CHROMOSOMES)
def test_messy_runs_keep_every_fitness_true(kind):
    library, evaluator = new_library(), gx.Evaluator(X, Y**3)
    hall, seen = tools.HallOfFame(20), []
    population = sample(kind, 100, library.pset, (-1.0,))
    _, log = gx.eaMessy(
        population, gep_toolbox(evaluator), 40, library=library, interval=3, sources=40,
        halloffame=hall,
        callback=lambda run: seen.extend(run.population[::9]),
    )  # fmt: skip
    everyone = [*population, *hall, *seen]
    assert evaluator.batch(everyone).tolist() == [list(each.fitness.values) for each in everyone]
    assert np.all(np.diff(log.select("best")) <= 0)
    assert len({layout_of(each).macros for each in everyone}) > 1
    assert library.entries
