"""Remember what each program has scored, so that none is scored twice."""

import copy
import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from deap import gp

from deap_gepx.genomes.adfs import is_forest
from deap_gepx.genomes.front_ends import is_stock, program_of
from deap_gepx.genomes.genome import Individual, Pset, layout_of, matrix_of, set_weights
from deap_gepx.genomes.layout import CODE
from deap_gepx.genomes.population import Population
from deap_gepx.genomes.trees import is_tree
from deap_gepx.io.values import Json, decode, encode
from deap_gepx.ir.batch import structure_digests

_ONLY = np.zeros(1, np.int64)


def _nodes(tree: gp.PrimitiveTree) -> list[Any]:
    return [node.name if isinstance(node, gp.Primitive) else repr(node.value) for node in tree]


def _program(individual: Individual, pset: Pset) -> Any:
    if is_stock(type(individual)):
        layout = layout_of(individual)
        sites = matrix_of(individual)[layout.n_weights :]
        if not layout.has_genes:  # a machine's state shows steps that no output does
            return sites.tobytes()
        extra = sites[layout.n_symbols * layout.codon :, CODE]
        return structure_digests(
            Population.of([individual]).parts(_ONLY)
        ).tobytes(), extra.tobytes()
    if hasattr(individual, "express"):
        program = program_of(individual)
        is_numeric = program.batch.values.dtype != object
        return structure_digests(program.batch).tobytes() if is_numeric else program.nodes()
    if is_tree(individual) or is_forest(individual):
        return _nodes(individual) if is_tree(individual) else list(map(_nodes, individual))
    if pset is not None:
        return structure_digests(program_of(individual, pset).batch).tobytes()
    try:
        return encode(individual)
    except TypeError:
        raise TypeError(
            f"cannot tell whether two of the class {type(individual).__name__} are one program: "
            "give it an express() method, or make it a list of numbers or text"
        ) from None


def key_of(individual: Individual, pset: Pset) -> str:
    """Return what is the same, in any process, for individuals that are the same program.

    With `pset`, a plain sequence is bits that spell one.
    """
    return hashlib.blake2b(repr(_program(individual, pset)).encode(), digest_size=16).hexdigest()


class Result(NamedTuple):
    """The attributes of a fitness, and the linear weights that it was for."""

    fitness: dict[str, Any]
    weights: tuple[float, ...] | None


class Memory(dict[str, Result]):
    def note(self, key: str, individual: Individual) -> None:
        weights = individual.weights if layout_of(individual) else None
        self[key] = Result(copy.deepcopy(vars(individual.fitness)), weights)

    def recall(self, key: str, individual: Individual) -> None:
        fitness, weights = self[key]
        if weights is not None:
            set_weights(individual, weights)
        vars(individual.fitness).update(copy.deepcopy(fitness))

    def unknown(self, keys: Sequence[str]) -> list[int]:
        """Return the position of the first of each key that has no result."""
        firsts = {key: position for position, key in reversed(list(enumerate(keys)))}
        return sorted(position for key, position in firsts.items() if key not in self)

    def described(self) -> Json:
        return {key: encode(list(result)) for key, result in self.items()}

    @classmethod
    def read(cls, described: Json) -> "Memory":
        return cls({key: Result(*decode(result)) for key, result in described.items()})
