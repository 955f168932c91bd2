"""A toolbox that is set to what works best. docs/benchmarks.md has the measurements."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from deap import base, creator, tools

from deap_gepx._jit.randomness import generator
from deap_gepx.evaluation import evaluator as evaluation
from deap_gepx.evaluation.evaluator import evaluator_in
from deap_gepx.genomes.genome import Genome, Individual, clone_of, kind_of, layout_of
from deap_gepx.io.saved import fitness_class
from deap_gepx.operators.dispatch import Composite, Operator
from deap_gepx.operators.lexicase import selLexicase
from deap_gepx.operators.machine import mutEffective
from deap_gepx.operators.mixture import Mixture
from deap_gepx.operators.point import mutConstants, mutPoint
from deap_gepx.operators.selection import Candidates, selTournament
from deap_gepx.operators.subgraph import cxSubgraph, mutSubgraph
from deap_gepx.operators.subtree import cxSubtree, mutSubtree
from deap_gepx.primitives.pset import table_of
from deap_gepx.primitives.table import SymbolTable, Uniform

# Room for all genes together, and the least for one: in symbols, and in those of a Karva head.
_LENGTHS = {"length": (48, 16), "head": (32, 10)}
# Small genes leave room to grow.
_SYMBOLS, _STEPS = (2, 9), (1, 4)
_MACHINE = {"input_mode": "read_only", "cycles": 20, "n_connectors": 24}
# Lexicase selection samples this many rows of a larger table in each generation.
_MAX_CASES = 100
_TOURNAMENT = 7
# Or near misses would fill the genes. It is shared among the places, so that long ones can fill.
_PARSIMONY, _MOST_PARSIMONY = 2.5, 0.06


def _options(kind: Any, table: SymbolTable, given: dict[str, Any]) -> dict[str, Any]:
    """Return the options of `random`."""
    if kind.has_steps:
        n_loaded = len(table.inputs) * (given.get("input_mode", "read_only") != "read_only")
        room = {"n_connectors": _MACHINE["n_connectors"] * given.get("outputs", 1) + n_loaded}  # type: ignore[operator]
        return _MACHINE | room | ({} if "size" in given else {"length": _STEPS[1]}) | given
    total, least = _LENGTHS[kind.size_name]
    count = given.get("genes") or len(given.get("inputs") or "1")
    return {kind.size_name: max(total // (count + given.get("cells", 0)), least)} | given


def _mutation(individual: Individual, table: SymbolTable, is_machine: bool) -> Operator:
    if is_machine:
        choices: list[tuple[float, Operator]] = [(0.7, mutSubgraph), (0.05, mutEffective)]
    else:
        largest = 1 + table.max_arity * (1 if table.types is None else 2)
        choices = [(0.7, partial(mutSubtree, max_size=largest, insertpb=0.7))]
    if getattr(individual, "extra", ()):  # which only a change of single bits reaches
        choices.append((0.3, partial(mutPoint, indpb=1 / len(individual.extra))))
    ranges = [each for each in table.ephemerals.values() if isinstance(each, Uniform)]
    # Noise would spoil constants that must be whole, or that a user's function chooses.
    are_real = len(ranges) == len(table.ephemerals) and not any(each.whole for each in ranges)
    if are_real and (ranges or is_machine):
        width = np.mean([each.high - each.low for each in ranges] or [2.0])
        choices.append((0.25, partial(mutConstants, indpb=0.3, sigma=float(width) / 20)))
    return Mixture(choices) if len(choices) > 1 else choices[0][1]


class Selection(Composite):
    """Selects by whatever is a toolbox's `evaluate` now, so that no other problem has a say."""

    takes_arrays = True

    def __init__(self, toolbox: base.Toolbox, parsimony: float) -> None:
        self.toolbox, self.parsimony = toolbox, parsimony

    def parts(self) -> list[Any]:
        evaluator = evaluator_in(getattr(self.toolbox, "evaluate", None))
        if evaluator is None or not evaluator.suits_lexicase:
            return [partial(selTournament, tournsize=_TOURNAMENT)]
        sample = _MAX_CASES if evaluator.n_cases > 2 * _MAX_CASES else None
        options = {"epsilon": "semi-dynamic", "downsample": sample, "parsimony": self.parsimony}
        return [partial(selLexicase, evaluator=evaluator, **options)]  # type: ignore[arg-type]

    def __call__(self, individuals: Candidates, k: int) -> Candidates:
        return self.parts()[0](individuals, k)


def make_toolbox(
    cls: type, pset: Any, evaluate: Callable[[Individual], Any] | None, **options: Any
) -> base.Toolbox:
    """Return a DEAP toolbox with the operators and settings that work best for a kind of genome.

    It has ``individual``, ``population``, ``mate``, ``mutate``, ``select``, ``evaluate`` and
    ``map``. Any of them can be registered anew, and ``select`` follows ``evaluate``.

    Parameters
    ----------
    cls : type
        A class of chromosomes or machines. If it has no fitness, it gets one with the weights of
        an `Evaluator`, or else one that minimises a single score.
    pset : PrimitiveSet, deap.gp.PrimitiveSet or deap.gp.PrimitiveSetTyped
    evaluate : Evaluator, callable or None
        None is for `AskTell`.
    **options
        For ``cls.random``.

    Examples
    --------
    >>> x, pset = np.linspace(-1, 1, 20), gx.PrimitiveSet(["x"], ["add", "sub", "mul"])
    >>> toolbox = gx.make_toolbox(gx.BinaryChromosome, pset, gx.Evaluator(x, x**3 + x))
    >>> population, logbook = gx.eaGEP(toolbox.population(300), toolbox, 50, target=1e-20)
    >>> logbook.stop_reason
    'target'
    """
    if not (isinstance(cls, type) and issubclass(cls, Genome) and hasattr(cls, "random")):
        raise TypeError(
            f"make_toolbox takes a class of chromosomes or of register machines, not {cls!r}"
        )
    if not (evaluate is None or callable(evaluate)):
        raise TypeError(f"evaluate={evaluate!r:.100} must be an Evaluator or a function")
    kind, table, evaluator = kind_of(cls), table_of(pset), evaluator_in(evaluate)
    is_sized = "size" in options or (kind.has_steps and "length" in options)
    options = _options(kind, table, options)
    model = cls.random(pset, **options | {"rng": 0})
    small = {"size": _STEPS, "length": None} if kind.has_steps else {"size": _SYMBOLS}
    if not is_sized:
        with contextlib.suppress(ValueError):  # a short gene, or a type, may have no such size
            cls.random(pset, **options | small | {"rng": 0})
            options |= small
    if "rng" in options:  # or a seed would give everyone the same genes
        options["rng"] = generator(options["rng"])
    if not hasattr(model, "fitness"):
        fitness = fitness_class(evaluator.weights if evaluator else (-1.0,))
        cls = creator.MetaCreator(cls.__name__, cls, {"fitness": fitness})
    elif evaluator is not None:
        evaluator.check_fitness(model.fitness)
    toolbox = base.Toolbox()
    toolbox.register("individual", cls.random, pset, **options)  # type: ignore[attr-defined]
    toolbox.register("population", tools.initRepeat, list, toolbox.individual)
    toolbox.register("mate", cxSubgraph if kind.has_steps else cxSubtree)
    toolbox.register("mutate", _mutation(model, table, kind.has_steps))
    parsimony = (
        min(_PARSIMONY / sum(layout_of(model).heads), _MOST_PARSIMONY) if kind.has_genes else 0
    )
    toolbox.register("select", Selection(toolbox, parsimony))
    toolbox.register("map", evaluation.map)
    toolbox.register("clone", clone_of)
    if evaluate is not None:
        toolbox.register("evaluate", evaluate)
    return toolbox
