import itertools

import numpy as np
from support import sample, table, well_conditioned

import deap_gepx as gx
from deap_gepx.estimators.base import FUNCTIONS
from deap_gepx.ir.algebra import Algebra
from deap_gepx.ir.expression import from_batch, to_batch


def test_simplifying_keeps_every_finite_value():
    pset, X = gx.PrimitiveSet(2, FUNCTIONS, ephemeral=(-2, 2)), table(12)[0] - 1
    shorter = 0
    for chromosome in sample("prefix", 1500, pset):
        program = chromosome.express()
        algebra = Algebra(program.table)
        expected, stable = well_conditioned(program, X)
        if stable.all():
            expression = algebra.spelled(algebra.simplified(*from_batch(program.batch)))
            outputs = gx.Program(to_batch(expression, program.table))(*X.T)
            np.testing.assert_allclose(outputs, expected, 1e-6, 1e-9)
            shorter += expression.size < chromosome.size
    assert shorter > 100


def test_other_ways_to_write_a_formula_agree_where_all_is_positive():
    functions = ["add", "sub", "mul", "div", "square", "sqrt", "pow", "exp"]
    pset, X = gx.PrimitiveSet(2, functions, ephemeral=(0.5, 2)), table(12)[0] + 1
    changed = 0
    for chromosome in sample("prefix", 1500, pset):
        program = chromosome.express()
        algebra, (expression,) = Algebra(program.table), from_batch(program.batch)
        expected, stable = well_conditioned(program, X)
        for other in itertools.islice(algebra.rewritings(expression), 3):
            if stable.all() and " - " not in str(program):
                outputs = gx.Program(to_batch(algebra.spelled(other), program.table))(*X.T)
                np.testing.assert_allclose(outputs, expected, 1e-6, 1e-9)
                changed += other != algebra.simplified(expression)
    assert changed > 30


def test_a_number_is_not_taken_for_the_input_of_that_index():
    pset = gx.PrimitiveSet(5, ["add", "mul", "max"])
    program = gx.Program.from_prefix("add max x4 3.0 max x4 x3", pset)
    algebra = Algebra(program.table)
    simplified = algebra.spelled(algebra.simplified(*from_batch(program.batch)))
    assert gx.Program(to_batch(simplified, program.table))(0, 0, 0, 10, 1) == 13
