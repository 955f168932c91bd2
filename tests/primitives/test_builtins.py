import itertools
import math
import operator

import numpy as np
import pytest
import sympy
from deap import gp

import deap_gepx as gx
from deap_gepx.primitives.builtins import BUILTINS, arity_of

nan, inf = math.nan, math.inf
DETERMINISTIC = [name for name in BUILTINS if name != "unif"]


def program_of(name):
    inputs = ["a", "b", "c"][: arity_of(BUILTINS[name])]
    return gx.Program.from_prefix([name, *inputs], gx.PrimitiveSet(inputs, [name]))


@pytest.mark.parametrize("name", DETERMINISTIC)
def test_every_form_agrees(name):
    program, record = program_of(name), BUILTINS[name]
    edges = [0.0, 1.0, -2.0, 0.3, 5.0, inf, nan]
    columns = np.array(list(itertools.product(edges, repeat=len(program.inputs)))).T
    expected = [record.function(*map(float, row)) for row in columns.T]
    np.testing.assert_allclose(program(*columns), expected, rtol=1e-14)
    np.testing.assert_allclose([program(*row) for row in columns.T], expected, rtol=1e-14)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(record.function(*columns), expected, rtol=1e-14)
        source = record.source.format(*program.inputs)
        written = eval(source, {"np": np}, dict(zip(program.inputs, columns)))
    np.testing.assert_allclose(written, expected, rtol=1e-14)
    if record.sympy:
        formula = gx.to_sympy(program)
        for row, value in zip(columns.T, expected):
            if np.isfinite([*row, value]).all():
                exact = dict(zip(sympy.symbols(program.inputs), map(sympy.nsimplify, row)))
                assert float(formula.subs(exact)) == pytest.approx(value, rel=1e-12)


@pytest.mark.parametrize(
    ("name", "operands", "expected"),
    [
        ("div", (1, 0), inf),
        ("pdiv", (5, 0), 1),
        ("plog", (0,), 0),
        ("plog", (-math.e,), 1),
        ("psqrt", (-4,), 2),
        ("ppow", (-2, 3), 8),
        ("aq", (2, math.sqrt(3)), 1),
        ("and_", (1, 2), 1),
        ("and_", (0, nan), 0),
        ("and_", (1, nan), nan),
        ("or_", (0, -3), 1),
        ("or_", (0, nan), nan),
        ("not_", (nan,), nan),
        ("xor", (2, 3), 0),
        ("nand", (2, 0), 1),
        ("nor", (0, 0), 1),
        ("gt", (nan, 1), nan),
        ("min", (1, nan), nan),
        ("max", (nan, 1), nan),
        ("if_", (1, 2, nan), 2),
        ("if_", (nan, 2, 3), nan),
        ("and_pass", (1, 2), 2),
        ("or_pass", (1, 2), 1),
    ],
)
def test_values(name, operands, expected):
    np.testing.assert_allclose(program_of(name)(*operands), expected)


def test_standard_functions_become_built_ins_but_bitwise_ones_stay_bitwise():
    pset = gx.PrimitiveSet(["a", "b"], [operator.add, math.sin, np.exp, operator.and_])
    assert not gx.Program.from_prefix("a", pset).table.user_functions
    assert gx.Program.from_prefix("and_ a b", pset)([6, 1], [3, 2]).tolist() == [2, 0]


def test_unif_draws_afresh_for_each_row_use_and_call():
    pset = gx.PrimitiveSet(["x"], ["unif", "sub"])
    program = gx.Program.from_prefix("unif 2 x", pset)
    first, second = program(np.full(5000, 4.0)), program(np.full(5000, 4.0))
    assert len({*first, *second}) == 10_000
    assert 2 <= first.min() < first.max() < 4
    assert first.mean() == pytest.approx(3, abs=0.05)
    assert program(4) != program(4)
    difference = gx.Program.from_prefix("sub unif 0 x unif 0 x", pset)
    assert difference(np.ones(5000)).var() == pytest.approx(1 / 6, rel=0.1)
    assert gx.to_sympy(difference) != 0


def test_deap_tree_tools_take_our_set():
    pset = gx.PrimitiveSet(["x"], ["add", "pdiv", "log"], constants=[0], ephemeral=lambda: 2)
    assert gp.compile(gp.PrimitiveTree.from_string("add(pdiv(x, 0), 2)", pset), pset)(7) == 3
    assert gp.PrimitiveTree(gp.genFull(pset, 2, 2)).height == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("MAIN", 1), r'PrimitiveSet\(\["x"\], \["add", "mul"\]\)'),
        ((["x"], ["plus"]), "'plus' is not a built-in"),
        ((["x", "x"], ["add"]), "two inputs are named 'x'"),
        ((["x"], ["add", "add"]), "listed twice"),
        ((["x"], [3]), "neither the name"),
        ((["x"], [lambda *a: 0]), "addPrimitive"),
        ((["x"], ["add"], [nan]), "not a finite number"),
        ((["x"], ["add"], (), (2, 1)), "must be a range"),
    ],
)
def test_bad_sets_are_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gx.PrimitiveSet(*arguments)
