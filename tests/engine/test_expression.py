"""An expression is the same after a trip through prefix order or a batch."""

import random

import pytest
from support import ARITHMETIC, sample

import deap_gepx as gx
from deap_gepx.ir.expression import from_batch, from_prefix, to_batch, to_prefix

PSET = gx.PrimitiveSet(2, [*ARITHMETIC, "sin", "if_"], constants=[2], ephemeral=(-1, 1))


@pytest.mark.parametrize("kind", ["prefix", "karva"])
def test_round_trips(kind):
    random.seed(0)
    for individual in sample(kind, 100, PSET, (-1.0,)):
        program = individual.express()
        (expression,) = from_batch(program.batch)
        assert expression.size == program.size
        assert from_prefix(to_prefix(expression), program.table) == expression
        batch = to_batch(expression, program.table)
        assert from_batch(batch) == [expression]
        assert str(gx.Program(batch)) == str(program)
