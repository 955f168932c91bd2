"""`make_toolbox`, and the loops on scores that are noisy, changing or slow."""

import copy
import pickle
import random

import numpy as np
import pytest
from deap import algorithms, gp, tools
from support import individual_class, trees_for, typed_set

import deap_gepx as gx

X = np.linspace(-1, 1, 20)
PSET = gx.PrimitiveSet(["x"], ["add", "sub", "mul"])
CUBIC = gx.Evaluator(X, X**3 + X**2 + X)
CLASSES = gx.PrefixChromosome, gx.BinaryChromosome, gx.KarvaChromosome, gx.RegisterMachine
LOOPS = {
    "eaSimple": lambda p, t: algorithms.eaSimple(p, t, 0.7, 0.3, 12, verbose=False)[0],
    "eaMuPlusLambda": lambda p, t: algorithms.eaMuPlusLambda(
        p, t, 300, 300, 0.7, 0.3, 12, verbose=False
    )[0],
    "eaGEP": lambda p, t: gx.eaGEP(p, t, 12)[0],
    "eaPareto": lambda p, t: gx.eaPareto(p, t, 25)[0],
}


@pytest.mark.parametrize("loop", LOOPS)
@pytest.mark.parametrize("cls", CLASSES)
def test_the_toolbox_solves_a_cubic(cls, loop):
    toolbox = pickle.loads(pickle.dumps(gx.make_toolbox(cls, PSET, CUBIC)))
    runs = (LOOPS[loop](toolbox.population(300), toolbox) for _ in range(3))
    assert any(CUBIC.batch(last).min() < 1e-20 for last in runs)


@pytest.mark.parametrize("cls", CLASSES[:2])
def test_the_toolbox_solves_a_typed_problem(cls):
    a, b, flag = np.random.default_rng(0).uniform(0, 1, (3, 100))
    evaluator = gx.Evaluator(np.c_[a, b, flag > 0.5], (a * a < b) & (flag > 0.5), "error_rate")
    toolbox = gx.make_toolbox(cls, typed_set(), evaluator)
    assert gx.eaGEP(toolbox.population(500), toolbox, 50, target=0)[1].stop_reason == "target"


def test_the_toolbox_selects_by_what_the_fitness_is():
    def select(*arguments, **options):
        evaluator = gx.Evaluator(X, X, *arguments, **options)
        return gx.make_toolbox(gx.PrefixChromosome, PSET, evaluator).select.func.parts()[0].func

    assert select() is gx.selLexicase
    assert select(lambda outputs: outputs.max()) is select(sample_weight=X + 2) is gx.selTournament
    with pytest.raises(ValueError, match="weights"):
        gx.make_toolbox(individual_class(gx.PrefixChromosome, (1.0,)), PSET, CUBIC)
    with pytest.raises(TypeError, match="chromosomes or of register machines"):
        gx.make_toolbox(gp.PrimitiveTree, PSET, CUBIC)


def test_selection_follows_the_present_evaluate():
    toolbox = gx.make_toolbox(gx.PrefixChromosome, PSET, CUBIC, length=7)
    toolbox.register("evaluate", gx.Evaluator(X, X * X))
    population = toolbox.population(200)
    copied = pickle.loads(pickle.dumps(toolbox.select))
    for select in (toolbox.select, copied):
        assert toolbox.evaluate.func.batch(select(population, 30)).max() < 1e-20
    toolbox.decorate("evaluate", lambda evaluate: lambda each: evaluate(each))
    assert toolbox.select.func.parts()[0].func is gx.selTournament


def test_the_toolbox_draws_different_individuals_from_a_seed():
    toolboxes = [gx.make_toolbox(gx.PrefixChromosome, PSET, CUBIC, rng=1) for _ in "ab"]
    first, second = (list(map(repr, toolbox.population(9))) for toolbox in toolboxes)
    assert first == second and len(set(first)) == 9


def test_the_toolbox_fits_the_smallest_genomes():
    crowded = {"input_mode": "connectors", "n_connectors": 1}
    assert len(gx.make_toolbox(gx.RegisterMachine, PSET, CUBIC, **crowded).individual()) == 4
    assert gx.make_toolbox(gx.BinaryChromosome, PSET, CUBIC, length=2).individual().size == 1


class Recorder:
    def __init__(self):
        self.seen, self.offset = [], 0

    def __call__(self, individual):
        self.seen.append(str(gx.to_tree(individual, PSET)))
        return (CUBIC(gx.compile(individual, PSET))[0] + self.offset,)


@pytest.mark.parametrize("loop", [gx.eaGEP, gx.eaPareto])
def test_rescore_scores_everyone_on_the_present_problem(loop):
    toolbox = gx.make_toolbox(gx.PrefixChromosome, PSET, evaluate := Recorder())

    def change(run):
        for each in run.population:
            assert each.fitness.values[0] == CUBIC(each)[0] + evaluate.offset
        evaluate.offset += 100

    _, log = loop(
        toolbox.population(30), toolbox, 4, mutations={"mutate": 0.1}, rescore=True, callback=change
    )
    assert len(log) == 5 and min(log.select("nevals")) >= 30
    with pytest.raises(ValueError, match="cache=True"):
        loop(toolbox.population(30), toolbox, 1, rescore=True, cache=True)


@pytest.mark.parametrize("kind", ["bits", "trees"])
def test_cache_scores_no_program_twice_and_changes_nothing_else(kind, tmp_path):
    def run(evaluate, ngen, **options):
        random.seed(0)
        toolbox = gx.make_toolbox(gx.BinaryChromosome, PSET, evaluate, length=9, genes=2)
        population = trees_for(toolbox, PSET, 40) if kind == "trees" else toolbox.population(40)
        population, log = gx.eaGEP(population, toolbox, ngen, **options)
        return [(str(each), each.fitness.values) for each in population], sum(log.select("nevals"))

    plain, cached = Recorder(), Recorder()
    run(cached, 3, cache=True, checkpoint=tmp_path / "run")
    last, n_evals = run(cached, 8, cache=True, checkpoint=tmp_path / "run")
    assert last == run(plain, 8)[0]
    assert sorted(cached.seen) == sorted(set(plain.seen)) and n_evals == len(cached.seen)


def test_cache_keeps_linear_weights_and_forgets_an_old_problem():
    toolbox = gx.make_toolbox(gx.PrefixChromosome, PSET, CUBIC, length=3, genes=2, linker="linear")
    other = gx.Evaluator(X, np.exp(X))

    def change(run):
        assert all(each.weights for each in run.population)
        if run.generation == 2:
            toolbox.register("evaluate", other)

    population, _ = gx.eaGEP(toolbox.population(40), toolbox, 5, cache=True, callback=change)
    assert [each.fitness.values for each in population] == list(map(other, population))


def test_islands_share_their_cache():
    toolbox = gx.make_toolbox(gx.PrefixChromosome, PSET, evaluate := Recorder(), length=3)
    gx.eaIslands([toolbox.population(50) for _ in "ab"], toolbox, 6, interval=1, cache=True)
    assert len(evaluate.seen) <= 2 * len(set(evaluate.seen))


def ask_tell(**options):
    random.seed(0)
    toolbox = gx.make_toolbox(gx.BinaryChromosome, PSET, None, length=11)
    return gx.AskTell(toolbox.population(30), toolbox, 6, halloffame=tools.HallOfFame(2), **options)


def summary(run):
    members = [*run.population, *run.halloffame]
    return [(repr(each), each.fitness.values) for each in members], list(run.logbook)


def test_ask_tell_takes_any_order_and_survives_any_kill(tmp_path):
    steady, evaluate = ask_tell(), Recorder()
    while jobs := steady.ask():
        steady.tell(jobs, map(evaluate, jobs))
    assert steady.done and steady.generation == 6
    assert len(set(evaluate.seen)) == len(evaluate.seen) == steady.n_evals
    assert steady.best.fitness.values == CUBIC(steady.best) == steady.halloffame[0].fitness.values

    rng, told, running = random.Random(1), Recorder(), []
    run = ask_tell(checkpoint=tmp_path / "run.json")
    while not run.done:
        running += pickle.loads(pickle.dumps(run.ask(3)))
        assert len(run.pending) == len(running)
        job = running.pop(rng.randrange(len(running)))
        run.tell(job, told(job)[0])
        if rng.random() < 0.2:
            run, running = ask_tell(checkpoint=tmp_path / "run.json"), []
    assert sorted(told.seen) == sorted(evaluate.seen) and summary(run) == summary(steady)


def test_ask_tell_refuses_what_it_cannot_use_and_keeps_nothing_of_it(tmp_path):
    run = ask_tell(checkpoint=tmp_path / "run.json")
    jobs, stranger = run.ask(2), copy.deepcopy(run.ask(1)[0])
    stranger[:] = [0] * len(stranger)
    for individuals, fitnesses, message in [
        (jobs, [1.0], "2 individuals came with 1"),
        (jobs, [1.0, (1.0, 2.0)], "one number for each"),
        ([jobs[0], stranger], [1.0, 2.0], "not handed out"),
    ]:
        with pytest.raises(ValueError, match=message):
            run.tell(individuals, fitnesses)
    assert run.n_evals == 0
    with pytest.raises(ValueError, match="another elites"):
        ask_tell(checkpoint=tmp_path / "run.json", elites=2)


def test_ask_tell_ends_when_there_is_no_new_program():
    toolbox = gx.make_toolbox(gx.PrefixChromosome, PSET, None, length=3)
    run = gx.AskTell(toolbox.population(20), toolbox)
    while jobs := run.ask():
        run.tell(jobs, [np.nan if job.size == 1 else 1.0 for job in jobs])
    assert run.done and run.n_evals == 4
