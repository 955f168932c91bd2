import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import sympy
from support import sample, well_conditioned

import deap_gepx as gx
from deap_gepx.export import simplify


def bump(a):
    return 1 / (1 + a * a)


FUNCTIONS = ["add", "sub", "mul", "div", "pdiv", "plog", "psqrt", "sqrt", "log", "sin", "cos"]
PSET = gx.PrimitiveSet(["a", "b"], [*FUNCTIONS, "abs", "max", "gt", "pow"], constants=[2])
a, b = sympy.symbols("a b")


def outputs(*formulas, pset=PSET):
    return gx.PrefixChromosome.from_expression(list(formulas), pset)


def test_formulas_get_shorter_and_keep_their_guards():
    pset = gx.PrimitiveSet(["a", "b"], [*FUNCTIONS, bump])
    formulas = "sin(a)*sin(a) + cos(a)*cos(a)", "sqrt(a*a)", "pdiv(a*a + a, a)", "bump((a*b + b)/b)"
    one, size, guarded, named = gx.to_sympy(outputs(*formulas, pset=pset), simplify=True)
    assert (one, size, named) == (1, abs(a), sympy.Function("bump")(a + 1))
    assert guarded == sympy.Piecewise((1, sympy.Eq(a, 0)), (a + 1, True))


def test_a_rule_that_holds_only_for_complex_numbers_is_not_used():
    # Sympy would move the magnitude outside the root.
    shorter = gx.to_sympy(outputs("psqrt(a*b)"), simplify=True)
    assert sympy.lambdify([a, b], shorter, "numpy")(-2.0, 2.0) == 2


def test_rounding_comes_after_simplifying():
    assert gx.to_latex(outputs("(a*a + 0.123456*a)/a"), simplify=True, digits=2) == "a + 0.12"


def test_values_on_real_numbers_are_kept(monkeypatch):
    monkeypatch.setattr(simplify, "MAX_SECONDS", 200)
    programs = [each.express() for each in sample("prefix", 80, PSET)]
    together = outputs(*map(str, programs))
    shorter, X = gx.to_sympy(together, simplify=True), np.random.default_rng(0).normal(size=(30, 2))
    assert sum(new != old for new, old in zip(shorter, gx.to_sympy(together))) > 3
    for program, expression in zip(programs, shorter):
        expected, stable = well_conditioned(program, X)
        with np.errstate(all="ignore"):
            function = sympy.lambdify([a, b], expression, "numpy")
            found = np.array([function(*row) for row in X])
        np.testing.assert_allclose(found[stable], expected[stable], 1e-6, 1e-7, err_msg=program)


def test_the_time_limit_holds_in_any_thread(monkeypatch):
    monkeypatch.setattr(simplify, "MAX_SECONDS", 3)
    slow = outputs("(a*a + a)/a", " + ".join(f"1/(sin(a + {k}*b) + {k})**9" for k in range(1, 25)))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(gx.to_sympy, slow, simplify=True).result(60) == gx.to_sympy(slow)


def test_a_worker_that_cannot_start_is_reported(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "missing"))
    with pytest.warns(UserWarning, match="not simplified"):
        assert gx.to_sympy(outputs("(a*a + a)/a"), simplify=True) == (a * a + a) / a
