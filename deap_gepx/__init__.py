"""Gene expression programming and register machines for DEAP, on a compiled evaluator."""

import importlib.util
from typing import Any

from deap_gepx._checks import WORST
from deap_gepx.additive.climbing import mutClimb
from deap_gepx.algorithms.ask_tell import AskTell
from deap_gepx.algorithms.control import Run
from deap_gepx.algorithms.gep import eaGEP
from deap_gepx.algorithms.islands import eaIslands
from deap_gepx.algorithms.loop import Schedule
from deap_gepx.algorithms.messy import eaMessy
from deap_gepx.algorithms.pareto import eaPareto
from deap_gepx.algorithms.toolbox import make_toolbox
from deap_gepx.engine.program import Program
from deap_gepx.engine.programs import Programs
from deap_gepx.engine.scalar import run
from deap_gepx.engine.steps import Step
from deap_gepx.evaluation.classify import classifier
from deap_gepx.evaluation.evaluator import Evaluator
from deap_gepx.evaluation.evaluator import map as map
from deap_gepx.evaluation.rubrics import SelectionRange, rubric
from deap_gepx.export import plot
from deap_gepx.export.latex import to_latex
from deap_gepx.export.source import to_source
from deap_gepx.export.symbolic import to_sympy
from deap_gepx.export.trees import to_tree
from deap_gepx.genomes.binary import BinaryChromosome, BitFormat
from deap_gepx.genomes.front_ends import compile as compile
from deap_gepx.genomes.karva import KarvaChromosome
from deap_gepx.genomes.machine import RegisterMachine
from deap_gepx.genomes.prefix import PrefixChromosome
from deap_gepx.io.saved import load, save
from deap_gepx.operators.lexicase import selLexicase
from deap_gepx.operators.machine import cxMultiset, mutEffective, mutInsertDelete
from deap_gepx.operators.pareto import selNSGA2
from deap_gepx.operators.point import mutConstants, mutPoint
from deap_gepx.operators.selection import selRoulette, selTournament
from deap_gepx.operators.sequence import cxNPoint, mutRotate
from deap_gepx.operators.subgraph import cxSubgraph, mutSubgraph
from deap_gepx.operators.substructures import SubstructureLibrary
from deap_gepx.operators.subtree import cxSubtree, mutSubtree
from deap_gepx.operators.transposition import cxGene, mutGeneTranspose, mutInvert, mutIS, mutRIS
from deap_gepx.operators.tuning import mutCreep, mutTune
from deap_gepx.operators.users import crossover, mutation
from deap_gepx.operators.validity import keepValid
from deap_gepx.primitives.pset import PrimitiveSet
from deap_gepx.primitives.record import primitive
from deap_gepx.primitives.user.function import SlowPrimitiveWarning

__version__ = "0.1.0"

# `map` and `compile` are left out, so that a star import does not hide the built-ins.
__all__ = [
    "WORST",
    "AskTell",
    "BinaryChromosome",
    "BitFormat",
    "Evaluator",
    "KarvaChromosome",
    "PrefixChromosome",
    "PrimitiveSet",
    "Program",
    "Programs",
    "RegisterMachine",
    "Run",
    "Schedule",
    "SelectionRange",
    "SlowPrimitiveWarning",
    "Step",
    "SubstructureLibrary",
    "classifier",
    "crossover",
    "cxGene",
    "cxMultiset",
    "cxNPoint",
    "cxSubgraph",
    "cxSubtree",
    "eaGEP",
    "eaIslands",
    "eaMessy",
    "eaPareto",
    "keepValid",
    "load",
    "make_toolbox",
    "mutClimb",
    "mutConstants",
    "mutCreep",
    "mutEffective",
    "mutGeneTranspose",
    "mutIS",
    "mutInsertDelete",
    "mutInvert",
    "mutPoint",
    "mutRIS",
    "mutRotate",
    "mutSubgraph",
    "mutSubtree",
    "mutTune",
    "mutation",
    "plot",
    "primitive",
    "rubric",
    "run",
    "save",
    "selLexicase",
    "selNSGA2",
    "selRoulette",
    "selTournament",
    "to_latex",
    "to_source",
    "to_sympy",
    "to_tree",
]


def __getattr__(name: str) -> Any:
    """Load the estimators on first use, as scikit-learn is an extra."""
    module = {"SymbolicRegressor": "regressor", "SymbolicClassifier": "classifier"}.get(name)
    if module is None:
        raise AttributeError(f"module 'deap_gepx' has no attribute {name!r}")
    if importlib.util.find_spec("sklearn") is None:
        raise ImportError(f'{name} needs scikit-learn: install the "sklearn" extra of deap_gepx')
    return getattr(importlib.import_module(f"deap_gepx.estimators.{module}"), name)
