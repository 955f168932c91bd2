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


@pytest.mark.parametrize("name", ["exp", "pi", "add", "hill", "exp_2", "gro\u0308ße"])
def test_text_reads_back_whatever_an_input_is_called(name):
    def hill(a):
        return a / (1 + a)

    pset = gx.PrimitiveSet([name, "b"], ["add", "mul", "exp", hill], ephemeral=(0, 1))
    written = gx.PrefixChromosome.from_expression(f"exp(b)*`{name}` + hill(2)", pset)
    assert gx.compile(written)(3, 0) == pytest.approx(3 + 2 / 3)
    assert str(written).startswith("exp(b)*exp_2" if name == "exp_2" else f"exp(b)*`{name}`")
    assert gx.PrefixChromosome.from_expression(str(written), pset) == written


def test_a_machine_lists_a_built_in_by_its_own_name():
    pset = gx.PrimitiveSet(["exp"], ["exp"])
    machine = gx.RegisterMachine([gx.Step("exp", (0,), 0)], pset, connectors=[0])
    assert "c0 = `exp`" in str(machine)
    assert "c0 = exp(c0)" in str(machine)
