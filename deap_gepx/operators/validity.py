"""The original prefix GEP's way with incomplete genes: undo what made them."""

from typing import Any

import numpy as np

from deap_gepx.genomes.chromosome import Chromosome
from deap_gepx.genomes.genome import Individual, bytes_of, layout_of, set_bytes
from deap_gepx.genomes.population import Subpopulation
from deap_gepx.operators.dispatch import Operator, Wrapper


def _undo_incomplete(operator: Operator, *individuals: Individual, **options: Any) -> Any:
    first, layout = individuals[0], layout_of(individuals[0])
    if layout is None or not layout.has_genes:
        raise TypeError(f"keepValid is for chromosomes, not for a {type(first).__name__}")
    if isinstance(first, Subpopulation):
        sites = first.population.sites
        chosen = np.concatenate([group.chosen for group in individuals])
        before = sites[chosen]
        result = operator(*individuals, **options)
        broken = ~layout.are_complete(sites, chosen)
        sites[chosen[broken]] = before[broken]
        return result
    contents = [bytes_of(parent) for parent in individuals if isinstance(parent, Chromosome)]
    children = operator(*individuals, **options)
    for child, content in zip(children, contents):
        if bytes_of(child) is not content and not child.is_complete:
            set_bytes(child, content)
    return children


def keepValid(operator: Operator) -> Operator:
    """Decorate an operator so that a child left with an incomplete gene reverts to its parent.

    Examples
    --------
    >>> from deap import base
    >>> toolbox = base.Toolbox()
    >>> toolbox.register("mutate", gx.mutRotate, k=2)
    >>> toolbox.decorate("mutate", gx.keepValid)
    >>> pset = gx.PrimitiveSet(["x"], ["add"])
    >>> toolbox.mutate(gx.PrefixChromosome.from_symbols("x x add", pset))
    (<PrefixChromosome add x x>,)
    >>> toolbox.mutate(gx.PrefixChromosome.from_symbols("add x add x x", pset))
    (<PrefixChromosome add x x add x>,)
    """
    return Wrapper(_undo_incomplete, operator)
