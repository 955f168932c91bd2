import contextlib
import copy
import io
import multiprocessing
import os
import random
import signal
import sys

import numpy as np
import pytest
from deap import base, gp, tools
from support import ARITHMETIC, KINDS, gep_toolbox, individual_class, sample, table

import deap_gepx as gx

PSET = gx.PrimitiveSet(2, ARITHMETIC, ephemeral=(-1, 1))
X, Y = table()[0], np.exp(table()[1])


def start(kind="karva", size=60, rubrics=("mse",), seed=1, **options):
    random.seed(seed)
    evaluator = gx.Evaluator(X, Y, rubrics)
    return sample(kind, size, PSET, evaluator.weights, **options), gep_toolbox(evaluator)


def assert_honest(individuals, toolbox):
    for individual in individuals:
        assert individual.fitness.values == pytest.approx(toolbox.evaluate(individual), rel=1e-9)


@pytest.mark.parametrize("linker", [None, "linear"])
@pytest.mark.parametrize("kind", KINDS)
def test_the_best_never_gets_worse_and_the_log_is_right(kind, linker):
    population, toolbox = start(kind, seed=2, **({"linker": linker} if linker else {}))
    result, log = gx.eaGEP(population, toolbox, 40)
    assert result is population
    assert len(population) == 60
    assert_honest(population, toolbox)
    best, errors = log.select("best"), [each.fitness.values[0] for each in population]
    assert np.all(np.diff(best) <= 1e-9 * best[0])
    assert best[-1] < best[0]
    assert log[-1] == {
        "gen": 40,
        "nevals": 59,
        "best": min(errors),
        "median": np.median(errors),
        "size": pytest.approx(np.mean([each.size for each in population])),
        "invalid": errors.count(gx.WORST) / 60,
    }


def test_no_python_runs_per_individual():
    def calls(size):
        population, toolbox = start(size=size)
        counts, hall = [], tools.HallOfFame(2)

        def count(frame, event, _):
            counts[-1] += event == "call"

        def restart(run):
            counts.append(0)
            sys.setprofile(count if run.generation < 8 else None)

        gx.eaGEP(population, toolbox, 8, callback=restart, halloffame=hall)
        return min(counts[:-1])

    calls(50)
    assert calls(1000) < calls(50) + 60


def test_a_large_population_and_many_rows():
    random.seed(1)
    toolbox = gep_toolbox(gx.Evaluator(*table(600)))
    population = gx.eaGEP(sample("prefix", 5000, PSET, (-1.0,)), toolbox, 5, elites=3)[0]
    scores = toolbox.evaluate.func.batch(population).ravel().tolist()
    assert [each.fitness.values[0] for each in population] == scores


@pytest.mark.parametrize("step", ["mate", "mutate", "select", "evaluate", "map", "clone"])
@pytest.mark.parametrize("kind", ["binary", "machine"])
def test_a_users_step_is_honoured(step, kind):
    population, toolbox = start(kind)
    for number, individual in enumerate(population):
        individual.lineage = [number]
    original, calls = getattr(toolbox, step), []

    def own(*args):
        calls.append(args)
        if step == "mutate":
            args[0].lineage.append("mutated")
        return original(*args)

    toolbox.register(step, own)
    gx.eaGEP(population, toolbox, 5, elites=0)
    assert len(calls) >= 5
    assert_honest(population, toolbox)
    assert {len(each.lineage) for each in population} == {6 if step == "mutate" else 1}
    assert len({id(each.lineage) for each in population}) == 60


def test_a_users_fitness_class_is_honoured():
    class Reversed(base.Fitness):
        weights = (-1.0,)

        def __lt__(self, other):
            return self.wvalues > other.wvalues

    population, toolbox = start()
    for individual in population:
        individual.fitness = Reversed()
    worst = max(toolbox.evaluate(each) for each in population)
    gx.eaGEP(population, toolbox, 1)
    assert type(population[0].fitness) is Reversed
    assert population[0].fitness.values == worst


def test_plain_lists_and_trees():
    toolbox = gep_toolbox(lambda bits: (sum(bits),))
    cls = individual_class(list, (1.0,))
    population = [cls(random.choices([0, 1], k=12)) for _ in range(40)]
    assert gx.eaGEP(population, toolbox, 200, target=12)[1].stop_reason == "target"

    toolbox, cls = gep_toolbox(gx.Evaluator(X, Y, pset=PSET)), individual_class(gp.PrimitiveTree)
    toolbox.register("mate", gp.cxOnePoint)
    population = [cls(gp.genFull(PSET, 1, 3)) for _ in range(40)]
    log = gx.eaGEP(population, toolbox, 8, mutations={})[1]
    assert log[-1]["best"] < log[0]["best"]
    assert_honest(population, toolbox)


def test_keep_valid_and_machines_of_changing_length_in_arrays():
    population, toolbox = start("prefix")
    population = [type(population[0]).random(PSET, 15) for _ in population]
    for alias in ("mate", "mutate"):
        toolbox.decorate(alias, gx.keepValid)
    assert all(each.is_complete for each in gx.eaGEP(population, toolbox, 10)[0])

    population, toolbox = start("machine")
    toolbox.register("mate", gx.cxMultiset, min_length=5, max_length=20)
    toolbox.register("resize", gx.mutInsertDelete, min_length=5, max_length=20)
    gx.eaGEP(population, toolbox, 10, mutations={"mutate": 1, "resize": 1})
    assert 5 <= min(map(len, population)) < max(map(len, population)) <= 20
    assert_honest(population, toolbox)


def test_stochastic_survivors_are_scored_again():
    population, toolbox = start("machine", order="random")
    assert (
        gx.eaGEP(population, toolbox, 3, mutations={}, crossovers={})[1].select("nevals")
        == [60] * 4
    )


@pytest.mark.parametrize("make", [lambda: tools.HallOfFame(7), tools.ParetoFront])
def test_the_hall_is_as_if_offered_everyone(make):
    population, toolbox = start(rubrics=("mse", "size"))
    hall, expected = make(), make()
    gx.eaGEP(
        population,
        toolbox,
        12,
        halloffame=hall,
        callback=lambda run: expected.update(run.population),
    )
    assert [each.fitness.values for each in hall] == [each.fitness.values for each in expected]


@pytest.mark.parametrize(
    ("control", "check"),
    [
        ({"max_evals": 500}, lambda log: 500 - 59 < sum(log.select("nevals")) <= 500),
        ({"patience": 4}, lambda log: log.select("best").count(log[-1]["best"]) == 5),
        ({"target": 2000}, lambda log: log[-1]["best"] <= 2000 < log[-2]["best"]),
        ({"callback": lambda run: run.generation == 3}, lambda log: len(log) == 4),
        ({"max_time": 0}, lambda log: len(log) == 1),
    ],
)
def test_reasons_to_stop(control, check):
    log = gx.eaGEP(*start(), None, **control)[1]
    assert log.stop_reason == next(iter(control))
    assert check(log)


@pytest.mark.parametrize("alias", ["mate", "evaluate"])
def test_ctrl_c_returns_the_last_whole_generation(alias):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts ignoring it
    population, toolbox = start()
    original, generations = getattr(toolbox, alias), []

    def interrupted(*individuals):
        if len(generations) == 4:
            os.kill(os.getpid(), signal.SIGINT)
        return original(*individuals)

    toolbox.register(alias, interrupted)
    log = gx.eaGEP(
        population, toolbox, 99, callback=lambda run: generations.append(run.population)
    )[1]
    assert (log.stop_reason, len(log)) == ("interrupt", 4)
    assert population == generations[-1]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("n_calls", [130, 178])
def test_a_generation_that_swallowed_ctrl_c_is_dropped(n_calls, tmp_path):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    population, toolbox = start()
    evaluator, calls, hall = toolbox.evaluate, [], tools.HallOfFame(1)

    def careless(individual):
        calls.append(0)
        with contextlib.suppress(BaseException):
            if len(calls) == n_calls:
                signal.raise_signal(signal.SIGINT)
            return evaluator(individual)
        return (-1.0,)

    toolbox.register("evaluate", careless)
    log = gx.eaGEP(population, toolbox, 9, halloffame=hall, checkpoint=tmp_path / "run")[1]
    assert (log.stop_reason, len(log)) == ("interrupt", 2)
    assert_honest([*population, *hall], toolbox)
    assert (
        gx.eaGEP(population, toolbox, 4, halloffame=hall, checkpoint=tmp_path / "run")[1][-1][
            "best"
        ]
        > 0
    )


def test_an_exception_leaves_the_last_whole_generation():
    population, toolbox = start()
    generations = []

    def callback(run):
        generations.append(list(run.population))
        if run.generation == 3:
            toolbox.register("mutate", lambda individual: 1 / 0)

    with pytest.raises(ZeroDivisionError):
        gx.eaGEP(population, toolbox, 9, callback=callback)
    assert population == generations[3]
    assert_honest(population, toolbox)


@pytest.mark.parametrize("progress", [None, True])
@pytest.mark.parametrize("encoding", [None, "cp1252"])
def test_output_that_is_missing_or_not_unicode(encoding, progress, monkeypatch):
    stream = encoding and io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", stream)
    monkeypatch.setattr(sys, "stderr", stream)
    stats = tools.Statistics(len)
    stats.register("σ", np.std)
    for verbose in (False, True):
        assert len(gx.eaGEP(*start(), 2, stats=stats, verbose=verbose, progress=progress)[1]) == 3
    assert stream is None or rb"\u03c3" in stream.buffer.getvalue()


def test_a_users_statistics_win_over_ours():
    stats = tools.MultiStatistics(length=tools.Statistics(len))
    stats.register("median", np.median)
    stats.register("best", min)
    log = gx.eaGEP(*start(), 1, stats=stats)[1]
    assert log.chapters["length"].select("gen", "median", "best") == ([0, 1], [18, 18], [18, 18])
    assert log[-1]["best"] != 18


@pytest.mark.parametrize("result", [1.5, np.float64(2), None, (1, 2), (), ("a",)])
def test_a_result_that_is_no_fitness_is_named(result):
    with pytest.raises((TypeError, ValueError), match=r"toolbox\.evaluate returned .*\(error,\)"):
        gx.eaGEP(start()[0], gep_toolbox(lambda _: result), 1)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_an_evaluate_that_a_pool_cannot_send_is_named():
    population, toolbox = start()
    toolbox.decorate("evaluate", tools.DeltaPenalty(len, 1e9))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        toolbox.register("map", pool.map)
        with pytest.raises(TypeError, match=r"cannot send toolbox\.evaluate.*top level"):
            gx.eaGEP(population, toolbox, 1)


@pytest.mark.parametrize("wrap", [lambda ev: ev, tools.DeltaPenalty(len, 1e9)])
def test_plain_bits_have_their_expressed_size(wrap):
    cls, sizes = individual_class(list), gx.Evaluator(X, Y, "size", pset=PSET)
    population = [cls(random.choices([0, 1], k=45)) for _ in range(80)]
    archive, log = gx.eaPareto(population, gep_toolbox(wrap(gx.Evaluator(X, Y, pset=PSET))), 8)
    assert len(archive) > 1
    assert log[-1]["size"] == pytest.approx(sizes.batch(archive).mean())


@pytest.mark.parametrize("size", [3, 30, 31, 32])
@pytest.mark.parametrize("loop", [gx.eaGEP, gx.eaPareto])
@pytest.mark.parametrize(
    "select", [tools.selTournamentDCD, lambda p, k: tools.selTournamentDCD(p, k)]
)
def test_deaps_crowded_tournament(select, loop, size):
    population, toolbox = start(size=size, rubrics=("mse", "size"))
    toolbox.register("select", select)
    loop(population, toolbox, 3)
    assert len(population) == size


def test_stats_and_what_is_printed(capsys):
    stats = tools.Statistics(len)
    stats.register("longest", max)
    assert gx.eaGEP(*start(), 2, stats=stats)[1][-1]["longest"] == 18
    assert capsys.readouterr() == ("", "")
    gx.eaGEP(*start(), 2, verbose=True, progress=True)
    printed = capsys.readouterr()
    assert printed.out.split()[:6] == ["gen", "nevals", "best", "median", "size", "invalid"]
    assert "2/2" in printed.err


def test_a_run_that_evaluates_nothing_still_ends():
    log = gx.eaGEP(*start(), None, mutations={}, crossovers={}, max_evals=100)[1]
    assert log.stop_reason == "max_evals"


def test_schedules():
    population, toolbox = start(size=10)
    seen = []
    toolbox.register(
        "note", lambda individual: (seen.append(individual.fitness.values[0]), individual)[1:]
    )
    for schedule, count in [
        (gx.Schedule(until=2), 20),
        (gx.Schedule(every=2), 30),
        (gx.Schedule(best=True), 7),
    ]:
        seen.clear()
        log = gx.eaGEP(copy.deepcopy(population), toolbox, 7, mutations={"note": schedule})[1]
        assert len(seen) == count
    assert seen == log.select("best")[1:]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mutations": {"missing": 1}}, "no 'missing'"),
        ({"crossovers": {"mate": 7}}, "mate=7"),
        ({"elites": 60}, "elites=60"),
        ({"max_time": -1}, "max_time=-1"),
        ({"ngen": None}, "needs max_time"),
        ({"population": []}, "empty"),
        ({"toolbox": gep_toolbox(gx.Evaluator(X, Y, gx.SelectionRange(9)))}, "weights"),
    ],
)
def test_misuse_is_named(options, message):
    population, toolbox = start()
    with pytest.raises(ValueError, match=message):
        gx.eaGEP(**{"population": population, "toolbox": toolbox, "ngen": 1, **options})


@pytest.mark.parametrize("rubrics", [("mse",), ("mse", "complexity")])
@pytest.mark.parametrize("kind", ["prefix", "machine", "tree"])
def test_the_pareto_archive(kind, rubrics):
    evaluator = gx.Evaluator(X, Y, rubrics, pset=PSET)
    toolbox = gep_toolbox(evaluator)
    if kind == "tree":
        cls = individual_class(gp.PrimitiveTree, evaluator.weights)
        population = [cls(gp.genGrow(PSET, 0, 3)) for _ in range(60)]
        toolbox.register("mate", gp.cxOnePoint)
        toolbox.register("mutate", gp.mutNodeReplacement, pset=PSET)
    else:
        population = sample(kind, 60, PSET, evaluator.weights)
    archive, log = gx.eaPareto(population, toolbox, 25, archive_size=4)
    errors, sizes = gx.Evaluator(X, Y, [*rubrics, "size"][:2], pset=PSET).batch(archive).T
    assert 2 < len(archive) <= 4
    assert np.all(np.diff(errors) > 0)
    assert np.all(np.diff(sizes) < 0)
    assert errors[0] == min(log.select("best")) < log[0]["best"]
