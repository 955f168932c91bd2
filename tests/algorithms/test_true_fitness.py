"""Whatever a run consists of, scoring an individual again gives the fitness that it reports."""

import copy
import multiprocessing
import random
import signal

import pytest
from deap import algorithms, gp, tools
from support import ARITHMETIC, KINDS, gep_toolbox, individual_class, sample, table

import deap_gepx as gx

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
PSET = gx.PrimitiveSet(2, ARITHMETIC, constants=[1, 2], ephemeral=(-1, 1))
EVALUATOR = gx.Evaluator(*table(500), pset=PSET, n_jobs=1)


def parsimonious(individual):
    return (EVALUATOR(individual)[0] + 1e-3 * len(individual),)


@pytest.fixture(scope="module")
def pool():
    individual_class(list)
    for kind in KINDS:  # so that the workers need load no kernels
        EVALUATOR.batch(sample(kind, 1, PSET, linker="linear"))
    with multiprocessing.get_context("fork").Pool(2) as pool:
        yield pool


def draw_toolbox(draw, kind, loop, pool):
    toolbox = gep_toolbox(draw.choice([EVALUATOR, parsimonious]))
    maps = [map, gx.map, lambda f, xs: [f(copy.deepcopy(x)) for x in xs]]
    toolbox.register("map", draw.choice(maps if kind == "tree" else [*maps, pool.map]))
    selections = [
        (gx.selTournament, {}),
        (tools.selTournament, {"tournsize": 2}),
        (gx.selLexicase, {"evaluator": EVALUATOR, "downsample": 5}),
    ]
    select, options = draw.choice(selections + [(tools.selTournamentDCD, {})] * (loop != "simple"))
    toolbox.register("select", select, **options)
    toolbox.register("tune", draw.choice([gx.mutTune, gx.mutCreep]), evaluator=EVALUATOR)
    if kind == "tree":
        toolbox.register("mate", gp.cxOnePoint)
        toolbox.register("mutate", gp.mutNodeReplacement, pset=PSET)
    elif kind != "machine" and draw.random() < 0.4:
        toolbox.register("mate", tools.cxTwoPoint)
    if kind == "bits":
        toolbox.register("tune", tools.mutFlipBit, indpb=0.1)
    if loop == "simple" and draw.random() < 0.5:
        toolbox.register("mutate", toolbox.tune)
    return toolbox


def draw_population(draw, kind, pset):
    if kind == "tree":
        cls = individual_class(gp.PrimitiveTree)
        return [cls(gp.genFull(pset, 1, 2)) for _ in range(30)]
    if kind == "bits":
        cls = individual_class(list)
        return [cls(random.choices([0, 1], k=40)) for _ in range(30)]
    return sample(kind, 30, pset, (-1.0,), **draw.choice([{}, {"linker": "linear"}]))


def interrupting(operator, n_calls):
    def select(*arguments):
        calls.append(0)
        if len(calls) == n_calls:
            signal.raise_signal(signal.SIGINT)
        return operator(*arguments)

    calls = []
    return select


@pytest.mark.parametrize("seed", range(150))
def test_every_reported_fitness_is_true(seed, pool, tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts ignoring it
    random.seed(seed)
    draw = random.Random(seed)
    loop = draw.choice(["simple", "gep", "pareto", "messy", "islands", "pareto islands"])
    kind = draw.choice(["prefix", "karva"] if loop == "messy" else [*KINDS, "tree", "bits"])
    library = gx.SubstructureLibrary(PSET)
    population = draw_population(draw, kind, library.pset if loop == "messy" else PSET)
    toolbox = draw_toolbox(draw, kind, loop, pool)
    hall = draw.choice([tools.HallOfFame(3), tools.ParetoFront()])
    options = {"mutations": {"mutate": 0.5, "tune": draw.choice([0, 0.2, gx.Schedule(best=True)])}}
    options |= {"library": library, "interval": 2} if loop == "messy" else {}
    function = gx.eaPareto if "pareto" in loop else gx.eaMessy if loop == "messy" else gx.eaGEP

    def meddle(run):
        if run.generation == 2:
            toolbox.mutate(run.population[0])

    def evolve(ngen):
        if "islands" not in loop:
            result, log = function(population, toolbox, ngen, halloffame=hall, **options)
            return result, [*population, *result], log
        islands = [population[:15], population[15:]]
        results, log = gx.eaIslands(
            islands, toolbox, ngen, loop=function, interval=1, halloffame=hall, **options
        )
        result = [*results[0], *results[1]]
        return result, [*islands[0], *islands[1], *result], log

    if loop == "simple":
        algorithms.eaSimple(population, toolbox, 0.5, 0.5, 4, halloffame=hall, verbose=False)
        everyone, log = population, None
    else:
        options["callback"] = draw.choice([None, meddle])
        history = draw.choice(["whole", "interrupted", "resumed", "continued"])
        if history == "interrupted":
            toolbox.register("select", interrupting(toolbox.select, 4 + 3 * ("islands" in loop)))
        options["checkpoint"] = tmp_path / "run" if history == "resumed" else None
        if history in ("resumed", "continued"):
            first = list(population)
            evolve(2)
            population[:] = first if history == "resumed" else population
        result, everyone, log = evolve(5)
        assert log.stop_reason == ("interrupt" if history == "interrupted" else "ngen")
        assert log[-1]["best"] == min(each.fitness.values[0] for each in result)

    for individual in (*everyone, *hall):
        fresh = copy.deepcopy(individual)
        del fresh.fitness.values
        assert toolbox.evaluate(fresh) == pytest.approx(individual.fitness.values, rel=1e-9)
        assert log is None or fresh == individual  # no weights were missing
