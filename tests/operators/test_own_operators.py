"""Users' compiled operators, and tuning and selection by users' functions."""

import copy
import pickle
import random

import numpy as np
import pytest
from support import gep_toolbox, individual_class, rich_set, sample, table

import deap_gepx as gx
from deap_gepx.operators.dispatch import takes_arrays

SHIFT = 1.0


@gx.mutation
def reverse(gene, rng, *, amount=0.0):
    gene.symbols[:] = gene.symbols[::-1].copy()
    gene.constants[:] = gene.constants[::-1] + amount * SHIFT


@gx.mutation
def flip(gene, rng, count=1):
    for _ in range(count):
        gene.bits[rng.integers(len(gene.bits))] ^= 1


@gx.crossover
def swap_first_steps(one, other, rng):
    one.steps[0], other.steps[0] = other.steps[0].copy(), one.steps[0].copy()


@gx.mutation
def write(gene, rng, place, symbol, constant):
    gene.constants[0] = constant
    gene.symbols[place] = symbol


def test_they_edit_each_kind(monkeypatch):
    chromosome = gx.PrefixChromosome.from_symbols("1.5 a add", rich_set())
    assert str(reverse(chromosome, amount=1.0)[0]) == "a + 2.5"
    monkeypatch.setitem(globals(), "SHIFT", 10.0)
    assert str(reverse(chromosome, amount=1.0)[0]) == "12.5"
    (bits,) = sample("binary", 1)
    twins = [flip(copy.deepcopy(bits), rng=seed)[0] for seed in (1, 1, 2)]
    assert twins[0] == twins[1] != twins[2]
    assert sum(a != b for a, b in zip(bits, twins[0])) == 1
    one, other = sample("machine", 2)
    expected = [other[0], *one[1:]], [one[0], *other[1:]]
    assert tuple(map(list, swap_first_steps(one, other))) == expected


def test_a_loop_keeps_its_population_in_arrays_and_resumes(tmp_path):
    def run(ngen, **options):
        random.seed(0)
        toolbox = gep_toolbox(gx.Evaluator(*table()))
        toolbox.register("mutate", pickle.loads(pickle.dumps(flip)) if options else flip, count=3)
        assert takes_arrays(toolbox.mutate)
        return gx.eaGEP(sample("binary", 30, weights=(-1.0,)), toolbox, ngen, **options)[0]

    run(2, checkpoint=tmp_path / "run")
    assert run(4, checkpoint=tmp_path / "run") == run(4) != run(2)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"place": 0, "symbol": 99, "constant": 0.0}, ValueError, "write wrote 99 as a symbol"),
        ({"place": 0, "symbol": -1, "constant": 0.0}, ValueError, "wrote -1"),
        ({"place": 0, "symbol": 0, "constant": np.nan}, ValueError, "not finite"),
        ({"place": 99, "symbol": 0, "constant": 0.0}, IndexError, "bounds"),
        ({"place": 0}, TypeError, "symbol"),
    ],
)
def test_what_they_write_is_checked(options, error, message):
    (individual,) = sample("prefix", 1)
    before = copy.deepcopy(individual)
    with pytest.raises(error, match=message):
        write(individual, **options)
    assert individual == before


def test_what_cannot_be_compiled_is_refused():
    with pytest.raises(TypeError, match=r"(?s)cannot compile flip.*bits"):
        flip(*sample("prefix", 1))
    with pytest.raises(ValueError, match="its rng argument"):
        gx.mutation(lambda gene, rng: random.random())
    with pytest.raises(TypeError, match=r"\(gene, rng\)"):
        gx.mutation(lambda gene: None)


def test_the_generator_has_the_distributions_that_it_names():
    @gx.mutation
    def record(gene, rng, out):
        for row in out:
            row[:] = rng.random(), rng.uniform(2, 4), rng.normal(1, 3), 1.0 * rng.integers(2, 5)

    record(*sample("prefix", 1), out=(draws := np.empty((20_000, 4))))
    assert draws.mean(axis=0) == pytest.approx([0.5, 3, 1, 3], abs=0.06)
    assert draws.var(axis=0) == pytest.approx([1 / 12, 1 / 3, 9, 2 / 3], rel=0.05)


@pytest.mark.parametrize("method", ["Nelder-Mead", "Powell", "COBYLA", "BFGS"])
@pytest.mark.parametrize("kind", ["bits", "tree"])
def test_tuning_reaches_any_objective_within_its_budget(kind, method):
    pset, calls = gx.PrimitiveSet(["x"], ["add", "mul"], [1], ephemeral=(0, 1)), []
    individual = gx.BinaryChromosome.from_expression("0.5*x + 0.2 + 1", pset)
    individual = gx.to_tree(individual, pset) if kind == "tree" else individual

    def objective(trial):
        calls.append(function := gx.compile(trial, pset))
        return (function(0) - 4) ** 2 + (function(1) - 2) ** 2

    gx.mutTune(individual, objective=objective, method=method, max_evals=300)
    assert len(calls) <= 300 and objective(individual) < 1e-5
    gx.mutTune(individual, objective=objective, max_evals=3, maximize=True)
    assert objective(individual) > 0.1


def test_tuning_takes_its_direction_from_the_fitness_in_a_loop():
    pset = gx.PrimitiveSet(["x"], ["add"], ephemeral=(0, 1))
    cls = individual_class(gx.PrefixChromosome, (1.0,))
    toolbox = gep_toolbox(lambda each: (-abs(gx.compile(each)(0) - 50),))
    toolbox.register("mutate", gx.mutTune, objective=toolbox.evaluate)
    population = [cls.from_symbols("add x 0.5", pset) for _ in range(3)]
    assert gx.eaGEP(population, toolbox, 1, crossovers={})[1][-1]["best"] > -1e-6
    with pytest.raises(ValueError, match="maximize="):
        gx.mutTune(population[0], objective=lambda each: 1.0)


def test_an_evaluator_as_the_objective_gives_its_direction_and_its_weights():
    x, pset = np.linspace(0, 2, 20), gx.PrimitiveSet(["x"], ["mul", "sin"], ephemeral=(0, 1))
    closeness = gx.rubric(lambda outputs, targets: -np.std(outputs - targets), maximize=True)
    individual = gx.PrefixChromosome.from_symbols("sin mul x 1.5", pset, linker="linear")
    gx.mutTune(individual, objective=gx.Evaluator(x, 3 * np.sin(2 * x) + 1, closeness))
    assert [*individual.parameters, *individual.weights] == pytest.approx([2, 1, 3])


def test_lexicase_takes_its_cases_from_any_rubric():
    pset, x = gx.PrimitiveSet(["x"], ["add", "sub", "div"]), np.array([1.0, 2.0])
    texts = "add x 1", "sub x 3", "x", "div 1 sub x 1"
    programs = [gx.Program.from_prefix(text, pset) for text in texts]
    over = gx.rubric(lambda output, target: max(output - target, 0.0), per_case=True)
    low = gx.rubric(lambda outputs: -outputs, vector=True, maximize=True)
    ends = gx.rubric(lambda outputs: [outputs.min(), 0, outputs.max()], vector=3)
    worst = gx.WORST
    for rubrics, expected in [
        ([over], [[1, 1], [0, 0], [0, 0], [worst, 0]]),
        ([low], [[2, 3], [-2, -1], [1, 2], [worst] * 2]),
        ([ends], [[2, 0, 3], [-2, 0, -1], [1, 0, 2], [worst] * 3]),
        (["cases", "size"], [[1, 1, 3], [3, 3, 3], [0, 0, 1], [worst, 1, 5]]),
        (["mse", "size"], [[1, 1], [3, 3], [0, 0], [worst, 1]]),
    ]:
        assert gx.Evaluator(x, x, rubrics).cases(programs).tolist() == expected
    dearer = gx.Evaluator(x, x + 2).cases(programs[::2], parsimony=0.5)
    assert dearer[:, 0] == pytest.approx([np.exp(1.5), 2 * np.exp(0.5)])
    assert gx.Evaluator(x, x, [ends, low]).weights == (-1, -1, -1, 1, 1)
    assert set(gx.selLexicase(programs, 50, evaluator=gx.Evaluator(x, x, over))) == {*programs[1:3]}
    assert set(gx.selLexicase(programs, 9, evaluator=gx.Evaluator(x, None, "size"))) == {
        programs[2]
    }
