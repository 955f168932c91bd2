import array
import collections
import copy
import functools
import random

import numpy as np
import pytest
from deap import base, gp, tools
from support import ARITHMETIC, KINDS, PAPER, random_trees, rich_set, sample, table

import deap_gepx as gx

partial = functools.partial
FOR_ALL = [partial(gx.mutPoint, indpb=0.2), gx.mutRotate, partial(gx.mutConstants, indpb=1)]
FERREIRA = [gx.mutIS, gx.mutRIS, gx.mutInvert, gx.mutGeneTranspose]


def operators_for(kind):
    mutations, crossovers = list(FOR_ALL), [gx.cxNPoint, partial(gx.cxNPoint, n=3)]
    if kind == "machine":
        return [*mutations, gx.mutEffective], crossovers
    if kind.startswith("prefix"):
        mutations, crossovers = [*mutations, gx.mutSubtree], [*crossovers, gx.cxSubtree]
    return mutations + FERREIRA, [*crossovers, gx.cxGene]


@pytest.mark.parametrize("kind", KINDS)
def test_operators_work_in_place_keep_the_length_and_follow_the_seed(kind):
    evaluate = gx.Evaluator(*table())
    for n_parents, operators in enumerate(operators_for(kind), 1):
        for operator in operators:
            changes = 0
            for seed in range(25):
                parents = sample(kind, n_parents, **({} if kind == "machine" else {"genes": 2}))
                first, second = copy.deepcopy(parents), copy.deepcopy(parents)
                children = operator(*first, rng=seed)
                assert isinstance(children, tuple)
                assert all(child is given for child, given in zip(children, first))
                assert children == operator(*second, rng=random.Random(seed))
                assert [len(child) for child in children] == [len(parent) for parent in parents]
                assert np.all(evaluate.batch(children) <= gx.WORST)
                changes += first != parents
                if kind == "karva" and operator is not gx.mutRotate:
                    tails = [gene[4:] for child in children for gene in child.genes]
                    assert not any(symbol.arity for tail in tails for symbol in tail)
            assert changes > 8, operator


@pytest.mark.parametrize("make", [list, np.array, partial(array.array, "b"), bytearray])
def test_plain_sequences(make):
    a, b = gx.cxNPoint(make([1] * 8), make([0] * 8), cuts=(2, 5, 6))
    assert (list(a), list(b)) == ([1, 1, 0, 0, 0, 1, 0, 0], [0, 0, 1, 1, 1, 0, 1, 1])
    assert list(gx.mutRotate(a, k=3)[0]) == [0, 0, 1, 0, 0, 1, 1, 0]
    assert list(gx.mutPoint(b, indpb=1)[0]) == [1, 1, 0, 0, 0, 1, 0, 0]


def test_cuts_are_distinct_uniform_and_the_same_for_lists_and_genomes():
    pset, seen = gx.PrimitiveSet(["a", "b"], ["add"]), collections.Counter()
    for seed in range(1200):
        a, b = gx.cxNPoint(["a"] * 6, ["b"] * 6, n=3, rng=seed)
        parents = [gx.PrefixChromosome([symbol] * 6, pset) for symbol in "ab"]
        assert [list(child) for child in gx.cxNPoint(*parents, n=3, rng=seed)] == [a, b]
        seen["".join(a)] += 1
    assert len(seen) == 10
    assert min(seen.values()) > 80
    assert gx.cxNPoint([1], [2], n=2) == ([1], [2])


@pytest.mark.parametrize("kind", [gx.PrefixChromosome, gx.BinaryChromosome])
def test_constants_travel_with_their_positions(kind):
    pset = rich_set()
    a, b = kind.from_symbols("0.1 0.2 0.3 0.4", pset), kind.from_symbols("0.5 0.6 0.7 0.8", pset)
    gx.cxNPoint(a, b, cuts=[len(a) // 2])
    assert a.symbols == [0.1, 0.2, 0.7, 0.8]
    assert gx.mutRotate(b, k=1)[0].symbols == [0.6, 0.3, 0.4, 0.5]


def test_point_mutation_hits_each_position_at_its_rate():
    chromosome = gx.BinaryChromosome.from_bits([0] * 50, rich_set())
    flipped = np.array(
        [list(gx.mutPoint(copy.copy(chromosome), indpb=0.1)[0]) for _ in range(3000)]
    )
    assert np.abs(flipped.mean(axis=0) - 0.1).max() < 0.025
    assert gx.mutPoint(copy.copy(chromosome), indpb=0)[0] == chromosome


def test_keep_valid_undoes_only_what_is_incomplete():
    toolbox = base.Toolbox()
    toolbox.register("mate", gx.cxNPoint)
    toolbox.register("mutate", gx.mutPoint, indpb=0.2)
    toolbox.decorate("mate", gx.keepValid)
    toolbox.decorate("mutate", gx.keepValid)
    parents = [gx.PrefixChromosome.random(rich_set(), 15) for _ in range(200)]
    children = [toolbox.mutate(copy.copy(parent))[0] for parent in parents]
    assert 50 < sum(child != parent for child, parent in zip(children, parents)) < 170
    for a, b in zip(children[::2], children[1::2]):
        toolbox.mate(a, b)
    assert all(child.is_complete for child in children)


def test_subtree_operators_exchange_subtrees_and_keep_genes_complete():
    pset = gx.PrimitiveSet(["a", "b"], [*ARITHMETIC, "sin"])
    for _ in range(200):
        a, b = (gx.PrefixChromosome.random(pset, 15) for _ in range(2))
        before = sorted([*a[: a.size], *b[: b.size]])
        gx.cxSubtree(a, b)
        assert sorted([*a[: a.size], *b[: b.size]]) == before
        assert gx.mutSubtree(a)[0].is_complete
        assert b.is_complete


def karva(text, **options):
    names = {"+": "add", "-": "sub", "*": "mul", "/": "div", "Q": "sqrt"}
    pset = gx.PrimitiveSet(["a", "b"], names.values())
    return gx.KarvaChromosome.from_symbols([names.get(c, c) for c in text], pset, **options)


@pytest.mark.parametrize(
    ("operator", "before", "after"),
    [
        (
            partial(gx.mutIS, source=12, size=3, target=6),
            "*-+*a-+a*bbabbaababab",
            "*-+*a-bba+babbaababab",
        ),
        (partial(gx.mutRIS, source=4, size=3), "Q*b/+bbabbaaaaaaaabbb", "+bbQ*b/+bbaaaaaaaabbb"),
        (partial(gx.mutRIS, source=5), "Q*b/+bbabbaaaaaaaabbb", "Q*b/+bbabbaaaaaaaabbb"),
        (partial(gx.mutInvert, span=(2, 5)), "/+aQ*aaabaaab", "/+*Qaaaabaaab"),
        (partial(gx.mutGeneTranspose, gene=2), "+aa|-bb|*ab", "*ab|+aa|-bb"),
    ],
)
def test_ferreiras_vectors(operator, before, after):
    head = len(before.split("|")[0]) // 2
    assert operator(karva(before, head=head)) == (karva(after, head=head),)


def test_gene_recombination():
    assert gx.cxGene(karva("+aa|-aa"), karva("*bb|/bb"), gene=1) == (
        karva("+aa|/bb"),
        karva("*bb|-aa"),
    )


def machines(*lengths):
    return [gx.RegisterMachine.random(gx.PrimitiveSet(1, PAPER), length) for length in lengths]


def test_multiset_crossover():
    lengths = set()
    for _ in range(200):
        a, b = machines(9, 20)
        pool, constants = collections.Counter([*a, *b]), np.sort([a.constants, b.constants], axis=0)
        for child in gx.cxMultiset(a, b, min_length=8, max_length=22):
            assert collections.Counter(child) <= pool
            lengths.add(len(child))
        assert np.array_equal(np.sort([a.constants, b.constants], axis=0), constants)
    assert lengths == set(range(8, 23))


def test_cuts_on_programs_of_unequal_length():
    a, b = machines(3, 6)
    first, second = list(a), list(b)
    gx.cxNPoint(a, b, cuts=[2])
    assert (list(a), list(b)) == (first[:2] + second[2:], second[:2] + first[2:])


def test_insertion_and_deletion_respect_the_limits():
    (machine,), lengths = machines(5), set()
    for _ in range(200):
        before = list(machine)
        after = list(gx.mutInsertDelete(machine, min_length=3, max_length=7)[0])
        short, long = sorted([before, after], key=len)
        assert short == long or any(long[:i] + long[i + 1 :] == short for i in range(len(long)))
        lengths.add(len(machine))
    assert lengths == {3, 4, 5, 6, 7}


def test_effective_mutation_changes_one_live_step():
    for machine in sample("machine", 100):
        before, effective = list(machine), machine.effective
        changed = [i for i, step in enumerate(gx.mutEffective(machine)[0]) if step != before[i]]
        assert len(changed) <= 1
        assert all(effective[i] or not any(effective) for i in changed)


def test_static_limit_and_history():
    toolbox, history = base.Toolbox(), tools.History()
    toolbox.register("mutate", gx.mutSubtree)
    toolbox.decorate("mutate", gp.staticLimit(lambda each: each.height, 2), history.decorator)
    individual = gx.PrefixChromosome.from_symbols("add a b", rich_set(), length=30)
    for _ in range(30):
        (individual,) = toolbox.mutate(individual)
        assert individual.height <= 2
    assert copy.deepcopy(individual).history_index == 30


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gx.mutPoint([0, 1], indpb=2), "indpb=2"),
        (lambda: gx.mutPoint([5, 5], indpb=1), "5 is not one"),
        (lambda: gx.cxNPoint([0, 1], [0, 1], cuts=[5]), "a cut=5"),
        (lambda: gx.cxNPoint(*sample("prefix", 1), *sample("karva", 1)), "different kinds"),
        (lambda: gx.cxNPoint(*random_trees(rich_set(), 2)), "not a PrimitiveTree"),
        (lambda: gx.mutSubtree(*sample("machine", 1)), "not a RegisterMachine"),
        (lambda: gx.cxMultiset(*machines(3, 3), min_length=9, max_length=2), "max_length=2"),
        (lambda: gx.mutIS(karva("+aa"), target=0), "target=0 must be in a head"),
    ],
)
def test_misuse_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
