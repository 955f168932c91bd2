"""The CUDA back end against the CPU.

The simulator is chosen before numba is imported, so each test runs this file as a script.
"""

import importlib.util
import math
import os
import pickle
import random
import subprocess
import sys
import types
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from deap import algorithms, base, creator, gp, tools

import deap_gepx as gx
from deap_gepx.primitives.builtins import BUILTINS, arity_of
from deap_gepx.primitives.user.python_calls import on_lanes

X = np.random.default_rng(0).uniform(-2, 2, (11, 2))
Y = X[:, 0] * X[:, 1] + 1
X[3] = 0
WEIGHTS = np.r_[1.0, 2, 3, 0, np.ones(7)]
PSET = gx.PrimitiveSet(["x", "y"], ["add", "sub", "mul", "div", "sin"], ephemeral=(-1, 1))
# As fractions, since data must be finite and the last two are not.
EDGES = [(1, 1), (0, 1), (-1, 1), (1, 2), (3, 1), (800, 1), (1e30, 1), (1, 0), (0, 0)]
SCALE, TWO = 2.0, np.float64(2)


def guarded(a, b):
    try:
        return a / b
    except ZeroDivisionError:
        return 1


def picky(a, b):
    try:
        return math.log(a) + math.exp(b) + (a - b) % -3
    except OverflowError:
        return -1.0


def hidden_error(a, b):
    return min(5.0, 1 / a) + abs(b) ** 0.5


def with_numpy(a, b):
    return np.tanh(TWO * np.abs(a)) + (b > 0) * math.floor(b)


def scaled(a):
    return SCALE * a


USERS = [guarded, picky, hidden_error, with_numpy]


def compare(individuals, *args, change=lambda evaluator: evaluator, rtol=1e-9, **options):
    scores = []
    for device in ("cuda", "cpu"):
        evaluator = change(gx.Evaluator(*args, device=device, **options))
        random.seed(1)
        scores.append(evaluator.batch(pickle.loads(pickle.dumps(individuals))))
    np.testing.assert_allclose(*scores, rtol=rtol, atol=rtol)
    return scores[0]


def outputs_of(individual, data, **options):
    seen = []
    keep = gx.rubric(lambda outputs: seen.append(outputs.copy()) or 0.0)
    # Failures of weight 0 do not stop a rubric from being asked.
    weights = np.r_[1.0, np.zeros(len(data) - 1)]
    gx.Evaluator(data, None, [keep], sample_weight=weights, **options)(individual)
    return seen[0]


def each_function_of(functions, dtype):
    pset = gx.PrimitiveSet(list("abcd"), list(dict.fromkeys([*functions, "div"])))
    data = np.array([(*a, *b) for a in EDGES for b in EDGES], dtype)
    operands = (data[:, ::2] / data[:, 1::2]).T
    for function in functions:
        name = getattr(function, "__name__", function)
        arity = arity_of(BUILTINS[name]) if name in BUILTINS else 2
        text = " ".join([name, *["div a b", "div c d", "div c d"][:arity]])
        found = outputs_of(gx.Program.from_prefix(text, pset), data, device="cuda", dtype=dtype)
        yield function, operands[[0, 1, 1][:arity]], found


def check_builtins():
    for dtype, rtol in ((np.float64, 1e-12), (np.float32, 1e-5)):
        for name, operands, found in each_function_of(sorted(BUILTINS.keys() - {"unif"}), dtype):
            expected = BUILTINS[name].function(*operands)
            np.testing.assert_allclose(found, expected, rtol=rtol, atol=1e-30, err_msg=name)


def check_draws():
    program = gx.Program.from_prefix(
        "sub unif 0 1 unif 0 1", gx.PrimitiveSet(["x"], ["sub", "unif"])
    )
    runs = []
    for seed in (0, 0, 1):
        random.seed(seed)
        runs.append(outputs_of(program, np.zeros(200), device="cuda"))
    assert np.array_equal(runs[0], runs[1]) and len(np.unique(runs[1:])) == 400
    assert abs(runs[0].var() - 1 / 6) < 0.05


def check_users_functions():
    for function, operands, found in each_function_of(USERS, np.float64):
        np.testing.assert_allclose(found, on_lanes(function, operands), err_msg=function.__name__)
    program = gx.Program.from_prefix("scaled x", gx.PrimitiveSet(["x"], [scaled]))
    evaluate = gx.Evaluator([1.0], [0.0], "mae", device="cuda")
    assert evaluate(program) == (2.0,)
    with mock.patch.dict(globals(), SCALE=5.0):
        assert evaluate(program) == (5.0,)


def check_refusals():
    def noisy(a):
        return a + random.random()

    def centred(a):
        return a - np.mean(a)

    def textual(a):
        return float(f"{a:.1f}")

    def halved(a):
        while 1 < a < 1e300:
            a /= 2
        return a

    def swallowed(a):
        try:
            return math.erf(a)
        except Exception:
            return 0.0

    reasons = {
        noisy: "random", centred: "other rows", textual: "only in Python", halved: "branches",
        swallowed: "not supported",
    }  # fmt: skip
    for function, reason in reasons.items():
        pset = gx.PrimitiveSet(["x", "y"], [function])
        program = gx.Program.from_prefix([function.__name__, "x"], pset)
        for individual in (program, gx.RegisterMachine.random(pset, length=3)):
            with pytest.raises(ValueError, match=f"'{function.__name__}' cannot run.*{reason}"):
                gx.Evaluator(X, Y, device="cuda")(individual)


def check_genomes_and_rubrics():
    population = [
        *(gx.PrefixChromosome.random(PSET, 15, genes=2) for _ in range(4)),
        *(gx.BinaryChromosome.random(PSET, 15) for _ in range(4)),
        *(gx.KarvaChromosome.random(PSET, 7) for _ in range(4)),
        *(gx.Program.from_prefix(text, PSET) for text in ("y", "1.5", "div 1 x")),
    ]
    rubrics = ["mse", "mae", "max_error", "failures", gx.SelectionRange(100, 0.1, True), "size"]
    assert compare(population, X, Y, rubrics)[-1, 0] == gx.WORST
    assert compare(population, X, Y, rubrics, sample_weight=WEIGHTS)[-1, 0] < gx.WORST
    compare(population, X, Y, ["rmse", "cases"], dtype=np.float32, rtol=1e-3)
    compare(population, X, Y > 1, ["error_rate", "log_loss"], threshold=0.2)
    compare(population, X, Y, ["mse", gx.rubric(lambda a, b: abs(a - b), per_case=True)])
    tree = gp.PrimitiveTree.from_string("add(mul(x, y), sin(x))", PSET)
    compare([tree], X, Y, pset=PSET)
    several = [gx.KarvaChromosome.random(PSET, 4, genes=3, linker=None) for _ in range(4)]
    compare(several, X, np.arange(11) % 3, ["error_rate", "log_loss", "failures"])
    compare(several, X, np.c_[Y, X], ["mse", "max_error"], sample_weight=WEIGHTS)
    linear = [gx.KarvaChromosome.random(PSET, 4, genes=2, linker="linear") for _ in range(6)]
    compare(linear, X, Y, sample_weight=WEIGHTS, rtol=1e-6)
    compare(linear, X, Y > 1, "log_loss", rtol=1e-6)
    compare(population, X, Y, change=lambda evaluator: evaluator.subset([1, 5, 6]))


def check_machines():
    pset = gx.PrimitiveSet(["x", "y"], ["add", "sub", "sin", "pdiv"])
    for order, mode in (("random", "connectors"), ("random", "both"), ("shared", "read_only")):
        options = {"length": 12, "n_read_only": 3, "n_connectors": 4, "input_mode": mode}
        machines = [gx.RegisterMachine.random(pset, order=order, **options) for _ in range(3)]
        compare(machines, X, Y, ["mse", "cases"], steps=15, repeats=2)
        compare(machines, X, Y, ["mae", lambda state: state.sum()], steps=15)
    machine = gx.RegisterMachine.random(gx.PrimitiveSet(2, ["add", "sin"]), n_connectors=70)
    compare([machine], X[:3], Y[:3], steps=601)


def check_small_memories():
    from deap_gepx.engine.cuda import runtime

    population = [gx.KarvaChromosome.random(PSET, 7) for _ in range(5)]
    population.append(gx.RegisterMachine.random(PSET, length=8, n_connectors=3))
    with mock.patch.multiple(runtime, SHARED_BYTES=0, SCRATCH_BYTES=200):
        compare(population, X, Y, ["mse", "cases"])


def check_loops_reuse_data_and_kernels():
    from deap_gepx.engine.cuda import programs, runtime

    creator.create("Fitness", base.Fitness, weights=(-1.0,))
    creator.create("Individual", gx.KarvaChromosome, fitness=creator.Fitness)
    evaluate = pickle.loads(
        pickle.dumps(gx.Evaluator(np.tile(X, (46, 1)), np.tile(Y, 46), device="cuda"))
    )
    toolbox = base.Toolbox()
    toolbox.register("evaluate", evaluate)
    toolbox.register("map", gx.map)
    toolbox.register("mate", gx.cxNPoint, n=1)
    toolbox.register("mutate", gx.mutPoint, indpb=0.2)
    toolbox.register("select", tools.selTournament, tournsize=2)
    population = [creator.Individual.random(PSET, 2) for _ in range(4)]
    evaluate(population[0])
    compiled = programs.program_kernel.cache_info().misses
    with mock.patch.object(runtime, "upload", wraps=runtime.upload) as upload:
        population, _ = gx.eaGEP(population, toolbox, 2)
        population, _ = algorithms.eaSimple(population, toolbox, 0.5, 0.5, 1, verbose=False)
    sizes = [call.args[0].size for call in upload.call_args_list]
    assert 0 < max(sizes) < evaluate.n_cases
    assert programs.program_kernel.cache_info().misses == compiled
    expected = gx.Evaluator(X, Y).batch(population)
    np.testing.assert_allclose([each.fitness.values for each in population], expected)


def against_cpu():
    sys.setswitchinterval(1e-4)  # the simulator's main thread spins while a block runs
    for name, check in list(globals().items()):
        if name.startswith("check_"):
            random.seed(0)
            check()


def to_ptx():
    """Compile whatever an Evaluator launches, for the types that it is launched with."""
    from numba import cuda

    from deap_gepx.engine.cuda import runtime

    class HostArray(np.ndarray):
        def copy_to_host(self):
            return np.array(self)

    compiled = {}

    def launch(kernel, n_blocks, shared_bytes, *arguments):
        plain = [np.asarray(a) if isinstance(a, HostArray) else a for a in arguments]
        key = kernel.py_func, tuple(map(kernel.typeof_pyval, plain))
        if key not in compiled:
            compiled[key] = cuda.compile_ptx(*key, cc=(9, 0), abi="numba")[0]

    pset = gx.PrimitiveSet(["x", "y"], [*BUILTINS, *USERS])
    h100 = types.SimpleNamespace(compute_capability=(9, 0))
    with (
        mock.patch("numba.cuda.dispatcher.get_current_device", return_value=h100),
        # The CPU's kernels are not under test, and take long to compile.
        mock.patch("deap_gepx.primitives.table.builtin_kernel", return_value=1),
        mock.patch.multiple(
            runtime,
            require_gpu=lambda: None,
            upload=lambda array: np.array(array).view(HostArray),
            empty=lambda shape, dtype: np.zeros(shape, dtype).view(HostArray),
            launch=launch,
        ),
    ):
        for dtype in (np.float32, np.float64):
            for weights in (None, WEIGHTS):
                evaluate = gx.Evaluator(X, Y, dtype=dtype, sample_weight=weights, device="cuda")
                evaluate.batch(
                    [gx.KarvaChromosome.random(pset, 5), gx.RegisterMachine.random(pset)]
                )
    names = sorted(function.__name__ for function, _ in compiled)
    assert (
        names
        == ["_fold_rows"] * 2 + ["_fold_threads"] + ["run_machines"] * 2 + ["run_programs"] * 2
    )
    for ptx in compiled.values():
        assert ".entry" in ptx and "atom." not in ptx


def without_gpu():
    gx.Evaluator(X, Y)(gx.Program.from_prefix("x", PSET))
    assert "numba.cuda" not in sys.modules
    if importlib.util.find_spec("numba_cuda"):
        with pytest.raises(RuntimeError, match="needs an NVIDIA GPU"):
            gx.Evaluator(X, Y, device="cuda")
    with (
        mock.patch("importlib.util.find_spec", return_value=None),
        pytest.raises(ImportError, match="needs numba-cuda"),
    ):
        gx.Evaluator(X, Y, device="cuda")


def run(*arguments, simulated=False, **variables):
    root = str(Path(gx.__file__).parents[1])
    variables.update(NUMBA_ENABLE_CUDASIM=str(int(simulated)), PYTHONPATH=root)
    command = [sys.executable, "-W", "ignore", *arguments]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


needs_numba_cuda = pytest.mark.skipif(
    importlib.util.find_spec("numba_cuda") is None, reason="numba-cuda is not installed"
)


def test_the_simulator_agrees_with_the_cpu():
    run(__file__, "against_cpu", simulated=True)


@needs_numba_cuda
def test_a_gpu_agrees_with_the_cpu():
    if run("-c", "from numba import cuda; print(cuda.is_available())") != "True":
        pytest.skip("there is no GPU")
    run(__file__, "against_cpu")


@needs_numba_cuda
def test_every_kernel_compiles_to_ptx():
    if run("-c", "from numba.cuda.cudadrv import nvvm; print(nvvm.is_available())") != "True":
        pytest.skip("there is no CUDA toolkit")
    run(__file__, "to_ptx")


def test_a_missing_gpu_or_package_is_named_at_construction():
    run(__file__, "without_gpu", CUDA_VISIBLE_DEVICES="")


def test_an_unknown_device_is_refused():
    with pytest.raises(ValueError, match="device='gpu'"):
        gx.Evaluator(X, Y, device="gpu")


if __name__ == "__main__":
    globals()[sys.argv[1]]()
