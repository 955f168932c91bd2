import copy
import itertools
import pickle
import random

import numpy as np
import pytest
from deap import gp, tools
from support import ARITHMETIC, KINDS, individual_class, rich_set, sample, table

import deap_gepx as gx
from deap_gepx.genomes.genome import layout_of

AB = gx.PrimitiveSet(["a", "b"], ["add", "sub", "mul", "sin"], ephemeral=(0, 1))
CHROMOSOMES = [kind for kind in KINDS if kind != "machine"]


@pytest.mark.parametrize("kind", [gx.PrefixChromosome, gx.BinaryChromosome])
@pytest.mark.parametrize(
    ("symbols", "passed", "padded"),
    [
        ("add a mul b", "a + b", "a + b*1"),
        ("sub mul a b", "a*b", "a*b - 0"),
        ("mul b add", "b", "b*(0 + 0)"),
        ("add b sin", "b", "b + sin(a)"),
        ("add mul", "a", "1*1 + 0"),
        ("mul add a b a b b", "(a + b)*a", "(a + b)*a"),
    ],
)
def test_repairs(kind, symbols, passed, padded):
    assert str(kind.from_symbols(symbols, AB)) == passed
    assert str(kind.from_symbols(symbols, AB, repair="pad")) == padded


def read_recursively(symbols, repair):
    """The obvious decoder. It consumes `symbols`, and returns the repaired prefix string."""
    if not symbols:
        return []
    symbol = symbols.pop(0)
    operands = [read_recursively(symbols, repair) for _ in range(symbol.arity)]
    if repair == "pad":
        neutral = {"add": 0, "sub": 0, "mul": 1, "div": 1, "pdiv": 1}.get(symbol, "a")
        operands = [operand or [neutral] for operand in operands]
    return [symbol, *itertools.chain(*operands)] if all(operands) else operands[0]


@pytest.mark.parametrize("repair", ["pass", "pad"])
@pytest.mark.parametrize("spare", ["wrap", "drop"])
def test_every_bit_vector_expresses_what_the_obvious_decoder_reads(repair, spare):
    pset = rich_set()
    for _ in range(300):
        bits = random.choices([0, 1], [0.6, 0.4], k=5 * random.randint(1, 9))
        chromosome = gx.BinaryChromosome.from_bits(bits, pset, repair=repair, spare=spare)
        symbols = [symbol for symbol in chromosome.symbols if symbol is not None]
        expected = gx.Program.from_prefix(read_recursively(symbols, repair) or ["a"], pset)
        assert (str(chromosome), chromosome.size) == (str(expected), expected.size)


def test_codons():
    pset = gx.PrimitiveSet(["a", "b"], ["add", "sub", "mul"])
    assert str(gx.BinaryChromosome.from_bits("010 100 101", pset)) == "a*b"
    assert str(gx.BinaryChromosome.from_bits("011 100 101", pset)) == "a + b"
    assert str(gx.BinaryChromosome.from_bits("011 100 101", pset, spare="drop")) == "a"
    assert list(gx.BinaryChromosome.from_symbols("mul a b", pset)) == [0, 1, 0, 1, 0, 0, 1, 0, 1]
    for bits in ([0, 1, 0, 1, 0, 0, 1, 0, 1, 1], np.array([0, 1, 0, 1, 0, 0, 1, 0, 1], bool)):
        assert gx.compile(bits, pset)(2, 3) == 6
        assert gx.Evaluator([[2, 3]], [7], pset=pset)(bits) == (1,)
    with pytest.raises(ValueError, match="0 or 1, not 2"):
        gx.compile([0, 1, 2], pset)
    with pytest.raises(ValueError, match=r"no codon spells 1\.5"):
        gx.BinaryChromosome.from_symbols("mul a 1.5", pset)


def test_the_extra_region_varies_and_is_silent():
    chromosome = gx.BinaryChromosome.random(AB, length=5, extra=4)
    formula, extra = str(chromosome), chromosome.extra
    chromosome[-4:] = [1 - bit for bit in extra]
    assert (len(chromosome), str(chromosome)) == (19, formula)
    gx.mutPoint(chromosome, indpb=1)
    assert chromosome.extra == extra


def karva(text, **options):
    names = {"+": "add", "-": "sub", "*": "mul", "/": "div", "Q": "sqrt"}
    pset = gx.PrimitiveSet(list("abcd"), names.values())
    return gx.KarvaChromosome.from_symbols([names.get(c, c) for c in text], pset, **options)


def test_karva_is_read_breadth_first():
    assert str(karva("Q*+-abcd")) == "sqrt((a + b)*(c - d))"
    chromosome = karva("+Q-/b*aaQbaabaabbaaab", head=10)
    assert str(chromosome) == "sqrt(a/a) + (b - sqrt(a)*b)"
    assert (chromosome.size, len(chromosome), sorted(chromosome.coding_region())) == (
        11,
        21,
        [*range(11)],
    )


def test_karva_against_the_obvious_decoder():
    pset = rich_set()
    for chromosome in sample("karva", 200, pset, genes=1):
        nodes, taken = [[symbol] for symbol in chromosome], 1
        for node in nodes:
            node += nodes[taken : taken + node[0].arity]
            taken += node[0].arity

        def flatten(node):
            return [node[0], *itertools.chain(*map(flatten, node[1:]))]

        assert str(chromosome) == str(gx.Program.from_prefix(flatten(nodes[0]), pset))


def test_a_linker_is_no_part_of_a_karva_gene():
    chromosome = gx.KarvaChromosome.random(gx.PrimitiveSet(1, ["neg", "sin"]), head=3, genes=2)
    assert (chromosome.head, len(chromosome)) == (3, 8)
    with pytest.raises(ValueError, match="'add' is not a symbol"):
        chromosome[0] = "add"


def test_linkers():
    assert str(gx.PrefixChromosome.from_symbols("a | b | sin a", AB)) == "a + b + sin(a)"
    assert str(gx.PrefixChromosome.from_symbols("a b", AB, genes=2, linker="max")) == "max(a, b)"
    assert gx.compile(gx.PrefixChromosome.from_symbols("a | b", AB, linker=None))(1, 2) == (1, 2)
    branch = gx.PrefixChromosome.from_symbols("a | b | 3", AB, linker="if_")
    assert gx.compile(branch)(0, 2) == 3
    assert len(gx.KarvaChromosome.random(AB, head=1, genes=3)) == 9


@pytest.mark.parametrize("kind", [gx.PrefixChromosome, gx.BinaryChromosome])
@pytest.mark.parametrize("n_inputs", [1, 40])
def test_random_coding_regions_have_every_length(kind, n_inputs):
    pset = gx.PrimitiveSet(n_inputs, ARITHMETIC, ephemeral=(-1, 1))
    chromosomes = [kind.random(pset, length=31) for _ in range(800)]
    counts = np.bincount([chromosome.size for chromosome in chromosomes])
    assert counts[1::2].min() > 10
    assert counts.max() < 90
    assert all(chromosome.is_complete for chromosome in chromosomes)
    leaves = [symbol for each in chromosomes for symbol in each.symbols if symbol.arity == 0]
    assert np.mean([isinstance(leaf, float) for leaf in leaves]) == pytest.approx(0.25, abs=0.02)


@pytest.mark.parametrize("kind", KINDS)
def test_copies_have_their_own_fitness_and_are_equal(kind):
    (original,) = sample(kind, 1, weights=(-1.0,))
    assert not original.fitness.valid
    original.fitness.values = (3.0,)
    copies = [copy.deepcopy(original) for _ in range(2)]
    original.history = [1]
    copies += [copy.deepcopy(original), pickle.loads(pickle.dumps(original))]
    for other in copies:
        assert other == original
        assert layout_of(other) is layout_of(original)
        assert other.fitness is not original.fitness
        assert other.fitness.values == (3,)
    assert copies[2].history == [1]
    assert copies[2].history is not original.history
    gx.cxNPoint(copies[3], copies[0])
    gx.mutPoint(copies[1], indpb=1)
    assert copies[1] != original
    assert type(original)(original) == original


def test_constants_tell_individuals_apart():
    cls = individual_class(gx.PrefixChromosome)
    worse, better = (cls.from_symbols(f"add a {constant}", AB) for constant in (1, 2))
    evaluate, best = gx.Evaluator([[0, 0]], [2]), tools.HallOfFame(1)
    for individual in (worse, better):
        individual.fitness.values = evaluate(individual)
        best.update([individual])
    assert best[0] == better != worse


def test_nothing_goes_stale_after_assignment():
    chromosome, evaluate = (
        gx.PrefixChromosome.from_symbols("add a 1", AB),
        gx.Evaluator([[3, 0]], [0]),
    )
    assert evaluate(chromosome) == (16,)
    chromosome[0] = "sub"
    assert evaluate(chromosome) == (4,)
    chromosome.constants[2] = 3
    assert evaluate(chromosome) == (0,)
    with pytest.raises(ValueError, match="'cos' is not a symbol"):
        chromosome[:2] = ["mul", "cos"]
    assert str(chromosome) == "a - 3"


@pytest.mark.parametrize("kind", KINDS)
def test_stock_operators_give_children_that_express_or_a_clear_error(kind):
    evaluate = gx.Evaluator(*table())
    operators = [
        tools.cxOnePoint,
        tools.cxTwoPoint,
        lambda a, b: tools.cxUniform(a, b, 0.5),
        lambda a, b: tools.mutShuffleIndexes(a, 0.5),
    ]
    if kind.startswith("binary"):
        operators.append(lambda a, b: tools.mutFlipBit(a, 0.3))
    for operator in operators * 10:
        a, b = sample(kind, 2)
        items = sorted(map(repr, [*a, *b]))
        for child in operator(a, b):
            assert 0 <= evaluate(child)[0] <= gx.WORST
        if operator in operators[:4]:
            assert sorted(map(repr, [*a, *b])) == items
    if kind != "machine":
        before = copy.deepcopy(a)
        with pytest.raises(ValueError, match="keeps its length"):
            a[3:], b[5:] = b[5:], a[3:]
        assert a == before


def test_later_changes_to_a_set_reach_only_new_individuals():
    pset = gx.PrimitiveSet(["x"], ["add"])
    old = gx.BinaryChromosome.from_symbols("add x x", pset)
    pset.addPrimitive(lambda a: 10 * a, 1, name="tenfold")
    pset.renameArguments(x="t")
    new = gx.BinaryChromosome.from_symbols("tenfold t t", pset)
    assert (str(old), gx.compile(old)(1)) == ("x + x", 2)
    assert (str(new), gx.compile(new)(1)) == ("tenfold(t)", 10)
    with pytest.raises(ValueError, match="symbol tables"):
        gx.cxNPoint(old, new)


def test_stock_crossover_across_tables_is_refused():
    def add(a, b):
        return a - b

    sets = [gx.PrimitiveSet(["x"], [function]) for function in ("add", add)]
    with pytest.raises(ValueError, match="another symbol table"):
        tools.cxOnePoint(*(gx.PrefixChromosome.from_symbols("add add x x x", s) for s in sets))


def test_a_callable_ephemeral_supplies_every_constant():
    pset = gx.PrimitiveSet(["x"], ["add"], ephemeral=lambda: random.choice([7, 8]))
    for kind in KINDS:
        individuals = [
            gx.mutConstants(each, indpb=0.5, sigma=None)[0] for each in sample(kind, 20, pset)
        ]
        assert {value for each in individuals for value in each.constants} - {0} == {7, 8}


def test_sets_that_chromosomes_cannot_use():
    typed, with_adf = gp.PrimitiveSetTyped("T", [float], float), gp.PrimitiveSet("M", 1)
    typed.addPrimitive(abs, [float], float)
    with_adf.addADF(gp.PrimitiveSet("ADF0", 1))
    empty = gx.PrimitiveSet(["x"], [])
    for pset, message in [(typed, "typed"), (with_adf, "ADF"), (empty, "no functions")]:
        with pytest.raises(ValueError, match=message):
            gx.KarvaChromosome.random(pset, 5)


@pytest.mark.parametrize(
    "options",
    [
        {"length": 0},
        {"length": 10**9},
        {"genes": 1.5},
        {"repair": "x"},
        {"spare": "x"},
        {"extra": -1},
    ],
)
def test_bad_options_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        gx.BinaryChromosome.random(AB, **{"length": 4, **options})


def test_a_users_own_genome():
    class Sum(list):
        def express(self):
            return gx.Program.from_prefix(["add"] * (len(self) - 1) + self, AB)

    class Negated(gx.PrefixChromosome):
        def express(self):
            return gx.Program.from_prefix(["sub", 0, *self], AB)

    mixed = [Sum(["a", "b", 2]), Negated.from_symbols("a", AB), gx.PrefixChromosome(["b"], AB)]
    assert [gx.compile(each)(1, 2) for each in mixed] == [5, -1, 2]
    assert gx.Evaluator([[1, 2]], [3]).batch(mixed).ravel().tolist() == [4, 16, 1]
    assert str(gx.to_sympy(mixed[0])) == "a + b + 2"
