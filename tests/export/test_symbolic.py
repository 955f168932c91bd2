import math

import pytest
import sympy
from deap import gp
from support import KINDS, rich_set, sample

import deap_gepx as gx

PSET = gx.PrimitiveSet(
    ["x"], ["add", "sub", "mul", "div", "pdiv", "plog", "pow", "exp", "sqrt", "sin"]
)
x = sympy.Symbol("x")


def exported(symbols, **options):
    return gx.to_sympy(gx.Program.from_prefix(symbols, PSET), **options)


def test_guards_and_digits_are_kept():
    assert exported("pdiv x sub x x") == 1
    assert exported("pdiv 3 x").subs(x, 0) == 1
    assert float(exported("plog -4")) == math.log(4)
    assert float(exported("plog x").subs(x, -4)) == pytest.approx(math.log(4))
    assert str(exported("mul 0.123456789012 x")) == "0.123456789012*x"
    assert sympy.lambdify(x, exported(["mul", 0.1 + 0.2, "x"]))(1) == 0.1 + 0.2
    assert str(exported("mul 0.123456789012 x", digits=3)) == "0.123*x"


def test_constants_stay_real_and_quick():
    assert exported("sqrt -1") is sympy.nan
    assert exported("pow x sqrt -1") is sympy.nan
    assert exported("pow 9 pow 9 pow 9 9") is sympy.oo
    assert exported("div 1 3") == sympy.Rational(1, 3)
    with pytest.raises(ValueError, match="too deep"):
        exported("sin " * 500 + "x")


def test_nested_guards_are_refused_before_they_explode():
    with pytest.raises(ValueError, match="with its guards"):
        exported("pdiv 2 " * 38 + "x")


def test_names_stay_text():
    names = ["N", "E", "lambda", "flow rate", 'a"b', "größe"]
    program = gx.Program.from_prefix(["add"] * 5 + names, gx.PrimitiveSet(names, ["add"]))
    assert gx.to_sympy(program) == sum(map(sympy.Symbol, names))
    assert program(*range(6)) == 15


@pytest.mark.parametrize("kind", KINDS)
def test_trees_compute_the_same(kind):
    pset = rich_set()
    for individual in sample(kind, 30, pset):
        tree = gx.to_tree(individual, pset)
        assert repr(float(gp.compile(tree, pset)(0.7, 1.3))) == repr(
            individual.express().reference(0.7, 1.3)
        )
