"""How a loop gets its scores from a toolbox."""

import builtins
import copy
import functools
import pickle
from collections.abc import Callable
from typing import Any

from deap import base

from deap_gepx._jit.randomness import undisturbed
from deap_gepx.evaluation import evaluator as evaluation
from deap_gepx.evaluation.evaluator import Evaluator, bare, evaluator_in, evaluators_in
from deap_gepx.genomes import genome
from deap_gepx.genomes.genome import Individual
from deap_gepx.operators.order import has_own_comparison, has_own_dominance, is_infeasible
from deap_gepx.primitives.pset import table_of
from deap_gepx.primitives.table import SymbolTable


class _Report(tuple[Any, ...]):
    """Scores, with what evaluating left on the individual, which may be a worker's copy."""

    content: bytes | None
    fitness: dict[str, Any]


def _reporting(evaluate: Callable[[Individual], Any], individual: Individual) -> Any:
    was_stale, scores = genome.has_stale_weights(individual), evaluate(individual)
    if scores is not None and not hasattr(scores, "__iter__"):
        return scores
    report = _Report(() if scores is None else scores)
    report.content = genome.bytes_of(individual) if was_stale else None
    report.fitness = vars(individual.fitness)
    return report


def _seeded(evaluate: Callable[[Individual], Any], seed: int, individual: Individual) -> Any:
    with undisturbed(seed):
        return evaluate(individual)


def assign(fitness: base.Fitness, scores: Any, source: str = "toolbox.evaluate returned") -> None:
    needed = len(fitness.weights)
    try:
        count = 0 if scores is None else len(scores)
        if count == needed:
            fitness.values = scores
            return
    except TypeError:
        count = 0
    if count == 0 and is_infeasible(fitness):
        fitness.wvalues = ()
        return
    raise (ValueError if count else TypeError)(
        f"{source} {scores!r:.80}, but a fitness must be a tuple with one number "
        f"for each of its {needed} weights" + ", as in `return (error,)`" * (needed == 1)
    )


class ToolboxScorer:
    """A toolbox's way of scoring, for as long as the problem stays the same."""

    def __init__(self, toolbox: base.Toolbox, rescores: bool = False) -> None:
        """With `rescores`, no score is expected to repeat."""
        self.rescores, self._tables = rescores, dict[type, SymbolTable]()
        self.toolbox, self.evaluate = toolbox, toolbox.evaluate
        self.clone = getattr(toolbox, "clone", copy.deepcopy)
        self.evaluator: Evaluator | None = evaluator_in(self.evaluate)
        self.is_local = bare(toolbox.map) in (builtins.map, evaluation.map)
        # The Evaluator, unless the user wants a map or a subclass of their own to call it.
        is_plain = self.is_local and type(self.evaluator) is Evaluator
        self.batch = self.evaluator.for_one_run() if self.evaluator and is_plain else None
        self.evaluators = evaluators_in(self.evaluate)
        sets = [each.pset for each in self.evaluators if each.pset is not None]
        self.pset = sets[0] if sets else None
        self.has_stochastic_set = any(table_of(pset).is_stochastic for pset in sets)
        self._seed: int | None = None

    def afresh(self, seed: int | None = None) -> "ToolboxScorer":
        """Return a scorer that remembers no scores. With a seed, every call draws the same."""
        other = copy.copy(self)
        other.batch = self.evaluator if self.batch and seed is None else None
        other._seed = seed
        return other

    def _table_of(self, individual: Individual) -> SymbolTable | None:
        if layout := genome.layout_of(individual):
            return layout.table
        if not hasattr(individual, "express"):
            return self.pset and table_of(self.pset)
        if type(individual) not in self._tables:  # expressing can be dear, so one speaks for all
            self._tables[type(individual)] = individual.express().table
        return self._tables[type(individual)]

    def is_stochastic(self, individual: Individual) -> bool:
        if self.rescores:
            return True
        if layout := genome.layout_of(individual):
            return layout.is_stochastic
        table = self._table_of(individual) if hasattr(individual, "express") else None
        return table.is_stochastic if table else self.has_stochastic_set

    def runs_users_code(self, individual: Individual) -> bool:
        """Tell whether an Evaluator runs a user's primitives or rubrics to score `individual`."""
        table = self._table_of(individual) if self.evaluators else None
        has_own_rubric = any(each.has_own_rubric for each in self.evaluators)
        return has_own_rubric or bool(table and table.user_functions)

    def compiled_code(self, individual: Individual) -> Any:
        """Return the kernels that decide every score, or None if something in Python has a say."""
        table = self._table_of(individual)
        if self.batch is None or self.batch.has_own_rubric or table is None:
            return None
        kernels = table.kernels(self.batch.first_scorer().runner.dtype)
        return kernels if kernels and not kernels.in_python else None

    def score(self, individuals: list[Individual]) -> None:
        if not individuals:
            return
        unfitted = list(filter(genome.has_stale_weights, individuals))
        for individual in unfitted:
            genome.drop_fitness(individual)
        if self.batch:
            for individual, scores in zip(individuals, evaluation.map(self.batch, individuals)):
                individual.fitness.values = scores
            return
        results = self._mapped(individuals, bool(unfitted))
        for individual, scores in zip(individuals, results, strict=True):
            if type(scores) is _Report:
                vars(individual.fitness).update(scores.fitness)
                if scores.content is not None:
                    genome.set_bytes(individual, scores.content)
            assign(individual.fitness, scores)
        if self.evaluator is None:
            evaluation.check_wrapper(self.evaluate, individuals, results)
            return
        # A bare Evaluator goes to the map as it is, so that the map can batch it.
        for individual in filter(genome.has_stale_weights, unfitted):
            self.evaluator.fit(individual)

    def _mapped(self, individuals: list[Individual], fits_weights: bool) -> list[Any]:
        evaluate, fitness = self.evaluate, individuals[0].fitness
        leaves_traces = fits_weights or has_own_comparison(fitness) or has_own_dominance(fitness)
        if leaves_traces and not self.is_local and self.evaluator is None:
            evaluate = functools.partial(_reporting, evaluate)
        if self._seed is not None:
            evaluate = functools.partial(_seeded, evaluate, self._seed)
        try:
            return list(self.toolbox.map(evaluate, individuals))
        except Exception as error:
            # A map says no more than pickle does, and may not have needed pickle at all.
            if not self.is_local and _is_failure_to_pickle(self.evaluate, error):
                raise TypeError(
                    f"toolbox.map cannot send toolbox.evaluate to its workers ({error}): define "
                    "it with `def` at the top level of a module, and not as a lambda, a local "
                    "function or through toolbox.decorate"
                ) from error
            raise


def _is_failure_to_pickle(value: object, error: Exception) -> bool:
    try:
        pickle.dumps(value)
    except Exception as own:
        return type(own) is type(error) and own.args == error.args
    return False
