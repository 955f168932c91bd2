"""A run must not go on from fitnesses that belong to another problem."""

import errno
import io
import os
import random
import zipfile

import numpy as np
import pytest
from deap import tools
from support import ARITHMETIC, gep_toolbox, sample, table

import deap_gepx as gx

X, Y = table()
PSET = gx.PrimitiveSet(2, ARITHMETIC, ephemeral=(-1, 1))
SETTINGS = {}


def run(evaluate, path, ngen=3, kind="karva", callback=None, **options):
    random.seed(1)
    population, hall = sample(kind, 40, PSET, (-1.0,), **options), tools.HallOfFame(2)
    control = {"checkpoint": path, "halloffame": hall, "callback": callback}
    log = gx.eaGEP(population, gep_toolbox(evaluate), ngen, **control)[1]
    return [(str(each), each.fitness.values) for each in (*population, *hall)], list(log)


def by_hand(individual):
    return (min(gx.Evaluator(X, Y)(individual)[0], 50) + SETTINGS["shift"],)


def with_rubric():
    return gx.Evaluator(X, Y, lambda outputs: np.tanh(outputs).std() + SETTINGS["shift"])


def penalised():
    return tools.DeltaPenalty(len, 1e9)(gx.Evaluator(X, Y + SETTINGS["shift"]))


@pytest.mark.parametrize("options", [{}, {"kind": "machine", "order": "random"}])
@pytest.mark.parametrize("make", [lambda: by_hand, with_rubric, penalised])
def test_a_slightly_different_problem_is_refused(make, options, tmp_path):
    path = tmp_path / "run"
    SETTINGS["shift"] = 0
    run(make(), path, **options)
    before, SETTINGS["shift"] = path.read_bytes(), 1e-3
    with pytest.raises(ValueError, match=r"cannot use .*another"):
        run(make(), path, 6, **options)
    assert path.read_bytes() == before
    SETTINGS["shift"] = 0
    assert run(make(), path, 6, **options) == run(make(), None, 6, **options)


def test_a_difference_in_rounding_is_put_right(tmp_path):
    SETTINGS["shift"] = 1
    run(by_hand, tmp_path / "run")
    SETTINGS["shift"] = 1 + 1e-7
    old = run(by_hand, None)[0]
    SETTINGS["shift"] = 1
    assert run(by_hand, tmp_path / "run")[0] != old
    SETTINGS["shift"] = 1 + 1e-7
    assert run(by_hand, tmp_path / "run")[0] == old


@pytest.mark.parametrize("source", [random, np.random, np.random.default_rng(0)])
def test_a_noisy_problem_resumes_unless_it_is_clearly_another(source, tmp_path):
    def noisy(individual):
        return (by_hand(individual)[0] + source.random(),)

    np.random.seed(0)
    SETTINGS["shift"] = 0
    run(noisy, tmp_path / "run", 10)
    assert len(run(noisy, tmp_path / "run", 12)[1]) == 13
    SETTINGS["shift"] = 100
    with pytest.raises(ValueError, match="another problem"):
        run(noisy, tmp_path / "run", 14)


def test_writing_makes_no_calls_and_resuming_few(tmp_path):
    calls = []

    def evaluate(individual):
        calls.append(0)
        return (float(individual.size),)

    assert sum(record["nevals"] for record in run(evaluate, tmp_path / "run")[1]) == len(calls)
    calls.clear()
    run(evaluate, tmp_path / "run")
    assert 0 < len(calls) <= 16


@pytest.mark.parametrize("wrap", [lambda ev: ev, lambda ev: lambda individual: ev(individual)])
def test_a_population_and_a_hall_from_another_problem_are_scored_again(wrap):
    population, hall = sample("karva", 40, PSET, (-1.0,)), tools.HallOfFame(3)
    gx.eaGEP(population, gep_toolbox(wrap(gx.Evaluator(X, Y))), 3, halloffame=hall)
    other = gx.Evaluator(X, Y + 100)
    for expected in (40, 0):
        log = gx.eaGEP(population, gep_toolbox(wrap(other)), 0, halloffame=hall)[1]
        assert log[0]["nevals"] == expected
        for each in (*population, *hall):
            assert each.fitness.values == pytest.approx(other(each))


def test_a_full_disk_is_told_of_once_and_the_run_goes_on(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def callback(run):
        if run.generation in (1, 6):
            monkeypatch.setattr(os, "fsync", full)
        if run.generation == 4:
            monkeypatch.setattr(os, "fsync", fsync)

    evaluator, path, fsync = gx.Evaluator(X, Y), tmp_path / "run", os.fsync
    monkeypatch.setattr("deap_gepx.algorithms.control._CHECKPOINT_SHARE", np.inf)
    with pytest.warns(UserWarning, match="No space left") as caught:
        assert run(evaluator, path, 8, callback=callback) == run(evaluator, None, 8)
    assert [each.category for each in caught].count(UserWarning) == 2
    monkeypatch.undo()
    assert len(run(evaluator, path, 0)[1]) == 6
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("fault", ["compressed", "header claims"])
def test_a_file_that_would_inflate_is_refused(fault, tmp_path):
    content = io.BytesIO()
    header = {"descr": "|u1", "fortran_order": False, "shape": (10**13,)}
    np.lib.format.write_array_header_1_0(content, header)
    method = zipfile.ZIP_DEFLATED if fault == "compressed" else zipfile.ZIP_STORED
    with zipfile.ZipFile(tmp_path / "run", "w", method) as archive:
        archive.writestr("document.npy", content.getvalue())
    with pytest.raises(ValueError, match=f"damaged.*{fault}"):
        run(gx.Evaluator(X, Y), tmp_path / "run")
