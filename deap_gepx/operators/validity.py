"""The original prefix GEP's way with incomplete genes: undo what made them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from deap_gepx.genomes.chromosome import Chromosome
from deap_gepx.genomes.chromosome_layout import ChromosomeLayout
from deap_gepx.genomes.population import Rows
from deap_gepx.operators.variation import Wrapper


def _undo_incomplete(operator: Callable[..., Any], *individuals: Any, **options: Any) -> Any:
    first = individuals[0]
    if not isinstance(getattr(first, "_layout", None), ChromosomeLayout):
        raise TypeError(f"keepValid is for chromosomes, not for a {type(first).__name__}")
    if isinstance(first, Rows):
        sites, layout = first.population.sites, first._layout
        chosen = np.concatenate([rows.chosen for rows in individuals])
        before = sites[chosen]
        result = operator(*individuals, **options)
        broken = ~layout.reader.complete(sites, chosen, layout.packed)
        sites[chosen[broken]] = before[broken]
        return result
    contents = [parent._data for parent in individuals if isinstance(parent, Chromosome)]
    children = operator(*individuals, **options)
    for child, content in zip(children, contents):
        if child._data is not content and not child.is_complete:
            child._data = content
    return children


def keepValid(operator: Callable[..., Any]) -> Callable[..., Any]:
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
