"""Types, cells and genes of their own shape, against readers that are written the obvious way."""

import copy
import functools
import itertools
import operator
import pickle
import random

import numpy as np
import pytest
from deap import gp
from support import ARITHMETIC, typed_set

import deap_gepx as gx

PSET = gx.PrimitiveSet(["a", "b", "c"], [*ARITHMETIC, "neg", "if_"], [2], ephemeral=(3, 4))
CLASSES = gx.PrefixChromosome, gx.BinaryChromosome, gx.KarvaChromosome
ROWS = np.random.default_rng(0).uniform(0.5, 2, (3, 7))
MUTATIONS = [
    *(gx.mutIS, gx.mutRIS, gx.mutInvert, gx.mutRotate, gx.mutSubtree),
    functools.partial(gx.mutConstants, sigma=None),
    functools.partial(gx.mutPoint, indpb=0.2),
    functools.partial(gx.mutSubtree, insertpb=1),
]
CROSSOVERS = gx.cxNPoint, gx.cxGene, gx.cxSubtree, functools.partial(gx.cxNPoint, aligned=False)


def varied(make, count=150):
    """Yield individuals that every operator has been at."""
    one, other = make(), make()
    for _ in range(count):
        random.choice(MUTATIONS)(one)
        other, one = random.choice(CROSSOVERS)(one, other if random.random() < 0.8 else make())
        yield copy.deepcopy(one)


def type_of(tree, pset):
    """Check every operand's type, and return that of the whole."""
    stack = []
    for node in reversed(tree):
        if node.arity:
            assert all(issubclass(stack.pop(), needed) for needed in node.args), str(tree)
        stack.append(node.ret)
    (result,) = stack
    return result


@pytest.mark.parametrize("cls", CLASSES)
def test_each_gene_keeps_its_length_and_its_inputs(cls):
    inputs = [["a"], ["b", "c"], []]
    make = functools.partial(cls.random, PSET, [3, 8, 5], inputs=inputs, linker=None)
    lengths = [len(gene) for gene in make().genes]
    assert lengths == ([10, 25, 16] if cls is gx.KarvaChromosome else [3, 8, 5])
    seen = [set(), set(), set()]
    for individual in varied(make):
        assert [len(gene) for gene in individual.genes] == lengths
        for names, tree in zip(seen, gx.to_tree(individual)):
            names.update(node.value for node in tree if getattr(node, "value", 0) in PSET.arguments)
            drawn = [node.value for node in tree if isinstance(getattr(node, "value", 0), float)]
            assert all(3 <= value <= 4 or value == 2 for value in drawn)
    assert seen == list(map(set, inputs))


def read(symbols, leaf, breadth_first):
    """Return the value of a complete gene."""
    nodes = [[symbol] for symbol in symbols]
    if breadth_first:
        rest = iter(nodes[1:])
        for node in nodes:
            node += itertools.islice(rest, node[0].arity)
    else:
        stack = []
        for node in reversed(nodes):
            node += [stack.pop() for _ in range(node[0].arity)]
            stack.append(node)

    def value(symbol, *operands):
        if not operands:
            return leaf[symbol] if isinstance(symbol, str) else np.full(7, symbol)
        return PSET.context[symbol](*(value(*each) for each in operands))

    return value(*nodes[0])


@pytest.mark.parametrize("cls", CLASSES)
def test_cells_compute_on_the_genes(cls):
    n_checked = 0
    for individual in varied(lambda: cls.random(PSET, 6, genes=3, cells=2), 300):
        outputs = gx.compile(individual)(*ROWS)
        coding = [
            [g[k] for k in individual.coding_region(n)] for n, g in enumerate(individual.genes)
        ]
        if not individual.is_complete:
            continue
        with np.errstate(all="ignore"):
            values = [read(g, dict(zip("abc", ROWS)), cls is CLASSES[2]) for g in coding[:3]]
            genes = dict(zip(["G1", "G2", "G3"], values))
            expected = [read(cell, genes, cls is CLASSES[2]) for cell in coding[3:]]
        np.testing.assert_allclose(outputs, expected)
        n_checked += 1
    assert n_checked > 20


def test_cells_are_spelled_exported_and_drawn():
    text = "add a b | mul a c | neg c | mul G1 G1 | sub G2 G1"
    individual = gx.KarvaChromosome.from_symbols(text, PSET, cells=2)
    assert str(gx.to_sympy(individual)) == "((a + b)**2, a*c - a - b)"
    assert individual.size == 8  # a gene counts once, and one that no cell uses not at all
    exec(gx.to_source(individual), space := {})
    assert space["formula"](1, 2, 5) == gx.compile(individual)(1, 2, 5) == (9, 2)
    assert "cell 2" in [label.get_text() for label in gx.plot.chromosome(individual).texts]
    assert "G2" in individual._repr_html_()
    gx.mutGeneTranspose(individual, gene=4)
    assert gx.compile(individual)(1, 2, 5) == (2, 9)
    linked = gx.PrefixChromosome.from_symbols(text, PSET, cells=2, linker="add")
    assert gx.compile(linked)(1, 2, 5) == 11


@pytest.mark.parametrize("options", [{}, {"genes": 2, "linker": "or_"}, {"genes": 2, "cells": 1}])
@pytest.mark.parametrize("cls", CLASSES[:2])
def test_every_typed_chromosome_is_well_typed(cls, options):
    pset, rows = typed_set(), [(1.5, 0.25, True), (0.5, 2.0, False), (4.0, 4.0, True)]
    for individual in varied(lambda: cls.random(pset, 14, **options)):
        tree = gx.to_tree(individual, pset)
        assert type_of(tree, pset) is bool
        expected = [gp.compile(tree, pset)(*row) for row in rows]
        results = list(itertools.starmap(gx.compile(individual), rows))
        assert results == expected and {*map(type, results)} == {bool}
        outputs = gx.compile(individual)(*np.transpose(rows))
        assert outputs.tolist() == expected and outputs.dtype == bool


@pytest.mark.parametrize("spare", ["wrap", "drop"])
def test_every_bit_vector_is_well_typed(spare):
    pset = gp.PrimitiveSetTyped("T", [float], bool)  # no terminal is a Boolean
    pset.addPrimitive(operator.lt, [float, float], bool)
    pset.addPrimitive(operator.and_, [bool, bool], bool)
    pset.addPrimitive(operator.neg, [float], float)
    for bits in itertools.product([0, 1], repeat=8):
        tree = gx.to_tree(list(bits), gx.BitFormat(pset, spare=spare))
        assert type_of(gp.PrimitiveTree.from_string(str(tree), pset), pset) is bool


def test_typed_trees_run_compiled_and_functions_get_their_types():
    pset = typed_set()
    pset.addPrimitive(lambda a, b: (a is True) & b, [bool, bool], bool, "strict")
    pset.addPrimitive(lambda n, x: x * (n << 1), [int, float], float, "scaled")
    pset.addTerminal(3, int)
    pset.addPrimitive(operator.add, [int, int], int, "plus")
    trees = [gp.PrimitiveTree(gp.genHalfAndHalf(pset, 1, 4)) for _ in range(200)]
    rows = [(random.random(), random.random(), random.random() < 0.5) for _ in range(30)]
    expected = [[gp.compile(tree, pset)(*row) for row in rows] for tree in trees]
    errors = gx.Evaluator(np.array(rows), np.zeros(30), pset=pset).errors(trees)
    assert errors.tolist() == expected
    assert gx.compile(trees[0], pset).code.dtype == np.int64


def test_typed_functions_mean_what_they_do_in_python():
    # The types of the inputs are given as in DEAP's spambase example.
    pset = gp.PrimitiveSetTyped("T", itertools.repeat(int, 2), int)
    for function in (operator.mul, operator.mod):
        pset.addPrimitive(function, [int, int], int)
    pset.addPrimitive(np.add, [bool, bool], bool)
    pset.addPrimitive(operator.lt, [int, int], bool)
    pset.addEphemeralConstant("digit", functools.partial(random.randint, 1, 9), int)
    square = gx.PrefixChromosome.from_symbols("mod mul ARG0 ARG0 ARG1", pset)
    results = gx.compile(square)(np.array([10**7 + 7, 10**9 + 7]), 10)
    assert results[0] == 9 and np.isnan(results[1])
    either = gx.PrefixChromosome.from_symbols("mul 3 add lt ARG0 ARG1 lt ARG0 ARG1", pset)
    expected = gp.compile(gx.to_tree(either, pset), pset)(1, 2)
    assert gx.compile(either)(1, 2) == expected == 3 and np.issubdtype(type(expected), np.integer)


@pytest.mark.parametrize("cls", CLASSES)
def test_new_genes_have_the_size_asked_for(cls):
    assert {cls.random(PSET, 12, size=(3, 6)).size for _ in range(200)} == {3, 4, 5, 6}
    binary = gx.PrimitiveSet(["x"], ["add"])
    assert {cls.random(binary, 12, size=(4, 8)).size for _ in range(50)} == {5, 7}
    assert cls.random(binary, 25, size=25).size == 25
    with pytest.raises(ValueError, match=r"no expression of size=\(4, 4\)"):
        cls.random(binary, 12, size=4)


@pytest.mark.parametrize(
    "make",
    [
        lambda: gx.KarvaChromosome.random(PSET, [2, 4], inputs=[["a"], ["c"]], cells=2),
        lambda: gx.BinaryChromosome.random(typed_set(), 9, genes=2, cells=1, cell_length=4),
        lambda: gx.PrefixChromosome.random(typed_set(), 9),
    ],
)
def test_they_are_saved(make, tmp_path):
    population = list(varied(make, 10))
    gx.save(population, tmp_path / "saved.json")
    pset = None if isinstance(population[0], gx.KarvaChromosome) else typed_set()
    for loaded in (
        gx.load(tmp_path / "saved.json", pset=pset),
        pickle.loads(pickle.dumps(population)),
    ):
        assert loaded == population
        assert list(map(str, loaded)) == list(map(str, population))


def test_plain_bits_take_a_chromosomes_options():
    options = {"genes": 2, "linker": "mul", "spare": "drop", "repair": "pad", "extra": 3}
    vectors, format_ = (
        np.random.default_rng(0).integers(2, size=(40, 51)),
        gx.BitFormat(PSET, **options),
    )
    chromosomes = [gx.BinaryChromosome.from_bits(each, PSET, **options) for each in vectors]
    evaluator = pickle.loads(pickle.dumps(gx.Evaluator(ROWS.T, ROWS[0], pset=format_)))
    assert evaluator.batch(vectors.tolist()).tolist() == evaluator.batch(chromosomes).tolist()
    assert str(gx.compile(vectors[0].tolist(), format_)) == str(chromosomes[0])


def lacking():
    pset = gp.PrimitiveSetTyped("T", [float], float)
    pset.addPrimitive(lambda c, x: x, [bool, float], float, "gate")
    return pset


def with_two_ephemerals():
    pset = typed_set()
    pset.addEphemeralConstant("coin", functools.partial(random.randint, 0, 1), bool)
    return pset


def with_whole_constants():
    pset = gp.PrimitiveSetTyped("T", [float], float)
    pset.addPrimitive(operator.pow, [float, int], float)
    pset.addEphemeralConstant("power", functools.partial(random.randint, 2, 5), int)
    return gx.PrefixChromosome.random(pset, 5)


def test_a_place_that_takes_only_constants_gets_one_in_range():
    for individual in varied(with_whole_constants):
        assert set(individual.parameters.tolist()) <= {2, 3, 4, 5}


Prefix = gx.PrefixChromosome


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Prefix.random(PSET, [3, 4], genes=3), "length=.* each of the 3 genes"),
        (lambda: Prefix.random(PSET, 3, inputs=["a", "b"]), "a list of names for each gene"),
        (lambda: Prefix.random(PSET, 3, inputs=[["z"]]), "'z'"),
        (lambda: Prefix.random(gx.PrimitiveSet(1, ["neg"]), 3, inputs=[[]]), "gene 1 cannot end"),
        (lambda: Prefix.random(PSET, 3, cell_length=3), "needs cells="),
        (lambda: Prefix.random(PSET, 3, size=(5, 2)), "size="),
        (lambda: Prefix.random(PSET, 3, size=(5, 9)), "room for 3"),
        (lambda: Prefix.random(lacking(), 5), "of the type bool"),
        (lambda: Prefix.random(with_two_ephemerals(), 5), "of one type"),
        (lambda: Prefix.random(typed_set(), 5, genes=2), "type bool need linker=None"),
        (lambda: Prefix.from_symbols("not_ ARG0", typed_set()), "symbol 2 of gene 1.*a bool"),
        (lambda: Prefix.from_symbols("add a b", PSET, inputs=[["a"]]), "'b' cannot be symbol 3"),
        (lambda: Prefix.from_expression("a", PSET, cells=1), "from_symbols"),
        (lambda: gx.KarvaChromosome.random(typed_set(), 5), "typed"),
        (lambda: gx.RegisterMachine.random(typed_set()), "typed"),
        (lambda: gx.mutGeneTranspose(Prefix.random(PSET, [3, 4])), "one length"),
        (lambda: gx.mutConstants(with_whole_constants()), "'power' is of the type int"),
        (lambda: gx.mutTune(with_whole_constants(), objective=len), "of the type int"),
        (lambda: gx.BitFormat(PSET, linker="linear"), "nowhere to keep"),
    ],
)
def test_what_cannot_work_is_refused_by_name(call, message):
    with pytest.raises(ValueError, match=message):
        call()
