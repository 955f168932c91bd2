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
