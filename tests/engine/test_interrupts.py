"""Exceptions and Ctrl-C reach the call during which they happened, soon, and no other call."""

import contextlib
import gc
import multiprocessing
import random
import signal
import time
from concurrent.futures import ProcessPoolExecutor

import numba
import numpy as np
import pytest

import deap_gepx as gx

pytestmark = pytest.mark.filterwarnings(
    "ignore::deap_gepx.SlowPrimitiveWarning", "ignore:.*fork.*:DeprecationWarning"
)
SETTINGS = {"k": 2.0}


@contextlib.contextmanager
def interrupted_after(seconds):
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, seconds)
            yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def test_an_interrupt_inside_a_python_primitive_is_never_lost():
    x = np.linspace(1, 2, 3)
    pset = gx.PrimitiveSet(["x"], ["add", lambda a: a * SETTINGS["k"]])
    population = [gx.PrefixChromosome.random(pset, 15) for _ in range(50)]
    evaluator = gx.Evaluator(x, x)
    expected = evaluator.batch(population)
    gc.collect()  # Python drops what is raised in the finaliser of an earlier test's garbage
    for _ in range(100):
        with interrupted_after(random.uniform(1e-4, 2e-3)):
            for _ in range(1000):
                assert (evaluator.batch(population) == expected).all()


@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("work", ["scores", "machines", "tuning"])
def test_long_work_stops_soon(work, n_jobs):
    x = np.random.default_rng(0).uniform(1, 2, 2_000_000)
    pset = gx.PrimitiveSet(["x"], ["add", "sin", "pow"], ephemeral=(0, 1))
    chain = gx.PrefixChromosome.from_symbols("sin pow 0.5 " * 300 + "x", pset)
    population = [gx.RegisterMachine.random(pset, 3000)] if work == "machines" else [chain] * 30

    def run(evaluator):
        return (
            gx.mutTune(chain, evaluator=evaluator)
            if work == "tuning"
            else evaluator.batch(population)
        )

    run(gx.Evaluator(x[:9], x[:9]))
    evaluator, started = (
        gx.Evaluator(x, x, "failures" if work == "scores" else "mse", n_jobs=n_jobs),
        time.process_time(),
    )
    with interrupted_after(0.1):
        run(evaluator)
    assert time.process_time() - started < 1.5  # the whole would take a minute


@numba.njit(nogil=True)
def simulate(code, x):
    out = np.empty(1)
    gx.run(code, (x,), out)
    return out[0]


def picky(a):
    if a == 1234:
        raise KeyError("not this one")
    return a


def test_an_exception_under_run_reaches_its_caller():
    code = gx.Program.from_prefix("picky x", gx.PrimitiveSet(["x"], [picky])).code
    with pytest.raises(KeyError, match="not this one"):
        simulate(code, 1234.0)
    assert simulate(code, 5.0) == 5


def test_code_runs_after_a_fork_but_in_no_other_process():
    pset = gx.PrimitiveSet(["x"], ["add"])
    before = gx.Program.from_prefix("add x x", pset).code
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        assert pool.submit(simulate, before, 2.0).result() == 4
        after = gx.Program.from_prefix("add x x", pset).code
        with pytest.raises(ValueError, match="another process"):
            pool.submit(simulate, after, 2.0).result()


def test_threads_follow_the_limit_that_a_worker_is_given(monkeypatch):
    from deap_gepx._jit.threads import available_cores, thread_count

    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert (thread_count(None), thread_count(3), thread_count(-1)) == (1, 3, available_cores())
