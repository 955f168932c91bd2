"""Interrupts, failures, progress and limits on time."""

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import r2_score

import deap_gepx as gx
from deap_gepx.additive import fronts, search


@pytest.fixture
def data(rng):
    table = pd.DataFrame(rng.uniform(1, 3, (200, 2)), columns=["a", "b"])
    return table, 4 * table.a / table.b + 0.05 * rng.normal(size=200)


@pytest.mark.parametrize("estimator", [gx.SymbolicRegressor, gx.SymbolicClassifier])
@pytest.mark.parametrize("n_islands", [1, 2])
def test_an_interrupt_keeps_the_best_so_far(data, monkeypatch, estimator, n_islands):
    (table, y), climb, calls = data, search.Search._climb, iter(range(40))
    y = y if estimator is gx.SymbolicRegressor else np.digitize(y, [3, 5])

    def interrupted(*args):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        climb(*args)

    monkeypatch.setattr(search.Search, "_climb", interrupted)
    with pytest.warns(ConvergenceWarning, match="interrupted"):
        model = estimator(max_time=600, n_islands=n_islands, random_state=0).fit(table, y)
    assert model.score(table, y) > 0.9


@pytest.mark.parametrize("estimator", [gx.SymbolicRegressor, gx.SymbolicClassifier])
def test_a_failed_fit_leaves_the_old_model_whole(data, estimator):
    table, y = data[0], data[1].round()
    model = estimator(max_evals=20_000, start="c")
    with pytest.raises(ValueError, match="'c' is not an input"):
        model.fit(table, y)
    with pytest.raises(NotFittedError):
        model.predict(table)
    before = model.set_params(start=None).fit(table, y).predict(table)
    with pytest.raises(ValueError, match="'c' is not an input"):
        model.set_params(start="c").fit(table[["b", "a"]], y)
    assert np.array_equal(model.predict(table), before)


def test_the_progress_bar(data, capsys):
    gx.SymbolicRegressor(max_evals=50_000).fit(*data)
    assert not capsys.readouterr().err
    gx.SymbolicRegressor(max_evals=50_000, progress=True).fit(*data)
    assert "100%" in capsys.readouterr().err


def test_a_long_table_leaves_time_to_search(data, monkeypatch, rng):
    monkeypatch.setattr(fronts.settings, "SECONDS_PER_ROW", 1.0)
    X = rng.random((30_000, 3))
    model = gx.SymbolicRegressor(max_time=30, random_state=0).fit(X, X[:, 1] * X[:, 2])
    assert str(model.sympy()) == "x1*x2"


def test_the_front_is_scored_on_other_rows(data):
    table, y = data
    model = gx.SymbolicRegressor(max_evals=50_000, loss="absolute_error").fit(table[:99], y[:99])
    scores = model.score_front(table[99:], y[99:], table.a[99:])
    for row, found in scores.iterrows():
        predicted = model.predict(table[99:], row)
        assert found.score == pytest.approx(r2_score(y[99:], predicted, sample_weight=table.a[99:]))
        expected = np.average(abs(predicted - y[99:]), weights=table.a[99:])
        assert found.test_error == pytest.approx(expected)
