import math
import random

import numpy as np
import pytest
import sympy
from deap import gp
from support import KINDS, rich_set, sample, well_conditioned

import deap_gepx as gx
from deap_gepx.estimators.constants import exact_sympy
from deap_gepx.primitives.builtins import BUILTINS, arity_of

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


EVERYTHING = gx.PrimitiveSet(["x", "y"], [name for name in BUILTINS if name != "unif"])
y = sympy.Symbol("y")


def parsed(text):
    return gx.PrefixChromosome.from_expression(text, EVERYTHING).express()


def assert_same_value(program, expression, *point):
    expected = pytest.approx(program(*point), rel=1e-9, abs=0)
    assert math.isfinite(program(*point))
    assert float(expression.subs(zip((x, y), map(float, point)))) == expected
    # With dummies, which names like "flow rate" need, sympy builds the expression anew.
    for dummify in (False, True):
        function = sympy.lambdify((x, y), expression, "numpy", dummify=dummify)
        assert function(*np.array(point, float)) == expected


FAR_FROM_ONE = [
    ("exp(0.4*(x - 1995.5))", 2000),
    ("1/(1 + exp(-2.5*(x - 1995.5)))", 1996),
    ("exp(2.5*(x - 80))", 350),
    ("exp(0.5*(abs(x) - 2000))**1.5", 2001),
    ("square(1e-200*x)", 3e200),
    ("y - cube(1e-150*(1 - x))", 1e150),
    ("(1e200*x)*(1e200*x*y)", 1e-200),
    ("x/1e-310", 1e-300),
    ("sin(cube(cube(cube(9*x))))", 0.1),
    ("(9*x)**1000/2", 0.111),
    ("(12*x)**(123456789012/987654321013)", 2),
    ("exp(1e14*log(8*x))", 0.125),
    ("aq(x, 1e14)", 2),
    ("if_(x, y, log(-1))*if_(x, y, 2) + log(-1)**not_(x)", 2),
    ("square(" * 40 + "8*x" + ")" * 40, 0.125),
    ("x + " + "square(" * 6 + "100000001/100000000" + ")" * 6, 2),
]


@pytest.mark.parametrize(("text", "at"), FAR_FROM_ONE, ids=lambda value: str(value)[:30])
def test_sympy_makes_no_number_that_floats_cannot_hold(text, at):
    program = parsed(text)
    exact = [exact_sympy(program, None, digits) for digits in (None, 15)]
    for expression in (gx.to_sympy(program), *exact):
        assert_same_value(program, expression, at, 2)
    assert "Brackets" not in gx.to_latex(program, digits=3) + str(gx.to_sympy(program))


def test_simplifying_makes_none_either(monkeypatch):
    monkeypatch.setattr("deap_gepx.export.simplify.MAX_SECONDS", 200)
    cases = FAR_FROM_ONE[:8]
    together = gx.PrefixChromosome.from_expression([text for text, _ in cases], EVERYTHING)
    for (text, at), expression in zip(cases, gx.to_sympy(together, simplify=True, digits=15)):
        assert_same_value(parsed(text), expression, at, 2)


def test_a_shifted_exponential_reads_back_and_brackets_differentiate():
    expression = gx.to_sympy(parsed("exp(0.4*(x - 1995.5))"))
    assert parsed(expression)(2000, 0) == pytest.approx(math.exp(1.8))
    assert float(gx.to_sympy(parsed("square(1e-200*x)")).diff(x).subs(x, 1e300)) == pytest.approx(
        2e-100, abs=0
    )


@pytest.mark.parametrize(
    "zero",
    ["y - y", "-(y - y)", "y*0", "0*y*x", "0/y", "sin(y*0)", "y*0 - x*0", "abs(y*0)", "-0", "-1*0"],
)
@pytest.mark.parametrize("form", ["tanh(-2*x/({}))", "atan(inv({}))", "tanh(({})**-3)"])
def test_a_division_by_what_cancels_has_the_sign_of_floats(form, zero):
    program = parsed(form.format(zero))
    for point in [(1, 2), (1, -2), (-1, 2), (-1, -2)]:
        assert_same_value(program, gx.to_sympy(program), *point)


def test_random_formulas_have_the_values_of_their_programs():
    def grown(functions, depth):
        if depth == 0 or random.random() < 0.1:
            return [
                random.choice(["x", "y", "x", random.choice([0, 1, -1, 0.5, -2.5, 70, -798.2])])
            ]
        name = random.choice(functions)
        operands = [grown(functions, depth - 1) for _ in range(arity_of(BUILTINS[name]))]
        operands[-1] = operands[0 if random.random() < 0.15 else -1]
        return [name, *(symbol for operand in operands for symbol in operand)]

    names = [function.name for function in EVERYTHING.primitives[object]]
    unnamed = {name: BUILTINS[name].function for name in names if not BUILTINS[name].sympy}
    X, n_compared = np.random.default_rng(0).normal(size=(10, 2)), 0
    for name in names * 10:
        symbols = grown([name, "sub", "mul", "div", *random.sample(names, 3)], 3)
        program = gx.Program.from_prefix(symbols, EVERYTHING)
        with np.errstate(all="ignore"):
            stable = well_conditioned(program, X)[1]
            found = sympy.lambdify((x, y), gx.to_sympy(program), [unnamed, "numpy"])(*X.T)
        found, expected = np.broadcast_to(found, len(X))[stable], program(*X.T)[stable]
        np.testing.assert_allclose(found, expected, 1e-6, 1e-7, err_msg=str(program))
        n_compared += stable.sum()
    assert n_compared > 2000
