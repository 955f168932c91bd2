import mpmath
import numpy as np
import pytest

from deap_gepx.primitives.builtins import BUILTINS
from deap_gepx.primitives.tile_kernels import builtin_kernel
from deap_gepx.primitives.user.callbacks import call_kernel

DTYPES = [np.dtype(np.float32), np.dtype(np.float64)]
NAMES = ["sin", "cos", "exp", "log", "tanh"]


def compiled(name, *columns):
    return call_kernel(builtin_kernel(BUILTINS[name], columns[0].dtype), columns, columns[0].dtype)


def arguments(dtype, count=700):
    """Any bit pattern, ordinary values, the edges of exp, subnormals and the zeros of sin."""
    rng, info = np.random.default_rng(1), np.finfo(dtype)
    anything = rng.integers(0, 256, count * dtype.itemsize, dtype=np.uint8).view(dtype)
    quarter_turns = rng.integers(1, 10 ** rng.integers(1, 15, count)) * np.pi / 2
    parts = [
        anything[np.isfinite(anything)],
        rng.normal(0, 2, count),
        rng.uniform(np.log(info.smallest_subnormal), np.log(info.max), count),
        rng.uniform(0, 1, 50) * info.tiny,
        1 + rng.normal(0, 1e-4, 100),
        quarter_turns,
        # The float64 that is closest to a multiple of π/2.
        [6381956970095103 * 2.0**797] if dtype == np.float64 else [],
    ]
    return np.concatenate(parts).astype(dtype)


def worst_ulps(results, exact):
    info, worst = np.finfo(results.dtype), 0
    for result, value in zip(results, exact):
        if abs(value) < float(info.max):
            spacing = float(np.spacing(results.dtype.type(abs(value))))
            worst = max(worst, abs(float(result) - value) / spacing if result == result else np.inf)
    return worst


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", NAMES)
def test_within_four_ulps(name, dtype):
    x = arguments(dtype)
    x = {"log": np.abs(x[x != 0]), "exp": x[np.abs(x) < 800]}.get(name, x)
    with mpmath.workprec(100):
        exact = [getattr(mpmath, name)(float(value)) for value in x]
        assert worst_ulps(compiled(name, x), exact) <= 4


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_pow_within_four_ulps(dtype):
    x = arguments(dtype)
    x = x[(x != 0) & (np.abs(x) != 1)]
    reach = -np.log(np.finfo(dtype).smallest_subnormal)
    y = np.random.default_rng(2).uniform(-reach, reach, len(x)) / np.log(np.abs(x))
    y = np.where(x < 0, np.round(y), y).astype(dtype)
    with mpmath.workprec(100):
        exact = [mpmath.power(float(a), float(b)) for a, b in zip(x, y)]
        assert worst_ulps(compiled("pow", x, y), exact) <= 4


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("name", [*NAMES, "pow"])
def test_special_values_are_numpys(name, dtype):
    big, small = np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal
    sizes = [0, small, 0.5, 1, 2, 3, 1000, big, np.inf]
    edges = np.array([*sizes, *(-float(size) for size in sizes), np.nan], dtype)
    columns = [grid.ravel() for grid in np.meshgrid(*[edges] * (1 + (name == "pow")))]
    with np.errstate(all="ignore"):
        expected = getattr(np, "power" if name == "pow" else name)(*columns)
    results = compiled(name, *columns)
    np.testing.assert_allclose(results, expected, rtol=8 * np.finfo(dtype).eps, atol=0)
    defined = ~np.isnan(expected)
    assert np.array_equal(np.signbit(results[defined]), np.signbit(expected[defined]))
