"""Which formula the criterion chooses, and in what form."""

import numpy as np
import pandas as pd
import pytest
import sympy
from scipy.integrate import solve_ivp

import deap_gepx as gx
from deap_gepx.additive.hazards import Hazards
from deap_gepx.additive.runner import FormulaRunner
from deap_gepx.algorithms.budget import Budget
from deap_gepx.primitives.pset import table_of

x0, x1, x2, x3 = sympy.symbols("x0:4")


def values_of(expression, X):
    return sympy.lambdify(sympy.symbols(f"x:{X.shape[1]}"), expression)(*X.T)


@pytest.mark.parametrize("seed", range(3))
def test_a_noisy_line_is_a_line(fit, seed):
    rng = np.random.default_rng(seed)
    x = rng.uniform(-3, 8, 18)
    y = 4 - 1.3 * x + 0.7 * rng.normal(size=18)
    np.testing.assert_allclose(fit(x, y).constants_.value.sort_values(), np.polyfit(x, y, 1), 1e-6)


@pytest.mark.parametrize("shape", [(12, 2), (35, 8), (400, 15)])
def test_pure_noise_is_its_mean(fit, rng, shape):
    y = rng.normal(5, 2, shape[0])
    assert float(fit(rng.uniform(0, 9, shape), y).sympy()) == pytest.approx(y.mean())


def test_the_chosen_row_has_the_shortest_description(fit, rng):
    x = rng.uniform(0, 5, 40)
    front = fit(x, np.sqrt(x) + 0.1 * rng.normal(size=40)).front_
    assert 0 < front.chosen == front["length"].argmin() < len(front) - 1


def test_six_orbits_give_a_power_law(fit):
    radius = np.array([0.42, 0.67, 1.07, 1.88, 4.6, 11.3])
    period = 6.44 * radius**1.5 * (1 + 1e-3 * np.array([0.8, -1.1, 0.3, 1.2, -0.6, -0.2]))
    coefficient, power = fit(radius, period).sympy().as_coeff_Mul()
    assert (coefficient, power) == (pytest.approx(6.44, rel=1e-3), x0 ** sympy.Rational(3, 2))


@pytest.mark.parametrize("law", [x0**3 / (x0 - 2), x0**4 / x1**3, 5 / (x0**2 - 9), x0 * x1 / x2])
@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_pole_that_the_data_calls_for_is_returned(fit, rng, law, noise):
    X, fresh = rng.uniform(-6, 6, (2, 300, 3))
    model = fit(X, values_of(law, X) * (1 + noise * rng.normal(size=300)), max_evals=1_500_000)
    assert model.front_.row(None).has_pole
    misses = np.abs(model.predict(fresh) / values_of(law, fresh) - 1)
    assert np.quantile(misses, 0.95) < 1e-9 + noise


def test_no_infinity_is_passed_on_the_way(fit, rng):
    dose = rng.uniform(0.2, 9, 300) * (rng.random(300) < 0.6)
    other = rng.uniform(-2, 2, 300)
    y = 3 * (dose > 0) + other + 0.5 * rng.normal(size=300)
    model = fit(np.c_[dose, other], y, start=["3 - 3*tanh(0.01/x0) + x1"])
    assert model.front_["has_pole"][model.front_["is_start"]].all()
    with np.errstate(divide="raise", invalid="raise"):
        values_of(model.sympy(), np.c_[dose, other])


def test_a_peak_has_no_twin(fit, rng):
    x = np.linspace(10, 40, 200)
    y = 2 + 7 * np.exp(-((x - 22) ** 2) / 3) + 0.08 * rng.normal(size=200)
    outside = np.linspace(40, 200, 5000)[:, None]
    assert np.abs(fit(x, y, max_evals=1_500_000).predict(outside) - 2).max() < 0.05


@pytest.mark.parametrize(
    "law",
    [
        5 * x0**2 - 3 * x0 + 2,
        x0 * sympy.cos(7 * x0),
        x0 * x1 + x2 / x3,
        4 * x0 * x1 + 7,
        x0**3 - 2 * x0 * x1,
    ],
    ids=str,
)
@pytest.mark.parametrize("seed", range(2))
def test_an_exact_fit_is_plain_and_holds_outside(fit, law, seed):
    rng = np.random.default_rng(seed)
    X, outside = np.c_[rng.uniform(1, 3, (150, 4)), np.ones(150)], rng.uniform(-9, 9, (50, 5))
    model = fit(X, values_of(law, X), random_state=seed, max_evals=1_500_000)
    assert model.sympy() == law
    np.testing.assert_allclose(model.predict(outside), values_of(law, outside), 1e-9)


@pytest.mark.parametrize(
    "cluttered",
    ["exp(log(x0*x1 + x2))", "sqrt(sqrt((x0*x1 + x2)**4))", "x1*(x0 + 0.3) + x2 - 0.3*sqrt(x1**2)"],
)
def test_clutter_is_removed(fit, rng, cluttered):
    X = rng.uniform(1, 3, (80, 3))
    model = fit(X, X[:, 0] * X[:, 1] + X[:, 2], start=[cluttered], max_evals=1)
    assert model.sympy() == x0 * x1 + x2


def test_a_small_constant_beside_huge_values_is_exact(fit):
    x = np.linspace(-40, 40, 200)
    model = fit(x, 3.217 * (1 - np.exp(-0.71 * x)), max_evals=1_500_000)
    assert model.predict([[60.0]]) == pytest.approx(3.217, rel=1e-9)


@pytest.mark.parametrize("slope", [3.13, 1.495, 0.337, 2.01, 1.03])
def test_a_measured_constant_stays_as_it_was_measured(fit, rng, slope):
    x = np.linspace(1, 10, 80)
    model = fit(x, slope * x + 0.9 + 0.25 * rng.normal(size=80), max_evals=100_000)
    assert len(model.sympy().atoms(sympy.Float)) == 2
    assert (model.constants_.std_error > 0).all()


@pytest.mark.parametrize("column", [0, 1])
def test_the_error_of_finite_differences_is_not_modelled(fit, column):
    def rates(_, state):
        return [state[0] * (1.1 - 0.4 * state[1]), state[1] * (0.1 * state[0] - 0.4)]

    times = np.arange(0, 30, 0.02)
    states = solve_ivp(rates, (0, 30), [10, 5], t_eval=times, rtol=1e-11, atol=1e-11).y
    found = fit(states.T, np.gradient(states[column], times, edge_order=2), max_evals=1_500_000)
    expected, terms = sympy.expand(rates(0, [x0, x1])[column]), found.sympy().expand()
    assert terms.as_coefficients_dict() == pytest.approx(expected.as_coefficients_dict(), rel=1e-3)


def test_many_weak_inputs_are_kept_and_shrunk(fit):
    gains = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(2050, 9)) + 0.7 * rng.normal(size=(2050, 1))
        y = X @ rng.uniform(0.1, 0.4, 9) + 1.5 * rng.normal(size=2050)
        design = np.c_[X, np.ones(2050)]
        plain = design[50:] @ np.linalg.lstsq(design[:50], y[:50])[0]
        ours = fit(X[:50], y[:50], max_evals=200_000).predict(X[50:])
        gains.append(np.mean((plain - y[50:]) ** 2) / np.mean((ours - y[50:]) ** 2))
    assert np.mean(gains) > 1.02


def test_a_starting_formula_stays_fitted_and_marked(fit, rng):
    table = pd.DataFrame({"t": np.linspace(0, 12, 25)})
    y = 9 * np.exp(-4 * np.exp(-0.5 * table.t)) + 0.1 * rng.normal(size=25)
    starts = ["8*exp(-3*exp(-0.4*t))", "1/(1 + 2*t)"]
    model = gx.SymbolicRegressor(start=starts, max_evals=200_000, random_state=0).fit(table, y)
    poor, good = (row for row in model.front_ if row.is_start)
    assert good.constants.value.tolist() == pytest.approx([9, -4, -0.5], rel=0.05)
    assert good is model.front_.row(None)
    assert poor.error > 10 * good.error
    assert np.isfinite(poor.constants.std_error).all()
    assert repr(model.front_).count("(start)") == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"start": "log(x0 - 5)"}, r"starting formula log\(x0 - 5\) has no finite loss"),
        ({"start": "sin(exp(x0))", "forbidden": {"sin": ["exp"]}}, "has exp inside sin"),
    ],
)
def test_a_starting_formula_that_cannot_stay_is_refused(fit, options, message):
    with pytest.raises(ValueError, match=message):
        fit(np.arange(9.0), np.arange(9.0), **options)


@pytest.mark.parametrize(
    "loss", ["squared_error", "absolute_error", "huber", "poisson", "quantile"]
)
@pytest.mark.parametrize("n_rows", [1, 2, 3, 4])
def test_a_tiny_table_gets_a_fit(fit, rng, loss, n_rows):
    X, y = rng.integers(0, 9, (n_rows, 2)), rng.integers(1, 9, n_rows)
    model = fit(X, y, loss=loss, max_evals=30_000)
    assert np.all(np.abs(model.predict(X) - y) <= np.ptp(y) + 1e-9)


def test_rare_large_values_are_not_set_apart_under_least_squares(fit, rng):
    X = rng.uniform(0, 1, (400, 2))
    y = rng.exponential(50, 400) * (rng.random(400) < 0.07) + 0.1 * rng.normal(size=400)
    assert fit(X, y, max_evals=100_000).predict(X).mean() == pytest.approx(y.mean(), rel=0.3)


@pytest.mark.parametrize("outlier", [100, 300, 999])
def test_least_squares_does_not_reach_for_an_outlier(fit, rng, outlier):
    X = rng.uniform(1, 5, (100, 3))
    y = 2.5 * X[:, 0] * X[:, 1] + 3 + 0.3 * rng.normal(size=100)
    y[5] = outlier
    assert fit(X, y, max_evals=1_500_000).sympy().is_polynomial()


def test_a_large_offset_changes_no_form(fit, rng):
    X = rng.uniform(1, 5, (100, 2))
    y = 2.5 * X[:, 0] * X[:, 1] + 1e10 + 0.3 * rng.normal(size=100)
    assert fit(X, y, max_evals=100_000).sympy().is_polynomial()


def test_a_wave_that_fits_between_rows_is_a_hazard():
    table = table_of(gx.PrimitiveSet(["x"], ["add", "mul", "sin"]))
    program = gx.Program.from_prefix("sin x", table).batch
    dense = np.linspace(0, 20, 100)
    strays = [
        Hazards(FormulaRunner(table, Budget()), x[None]).of(program)[1]
        for x in (dense, np.append(dense, 40))
    ]
    assert strays == [0, 1]
