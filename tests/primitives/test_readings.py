"""A function of one row gets one row, one of arrays gets all rows, and one of either is refused."""

import pickle
from fractions import Fraction

import mpmath
import numpy as np
import pandas as pd
import pytest
from deap import gp
from scipy import signal, special, stats

import deap_gepx as gx

pytestmark = pytest.mark.filterwarnings("ignore::deap_gepx.SlowPrimitiveWarning")

A, B = np.random.default_rng(3).normal(size=(2, 2600))


def tree_of(text, *functions, n_inputs=1):
    pset = gp.PrimitiveSet("MAIN", n_inputs)
    pset.addPrimitive(np.add, 2)
    for name, (function, arity) in zip("fg", functions):
        pset.addPrimitive(function, arity, name=name)
    return gp.PrimitiveTree.from_string(text, pset), pset


def lag(x, steps=1):
    out = np.zeros_like(x)
    out[steps:] = x[:-steps]
    return out


def masked_ratio(a, b):
    out = np.ones_like(a)
    out[b != 0] = a[b != 0] / b[b != 0]
    return out


OF_A_ROW = [
    lambda a, b: np.mean([a, b]),
    lambda a, b: np.max([a, b]) - np.min([a, b]),
    lambda a, b: np.linalg.norm([a, b]),
    lambda a, b: np.sort([a, b])[0],
    lambda a, b: a - np.median([a, b, a * b]),
    lambda a, b: special.logsumexp([a, b]),
    lambda a, b: np.stack([a, b]).std(),
    lambda a, b: float(mpmath.besselj(abs(a), abs(b))),
    lambda a, b: float(Fraction(abs(a)) ** Fraction(b)),
    lambda a, b: special.beta(abs(a), abs(b)),
    gx.primitive(columns=False)(lambda a, b: a - np.mean(b)),
]


@pytest.mark.parametrize("function", OF_A_ROW)
def test_a_function_of_one_row(function):
    tree, pset = tree_of("f(ARG0, ARG1)", (function, 2), n_inputs=2)
    a, b = A[:60], B[:60]
    expected = np.array(list(map(function, a, b)))
    np.testing.assert_allclose(gx.compile(tree, pset)(a, b), expected, atol=1e-14)
    assert gx.Evaluator(np.c_[a, b], expected, pset=pset)(tree)[0] < 1e-28


OF_ARRAYS = [
    lag,
    lambda x: lag(x, 2300),
    lambda x: x - np.mean(x),
    lambda x: np.roll(x, 1),
    lambda x: np.mean(x),
    np.cumsum,
    stats.rankdata,
    lambda x: np.where(abs(stats.zscore(x)) > 3, 2.0, 1.0),
    lambda x: np.where(abs(x - np.median(x)) > 3 * np.std(x), np.median(x), x),
    gx.primitive(columns=True)(lambda x: x / np.linalg.norm(x)),
]


@pytest.mark.parametrize("function", OF_ARRAYS)
def test_a_function_of_arrays_gets_all_rows_in_order(function):
    tree, pset = tree_of("add(f(ARG0), ARG0)", (function, 1))
    expected = function(A) + A
    np.testing.assert_array_equal(gx.compile(tree, pset)(A), expected)
    weights = np.arange(len(A)) % 3
    evaluator = gx.Evaluator(A, expected, pset=pset, sample_weight=weights)
    part = evaluator.subset(np.arange(2599, 2000, -2)).subset([5, 1, 90])
    assert evaluator(tree) == part(tree) == (0,)
    other = gp.PrimitiveTree.from_string("ARG0", pset)
    sampled = gx.selLexicase([other, tree], 20, evaluator=evaluator, downsample=200)
    assert all(each is tree for each in sampled)


@pytest.mark.parametrize(
    "function",
    [
        lambda a, b: a - np.mean(b),
        lambda a, b: np.dot(a, b),
        lambda a, b: a * np.vdot(a, b),
        lambda a, b: np.average(a, weights=abs(b)) * b,
        lambda a, b: 1.0 if np.any(b == 0) else a / b,
        lambda a, b: b * a / np.max(np.abs(a)),
    ],
)
def test_two_readings_are_refused_until_one_is_declared(function):
    tree, pset = tree_of("f(ARG0, ARG1)", (function, 2), n_inputs=2)
    with pytest.raises(ValueError, match=r"<lambda>.*columns=False"):
        gx.Evaluator(np.c_[A, B], A, pset=pset)(tree)
    by_rows, whole = (gx.primitive(columns=each)(function) for each in (False, True))
    for declared, expected in ((by_rows, list(map(function, A, B))), (whole, function(A, B))):
        tree, pset = tree_of("f(ARG0, ARG1)", (declared, 2), n_inputs=2)
        np.testing.assert_allclose(gx.compile(tree, pset)(A, B), expected)


@pytest.mark.parametrize(
    "function",
    [lag, lambda x: x - x.mean(axis=1, keepdims=True), lambda x: np.argsort(x, axis=-1) * 1.0],
)
def test_a_panel_keeps_its_shape(function):
    tree, pset = tree_of("f(add(f(ARG0), ARG1))", (function, 1), n_inputs=2)
    panel, row = A[:12].reshape(4, 3), B[:3]
    expected = gp.compile(tree, pset)(panel, row)
    np.testing.assert_array_equal(gx.compile(tree, pset)(panel, row), expected)


def moving_mean(x, window):
    return pd.Series(x).rolling(window, min_periods=1).mean().to_numpy()


@pytest.mark.parametrize(
    "function", [moving_mean, lag, gx.primitive(columns=True)(lambda x, w: lag(x, w))]
)
def test_a_window_arrives_as_a_whole_number(function):
    tree, pset = tree_of("f(ARG0, add(1, 2))", (function, 2))
    np.testing.assert_array_equal(gx.compile(tree, pset)(A), function(A, 3))
    evaluator = gx.Evaluator(A, function(A, 3), pset=pset)
    assert evaluator(tree) == (0,)
    # A search also writes these.
    assert evaluator(gp.PrimitiveTree.from_string("f(ARG0, ARG0)", pset)) == (gx.WORST,)
    assert evaluator(gp.PrimitiveTree.from_string("f(1.5, 2)", pset))[0] < gx.WORST


@pytest.mark.parametrize("columns", [None, True])
@pytest.mark.parametrize(
    ("function", "constant"),
    [
        (lambda x, p: np.minimum(x, np.quantile(x, p)), 0.9),
        (lambda x, n: pd.Series(x).rolling(n).skew().fillna(0).to_numpy(), 9),
        (lambda x, n: signal.savgol_filter(x, int(n), 2), 7),
        (lambda x, n: signal.medfilt(x, n), 3),
        (lambda x, alpha: pd.Series(x).ewm(alpha=alpha).mean().to_numpy(), 0.3),
    ],
)
def test_a_function_of_arrays_that_takes_only_some_constants(function, constant, columns):
    declared = gx.primitive(columns=columns)(function)
    tree, pset = tree_of(f"f(ARG0, {constant})", (declared, 2))
    evaluator = gx.Evaluator(A, function(A, constant), pset=pset)
    assert evaluator(tree) == evaluator.subset([9, 500, 3])(tree) == (0,)
    assert evaluator(gp.PrimitiveTree.from_string("f(ARG0, -3)", pset)) == (gx.WORST,)


def test_a_typed_set_reads_functions_alike():
    pset = gp.PrimitiveSetTyped("MAIN", [np.ndarray], np.ndarray)
    pset.addPrimitive(lag, [np.ndarray, int], np.ndarray)
    pset.addPrimitive(OF_A_ROW[0], [np.ndarray] * 2, np.ndarray, name="mean")
    pset.addTerminal(2, int)
    tree = gp.PrimitiveTree.from_string("mean(lag(ARG0, 2), ARG0)", pset)
    expected = (lag(A, 2) + A) / 2
    np.testing.assert_array_equal(gx.compile(tree, pset)(A), expected)
    assert gx.Evaluator(A, expected, pset=pset).subset([9, 4])(tree) == (0,)


def test_vectors_of_a_typed_set_are_not_taken_for_columns():
    pset = gp.PrimitiveSetTyped("MAIN", [float, float], float)
    pset.addPrimitive(lambda a, b: np.array([a, b]), [float, float], list, name="pair")
    pset.addPrimitive(np.cumsum, [list], list)
    pset.addPrimitive(np.linalg.norm, [list], float)
    tree = gp.PrimitiveTree.from_string("norm(cumsum(pair(ARG0, ARG1)))", pset)
    assert gx.Evaluator(np.c_[A, B], np.hypot(A, A + B), pset=pset)(tree)[0] < 1e-28


def test_whatever_cannot_give_all_rows_refuses():
    pset = gx.PrimitiveSet(["x"], ["add", "mul", lag], ephemeral=(0, 1))
    gene = gx.PrefixChromosome.from_symbols("lag mul 0.5 x", pset, linker="linear")
    evaluator = gx.Evaluator(A, lag(A))
    assert evaluator(gene)[0] < 1e-28
    machine = gx.RegisterMachine([("lag", (0,), 1)], pset, connectors=[0, 0])
    for attempt in (
        lambda: gx.mutClimb(gene, evaluator=evaluator),
        lambda: gx.mutTune(gene, evaluator=evaluator),
        lambda: gx.compile(gene)(1.0),
        lambda: gx.compile(gene).code,
        lambda: evaluator(machine),
        lambda: machine.run([1.0]),
        lambda: pickle.loads(pickle.dumps(evaluator.subset([1, 5])))(gene),
        lambda: gx.SymbolicRegressor(functions=["add", "mul", lag]).fit(A[:, None], B),
    ):
        with pytest.raises(ValueError, match="'lag' works on whole columns"):
            attempt()
    in_order = gx.RegisterMachine(machine[:], pset, connectors=[0, 0], order="sequential")
    np.testing.assert_array_equal(gx.compile(in_order)(A), lag(A))


def test_a_function_of_arrays_that_treats_rows_alone_runs_anywhere():
    pset = gx.PrimitiveSet(["a", "b"], ["mul", masked_ratio])
    gene = gx.PrefixChromosome.from_symbols("masked_ratio a masked_ratio 3 b", pset)
    gx.mutTune(gene, evaluator=gx.Evaluator(np.c_[A, B], A * B / 2))
    assert gx.compile(gene)(3.0, 4.0) == pytest.approx(6)


def test_a_dependence_that_probes_miss_is_caught_in_use():
    pset = gx.PrimitiveSet(["x"], ["mul", lambda x: lag(x, 2300)])
    gene = gx.PrefixChromosome.from_symbols("function mul 2 x", pset)
    with pytest.raises(ValueError, match="whole columns"):
        gx.mutTune(gene, evaluator=gx.Evaluator(A, B))


def test_a_declared_function_of_arrays_sees_only_the_data():
    shapes = []
    tree, pset = tree_of(
        "f(ARG0)", (gx.primitive(columns=True)(lambda x: shapes.append(x.shape) or x), 1)
    )
    gx.compile(tree, pset)(A[:6].reshape(2, 3))
    assert shapes == [(2, 3)]


def test_built_ins_beside_a_function_of_arrays_match_their_kernels():
    names = ["add", "mul", "pdiv", "plog", "sin", "pow", "if_", "gt", "max", "neg", "bit_or"]
    same = gx.primitive(columns=True)(lambda x: x)
    plain = gx.PrimitiveSet(["a", "b"], [*names, "copy"], constants=[0, 2], ephemeral=(-2, 2))
    mixed = gx.PrimitiveSet(["a", "b"], [*names, same], constants=[0, 2], ephemeral=(-2, 2))
    n_close = 0
    for seed in range(200):
        first, second = (gx.PrefixChromosome.random(each, 9, rng=seed) for each in (plain, mixed))
        outputs = [gx.compile(each)(A[:20], B[:20]) for each in (first, second)]
        n_close += np.allclose(*outputs, rtol=1e-7, atol=1e-9, equal_nan=True)
    assert n_close == 200
