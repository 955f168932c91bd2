import contextlib
import random

import numpy as np
import pytest
import sympy
from support import ARITHMETIC

import deap_gepx as gx

CHROMOSOMES = [gx.PrefixChromosome, gx.BinaryChromosome, gx.KarvaChromosome]
PSET = gx.PrimitiveSet(["x", "flow rate"], [*ARITHMETIC, "sin", "sqrt"], ephemeral=(-1, 1))
x, flow = sympy.Symbol("x"), sympy.Symbol("flow rate")


@pytest.mark.parametrize("kind", CHROMOSOMES)
@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("x + 1.5*x", 5),
        ("-x**2 + sin(pi/2)", -3),
        ("add(x, `flow rate`) / 1e1", 0.5),
        ("x - (x - `flow rate`) - -1", 4),
        (x**3 / flow - sympy.sqrt(2 * x) / 4, 8 / 3 - 0.5),
        (-1 / x**2 - flow, -3.25),
    ],
)
def test_formulas_are_read(kind, formula, expected):
    assert gx.compile(kind.from_expression(formula, PSET))(2, 3) == pytest.approx(expected)


@pytest.mark.parametrize("kind", CHROMOSOMES)
def test_genes_and_outputs(kind):
    split = kind.from_expression("x*x + x + 1", PSET, genes=4)
    assert (len(split.genes), gx.compile(split)(2, 0)) == (4, 7)
    assert gx.compile(kind.from_expression("x*x, x + 1", PSET))(2, 0) == (4, 3)


def test_a_formula_that_does_not_fit_is_refused_with_what_it_needs():
    for kind in CHROMOSOMES[:2]:
        with pytest.raises(ValueError, match="need length=7"):
            kind.from_expression("x*x + x*x", PSET, length=5)
    with pytest.raises(ValueError, match="need head=3"):
        gx.KarvaChromosome.from_expression("x*x + x*x", PSET, head=2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("add(x)", "takes 2 operands, not 1, at position 0"),
        ("x + __import__('os').getcwd()", "at position 15"),
        ("x + y", "'y' is not an input.*position 4"),
        ("exp(x)", "no function 'exp'"),
        ("(x + 1", "brackets"),
        ("x + 1)", "brackets"),
        ("2 x", "expected an operator"),
        ("", "found 'the end'"),
        ("1e999", "not finite"),
        pytest.param("x" * 2_000_000, "over the limit", id="long"),
        pytest.param("(" * 9 + "x" + "**9)" * 9, "over the limit", id="explosive"),
    ],
)
def test_bad_text_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        gx.PrefixChromosome.from_expression(text, PSET)


def test_any_text_is_read_or_refused():
    pieces = [*"xxx1+-*/(()),`é;' \n", ".5", "2e3", "**", "sin(", "add(", "pi"]
    accepted = 0
    for _ in range(4000):
        text = "".join(random.choices(pieces, k=random.randint(1, 7)))
        with contextlib.suppress(ValueError):
            chromosome = gx.KarvaChromosome.from_expression(text, PSET)
            accepted += np.size(gx.compile(chromosome)(2, 3)) > 0
    assert 50 < accepted < 2000
