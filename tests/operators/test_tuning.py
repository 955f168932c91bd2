import copy
import math

import numpy as np
import pytest
import sympy
from deap import gp
from support import ARITHMETIC, KINDS, random_trees, rich_set, sample, table

import deap_gepx as gx
from deap_gepx.primitives.builtins import BUILTINS, arity_of
from deap_gepx.primitives.tile_kernels import chain_rule_kernel
from deap_gepx.primitives.user.callbacks import call_kernel


@pytest.mark.parametrize("name", [name for name, record in BUILTINS.items() if record.sympy])
def test_derivatives_are_sympys(name):
    record = BUILTINS[name]
    symbols = sympy.symbols("a b c", real=True)[: arity_of(record)]
    points = np.random.default_rng(0).uniform(-0.9, 0.9, (len(symbols), 12))
    if name in ("sqrt", "log", "pow"):
        points[0] = np.abs(points[0])
    for k, symbol in enumerate(symbols):
        exact = record.sympy(*symbols).diff(symbol)
        expected = [2 * float(exact.subs(dict(zip(symbols, point)))) for point in points.T]
        kernel = chain_rule_kernel(record, k, np.dtype(float))
        np.testing.assert_allclose(
            call_kernel(kernel, [*points, np.full(12, 2.0)]), expected, rtol=1e-12
        )


def bump(a):
    return math.exp(-a * a)


@gx.primitive(derivative=lambda a, b: (math.cos(a) * b, math.sin(a)))
def wave(a, b):
    return math.sin(a) * b


x = np.linspace(0.1, 2, 300)
PSET = gx.PrimitiveSet(["x"], [*ARITHMETIC, "exp", "sqrt", bump, wave], [1], ephemeral=(-1, 1))


@pytest.mark.filterwarnings("error::deap_gepx.SlowPrimitiveWarning")
@pytest.mark.parametrize(
    "kind", [gx.PrefixChromosome, gx.BinaryChromosome, gx.KarvaChromosome, "tree"]
)
@pytest.mark.parametrize(
    ("guess", "y"),
    [
        ("2*exp(0.5*x) - 0.2/(x + 1)", 3 * np.exp(0.8 * x) - 2 / (x + 1)),
        ("bump(1.2*x - 0.9)", np.exp(-((1.5 * x - 1.1) ** 2))),
        ("wave(2.8*x, 1.5)", 2 * np.sin(3 * x)),
        ("sqrt(2*(x - x) + 3*x)", np.sqrt(5 * x)),
    ],
    ids=["built-in", "numerical", "declared", "idle"],
)
def test_constants_are_found_and_written_back(kind, guess, y):
    individual = (gx.PrefixChromosome if kind == "tree" else kind).from_expression(guess, PSET)
    individual = gx.to_tree(individual, PSET) if kind == "tree" else individual
    relative, evaluator = (
        copy.deepcopy(individual),
        gx.Evaluator(x, y, pset=PSET, sample_weight=x > 0.3),
    )
    assert gx.mutTune(individual, evaluator=evaluator, iterations=20) == (individual,)
    assert evaluator(individual)[0] < 1e-18
    assert evaluator(relative)[0] > 1e-3


def test_a_shared_constant_several_outputs_and_linear_weights():
    steps = [("mul", (0, 2), 1), ("add", (0, 3), 1), ("mul", (1, 3), 2)]
    options = {"read_only": [1, 1], "connectors": [0] * 3, "order": "sequential", "outputs": 2}
    machine = gx.RegisterMachine(steps, PSET, **options)
    gx.mutTune(machine, evaluator=gx.Evaluator(x, np.column_stack([3 * x + 3, 15 * x + 15])))
    assert machine.read_only == pytest.approx((3, 5))

    chromosome = gx.PrefixChromosome.from_expression(
        "exp(0.5*x) + x", PSET, genes=2, linker="linear"
    )
    gx.mutTune(chromosome, evaluator=gx.Evaluator(x, 2 * np.exp(x) - x + 4), iterations=60)
    assert chromosome.weights == pytest.approx((4, 2, -1))


@pytest.mark.parametrize("rubric", ["mse", "max_error"])
@pytest.mark.parametrize("kind", [*KINDS, "tree"])
@pytest.mark.parametrize("operator", ["tune", "creep", "random"])
def test_nobody_gets_worse(operator, kind, rubric):
    pset = gx.PrimitiveSet(2, [*ARITHMETIC, "exp", "if_"], [1, 2, 3, 5], ephemeral=(-2, 2))
    individuals = random_trees(pset, 40) if kind == "tree" else sample(kind, 40, pset)
    evaluator = gx.Evaluator(*table(), rubric, pset=pset)
    before = evaluator.batch(individuals)
    for individual in individuals:
        if operator == "tune":
            gx.mutTune(individual, evaluator=evaluator)
        else:
            gx.mutCreep(individual, evaluator=evaluator, method=operator)
    after = evaluator.batch(individuals)
    assert np.all(after <= before)
    assert np.sum(after < before) >= 2


@pytest.mark.parametrize("kind", [gx.PrefixChromosome, gx.BinaryChromosome])
def test_creep_moves_one_step_at_a_time(kind):
    pset = gx.PrimitiveSet(["x"], ["add", "mul"], constants=[7, 1, 3, 5, 2])
    chromosome, evaluator = kind.from_expression("x*1 + 7", pset), gx.Evaluator([-9, 9], [-42, 48])
    formulas = [str(*gx.mutCreep(chromosome, evaluator=evaluator)) for _ in range(4)]
    assert formulas == ["x*2 + 5", "x*3 + 3", "x*5 + 3", "x*5 + 3"]


def test_misuse_is_named():
    evaluator = gx.Evaluator(*table())
    with pytest.raises(ValueError, match="no random order"):
        gx.mutTune(*sample("machine", 1, order="random"), evaluator=evaluator)
    with pytest.raises(TypeError, match="pset="):
        gx.mutTune(gp.PrimitiveTree.from_string("a", rich_set()), evaluator=evaluator)
    with pytest.raises(ValueError, match="two or more constants"):
        gx.mutCreep(*sample("prefix", 1), evaluator=evaluator)
