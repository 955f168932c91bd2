import itertools
import math
import re

import numpy as np
import pytest
from support import KINDS, random_trees, rich_set, sample, table, well_conditioned

import deap_gepx as gx
from deap_gepx.primitives.builtins import BUILTINS, arity_of

PSET = gx.PrimitiveSet(["x"], ["add", "mul", "div", "log", "unif"])


def loaded(individual, pset=None, **options):
    namespace = {}
    exec(gx.to_source(individual, pset, **options), namespace)
    return namespace[options.get("name", "formula")]


def individuals_of(kind, pset):
    X, y = table()
    if kind == "tree":
        return random_trees(pset, 60)
    if kind == "bits":
        return np.random.default_rng(0).integers(2, size=(60, 70)).tolist()
    if kind == "linear":
        fitted = map(gx.Evaluator(X, y).fit, sample("karva", 60, pset, linker="linear"))
        return [each for each in fitted if each.weights]
    if kind in ("random", "shared"):
        return [each.express(rng=1) for each in sample("machine", 60, pset, order=kind)]
    return sample(kind, 60, pset)


@pytest.mark.parametrize("kind", [*KINDS, "tree", "bits", "linear", "random", "shared"])
def test_source_computes_what_compile_does(kind):
    pset, (X, _), n_compared = rich_set(), table(), 0
    for individual in individuals_of(kind, pset):
        program = individual.express() if hasattr(individual, "express") else None
        compiled = gx.compile(individual, pset)
        if program is None:
            program = gx.PrefixChromosome.from_symbols(
                [getattr(n, "value", n.name) for n in gx.to_tree(individual, pset)], pset
            ).express()
        _, stable = well_conditioned(program, X)
        found, expected = loaded(individual, pset)(*X.T), compiled(*X.T)
        np.testing.assert_allclose(found[stable], expected[stable], rtol=1e-6, atol=1e-7)
        n_compared += stable.sum()
    assert n_compared > 1000


@pytest.mark.parametrize("name", sorted(set(BUILTINS) - {"unif"}))
def test_each_built_in_agrees_on_awkward_values(name):
    arity, values = arity_of(BUILTINS[name]), [0.0, -1.5, 2.0, 3.0, math.inf, -math.inf, math.nan]
    if arity < 3:
        values += [-0.0, 0.5, 1.0, -1.0, 1e-200, -1e200, 2.0**62, 2.0**63, -(2.0**63), 1e19]
    pset = gx.PrimitiveSet(["a", "b", "c"][:arity], [name])
    program = gx.Program.from_prefix([name, *"abc"[:arity]], pset)
    rows = np.array(list(itertools.product(values, repeat=arity)))
    np.testing.assert_allclose(loaded(program)(*rows.T), program(*rows.T), rtol=1e-12)
    for row in rows[np.isfinite(rows).all(axis=1)].tolist():
        constant = loaded(gx.Program.from_prefix([name, *row], pset))
        np.testing.assert_allclose(constant(*row), program(*row), rtol=1e-12)


def test_shared_parts_are_written_once(doubling):
    assert len(re.findall(r"t\d+ = ", gx.to_source(doubling))) == 60
    assert loaded(doubling)(1) == 2.0**60
    assert loaded(doubling, steps=3, name="three")(1) == 8


def test_shapes_and_digits():
    assert loaded(gx.Program.from_prefix([0.1 + 0.2], PSET))([1, 2]).tolist() == [0.1 + 0.2] * 2
    assert loaded(gx.Program.from_prefix("div 1 0", PSET))(5) == math.inf
    assert isinstance(loaded(gx.Program.from_prefix("log x", PSET))(-1), float)
    assert len(set(loaded(gx.Program.from_prefix("unif 0 1", PSET))(range(9)))) == 9
    x = np.arange(3.0)
    same, square = loaded(gx.PrefixChromosome.from_symbols("x | mul x x", PSET, linker=None))(x)
    assert (same.tolist(), square.tolist()) == ([0, 1, 2], [0, 1, 4])
    assert not np.shares_memory(same, x)


def test_any_input_name_is_safe():
    names = ["lambda", "lambda_", "np", "shape", "float", "t1", "a b", "a_b", 'a"b', "a\nb", "1a"]
    names += ["\ufb01", "fi", "größe", "gro\u0308ße", "formula", "__debug__", "None", "ｎｐ"]
    symbols = [symbol for name in names[:-1] for symbol in ("add", name, "mul", 2)] + names[-1:]
    program = gx.Program.from_prefix(symbols, gx.PrimitiveSet(names, ["add", "mul"]))
    assert loaded(program)(*range(len(names))) == program(*range(len(names)))
    assert "# a_b_ is 'a b'" in gx.to_source(program)


@pytest.mark.parametrize("name", ["np", "def", "f(); x", "", None])
def test_an_unusable_function_name_is_refused(name):
    with pytest.raises(ValueError, match="cannot name the function"):
        gx.to_source(gx.Program.from_prefix("x", PSET), name=name)


def test_the_caller_supplies_their_own_functions():
    def add(a, b):
        return a - b

    program = gx.Program.from_prefix("add x 1", gx.PrimitiveSet(["x"], [add]))
    assert loaded(program)([5], add=add).tolist() == [4]
    with pytest.raises(TypeError, match="add"):
        loaded(program)([5])
