"""How a loop gets its scores from a toolbox."""

import builtins
from typing import Any

from deap_gepx.evaluation.evaluator import Evaluator, bare, evaluator_in
from deap_gepx.evaluation.evaluator import map as batch_map
from deap_gepx.genomes.genome import Genome


class Judge:
    """A toolbox's way of scoring, for the length of one run."""

    def __init__(self, toolbox: Any) -> None:
        self.toolbox = toolbox
        self.evaluator: Evaluator | None = evaluator_in(toolbox.evaluate)
        # The Evaluator, unless the user wants a map or a subclass of their own to call it.
        is_plain = (
            bare(toolbox.map) in (builtins.map, batch_map) and type(self.evaluator) is Evaluator
        )
        self.batch = self.evaluator.for_one_run() if self.evaluator and is_plain else None

    def score(self, individuals: list[Any]) -> None:
        toolbox = self.toolbox
        scores = (
            batch_map(self.batch, individuals)
            if self.batch
            else toolbox.map(toolbox.evaluate, individuals)
        )
        for individual, values in zip(individuals, scores, strict=True):
            individual.fitness.values = values
            # Weights that were fitted in another process have not come back.
            if (
                self.evaluator
                and isinstance(individual, Genome)
                and individual._layout.n_weights
                and individual.weights is None
            ):
                self.evaluator.fit(individual)
