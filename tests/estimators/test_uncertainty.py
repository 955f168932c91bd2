"""Standard errors and intervals, against textbook formulas and by their coverage."""

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.stats
import sympy
from support import sample, table

import deap_gepx as gx
from deap_gepx.additive.runner import with_free
from deap_gepx.engine.fitting.marquardt import derivatives
from deap_gepx.ir.expression import from_batch, to_batch


def test_derivatives_agree_with_differences():
    pset = gx.PrimitiveSet(2, ["add", "sub", "mul", "sin", "tanh", "aq"], ephemeral=(-2, 2))
    columns, checked = np.ascontiguousarray(table(200)[0].T), 0
    for chromosome in sample("prefix", 100, pset):
        batch = to_batch(from_batch(chromosome.express().batch)[0], chromosome.express().table)
        nodes = [k for k, (*_, value) in enumerate(gx.Program(batch).nodes()) if value is not None]
        for node, slopes in zip(nodes, derivatives(with_free(batch, nodes), columns, np.arange(2))):
            step = 1e-6 * (np.arange(len(batch.values)) == node)
            above, below = (
                gx.Program(batch._replace(values=batch.values + s)) for s in (step, -step)
            )
            expected = (above(*columns) - below(*columns)) / 2e-6
            np.testing.assert_allclose(slopes, expected, 1e-4, 1e-6)
            checked += 1
    assert checked > 50


@pytest.mark.parametrize("given", ["nothing", "sigma", "weights"])
def test_standard_errors_are_those_of_curve_fit(fit, rng, given):
    x, sigma = np.linspace(0, 8, 40), np.resize([0.1, 0.3] if given != "nothing" else 0.2, 40)
    y = 12 * np.exp(-0.6 * x) - 3 + sigma * rng.normal(size=40)
    extra = {"sigma": {"sigma": sigma}, "weights": {"sample_weight": sigma**-2}}.get(given, {})
    found = fit(x, y, **extra).constants_
    values, covariance = scipy.optimize.curve_fit(
        lambda x, a, b, c: a * np.exp(b * x) + c, x, y, [12, -0.6, -3], sigma, given == "sigma"
    )
    assert found.attrs["formula"] == "c0*exp(c1*x0) + c2"
    np.testing.assert_allclose(found.value, values, 1e-5)
    np.testing.assert_allclose(found.std_error, covariance.diagonal() ** 0.5, 1e-4)


def test_error_bars_that_are_too_small_do_not_shrink_the_errors(fit, rng):
    x = np.linspace(0, 8, 40)
    y = 1.3 * x + 4 + rng.normal(size=40)
    pd.testing.assert_frame_equal(fit(x, y, sigma=0.01).constants_, fit(x, y).constants_, rtol=1e-4)


def test_an_exact_number_has_no_error(fit, rng):
    x = rng.uniform(1, 5, 60)
    found = fit(x, 0.7312 * x**1.5 + 0.01 * rng.normal(size=60)).constants_
    assert found.value.tolist() == pytest.approx([0.7312, 1.5], rel=1e-3)
    assert (found.std_error > 0).tolist() == [True, False]


def test_the_interval_of_a_line_is_the_textbook_one(fit, rng):
    x, new = rng.uniform(0, 10, 14), np.array([-5.0, 4, 30])
    y = 7 - 2.2 * x + rng.normal(size=14)
    line = np.polyfit(x, y, 1)
    variance = np.sum((y - np.polyval(line, x)) ** 2) / 12
    widths = np.sqrt(variance * (1 + 1 / 14 + (new - x.mean()) ** 2 / (14 * x.var())))
    expected = scipy.stats.t.interval(0.8, 12, np.polyval(line, new), widths)
    np.testing.assert_allclose(fit(x, y).predict_interval(new[:, None], 0.8), expected, 1e-6)


@pytest.mark.parametrize(
    ("observe", "options"),
    [
        (lambda mean, rng: mean * (1 + 0.05 * rng.normal(size=len(mean))), {}),
        (lambda mean, rng: mean + rng.exponential(2, len(mean)), {}),
        (lambda mean, rng: mean + rng.standard_t(2, len(mean)), {"loss": "huber"}),
        (
            lambda mean, rng: mean + rng.normal(size=len(mean)),
            {"loss": "quantile", "quantile": 0.9},
        ),
        (lambda mean, rng: rng.poisson(mean), {"loss": "poisson"}),
    ],
    ids=["relative", "skewed", "huber", "quantile", "poisson"],
)
def test_intervals_cover_small_and_large_values_alike(fit, rng, observe, options):
    x, new = rng.uniform(1, 20, 500), np.linspace(1, 20, 8000)
    model = fit(x, observe(15 * x, rng), max_evals=100_000, **options)
    (low, high), y = model.predict_interval(new[:, None]), observe(15 * new, rng)
    for is_outside in (y < low, y > high):
        assert is_outside.reshape(2, -1).mean(axis=1) == pytest.approx(0.05, abs=0.03)


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "poisson"])
def test_standard_errors_match_the_scatter_of_repeated_fits(fit, rng, loss):
    x, scores = np.linspace(1, 10, 80), []
    for _ in range(40):
        mean = 6.3 * x + 11
        y = rng.poisson(mean) if loss == "poisson" else mean + rng.standard_t(3, 80)
        front = fit(x, y, loss=loss, start="6*x0 + 10", max_evals=1).front_
        slope = next(row for row in front if row.is_start).constants.iloc[0]
        scores.append((slope.value - 6.3) / slope.std_error)
    assert 0.7 < np.sqrt(np.mean(np.square(scores))) < 1.35


def test_a_new_error_bar_sets_the_width(fit, rng):
    x = rng.uniform(0, 9, 300)
    model = fit(x, 1.7 * x + 0.4 * rng.normal(size=300), sigma=0.4, max_evals=50_000)
    low, high = model.predict_interval([[4.0], [4.0]], 0.95, sigma=[1, 10])
    assert high - low == pytest.approx([3.92, 39.2], rel=0.01)
    with pytest.raises(ValueError, match="level=90"):
        model.predict_interval([[4.0]], 90)


def test_printing_keeps_the_digits_that_matter(fit, rng):
    time = np.linspace(1_000_000, 1_000_040, 90)
    y = 0.731234 * (time - 1_000_013.377) + 0.01 * rng.normal(size=90)
    model, x0 = fit(time, y, max_evals=50_000), sympy.Symbol("x0")
    row = model.front_.row(None)
    for printed in (str(model.sympy(digits=2)), row.formula):
        assert (
            np.mean((sympy.lambdify(x0, sympy.sympify(printed))(time) - y) ** 2) < 1.2 * row.error
        )
    rough = fit(time - 1e6, y + rng.normal(size=90), max_evals=50_000).sympy(digits=2)
    assert str(rough.coeff(x0)) in ("0.72", "0.73", "0.74")


@pytest.mark.parametrize("loss", ["huber", "absolute_error"])
def test_an_outlier_does_not_move_a_robust_interval(fit, rng, loss):
    x = rng.uniform(0, 9, (200, 1))
    y = 1.7 * x[:, 0] + 0.4 * rng.normal(size=200)
    y[5] = -1e5
    low, high = fit(x, y, loss=loss, max_evals=50_000).predict_interval(x)
    assert np.mean((low < y) & (y < high)) == pytest.approx(0.9, abs=0.03)


def test_new_error_bars_are_scaled_as_the_old_ones_were(fit, rng):
    x = rng.uniform(0, 9, (400, 1))
    y = 1.7 * x[:, 0] + 0.4 * rng.normal(size=400)
    low, high = fit(x, y, sigma=0.1, max_evals=50_000).predict_interval(x, sigma=0.1)
    assert np.mean((low < y) & (y < high)) == pytest.approx(0.9, abs=0.04)
