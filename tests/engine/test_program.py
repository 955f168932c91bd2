import pickle

import numba
import numpy as np
import pytest
import sympy
from support import ARITHMETIC, KINDS, random_trees, rich_set, sample, table, well_conditioned

import deap_gepx as gx


@pytest.mark.parametrize("kind", [*KINDS, "tree"])
def test_kernels_python_sympy_and_text_agree(kind):
    pset, (X, _) = rich_set(), table(12)
    individuals = random_trees(pset, 60) if kind == "tree" else sample(kind, 60, pset)
    compared = 0
    for individual in individuals:
        program = gx.compile(individual, pset).express()
        expected, stable = well_conditioned(program, X)
        exported = sympy.lambdify(sympy.symbols("a b"), gx.to_sympy(individual, pset), "mpmath")
        results = [
            program(*X.T)[stable],
            [program(*row) for row in X[stable]],
            gx.compile(individual, pset)(*X.T)[stable],
        ]
        if "\n" not in str(program):
            reread = gx.PrefixChromosome.from_expression(str(program), pset)
            results.append(gx.compile(reread)(*X.T)[stable])
        for result in results:
            np.testing.assert_allclose(result, expected[stable], rtol=1e-7, atol=1e-9)
        # On the real numbers x/x - 1 is 0, where floats may leave a remainder that a guard sees.
        agrees = np.isclose(real_values(exported, X[stable]), expected[stable], 1e-7, 1e-9)
        compared += agrees.sum() - 20 * (~agrees).sum()
    assert compared > 0.6 * len(X) * len(individuals)


def real_values(function, rows):
    values = []
    for row in rows:
        try:
            values.append(float(function(*map(float, row))))
        except (ZeroDivisionError, TypeError):
            values.append(np.nan)
    return values


@pytest.mark.parametrize("n_rows", [0, 1, 7, 384, 385, 2000])
def test_any_number_of_rows(n_rows):
    program = gx.Program.from_prefix("sub mul a a div b 2", rich_set())
    a, b = table(n_rows)[0].T
    assert np.array_equal(program(a, b), a * a - b / 2)


def test_arguments_broadcast_and_may_be_named():
    program = gx.Program.from_prefix("sub a b", rich_set())
    assert program(np.ones((2, 1)), [1, 2, 3]).tolist() == [[0, -1, -2]] * 2
    assert program(b=1, a=3) == 2
    assert program(sympy.Symbol("z"), 1) == sympy.Symbol("z") - 1
    with pytest.raises(TypeError, match=r"\['a', 'b'\]; got 1 by position"):
        program(1)


def test_a_constant_expression_gives_one_value_per_row():
    assert gx.Program.from_prefix("add 1 2", rich_set())(np.zeros(4), 0).tolist() == [3] * 4


def test_a_thousand_nested_functions():
    pset = gx.PrimitiveSet(["x"], ["neg"])
    chromosome = gx.PrefixChromosome.from_symbols("neg " * 1001 + "x", pset)
    for individual in (chromosome, gx.to_tree(chromosome)):
        function = gx.compile(individual, pset)
        assert {function(2.0) for _ in range(50)} == {-2}
        assert function([2.0]) == -2
    assert chromosome.height == 1001
    assert str(chromosome).count("-") == 1001
    assert gx.to_sympy(chromosome) == -sympy.Symbol("x")


@pytest.mark.parametrize("symbols", ["add a", "a b", "", "add a c", "add a nan"])
def test_a_program_is_validated(symbols):
    with pytest.raises(ValueError, match=r"complete|not a symbol|not finite"):
        gx.Program.from_prefix(symbols, rich_set())


@pytest.mark.parametrize(
    ("symbols", "text"),
    [
        ("sub a sub b a", "a - (b - a)"),
        ("add add a b a", "a + b + a"),
        ("pow pow a b neg a", "(a**b)**(-a)"),
        ("mul -1.5 neg pow a 2", "-1.5*(-a**2)"),
        ("pow -2 a", "(-2)**a"),
    ],
)
def test_text_shows_the_order_of_operations(symbols, text):
    pset = gx.PrimitiveSet(["a", "b"], [*ARITHMETIC, "pow", "neg"])
    program = gx.Program.from_prefix(symbols, pset)
    assert str(program) == text
    assert gx.PrefixChromosome.from_expression(text, pset).express() == program
    assert pickle.loads(pickle.dumps(program)) == program


@numba.njit
def simulate(code, X):
    out, results = np.empty(1), np.empty(len(X))
    for i in range(len(X)):
        gx.run(code, X[i], out)
        results[i] = out[0]
    return results


def test_a_simulator_compiles_once_for_every_kind_of_individual():
    pset, (X, _) = rich_set(), table(10)
    individuals = [each for kind in KINDS for each in sample(kind, 10, pset)]
    for individual in individuals + random_trees(pset, 10):
        function = gx.compile(individual, pset)
        np.testing.assert_array_equal(simulate(function.code, X), function(*X.T))
    assert len(simulate.signatures) == 1
    with pytest.raises(ValueError, match="one value for each input"):
        simulate(function.code, np.ones((2, 3)))
    with pytest.raises(ValueError, match=r"gx\.compile"):
        simulate(np.zeros(40, np.int64), X)
