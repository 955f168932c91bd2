import operator

import pytest
from deap import gp

import deap_gepx as gx


def two():
    return 2.0


def tree(text, pset):
    return gp.PrimitiveTree.from_string(text, pset)


@pytest.mark.parametrize("arity", [0, 1])
@pytest.mark.parametrize("make", [lambda: gp.PrimitiveSet("M", 1), lambda: gx.PrimitiveSet(1, [])])
def test_an_adf_is_refused_even_once_it_is_compiled(make, arity):
    main, part = make(), gp.PrimitiveSet("ADF0", arity)
    part.addPrimitive(operator.neg, 1)
    main.addADF(part)
    trees = [gp.PrimitiveTree(main.terminals[object]), tree("neg(1)", part)]
    for _ in range(2):
        with pytest.raises(ValueError, match="'ADF0' is an ADF"):
            gx.Evaluator([1, 2], [1, 2], pset=main)(trees[0])
        assert gp.compileADF(trees, [main, part])(3) == 3


def test_a_compiled_tree_can_be_a_primitive():
    main, part = gp.PrimitiveSet("M", 1), gp.PrimitiveSet("part", 1)
    part.addPrimitive(operator.neg, 1)
    main.addPrimitive(gp.compile(tree("neg(ARG0)", part), part), 1, "part")
    assert gx.Evaluator([1, 2], [-1, -2], pset=main)(tree("part(ARG0)", main)) == (0,)


def as_terminal(symbols):
    pset = gx.PrimitiveSet(["x"], ["mul", "sin"])
    pset.addTerminal(two)
    return gx.compile(gx.PrefixChromosome.from_symbols(symbols, pset))(3.0)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: gx.PrimitiveSet(["x"], ["mul", two]),
        lambda: gx.PrimitiveSet(["x"], ["mul"], constants=[two]),
        lambda: gx.PrimitiveSet(["x"], ["mul"]).addPrimitive(two, 0),
        lambda: as_terminal("mul x two"),
        lambda: as_terminal("sin two"),
    ],
)
def test_a_function_of_no_arguments_gets_advice(attempt):
    with pytest.raises((TypeError, ValueError), match=r"constants=\[two\(\)\].*ephemeral=two"):
        attempt()


@pytest.mark.parametrize("options", [{"constants": [two()]}, {"ephemeral": two}])
def test_that_advice_works(options):
    pset = gx.PrimitiveSet(["x"], ["mul"], **options)
    assert gx.compile([0, 0, 1, 0, 1, 1], pset)(3.0) == 6
