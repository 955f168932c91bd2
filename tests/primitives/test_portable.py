"""A worker that is used again computes with the settings that the caller has now."""

import multiprocessing
import subprocess
import sys

import pytest


@pytest.fixture(params=sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()}))
def printed_by(request, tmp_path):
    """Run a script beside its `model` module under each start method, and return its words."""

    def run(model, script):
        (tmp_path / "model.py").write_text(model)
        (tmp_path / "main.py").write_text(script)
        command = [sys.executable, tmp_path / "main.py", request.param]
        return subprocess.check_output(command, text=True).split()

    return run


MODEL = """
import types
GAIN, TABLE, options = 1.0, {"shift": 0.0}, types.SimpleNamespace(penalty=0.0)
def scaled(a): return GAIN * a
def shifted(a): return a + TABLE["shift"]
def penalised(outputs, targets): return abs(outputs - targets).mean() + options.penalty
def evaluate(individual): return (GAIN * individual.size,)
"""
SCRIPT = """
import multiprocessing, sys, warnings
from concurrent.futures import ProcessPoolExecutor
from deap import base, creator
import deap_gepx as gx
import model

warnings.simplefilter("ignore")
creator.create("Fitness", base.Fitness, weights=(-1.0,))
creator.create("Individual", gx.PrefixChromosome, fitness=creator.Fitness)
def raised(a): return a + OFFSET

if __name__ == "__main__":
    OFFSET, pset = 0.0, gx.PrimitiveSet(["x"], [model.scaled, model.shifted, raised])
    genes = [creator.Individual.from_symbols("scaled shifted raised x", pset)] * 4
    evaluator, toolbox = gx.Evaluator([1, 2], [0, 0], model.penalised), base.Toolbox()
    toolbox.register("select", gx.selTournament)
    with ProcessPoolExecutor(1, multiprocessing.get_context(sys.argv[1])) as pool:
        for k in (1.0, 2.0, 3.0):
            OFFSET = model.GAIN = model.TABLE["shift"] = model.options.penalty = k
            for evaluate in (evaluator, model.evaluate):
                toolbox.register("evaluate", evaluate)
                options = dict(executor=pool, mutations={}, crossovers={})
                _, log = gx.eaIslands([list(genes)], toolbox, 0, **options)
                print(log[0]["best"] == evaluate(genes[0])[0])
            model.GAIN = 10 * k
            print(*pool.map(evaluator, genes[:1]), (10 * k * (1.5 + 2 * k) + k,), sep="==")
"""


def test_workers_take_on_the_callers_settings(printed_by):
    assert list(map(eval, printed_by(MODEL, SCRIPT))) == [True] * 9


CHANGES = """
import dataclasses, functools, multiprocessing, operator, sys, warnings
import deap_gepx as gx
import model

warnings.simplefilter("ignore")
@dataclasses.dataclass(slots=True, frozen=True)
class Gain:
    k: float
def amplified(a): return gain.k * a

if __name__ == "__main__":
    gain, pset = Gain(2.0), gx.PrimitiveSet(["x"], [model.processed, amplified])
    gene = gx.PrefixChromosome.from_symbols("amplified processed x", pset)
    evaluator, original = gx.Evaluator([1, 2], [0, 0], "mae"), model.helper
    with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
        for change in (
            "pass",
            "model.CAP = None",
            "model.shift = functools.partial(operator.add, 5)",
            "model.helper = lambda a: 3 * a",
            "gain = Gain(4.0)",
            "model.helper = original",
        ):
            exec(change)
            print(*pool.map_async(evaluator, [gene]).get(100)[0])
"""
PROCESSED = """
import functools, operator
CAP, shift = 1.0, functools.partial(operator.add, 1)
def helper(a): return a
def processed(a): return helper(shift(a if CAP is None else min(a, CAP)))
"""


def test_workers_follow_none_partials_functions_and_slots(printed_by):
    assert list(map(float, printed_by(PROCESSED, CHANGES))) == [4, 5, 13, 39, 78, 26]
