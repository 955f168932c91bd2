import contextlib
import io
import math
import pickle

import numpy as np
import pandas as pd
import pytest
import sympy
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import deap_gepx as gx

RNG = np.random.default_rng(0)
X = RNG.uniform(1, 4, (400, 3))
a, b, c = X.T
NOISE = RNG.normal(size=400)
x0, x1, x2 = sympy.symbols("x0:3")


def fitted(y, data=X, sample_weight=None, **options):
    model = gx.SymbolicRegressor(**{"max_evals": 300_000, "random_state": 0, **options})
    return model.fit(data, y, sample_weight)


@parametrize_with_checks(
    [gx.SymbolicRegressor(max_evals=8000), gx.SymbolicClassifier(max_evals=8000)]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "formula",
    [
        x0 * x1**2 / (4 * sympy.pi * x2),
        2 * x0 - x1 / 3 + 7,
        -3 * x0 * sympy.cos(x1) / 2,
        sympy.sqrt(x0**2 + x1**2),
        x0 / (x1 + x2),
        sympy.Integer(5),
    ],
    ids=str,
)
@pytest.mark.parametrize("noise", [0, 1e-3])
def test_formulas_come_out_tidy(formula, noise):
    y = sympy.lambdify([x0, x1, x2], formula)(a, b, c) + noise * NOISE
    found = fitted(y).sympy()
    positive = {symbol: sympy.Symbol(symbol.name, positive=True) for symbol in (x0, x1, x2)}
    assert not found.atoms(sympy.Float)
    assert sympy.simplify((found - formula).subs(positive)) == 0


def test_every_row_predicts_what_it_says_and_scores():
    y, weights = np.sin(a) * b + 0.1 * NOISE, c
    model = fitted(y, sample_weight=weights)
    front = model.front_
    assert np.all(np.diff(front["size"]) >= 0)
    assert list(front.to_frame().columns) == list(front.columns)
    assert np.array_equal(model.predict(X), model.predict(X, front.chosen))
    for index, row in enumerate(front):
        predicted = model.predict(X, row=index)
        assert row.error == pytest.approx(np.average((predicted - y) ** 2, weights=weights))
        assert row.size == row.program.size
        np.testing.assert_allclose(
            sympy.lambdify([x0, x1, x2], model.sympy(index))(a, b, c), predicted, 1e-9, 1e-9
        )
    with pytest.raises(IndexError, match="row=99"):
        model.predict(X, 99)


@pytest.mark.parametrize(("formula", "size"), [(x0, 1), (x0**2, 2), (x0 + x1, 3), (x0 * x1, 3)])
def test_the_smallest_size_limits(formula, size):
    y = sympy.lambdify([x0, x1], formula)(a, b) + 0.01 * c
    assert fitted(y, max_size=size).sympy() == formula


def test_few_rows_are_not_interpolated():
    assert fitted(NOISE[:8], X[:8]).front_["error"].min() > 1e-6


def test_a_warm_start_survives_a_change_of_options():
    model = fitted(np.sin(a) * b + c, warm_start=True)
    assert model.set_params(max_size=5, functions=["add", "mul"]).fit(X, a * b).sympy() == x0 * x1


def test_noise_is_not_fitted():
    assert fitted(NOISE).program_.size == 1
    assert fitted(a + NOISE).sympy().free_symbols == {x0}


def test_column_names_stay_text():
    frame = pd.DataFrame(X, columns=["flow rate", "<b>E", "lambda"])
    model = fitted(a * b / c, frame)
    flow, e, lam = map(sympy.Symbol, frame.columns)
    assert model.sympy() == flow * e / lam
    assert "flow rate" in repr(model.front_)
    assert "flow rate" in model.latex()
    assert "<b>" not in model.front_._repr_html_()
    assert fitted(a * b / c, frame, warm_start=True).fit(frame, a * b / c).sympy() == model.sympy()
    with pytest.raises(ValueError, match="column 'lambda' of X"):
        fitted(a, frame.assign(**{"lambda": np.nan}))


def test_functions_size_and_nestings_are_obeyed():
    def step(u):
        return math.erf(u)

    assert (
        fitted(3 * np.vectorize(step)(a - b), functions=["add", "sub", "mul", step])
        .front_["error"]
        .min()
        < 1e-20
    )
    model = fitted(np.sin(2 * np.sin(a)) * b / c, functions=["add", "mul", "sin"], max_size=12)
    assert model.front_["size"].max() <= 12
    for index in range(len(model.front_)):
        sines = model.sympy(index).atoms(sympy.sin)
        assert not any(sine.args[0].has(sympy.sin) for sine in sines)
        assert "/x" not in model.front_[index].formula
    assert fitted(np.sin(2 * np.sin(a)), forbidden={}).sympy() == sympy.sin(2 * sympy.sin(x0))


@pytest.mark.parametrize(
    "loss", ["absolute_error", lambda output, target: math.log(1 + (output - target) ** 2)]
)
def test_a_robust_loss_ignores_outliers(loss):
    y = 2.3 * a * b + np.where(np.arange(400) % 10 == 0, 30, 0) + 0.01 * NOISE
    assert np.abs(fitted(y, loss=loss).predict(X) - 2.3 * a * b).mean() < 0.05
    assert np.abs(fitted(y).predict(X) - 2.3 * a * b).mean() > 1


def test_starting_formulas_and_warm_starts():
    y = np.tanh(1.3 * a - b * c / 2) / (1 + np.exp(a - 2 * c))
    model = fitted(y, start=["tanh(1.1*x0 - 0.4*x1*x2)/(1 + exp(x0 - 1.8*x2))"], max_evals=2000)
    assert model.score(X, y) > 1 - 1e-12
    assert model.set_params(start=None, warm_start=True).fit(X, y).score(X, y) > 1 - 1e-12
    assert model.set_params(warm_start=False).fit(X, y).score(X, y) < 0.999


def test_a_seed_repeats_a_fit_and_the_model_is_small():
    data = RNG.uniform(1, 2, (30_000, 3))
    y = np.exp(data[:, 0]) * data[:, 1] + RNG.normal(size=30_000)
    one, two = (fitted(y, data, n_jobs=n_jobs, max_evals=100_000) for n_jobs in (1, 2))
    assert list(one.front_) == list(two.front_)
    assert one.front_[one.front_.chosen].error == pytest.approx(
        np.mean((one.predict(data) - y) ** 2)
    )
    assert len(pickle.dumps(one)) < 20_000


@pytest.mark.parametrize(("offset", "scale"), [(1e9, 1), (0, 1e-30), (0, 1e30)])
def test_extreme_targets(offset, scale):
    y = offset + scale * (a * b - c)
    assert fitted(y).score(X, y) > 1 - 1e-9
    with pytest.raises(ValueError, match="y reaches"):
        fitted(y * 1e150)


def test_pipelines_and_grid_search(capsys):
    pipeline = make_pipeline(
        StandardScaler(), gx.SymbolicRegressor(max_evals=30_000, random_state=0, verbose=True)
    )
    search = GridSearchCV(pipeline, {"symbolicregressor__max_size": [1, 30]}, cv=2).fit(X, a * b)
    assert search.best_params_ == {"symbolicregressor__max_size": 30}
    assert "error" in capsys.readouterr().out


def test_several_classes_with_any_labels():
    iris = load_iris(as_frame=True)
    labels = iris.target_names[iris.target]
    model = gx.SymbolicClassifier(max_evals=200_000, random_state=0).fit(
        iris.data[::2], labels[::2]
    )
    assert model.score(iris.data[1::2], labels[1::2]) > 0.9
    np.testing.assert_allclose(model.predict_proba(iris.data).sum(axis=1), 1)
    assert (
        list(model.sympy()) == list(model.front_) == list(model.latex()) == list(iris.target_names)
    )
    assert len(set(model.predict(iris.data, row=0))) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"functions": ["sin"]}, "must include 'add' and 'mul'"),
        ({"max_size": 0}, "max_size=0"),
        ({"max_time": -1}, "max_time=-1"),
        ({"loss": "hinge"}, "loss='hinge'"),
        ({"forbidden": {"sin": ["erf"]}}, "not in use"),
        ({"start": ["x0 +"]}, "position 4"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        fitted(a, **options)


def test_columns_named_like_a_function_or_a_constant():
    table = pd.DataFrame(X, columns=["pi", "exp", "b"])
    options = {"forbidden": {"exp": ["exp"]}, "start": "3*`pi`*`exp`*exp(b)", "warm_start": True}
    model = fitted(np.pi * a * b * np.exp(c), table, **options)
    text = model.front_[model.front_.chosen].formula
    assert sorted(text.replace("*(", "*").replace("))", ")").split("*")) == [
        "3.14159",
        "`exp`",
        "`pi`",
        "exp(b)",
    ]
    assert not model.sympy().has(sympy.pi)
    model.set_params(start=None, max_evals=1).fit(table, np.pi * a * b * np.exp(c))
    assert model.predict(table) == pytest.approx(np.pi * a * b * np.exp(c))


def test_output_in_a_windows_code_page():
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
    with contextlib.redirect_stdout(stream):
        fitted(a * b, pd.DataFrame(X, columns=["α", "é", "c"]), verbose=True)
        print(fitted(a * b).front_)
    text = stream.buffer.getvalue().decode("cp1252")
    assert all(part in text for part in ("\\u03b1", "é", "\n> "))


@pytest.mark.parametrize(("module", "maker"), [("pyarrow", "table"), ("polars", "DataFrame")])
def test_other_data_frames(module, maker):
    make = getattr(pytest.importorskip(module), maker)
    table, target = make({"u": a, "v": b}), make({"y": a * b})["y"]
    model = fitted(target, table)
    assert str(model.sympy()) == "u*v"
    assert model.predict(table) == pytest.approx(a * b)
    with pytest.raises(ValueError, match="column 'v' of X is not numeric"):
        fitted(a, make({"u": a, "v": ["text"] * len(a)}))


def test_where_its_formula_is_undefined_a_classifier_gives_the_overall_odds():
    rng = np.random.default_rng(0)
    X = np.c_[2 * rng.normal(size=2000), rng.uniform(0.01, 9, 2000)]
    y = rng.random(2000) < 1 / (1 + np.exp(-X[:, 0] - np.log(X[:, 1])))
    options = {"start": np.array(["x0", "x0 + log(x1)"]), "max_evals": 1000, "random_state": 0}
    model = gx.SymbolicClassifier(**options).fit(X, y)
    assert model.front_[0].formula == "x0"
    assert model.predict_proba([[9, -1], [-9, -1]])[:, 1] == pytest.approx(y.mean())


def test_a_loss_that_is_undefined_on_a_row_is_refused():
    model = gx.SymbolicRegressor(loss=lambda output, target: (output / target - 1) ** 2)
    with pytest.raises(ValueError, match=r"<lambda> has no finite value .* at y=0"):
        model.fit(np.arange(9.0)[:, None], np.arange(9.0))
