"""One operator out of several."""

import bisect
import itertools
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from deap_gepx._jit.randomness import seed_from
from deap_gepx.genomes.genome import Individual
from deap_gepx.genomes.population import Subpopulation
from deap_gepx.operators.dispatch import Composite, Operator, takes_arrays


class Mixture(Composite):
    """Gives each individual one of several mutations, with chances that follow their weights."""

    def __init__(self, choices: Sequence[tuple[float, Operator]]) -> None:
        self._choices, self._operators = choices, [operator for _, operator in choices]
        total = sum(weight for weight, _ in choices)
        self._borders = [*itertools.accumulate(weight / total for weight, _ in choices)][:-1]
        self.takes_arrays = all(map(takes_arrays, self._operators))

    def parts(self) -> list[Any]:
        return [part for choice in self._choices for part in choice]

    def __repr__(self) -> str:
        return f"Mixture({self._choices})"

    def __call__(self, individual: Individual) -> tuple[Individual]:
        if type(individual) is not Subpopulation:
            return self._operators[bisect.bisect(self._borders, random.random())](individual)
        draws = np.random.default_rng(seed_from(None)).random(len(individual.chosen))
        picks = np.searchsorted(self._borders, draws)
        for number, operator in enumerate(self._operators):
            operator(Subpopulation(individual.population, individual.chosen[picks == number]))
        return (individual,)
