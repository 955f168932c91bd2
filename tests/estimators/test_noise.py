"""Noise models, weights and losses."""

import math

import numpy as np
import pytest
import sympy
from sklearn.linear_model import HuberRegressor, PoissonRegressor, QuantileRegressor

from deap_gepx.additive.sample import Table, canonical_sample

x0, x1, x2 = sympy.symbols("x0:3")


def test_the_data_decides_the_noise(fit, rng):
    X = rng.uniform([1, 10, 0.01], [9, 90, 0.5], (45, 3))
    law, scatter = 6.7 * X[:, 0] * X[:, 1] / X[:, 2], rng.normal(size=45)
    for noise, y in (("relative", law * (1 + 0.03 * scatter)), ("constant", law + 80 * scatter)):
        model = fit(X, y)
        coefficient, rest = model.sympy().as_coeff_Mul()
        assert (model.noise_, rest) == (noise, x0 * x1 / x2)
        assert coefficient == pytest.approx(6.7, rel=0.02)
        assert set(fit(X, y, noise=noise, max_evals=20_000).front_["noise"]) == {noise}


@pytest.mark.parametrize("given", ["nothing", "sigma", "weights"])
def test_a_rate_over_ten_decades(fit, rng, given):
    T = np.linspace(250, 700, 22)
    rate = 4e9 * np.exp(-9000 / T)
    k = rate * (1 + 0.04 * rng.normal(size=22))
    extra = {"sigma": {"sigma": 0.04 * k}, "weights": {"sample_weight": k**-2}}.get(given, {})
    model = fit(T, k, max_evals=1_000_000, **extra)
    assert model.predict(T[:, None]) == pytest.approx(rate, rel=0.06)
    assert model.program_.size <= 8


def test_relative_noise_on_both_signs(fit, rng):
    x = rng.uniform(-9, 9, 50)
    model = fit(x, 0.37 * x**3 * (1 + 0.03 * rng.normal(size=50)), noise="relative")
    assert model.predict([[0.1], [-20]]) == pytest.approx([0.37e-3, -2960], rel=0.02)


@pytest.mark.parametrize("factor", [1e-9, 7, 10_000.5])
def test_the_scale_of_the_weights_changes_nothing(fit, rng, factor):
    x, weights = rng.uniform(0, 5, 30), rng.integers(1, 5, 30)
    y = np.sqrt(x) + 0.1 * rng.normal(size=30)
    one, two = (fit(x, y, k * weights, max_evals=60_000).front_ for k in (1, factor))
    assert one["formula"].tolist() == two["formula"].tolist()
    assert one.row(None).uncertainty == two.row(None).uncertainty


def test_copies_of_rows_are_no_evidence_but_chance_repeats_are(fit, rng):
    x, y = rng.uniform(0, 5, 15), rng.normal(size=15)
    assert fit(x.repeat(200), y.repeat(200)).program_.size == 1
    switches = rng.integers(0, 2, (3000, 2))
    passed = rng.random(3000) < 0.3 + 0.2 * switches[:, 0]
    assert fit(switches, passed).predict([[0, 1], [1, 0]]) == pytest.approx([0.3, 0.5], abs=0.03)


def test_detail_within_the_error_bars_is_not_fitted(fit):
    x = np.linspace(0, 5, 30)
    y = 2.3 * x + 0.7 + 0.02 * np.sin(3 * x)
    assert fit(x, y).sympy().has(sympy.sin)
    assert fit(x, y, sigma=0.2).sympy().is_polynomial(x0)


@pytest.mark.parametrize("loss", ["absolute_error", "huber", "quantile"])
def test_outliers_get_no_spikes(fit, rng, loss):
    x = np.linspace(0.5, 8, 50)
    curve = 7 * x / (1.5 + x)
    y = curve + 0.04 * rng.normal(size=50)
    y[[5, 21, 22, 44]] += [3, -4, 5, -6]
    assert np.abs(fit(x, y, loss=loss, max_evals=800_000).predict(x[:, None]) - curve).max() < 0.15


@pytest.mark.parametrize(
    ("options", "peer"),
    [
        ({"loss": "quantile", "quantile": 0.85}, QuantileRegressor(quantile=0.85, alpha=0)),
        ({"loss": "absolute_error"}, QuantileRegressor(alpha=0)),
        ({"loss": "huber"}, HuberRegressor(alpha=0)),
    ],
)
def test_robust_losses_agree_with_scikit_learn(fit, rng, options, peer):
    X = rng.uniform(0, 10, (400, 1))
    y = 1.7 * X[:, 0] - 4 + rng.standard_t(3, 400)
    ours = fit(X, y, max_evals=100_000, **options).predict(X)
    assert ours == pytest.approx(peer.fit(X, y).predict(X), abs=0.04)


def test_poisson_agrees_with_scikit_learn(fit, rng):
    X = rng.uniform(0, 10, (200, 1))
    y = rng.poisson(40 * np.exp(-0.55 * X[:, 0]))
    peer = PoissonRegressor(alpha=0, tol=1e-10).fit(X, y)
    assert fit(X, y, loss="poisson").predict(X) == pytest.approx(peer.predict(X), rel=1e-3)


def deviance(output, target):
    if output <= 0:
        return math.inf
    return 2 * ((target * math.log(target / output) if target else 0.0) - target + output)


@pytest.mark.parametrize(
    ("loss", "built_in"),
    [
        (lambda output, target: (output - target) ** 2 / 80 + 3.1, "squared_error"),
        (lambda output, target: 1e6 * (output - target) ** 2 - 40, "squared_error"),
        (lambda output, target: output - target * np.log(output), "poisson"),
        (deviance, "poisson"),
    ],
)
def test_a_loss_need_only_be_least_at_agreement(fit, rng, loss, built_in):
    X = np.linspace(0, 9, 70)[:, None]
    mean = 150 * np.exp(-0.7 * X[:, 0])
    y = rng.poisson(mean) if built_in == "poisson" else mean + rng.normal(size=70)
    model = fit(X, y, loss=loss)
    assert model.predict(X) == pytest.approx(fit(X, y, loss=built_in).predict(X), rel=0.01)
    losses = list(map(loss, model.predict(X), y))
    assert model.front_.row(None).error == pytest.approx(np.mean(losses))


def signed(output, target):
    return output - target


def flat(output, target):
    return 1.0


def biased(output, target):
    return (output - 1.1 * target) ** 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": signed}, "signed is not least"),
        ({"loss": biased}, "biased is not least"),
        ({"loss": flat}, "flat does not grow"),
        ({"loss": "poisson", "sigma": 1}, "sigma= and loss='poisson'"),
        ({"noise": "relative", "sigma": 1}, "noise='relative' and sigma="),
        ({"noise": "relative"}, "nowhere 0"),
        ({"noise": "log"}, "noise='log'"),
        ({"sigma": [1, 2]}, "each of the 9 rows"),
        ({"sigma": 0}, "positive"),
        ({"loss": "quantile", "quantile": 90}, "quantile=90"),
    ],
)
def test_what_cannot_be_a_noise_model_is_refused(fit, options, message):
    with pytest.raises(ValueError, match=message):
        fit(np.arange(9.0), np.arange(9.0), **options)


def test_a_sample_keeps_weighty_rows_and_weighs_the_rest_back(rng):
    columns, weights = rng.normal(size=(1, 150_000)), np.ones(150_000)
    weights[:20] = 5000
    target = np.where(weights > 1, 10.0, 0) + rng.random(150_000)
    _, drawn, shares, _ = canonical_sample(Table(columns, target, weights)).table
    assert (len(drawn), np.sum(drawn > 10)) == (10_000, 20)
    expected = np.average(target, weights=weights)
    assert np.average(drawn, weights=shares) == pytest.approx(expected, rel=0.03)


def test_poisson_on_exact_data(fit, rng):
    X = rng.uniform(1, 5, (100, 2))
    assert fit(X, X[:, 0] / X[:, 1], loss="poisson").sympy() == x0 / x1


def test_masked_values_are_refused(fit):
    with pytest.raises(ValueError, match="masked"):
        fit(np.arange(4.0), np.ma.masked_equal([1, 2, -9999, 4], -9999))
