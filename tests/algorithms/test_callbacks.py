"""Callbacks and users' code that change the population or the problem during a run."""

import copy
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from deap import gp, tools
from support import ARITHMETIC, gep_toolbox, sample, table, trees_for

import deap_gepx as gx

X, Y = table()
PSET = gx.PrimitiveSet(2, ARITHMETIC, ephemeral=(-1, 1))
LOOPS = ["gep", "tree", "pareto", "messy", "islands", "pareto islands", "messy islands", "executor"]


def evolve(loop, evaluate, ngen=4, pset=PSET, **control):
    """Return everyone whom the run reports, and its log."""
    random.seed(3)
    toolbox, hall, options = gep_toolbox(evaluate), tools.HallOfFame(3), {}
    function = gx.eaPareto if "pareto" in loop else gx.eaMessy if "messy" in loop else gx.eaGEP
    if "messy" in loop:
        options["library"] = library = gx.SubstructureLibrary(pset)
        pset = library.pset
    if loop == "tree":
        population = trees_for(toolbox, pset, 40)
    else:
        population = sample("prefix", 40, pset, (-1.0,))
    options |= {"halloffame": hall, "mutations": {"mutate": 0.3}, **control}
    if "islands" not in loop and loop != "executor":
        options |= {"interval": 2} if loop == "messy" else {}
        result, log = function(population, toolbox, ngen, **options)
        return [*population, *result, *hall], log
    islands = [population[:20], population[20:]]
    with ThreadPoolExecutor(1) as pool:
        options |= {"executor": pool if loop == "executor" else None, "interval": 1}
        result, log = gx.eaIslands(islands, toolbox, ngen, loop=function, **options)
    return [each for group in (*islands, *result, hall) for each in group], log


def assert_true(everyone, evaluate):
    assert [each.fitness.values[0] for each in everyone] == pytest.approx(
        [evaluate(each)[0] for each in everyone]
    )


class Harder:
    """A problem that adds 1000 to every error after each generation."""

    def __init__(self):
        self.evaluator, self.extra = gx.Evaluator(X, Y, pset=PSET), 0

    def __call__(self, individual):
        return (min(self.evaluator(individual)[0], 100) + self.extra,)

    def callback(self, run):
        self.extra = 1000 * (run.generation + 1)
        assert run.population is run.population
        for individual in run.population:
            del individual.fitness.values
        assert run.best.fitness.valid


@pytest.mark.parametrize("loop", LOOPS)
def test_invalidated_fitnesses_are_scored_again(loop):
    problem = Harder()
    everyone, log = evolve(loop, problem, callback=problem.callback)
    assert [best // 1000 for best in log.select("best")] == [0, 1, 2, 3, 4]
    assert min(log.select("nevals")) >= 40
    assert_true(everyone, problem)


@pytest.mark.parametrize("loop", ["gep", "tree", "pareto", "pareto islands"])
def test_a_changing_problem_resumes_as_if_unbroken(loop, tmp_path):
    def run(ngen, extra=0, **control):
        problem = Harder()
        problem.extra = extra

        def callback(run):
            problem.callback(run)
            random.random()

        everyone, log = evolve(loop, problem, ngen, callback=callback, **control)
        return [(str(each), each.fitness.values) for each in everyone], list(log)

    run(2, checkpoint=tmp_path / "run")
    assert run(5, 3000, checkpoint=tmp_path / "run") == run(5)


def test_scoring_again_stays_within_max_evals():
    for limit in range(150, 260, 10):
        calls = []

        def invalidate(run):
            for individual in run.population:
                del individual.fitness.values

        def evaluate(individual):
            calls.append(0)  # noqa: B023
            return (1.0,)

        everyone, _ = evolve(
            "gep", evaluate, None, callback=invalidate, max_evals=limit, halloffame=None
        )
        assert limit - 110 < len(calls) <= limit
        assert all(each.fitness.valid for each in everyone)


@pytest.mark.parametrize("how", ["replace", "append", "edit"])
@pytest.mark.parametrize("loop", LOOPS)
def test_a_planted_solution_is_scored_and_kept(loop, how):
    evaluator = gx.Evaluator(X, Y, pset=PSET)

    def plant(run):
        if run.generation != 2:
            return
        member = run.population[-1] if how == "edit" else copy.deepcopy(run.population[-1])
        if loop == "tree":
            member[0:] = gp.PrimitiveTree.from_string("add(mul(x0, x0), x1)", PSET)
        else:
            member[:5] = ["add", "mul", "x0", "x0", "x1"]
        if how != "edit":
            run.population[-1:] = [member] if how == "replace" else [run.population[-1], member]

    still = {"mutations": {}, "crossovers": {}}
    everyone, log = evolve(loop, evaluator, callback=plant, **still)
    assert log[2]["best"] > 1e-3 > 1e-20 > log[3]["best"]
    assert_true(everyone, evaluator)


@pytest.mark.parametrize("loop", LOOPS)
def test_looking_and_sorting_change_nothing(loop):
    evaluator = gx.Evaluator(X, Y, pset=PSET)
    looked = evolve(loop, evaluator, callback=lambda run: run.population.sort(key=str))
    everyone, log = evolve(loop, evaluator)
    assert (list(map(str, looked[0])), list(looked[1])) == (list(map(str, everyone)), list(log))


def test_attributes_from_a_callback_are_kept():
    def age(run):
        for individual in run.population:
            individual.age = getattr(individual, "age", 0) + 1

    assert evolve("gep", gx.Evaluator(X, Y), callback=age)[0][0].age == 5


def test_another_evaluate_is_noticed():
    population, toolbox = sample("karva", 30, PSET, (-1.0,)), gep_toolbox(gx.Evaluator(X, Y))

    def shift(run):
        toolbox.register("evaluate", gx.Evaluator(X, Y + 9 * run.generation))

    gx.eaGEP(population, toolbox, 3, callback=shift, halloffame=(hall := tools.HallOfFame(2)))
    assert_true([*population, *hall], gx.Evaluator(X, Y + 27))


def test_patience_goes_by_the_new_scores():
    def flat(individual):
        return (float(level[0]),)

    def easier(run):
        level[0] -= 1
        for individual in run.population:
            del individual.fitness.values

    level = [0]
    assert len(evolve("gep", flat, 20, callback=easier, patience=3)[1]) == 4


@pytest.mark.filterwarnings("ignore:.*Python")
@pytest.mark.parametrize("where", ["rubric", "loss", "primitive"])
@pytest.mark.parametrize("loop", ["gep", "tree", "pareto", "islands"])
def test_state_that_changes_unannounced_is_noticed(loop, where):
    state = {"extra": 0.0}

    def shifted(a):
        return a + state["extra"]

    rubric = {
        "rubric": lambda outputs, targets: shifted(np.abs(outputs - targets).mean()),
        "loss": gx.rubric(lambda out, y: abs(out - y) + state["extra"], per_case=True),
        "primitive": "mse",
    }[where]
    pset = gx.PrimitiveSet(2, ["add", "mul", shifted]) if where == "primitive" else PSET
    evaluator = gx.Evaluator(*table(500), rubric, pset=pset)
    everyone, _ = evolve(
        loop, evaluator, pset=pset, callback=lambda run: state.update(extra=run.generation + 1.0)
    )
    assert_true(everyone, evaluator)


def test_a_noisy_rubric_is_not_taken_for_a_change():
    generator = np.random.default_rng(0)
    evaluator = gx.Evaluator(X, Y, lambda outputs: outputs.std() + generator.random())
    assert max(evolve("gep", evaluator)[1].select("nevals")[1:]) < 40


@pytest.mark.parametrize(
    ("change", "error"), [(list.clear, ValueError), (lambda p: p.append(3), TypeError)]
)
def test_a_population_that_cannot_go_on_is_named(change, error):
    with pytest.raises(error, match=r"run\.population"):
        evolve("gep", gx.Evaluator(X, Y), callback=lambda run: change(run.population))


def registering(change, path=None, stop_at=None, restore=None):
    """Return the log of a run whose callback changes the toolbox."""
    random.seed(0)
    toolbox = gep_toolbox(gx.Evaluator(X, Y))
    population = sample("prefix", 30, PSET, (-1.0,))
    if restore:
        restore(toolbox, 2)

    def callback(run):
        change(toolbox, run.generation)
        return run.generation == stop_at

    return list(gx.eaGEP(population, toolbox, 9, callback=callback, checkpoint=path)[1])


def resample(toolbox, generation):
    rows = random.sample(range(len(Y)), 10)
    toolbox.register("evaluate", gx.Evaluator(X[rows], Y[rows]))


def anneal(toolbox, generation):
    toolbox.register("mutate", gx.mutPoint, indpb=1 / (2 + generation))


def swap_data(toolbox, generation):
    if generation == 2:
        toolbox.register("evaluate", gx.Evaluator(X, -Y))


def swap_mutation(toolbox, generation):
    if generation == 2:
        toolbox.register("mutate", gx.mutPoint, indpb=0.9)


@pytest.mark.parametrize("change", [resample, anneal, swap_data, swap_mutation])
def test_resuming_repeats_what_the_last_callback_registered(change, tmp_path):
    registering(change, tmp_path / "run", stop_at=2)
    assert registering(change, tmp_path / "run") == registering(change)


@pytest.mark.parametrize("change", [swap_data, swap_mutation])
def test_what_an_earlier_callback_registered_has_to_be_restored(change, tmp_path):
    registering(change, tmp_path / "run", stop_at=4)
    with pytest.raises(ValueError, match="a callback had registered another toolbox"):
        registering(change, tmp_path / "run")
    assert registering(change, tmp_path / "run", restore=change) == registering(change)


def test_workers_get_the_operators_that_a_callback_registers():
    def run(executor, change):
        random.seed(0)
        toolbox = gep_toolbox(gx.Evaluator(X, Y))
        islands = [sample("prefix", 20, PSET, (-1.0,)) for _ in range(2)]
        options = {"interval": 1, "callback": lambda run: change(toolbox, run.generation)}
        return list(gx.eaIslands(islands, toolbox, 6, executor=executor, rng=0, **options)[1])

    with ThreadPoolExecutor(1) as pool:
        assert run(pool, swap_mutation) == run(None, swap_mutation) != run(None, lambda *_: None)


def test_a_target_is_judged_on_the_problem_that_a_callback_leaves():
    toolbox = gep_toolbox(gx.Evaluator(X, X[:, 0]))

    def harder(run):
        if run.best.fitness.values[0] == 0:
            toolbox.register("evaluate", gx.Evaluator(X, np.arange(len(Y))))

    population = sample("prefix", 200, PSET, (-1.0,))
    _, log = gx.eaGEP(population, toolbox, 20, target=0, callback=harder)
    assert (min(log.select("best")), log.stop_reason) == (0, "ngen")


def test_islands_on_an_executor_leave_the_library_filled():
    def entries(executor):
        random.seed(0)
        library = gx.SubstructureLibrary(PSET)
        islands = [sample("prefix", 40, library.pset, (-1.0,)) for _ in range(2)]
        options = {"executor": executor, "loop": gx.eaMessy, "library": library}
        gx.eaIslands(islands, gep_toolbox(gx.Evaluator(X, Y)), 10, rng=0, **options)
        return library.entries

    with ThreadPoolExecutor(1) as pool:
        assert entries(pool) == entries(None) != {}


def test_restoring_an_operator_does_not_excuse_an_edited_primitive(tmp_path):
    def run(function, restores):
        toolbox = gep_toolbox(gx.Evaluator(X, Y))
        population = sample("prefix", 30, gx.PrimitiveSet(2, ["add", function]), (-1.0,))
        swap_mutation(toolbox, 2 * restores)
        options = {"callback": lambda run: swap_mutation(toolbox, run.generation)}
        gx.eaGEP(population, toolbox, 4, checkpoint=tmp_path / "run", **options)

    run(lambda a: min(a, 1e90), restores=False)
    with pytest.raises(ValueError, match="other code"):
        run(lambda a: min(a, 1e91), restores=True)
