import copy
import functools
import multiprocessing
import pickle
import random
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from deap import base, tools
from support import ARITHMETIC, KINDS, individual_class, rich_set, sample, table

import deap_gepx as gx
from deap_gepx.genomes.genome import layout_of

PSET = gx.PrimitiveSet(["a", "b"], [*ARITHMETIC, "exp"], ephemeral=(-1, 1))
AGGREGATES = ["mse", "rmse", "mae", "max_error", "nmse"]


def formula(text, **options):
    return gx.PrefixChromosome.from_expression(text, PSET, **options)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_scores_against_numpy(kind, weighted):
    X, y = table(1000)
    weights = np.random.default_rng(1).integers(0, 3, 1000) if weighted else np.ones(1000)
    individuals = sample(kind, 40)
    rubrics = [*AGGREGATES, "size", "depth", "failures"]
    evaluate = gx.Evaluator(X, y, rubrics, sample_weight=weights if weighted else None)
    mean = functools.partial(np.average, weights=weights[weights > 0])
    variance = mean((y[weights > 0] - mean(y[weights > 0])) ** 2)
    for individual, scores in zip(individuals, evaluate.batch(individuals)):
        errors = np.abs(gx.compile(individual)(*X.T) - y)[weights > 0]
        failures = np.sum(~np.isfinite(errors))
        with np.errstate(all="ignore"):
            mse = mean(errors**2)
            expected = [mse, mse**0.5, mean(errors), errors.max(), mse / variance]
        expected = np.fmin([*expected, individual.size, individual.height], gx.WORST)
        expected = [*([gx.WORST] * 7 if failures else expected), failures]
        np.testing.assert_allclose(scores, expected, rtol=1e-10)
        assert evaluate(individual) == tuple(scores)


def test_threads_and_batch_sizes_change_no_score():
    individuals, (X, y) = sample("binary", 1500), table(700)
    one, three = (gx.Evaluator(X, y, n_jobs=n_jobs).batch(individuals) for n_jobs in (1, 3))
    assert np.array_equal(one, three)
    assert np.array_equal(one[1400:], gx.Evaluator(X, y).batch(individuals[1400:]))


@pytest.mark.parametrize("rubrics", [["mse"], ["mae", "failures"]])
@pytest.mark.parametrize("kind", KINDS)
def test_sharing_subexpressions_changes_no_score(kind, rubrics):
    several = {"outputs": 2} if kind == "machine" else {"genes": 2, "linker": None}
    founders, (X, _) = sample(kind, 8, **several), table(4000)
    X[3500] = 0  # so that some fail late
    relatives = [gx.mutPoint(copy.copy(each), indpb=0.03)[0] for each in founders * 40]
    evaluate = gx.Evaluator(X, X[:, ::-1], rubrics)
    assert gx.map(evaluate, relatives) == list(map(evaluate, relatives))


def test_float32_is_close_and_scores_stay_float64():
    X, y = table(1000)
    individual = formula("exp(a)/b - 0.3")
    single = gx.Evaluator(X, y, dtype=np.float32).batch([individual])
    assert single.dtype == np.float64
    assert 0 < abs(single[0, 0] / gx.Evaluator(X, y)(individual)[0] - 1) < 1e-5


def test_the_rule_for_invalid_values():
    X, y, pole = [[0, 1], [1, 1], [2, 1]], [0, 1, 1], formula("b/a")
    assert gx.Evaluator(X, y, ["cases", "failures", "size"])(pole) == (gx.WORST, 0, 0.5, 1, 3)
    assert gx.Evaluator(X, y, ["error_rate", "size"])(pole) == (1 / 3, 3)
    assert gx.Evaluator(X, y, ["size", "log_loss"])(pole) == (gx.WORST, gx.WORST)
    assert gx.Evaluator(X, y, ["mae", "size"], sample_weight=[0, 1, 1])(pole) == (0.25, 3)
    assert gx.Evaluator(X, y, sample_weight=[0, 1, 1]).errors([pole]).tolist() == [[0, 0, 0.5]]
    assert gx.Evaluator(X, y, gx.SelectionRange(100))(pole) == (0,)
    assert gx.Evaluator(X, y)(formula("1e200*b")) == (gx.WORST,)
    assert gx.Evaluator(X, y, "max_error")(formula("(a - a)/(a - a)")) == (gx.WORST,)


def test_data_as_people_hold_it():
    X, y = np.array([[1, 0], [0, 1], [1, 1]]), np.array([1, 0, 2])
    frozen = X.astype(float)
    frozen.flags.writeable = False
    frame = pd.DataFrame(X, columns=["a", "b"], index=[5, 3, 9])
    tables = [
        *(X, X.tolist(), X.astype(bool), frozen, np.asfortranarray(X), X.astype(">f4")),
        *(np.repeat(X, 2, axis=1)[:, ::2], X.astype(object), frame.convert_dtypes()),
        *(frame[["b", "a"]], frame.assign(c=1), frame.set_axis(["p", "q"], axis=1)),
    ]
    targets = [y, y[:, None], y.tolist(), pd.Series(y), pd.DataFrame({"y": y})]
    individual = formula("a - 3*b")
    assert {gx.Evaluator(given, y)(individual) for given in tables} == {(25 / 3,)}
    assert {gx.Evaluator(X, given)(individual) for given in targets} == {(25 / 3,)}


def test_later_changes_to_the_users_array_change_nothing():
    x, y = np.ones(3), np.ones(3)
    evaluate = gx.Evaluator(x, y)
    x += 1
    y -= 1
    assert evaluate(gx.Program.from_prefix("x0", gx.PrimitiveSet(1, ["add"]))) == (0,)


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        ([[1, np.nan]], [1], {}, "column 1 of X has NaN"),
        (pd.DataFrame({"a": [1], "b": [np.inf]}), [1], {}, "column 'b' of X has NaN or inf"),
        (pd.DataFrame({"a": [1], "b": ["3"]}), [1], {}, "column 'b' of X is not numeric"),
        (pd.DataFrame({"a": [1, 2], "b": [1, pd.NA]}), [1, 2], {}, "column 'b' of X has missing"),
        (pd.DataFrame({"a": [1], "c": [1]}), [1], {}, r"no column for the inputs \['b'\]"),
        ([[1, 2]], [np.nan], {}, "y has NaN"),
        ([[1, 2]], ["yes"], {}, "y is not numeric"),
        ([[1, 2], [3]], [1, 2], {}, "unequal lengths"),
        (np.empty((0, 2)), [], {}, "no rows"),
        ([[1, 2]], [1, 2], {}, "X has 1 rows but y has 2"),
        ([[1, 2, 3]], [1], {}, "3 columns but the primitive set has 2"),
        ([[1, 2]], [[1, 2]], {}, "1 outputs and y has 2"),
        ([[1, 2]], None, {}, "mse needs y"),
        ([[1, 1e50]], [1], {"dtype": "float32"}, "as float32"),
        ([[1, 2]], [1], {"dtype": int}, "float64 or float32"),
        ([[1, 2]], [1], {"sample_weight": [-1]}, "not negative"),
        ([[1, 2]], [1], {"rubrics": ["r2"]}, "'r2' is not a rubric"),
        ([[1, 2]], [1], {"n_jobs": 0}, "n_jobs=0"),
    ],
)
def test_bad_data_is_named(X, y, options, message):
    with pytest.raises(ValueError, match=message):
        gx.Evaluator(X, y, **options)(formula("a + b"))


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (0, 1e-30)])
def test_extreme_targets_stay_accurate(offset, scale):
    X, _ = table(1000)
    y = offset + scale * 2 * X[:, 0]
    error = gx.Evaluator(X, y, "nmse")(formula(f"{offset} + {scale}*a"))[0]
    assert error == pytest.approx(np.mean(X[:, 0] ** 2) / np.var(2 * X[:, 0]), rel=1e-6)
    assert gx.Evaluator(X, y, "nmse")(formula("a + b", genes=2, linker="linear"))[0] < 1e-12


def test_a_constant_target():
    evaluate = gx.Evaluator(table()[0], np.full(40, 0.1), "nmse")
    assert evaluate(formula("1.1")) == pytest.approx((1,))
    assert evaluate(formula("a", linker="linear"))[0] < 1e-30


def test_map():
    cls, toolbox = individual_class(gx.PrefixChromosome), base.Toolbox()
    individuals = [cls.from_symbols(text, PSET) for text in ("a", "add a b")]
    toolbox.register("evaluate", gx.Evaluator([[1, 2]], [0]))
    assert gx.map(toolbox.evaluate, iter(individuals)) == [(1,), (9,)]
    assert gx.map(toolbox.evaluate, []) == []
    assert gx.map(pow, [2, 3], [2, 2]) == [4, 9]
    toolbox.decorate("evaluate", tools.DeltaPenalty(lambda individual: individual.size < 2, 77))
    assert gx.map(toolbox.evaluate, individuals) == [(1,), (77,)]


@pytest.mark.parametrize("weights", [(1.0,), (-1.0, -1.0)])
def test_map_refuses_a_contradicting_fitness(weights):
    with pytest.raises(ValueError, match=r"weights=ev\.weights"):
        gx.map(gx.Evaluator(*table()), sample("prefix", 2, weights=weights))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_process_pool_after_threads_have_run(method):
    pset = gx.PrimitiveSet(2, ["add", lambda a: a / 2], ephemeral=lambda: random.random())
    individuals, toolbox = sample("prefix", 400, pset, weights=(-1.0,)), base.Toolbox()
    toolbox.register("evaluate", gx.Evaluator(*table(5000), n_jobs=2))
    expected = gx.map(toolbox.evaluate, individuals)
    with multiprocessing.get_context(method).Pool(2) as pool:
        assert pool.map(toolbox.evaluate, individuals) == expected
        assert pool.apply(gx.map, (toolbox.evaluate, individuals)) == expected
        returned = pool.map(copy.deepcopy, individuals[:4], chunksize=1)
    assert returned == individuals[:4]
    assert all(layout_of(each) is layout_of(individuals[0]) for each in returned)


def test_an_evaluator_with_a_set_pickles():
    pset = rich_set()
    tree = gx.to_tree(formula("a + b"), pset)
    assert pickle.loads(pickle.dumps(gx.Evaluator([[1, 2]], [0], pset=pset)))(tree) == (9,)


def test_memory_is_one_copy_of_the_data():
    (X, y), individuals = table(200_000), sample("prefix", 50)
    gx.Evaluator(X[:9], y[:9]).batch(individuals)
    tracemalloc.start()
    gx.Evaluator(X, y).batch(individuals)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes + y.nbytes + 1e6
