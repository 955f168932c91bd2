import numpy as np
from support import sample, table, well_conditioned

import deap_gepx as gx
from deap_gepx.estimators.base import FUNCTIONS
from deap_gepx.ir.algebra import from_prefix, simplified, spelled
from deap_gepx.ir.parser import Builder, in_order
from deap_gepx.operators.substructures import gene_terms, template_of


def test_simplifying_keeps_every_finite_value():
    pset, X = gx.PrimitiveSet(2, FUNCTIONS, ephemeral=(-2, 2)), table(12)[0] - 1
    shorter = 0
    for chromosome in sample("prefix", 1500, pset):
        symbols = chromosome._layout.table
        expected, stable = well_conditioned(chromosome.express(), X)
        if stable.all():
            expression = simplified(from_prefix(template_of(*gene_terms(chromosome)), symbols))
            parts = in_order(spelled(expression, Builder(symbols)))
            names = [symbols.entries[p.code].name if p.value is None else p.value for p in parts]
            np.testing.assert_allclose(
                gx.Program.from_prefix(names, pset)(*X.T), expected, 1e-6, 1e-9
            )
            shorter += len(parts) < chromosome.size
    assert shorter > 100
