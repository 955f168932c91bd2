import multiprocessing
import os
import random
import subprocess
import sys
import threading
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pytest
from deap import tools
from distributed import Client, LocalCluster
from support import ROOT, gep_toolbox, sample, table, trees_for

import deap_gepx as gx
from deap_gepx.algorithms.dask_loops import paused, running_loops
from deap_gepx.algorithms.workers import Workers

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def run(executor, case="gep", ngen=12, evaluate=None, **options):
    scale = 0.5
    pset = gx.PrimitiveSet(
        2, ["add", "mul", lambda a: scale * a], ephemeral=lambda: random.random()
    )
    X, y = table()
    toolbox, hall = (
        gep_toolbox(evaluate or gx.Evaluator(X, np.exp(y), pset=pset)),
        tools.HallOfFame(3),
    )
    if case == "messy":
        library = gx.SubstructureLibrary(pset)
        pset, options = library.pset, {"loop": gx.eaMessy, "library": library, **options}
    if case == "pareto":
        options["loop"] = gx.eaPareto
    with paused(running_loops()):  # a cluster that is already there would draw too
        random.seed(2)
        if case == "tree":
            everyone = trees_for(toolbox, pset, 90)
        else:
            everyone = sample("prefix", 90, pset, (-1.0,))
        options.setdefault("rng", random.Random(random.random()))
    populations = [everyone[k::3] for k in range(3)]
    result, log = gx.eaIslands(
        populations, toolbox, ngen, executor=executor, interval=4, halloffame=hall, **options
    )
    assert {type(each) for island in result for each in island} == {type(everyone[0])}
    return [
        [(str(each), each.fitness.values) for each in group] for group in (*result, hall)
    ], list(log)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.xdist_group("dask")
@pytest.mark.parametrize("case", ["gep", "pareto", "messy", "tree"])
def test_a_seed_gives_one_result_everywhere(case, client):
    expected = run(None, case, ngen=24)
    assert [record["gen"] for record in expected[1]] == [0, 4, 8, 12, 16, 20, 24]
    assert expected[1][-1]["best"] < expected[1][0]["best"]
    assert run(client, case, ngen=24) == expected
    for pool in (
        ThreadPoolExecutor(2),
        ProcessPoolExecutor(2, multiprocessing.get_context("fork")),
    ):
        with pool:
            assert run(pool, case, ngen=24) == expected


@pytest.mark.xdist_group("dask")
@pytest.mark.parametrize("in_threads", [False, True])
def test_heartbeats_take_no_numbers_from_a_generation(in_threads, client):
    evaluator = gx.Evaluator(*table())

    def evaluate(individual):
        time.sleep(0.004)  # so that the run lasts for several heartbeats
        return (evaluator(individual)[0] + random.random(),)

    expected = run(None, ngen=4, evaluate=evaluate)
    if in_threads:
        options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
        with (
            LocalCluster(n_workers=2, processes=False, **options) as cluster,
            Client(cluster, set_as_default=False) as threads,
        ):
            assert run(threads, ngen=4, evaluate=evaluate) == expected
            with pytest.raises(ValueError, match=r"processes=False.*rng="):
                run(threads, rng=None)
    else:
        assert run(client, ngen=4, evaluate=evaluate) == expected
    assert sys.modules["dask.sizeof"].random is random


def test_an_alias_that_cannot_be_pickled_is_named():
    lock = threading.Lock()
    with ThreadPoolExecutor() as pool, pytest.raises(TypeError, match=r"toolbox\.evaluate cannot"):
        run(pool, evaluate=lambda individual: (lock.locked(),))


def test_the_best_travel_round_the_ring():
    still = {"mutations": {}, "crossovers": {}}
    for ngen, migrants, n_reached in [(4, 1, 1), (8, 1, 2), (12, 1, 3), (12, 0, 1)]:
        *islands, hall = run(None, ngen=ngen, migrants=migrants, **still)[0]
        assert sum(hall[0] in island for island in islands) == n_reached


def test_run_control_and_checkpoints(tmp_path):
    assert sum(record["nevals"] for record in run(None, ngen=None, max_evals=1000)[1]) <= 1000
    run(None, ngen=6, checkpoint=tmp_path / "run.npz")
    assert run(None, checkpoint=tmp_path / "run.npz")[0][:3] == run(None)[0][:3]


def test_the_data_goes_to_each_worker_once():
    class Counting(ThreadPoolExecutor):
        sent = 0

        def submit(self, function, *arguments):
            self.sent += sum(len(argument or "") for argument in arguments)
            return super().submit(function, *arguments)

    X, y = table(100_000)
    with Counting(1) as pool:
        run(pool, evaluate=gx.Evaluator(X, y))
    assert pool.sent < 1.2 * (X.nbytes + y.nbytes)


@pytest.mark.xdist_group("dask")
def test_jobs_spread_over_a_cluster_however_large_the_data(client):
    client.wait_for_workers(2)
    with Workers(client, bytes(5_000_000)) as workers:
        for _ in range(5):
            assert len(set(workers.map(lambda _: os.getpid(), [(), ()]))) == 2


def test_a_killed_worker_changes_nothing(client, tmp_path):
    evaluator, parent, marker = gx.Evaluator(*table()), os.getpid(), tmp_path / "killed"
    calls = []

    def evaluate(individual):
        calls.append(0)
        if len(calls) == 200 and os.getpid() != parent and not marker.exists():
            marker.touch()
            os._exit(1)
        return evaluator(individual)

    assert run(client, evaluate=evaluate) == run(None, evaluate=evaluate)
    assert marker.exists()


@pytest.mark.xdist_group("dask")
def test_an_exception_arrives_with_its_traceback(client):
    def the_culprit(individual):
        raise KeyError("mine")

    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        for executor in (client, pool):
            with pytest.raises(KeyError, match="mine") as caught:
                run(executor, evaluate=the_culprit)
            assert "the_culprit" in "".join(traceback.format_exception(caught.value))


@pytest.mark.xdist_group("dask")
def test_an_estimator_takes_an_executor(client):
    X, y = table(200)
    model = gx.SymbolicRegressor(max_evals=60_000, n_islands=2, random_state=0)
    noisy = y + np.random.default_rng(0).normal(0, 0.1, 200)
    assert repr(model.fit(X, noisy, executor=client).front_) == repr(model.fit(X, noisy).front_)


SCRIPT = """
import math, sys, deap_gepx as gx
assert gx.__file__.startswith(sys.argv[1])
pset = gx.PrimitiveSet(["x"], ["cube", "tanh", "neg"])
for name, expected in [("cube", 8), ("tanh", math.tanh(2)), ("neg", -2)]:
    assert abs(gx.Program.from_prefix([name, "x"], pset)(2.0) - expected) < 1e-12
"""


def run_at_once(count, folder, environment):
    command = [sys.executable, "-c", SCRIPT, str(folder)]
    processes = [subprocess.Popen(command, cwd=folder, env=environment) for _ in range(count)]
    assert [process.wait() for process in processes] == [0] * count


def test_processes_fill_a_cold_cache_at_once(tmp_path):
    environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
    run_at_once(3, ROOT, environment)
    assert list(tmp_path.rglob("plain_cube*"))
    run_at_once(1, ROOT, environment)
