import pytest
from matplotlib.mathtext import MathTextParser
from support import KINDS, sample

import deap_gepx as gx

NAMES = {
    "N": "N",
    "E": "E",
    "e": r"\text{e}",
    "x12": "x_{12}",
    "lambda": r"\text{lambda}",
    "flow rate": r"\text{flow rate}",
    'a"b': r'\text{a"b}',
    "größe": r"\text{größe}",
    "a_b%$\\x{": r"\text{a}\_\text{b}\%\${\backslash}\text{x}\{",
    "a\nb": r"\text{a}{\backslash}\text{nb}",
}


@pytest.mark.parametrize(("name", "latex"), NAMES.items())
def test_input_names_stay_text(name, latex):
    assert gx.to_latex(gx.Program.from_prefix([name], gx.PrimitiveSet([name], ["add"]))) == latex
    MathTextParser("path").parse(f"${latex}$")


@pytest.mark.parametrize("name", ["lambda", "flow rate", "a_b%$\\x{"])
def test_function_names_stay_text(name):
    pset = gx.PrimitiveSet(["x"], ["square"])
    pset.addPrimitive(lambda a: a + 1, 1, name=name)
    program = gx.Program.from_prefix(["square", name, "x"], pset)
    assert gx.to_latex(program) == NAMES[name] + r"\left(x\right)^{2}"


def test_digits_products_guards_and_outputs():
    pset = gx.PrimitiveSet(["x", "mass", "speed"], ["mul", "pdiv"])

    def latex(symbols, **options):
        return gx.to_latex(gx.PrefixChromosome.from_symbols(symbols, pset, linker=None), **options)

    assert latex("mul 0.30000000000000004 x") == "0.30000000000000004 x"
    assert latex("mul 0.123456 x", digits=2) == "0.12 x"
    assert latex("mul mass speed") == r"\text{mass} \cdot \text{speed}"
    assert r"1 & \text{for}\: x = 0" in latex("pdiv 2 x")
    assert latex("x | 2") == r"x,\quad 2"


@pytest.mark.parametrize("kind", KINDS)
def test_evolved_formulas_are_balanced(kind):
    for latex in map(gx.to_latex, sample(kind, 30)):
        assert latex.count("{") == latex.count("}")
        assert latex.count(r"\left") == latex.count(r"\right")
        assert "Cases" not in latex


def test_a_decimal_base_does_not_run_into_its_factor():
    program = gx.Program.from_prefix("mul 2 pow 1.5 a", gx.PrimitiveSet(["a"], ["mul", "pow"]))
    assert gx.to_latex(program) == r"2 \left(1.5\right)^{a}"
