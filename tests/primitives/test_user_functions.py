import decimal
import fractions
import functools
import gc
import math
import random
import types
import warnings
import weakref

import mpmath
import numba
import numpy as np
import pandas
import pytest
import sympy

import deap_gepx as gx
from deap_gepx.primitives.user.translation import leaks

pytestmark = pytest.mark.filterwarnings("error::deap_gepx.SlowPrimitiveWarning")


def program_of(function, arity):
    inputs = [f"x{i}" for i in range(arity)]
    pset = gx.PrimitiveSet(inputs, [])
    pset.addPrimitive(function, arity, name="f")
    return gx.Program.from_prefix(["f", *inputs], pset)


def guarded_division(a, b):
    try:
        return a / b
    except ZeroDivisionError:
        return 1


def guarded_log(a):
    try:
        return math.log(abs(a - 3.25))
    except ValueError:
        return 7


def hidden_error(a):
    try:
        return 1 / math.log(abs(a - 3.25))
    except ValueError:
        return 7


def wrong_guard(a, b):
    try:
        return math.sqrt(a) / b
    except ValueError:
        return 7


def two_guards(a, b):
    try:
        return math.log(a) / b
    except ValueError:
        return 7
    except ZeroDivisionError:
        return 8


def guarded_power(a, b):
    try:
        return abs(a) ** b
    except (OverflowError, ZeroDivisionError):
        return 9


def guarded_sine(a):
    try:
        return math.sin(a)
    except ValueError:
        return 2


def doubled(a, factor=2):
    return a * factor


@pytest.mark.parametrize(
    ("function", "operands", "expected"),
    [
        (guarded_division, (1, 0), 1),
        (guarded_log, (3.25,), 7),
        (hidden_error, (3.25,), 7),
        (wrong_guard, (-1, 2), 7),
        (wrong_guard, (1, 0), math.nan),
        (two_guards, (-1, 1), 7),
        (two_guards, (2, 0), 8),
        (guarded_power, (0, -1.5), 9),
        (guarded_power, (10, 777), 9),
        (guarded_sine, (math.inf,), 2),
        (guarded_sine, (1e22,), math.sin(1e22)),
        (lambda a: 1 / (1 / a), (0,), math.nan),
        (lambda a: 1 / math.exp(a), (777,), math.nan),
        (lambda a: np.tanh(1 / np.abs(a - 3.25)), (3.25,), 1),
        (lambda a: a**0.5, (-4,), math.nan),
        (lambda a: doubled(a) + 1, (2,), 5),
        (lambda a: max(a, 0), (math.nan,), math.nan),
        (lambda a, b: a > b, (2, 1), 1),
        (lambda a, b, c, d, e: a + b * c - d * e, (1, 2, 3, 4, 5), -13),
        (numba.njit(doubled), (4,), 8),
        (math.erf, (1,), math.erf(1)),
    ],
)
def test_compiled_functions_mean_what_python_means(function, operands, expected):
    program = program_of(function, len(operands))
    columns = [np.full(50, operand, float) for operand in operands]
    np.testing.assert_allclose(program(*columns), expected, rtol=1e-14)
    np.testing.assert_allclose(program(*operands), expected, rtol=1e-14)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(program.reference(*operands), expected, rtol=1e-14)


SCALE = 2.0
LOOKUP = np.array([1.0, 2.0])
settings = types.ModuleType("settings")
settings.shift = 0.0


def test_changes_in_captured_values_are_noticed(monkeypatch):
    offset = 0.0

    def inner(a):
        return a * SCALE

    program = program_of(lambda a: inner(a) + offset + LOOKUP[0] + settings.shift, 1)
    assert program([1.0]) == 3
    monkeypatch.setitem(globals(), "SCALE", 10.0)
    assert program([1.0]) == 11
    offset = 100.0
    assert program(1.0) == 111
    LOOKUP[0] = 1000
    assert program(1.0) == 1110
    monkeypatch.setattr(settings, "shift", 0.5)
    assert program([1.0]) == 1110.5


def test_names_do_not_decide_meanings():
    def add(a, b):
        return a - b

    pset = gx.PrimitiveSet(["x"], [add, lambda a: a + 1, lambda a: a * 10])
    assert gx.Program.from_prefix("add function_2 x function x", pset)(3) == 26
    assert gx.compile(gx.PrefixChromosome.from_symbols("x | 1", pset))(3) == 2


def test_a_wrapper_does_not_inherit_extras():
    @gx.primitive(sympy=lambda a: a**2)
    def square(a):
        return a * a

    @functools.wraps(square)
    def shifted(a):
        return square(a) + 1

    assert str(gx.to_sympy(program_of(shifted, 1))) == "f(x0)"


def test_what_cannot_be_compiled_runs_in_python_and_warns_once():
    table = {0: 5.0}
    program = program_of(lambda a: table.get(a, a), 1)
    with pytest.warns(gx.SlowPrimitiveWarning, match="runs in Python") as caught:
        assert program([0, 2]).tolist() == [5, 2]
        table[2] = 6.0
        assert program([0, 2]).tolist() == [5, 6]
    assert len(caught) == 1


@pytest.mark.parametrize("centre", [lambda x: x - x.mean(), lambda x: x - np.mean(x)])
def test_a_function_of_whole_columns_is_never_tiled(centre):
    x = np.arange(5001.0)
    with pytest.warns(gx.SlowPrimitiveWarning, match="other rows"):
        assert np.array_equal(program_of(centre, 1)(x), x - 2500)


def test_a_random_function_follows_the_seed_from_its_first_use():
    program = program_of(lambda a: a + random.random(), 1)
    runs = []
    with pytest.warns(gx.SlowPrimitiveWarning, match="random numbers"):
        for _ in range(2):
            random.seed(3)
            runs.append(program(np.zeros(10)).tolist())
    assert runs[0] == runs[1]
    assert len(set(runs[0])) == 10


def test_probing_does_not_hang_a_function_that_counts():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert program_of(lambda a: 2 ** int(a), 1)([1, 70]).tolist() == [2, 2.0**70]
        assert program_of(lambda a: sum(k for k in range(int(a))), 1)([4]) == 6


def test_an_impure_function_is_called_once_per_row_and_never_pruned():
    seen = []

    @gx.primitive(pure=False)
    def note(a):
        seen.append(a)
        return a

    pset = gx.PrimitiveSet(["x"], [note])
    for order in ("sequential", "random"):
        seen.clear()
        machine = gx.RegisterMachine(
            [("note", (0,), 1)], pset, connectors=[0, 0, 0], order=order, cycles=1
        )
        gx.compile(machine)([1.0, 2.0, 3.0])
        assert seen == [1, 2, 3]


def test_an_error_that_is_not_arithmetic_reaches_the_caller():
    def picky(a):
        if a == 12.5:
            raise KeyError("twelve and a half")
        return a

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = program_of(picky, 1)
        with pytest.raises(KeyError, match="twelve"):
            program([1, 12.5])
    assert program([1.0]) == 1


def factorial(a):
    product = 1
    for k in range(2, min(int(abs(a)), 30) + 1):
        product *= k
    return product


def collatz(a):
    n, steps = int(a), 0
    while n != 1:
        n, steps = 3 * n + 1 if n % 2 else n // 2, steps + 1
    return steps


def guarded_floor(a):
    try:
        return math.floor(a) % 7
    except (OverflowError, ValueError):
        return -1


TEN = 10


@pytest.mark.parametrize(
    ("function", "values"),
    [
        (factorial, [5, 21, 30, math.nan, 1e30]),
        (collatz, [1, 6, 27, 2.0**60 + 2**8]),
        (guarded_floor, [8.5, 1e19, math.inf, math.nan]),
        (lambda a: 10 ** int(a), [3, 19, 40, -2]),
        (lambda a: a - int(a), [2.5, -1e19, math.inf]),
        (lambda a: (1 << min(int(abs(a)), 99)) % 1000, [3, 63, 70]),
        (lambda a: (int(a) * 6364136223846793005 + 1) % 97, [1, 12345]),
        (lambda a: (a > 1234) * TEN**12 * TEN**12, [1, 2000]),
        (lambda a: round(a, 2), [2.675, 0.125, 1.005, 0.1234, -7.777, 1e300, math.nan]),
        (lambda a: round(a, -1) + round(a), [25, 2.5, 35.5, 1e19, math.inf]),
        (lambda a: math.ceil(a) * math.trunc(a) % 11, [2.5, 4e9 + 0.5]),
    ],
)
def test_integers_are_pythons(function, values):
    program = program_of(function, 1)
    np.testing.assert_array_equal(
        program(np.array(values, float)), [*map(program.reference, values)]
    )


def test_rounding_to_digits_is_pythons():
    values = np.round(np.random.default_rng(0).uniform(-50, 50, 5000), 3)
    rounded = program_of(lambda a: round(a, 2), 1)(values)
    assert rounded.tolist() == [round(value, 2) for value in values.tolist()]


def test_a_module_that_two_functions_read_and_new_code_are_noticed(monkeypatch):
    settings.gain = 1.0

    def shifted(a):
        return a + settings.shift

    program = program_of(lambda a: settings.gain * shifted(a), 1)
    assert program(1.0) == 1
    monkeypatch.setattr(settings, "shift", 2.0)
    assert program(1.0) == 3
    shifted.__code__ = (lambda a: a + 100).__code__
    assert program(1.0) == 101


def test_a_callee_that_is_defined_later_is_found(monkeypatch):
    program = program_of(lambda a: defined_later(a), 1)  # noqa: F821
    with pytest.raises(NameError):
        program(1.0)
    monkeypatch.setitem(globals(), "defined_later", guarded_log)
    assert program([3.25]) == 7


@pytest.mark.parametrize("kind", [mpmath.mpf, decimal.Decimal, fractions.Fraction, sympy.Float])
def test_any_type_of_number_will_do(kind):
    with pytest.warns(gx.SlowPrimitiveWarning):
        assert program_of(lambda a: kind(a) / 4, 1)([1, 2]).tolist() == [0.25, 0.5]


def array_then_log(a):
    pair = np.array([a, 2.0])
    return math.log(pair[0]) * pair.sum()


def test_a_function_that_makes_an_array_and_raises_stays_compiled_and_leaks_nothing():
    program = program_of(lambda a: array_then_log(a) / len([a, a]), 1)
    assert not leaks(lambda: program(-np.ones(10)))
    kept = []
    assert leaks(lambda: kept.append(numba.typed.List([1.0])))


@pytest.mark.parametrize("use", ["compiled", "python", "loss", "rubric"])
def test_functions_are_freed(use):
    def used_once():
        data = np.ones(200_000) if use != "python" else pandas.Series([1.0])
        pset = gx.PrimitiveSet(["x"], ["add", "mul", lambda a: a * data[0]], ephemeral=(0, 1))
        rubric = (
            gx.rubric(lambda output, target: np.mean(output) * data[0])
            if use == "rubric"
            else gx.rubric(lambda output, target: output * data[0], per_case=True)
        )
        evaluator = gx.Evaluator([1, 2], [1, 2], rubric if use in ("loss", "rubric") else "mse")
        gene = gx.PrefixChromosome.from_symbols("function mul 2 x", pset, linker="linear")
        gx.mutTune(gene, evaluator=evaluator)
        return weakref.ref(data), str(gene), list(gene)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        reference = used_once()[0]
    gc.collect()  # the set, which lets go of its table
    gc.collect()
    assert reference() is None
