"""Individuals, populations and programs as versioned JSON. docs/formats.md gives the format."""

import array
import contextlib
import copyreg
import functools
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from deap import base, gp, tools

from deap_gepx._checks import is_number
from deap_gepx.engine.program import Program
from deap_gepx.genomes.adfs import is_forest, with_adfs
from deap_gepx.genomes.genome import Content, Genome, Individual, Pset, layout_of, matrix_of
from deap_gepx.genomes.layout import LINEAR, Layout
from deap_gepx.genomes.trees import is_tree
from deap_gepx.io.tables import Refusal, describe_layout, describe_table, read_layout, read_table
from deap_gepx.io.values import Json, array_bytes, decode, encode, replacing
from deap_gepx.ir.batch import checked_batch
from deap_gepx.primitives.pset import table_of
from deap_gepx.primitives.table import SymbolTable

FORMAT, VERSION = "deap_gepx", 2
# What a document's arrays may take in memory: so many bytes, and more for each byte of its text.
_FREE_BYTES, _MAX_INFLATION = 32 << 20, 64
# A row of a machine's matrix, for functions of up to three operands.
_WEIGHT_BYTES = 40


def _describe_node(node: gp.Primitive | gp.Terminal) -> list[Json]:
    if isinstance(node, gp.Primitive):
        return ["function", node.name, node.arity]
    if isinstance(type(node), gp.MetaEphemeral):
        return ["ephemeral", node.name, encode(node.value)]
    return ["name" if node.conv_fct is str else "value", node.name, encode(node.value)]


def _read_node(described: list[Json], pset: Pset) -> gp.Primitive | gp.Terminal:
    kind, name, detail = described
    if pset is None:
        raise Refusal("it holds a tree: pass pset=")
    node = pset.mapping.get(detail if kind == "name" else name)
    if kind == "value":
        value = decode(detail)
        is_same = type(node) is gp.Terminal and repr(node.value) == repr(value)
        return node if is_same else gp.Terminal(value, False, object)
    if kind == "ephemeral" and isinstance(node, gp.MetaEphemeral):
        constant: gp.Terminal = object.__new__(node)
        constant.value = decode(detail)
        return constant
    if node is None or kind == "ephemeral" or node.arity != (detail if kind == "function" else 0):
        raise Refusal(f"it uses {name!r}: pass a pset= that has it")
    return node


class Forest(list[gp.PrimitiveTree]):
    """Trees with ADFs, in a list that can have attributes."""


class Writer:
    """Describes individuals, and once each the tables and layouts that they share."""

    def __init__(self) -> None:
        self._tables: dict[SymbolTable, int] = {}
        self._layouts: dict[Layout, int] = {}

    def _table(self, table: SymbolTable) -> int:
        return self._tables.setdefault(table, len(self._tables))

    def layout(self, layout: Layout) -> int:
        return self._layouts.setdefault(layout, len(self._layouts))

    def shared(self) -> dict[str, Json]:
        layouts = [
            {**describe_layout(each), "table": self._table(each.table)} for each in self._layouts
        ]
        return {"layouts": layouts, "tables": list(map(describe_table, self._tables))}

    def _content(self, item: Individual) -> dict[str, Json]:
        if isinstance(item, Genome):
            sites, constants = layout_of(item).saved_parts(matrix_of(item))
            return {
                "layout": self.layout(layout_of(item)),
                "sites": sites.astype(int).tolist(),
                "constants": constants.tolist(),
                "weights": encode(item.weights and list(item.weights)),
            }
        if isinstance(item, Program):
            nodes = [[code, operands, encode(value)] for code, operands, value in item.nodes()]
            outputs = item.batch.outputs[0].tolist()
            return {"table": self._table(item.table), "nodes": nodes, "outputs": outputs}
        if is_tree(item):
            return {"tree": list(map(_describe_node, item))}
        if is_forest(item):
            return {"trees": [list(map(_describe_node, tree)) for tree in item]}
        if isinstance(item, list | np.ndarray | array.array):
            return {"sequence": encode(item)}
        if hasattr(item, "express"):
            raise TypeError(f"a {type(item).__name__} cannot be saved, but its express() can")
        raise TypeError(f"a {type(item).__name__} is not an individual or a Program")

    def item(self, item: Individual) -> dict[str, Json]:
        described = self._content(item)
        attributes = {} if isinstance(item, Program) else dict(getattr(item, "__dict__", {}))
        if isinstance(attributes.get("fitness"), base.Fitness):
            fitness = attributes.pop("fitness")
            described["fitness"] = encode({"weights": tuple(fitness.weights), **vars(fitness)})
        if attributes:
            described["attributes"] = encode(attributes)
        return described


class Reader:
    """Rebuilds what a `Writer` described. All content is checked before a kernel can see it."""

    def __init__(
        self, shared: dict[str, Json], cls: type | None, pset: Pset, known: SymbolTable | None
    ) -> None:
        self._cls, self._pset = cls, pset
        self._tables = [read_table(each, known) for each in shared["tables"]]
        self.layouts = [read_layout(each, self._tables) for each in shared["layouts"]]
        self._fitness_class = functools.cache(fitness_class)

    def _genome(self, described: dict[str, Json]) -> Genome:
        layout = self.layouts[described["layout"]]
        weights = decode(described["weights"])
        matrix = layout.read(described["sites"], described["constants"], weights)
        cls: type = self._cls or layout.genome_class
        if not issubclass(cls, layout.genome_class):
            raise Refusal(f"it holds a {layout.genome_class.__name__}, not a {cls.__name__}")
        return cls(Content(layout, matrix.tobytes()))  # type: ignore[call-arg]

    def item(self, described: dict[str, Json]) -> Individual:
        item: Individual
        if "nodes" in described:
            nodes = [(code, args, decode(value)) for code, args, value in described["nodes"]]
            table = self._tables[described["table"]]
            return Program(checked_batch(table, nodes, described["outputs"]))
        if "layout" in described:
            item = self._genome(described)
        elif "tree" in described:
            tree = [_read_node(node, self._pset) for node in described["tree"]]
            item = (self._cls or gp.PrimitiveTree)(tree)
        elif "trees" in described:
            sets = getattr(self._pset, "sets", self._pset)
            if not isinstance(sets, list | tuple) or len(sets) != len(described["trees"]):
                raise Refusal("it holds trees with ADFs: pass the list of their sets as pset=")
            trees = [[_read_node(n, s) for n in own] for own, s in zip(described["trees"], sets)]
            item = (self._cls or Forest)(map(gp.PrimitiveTree, trees))
        else:
            item = decode(described["sequence"])
            if self._cls is not None:
                item = self._cls(item)
            elif "fitness" in described or "attributes" in described:
                raise Refusal("it holds a plain sequence with attributes: pass cls=")
        if "fitness" in described:
            self._restore_fitness(item, decode(described["fitness"]))
        if "attributes" in described:
            item.__dict__.update(decode(described["attributes"]))
        return item

    def _restore_fitness(self, item: Individual, state: dict[str, Any]) -> None:
        weights = state.pop("weights")
        if not hasattr(item, "fitness"):
            item.fitness = self._fitness_class(weights)()
        if tuple(item.fitness.weights) != weights:
            raise Refusal(f"its fitness has the weights {weights}, not {item.fitness.weights}")
        vars(item.fitness).update(state)


def fitness_class(weights: Sequence[float]) -> type:
    """Return a fitness class that pickles, without adding a name to `deap.creator`."""
    return _FitnessType("Fitness", (base.Fitness,), {"weights": tuple(weights)})


class _FitnessType(type):
    weights: tuple[float, ...]


copyreg.pickle(_FitnessType, lambda cls: (fitness_class, (cls.weights,)))  # type: ignore


def _checksum(content: Json) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, allow_nan=False).encode()).hexdigest()


def _parsed(text: bytes) -> Json:
    """Parse a document, unless what it describes would take far more memory than it does."""
    n_bytes = n_unfitted = n_weights = 0

    def count(data: dict[str, Json]) -> dict[str, Json]:
        nonlocal n_bytes, n_unfitted, n_weights
        n_bytes += array_bytes(data)
        # One null stands for all the weights of a machine that is not yet fitted.
        n_unfitted += data.get("weights", ()) is None
        if data.get("linker") == LINEAR and isinstance(data.get("outputs"), int):
            n_weights = max(n_weights, data["outputs"])
        return data

    document = json.loads(text, object_hook=count)
    n_bytes += n_unfitted * n_weights * _WEIGHT_BYTES
    if n_bytes > _FREE_BYTES + _MAX_INFLATION * len(text):
        raise Refusal(
            f"its arrays would take {n_bytes:,} bytes, too many for a file of {len(text):,}; "
            "save text in lists, or in arrays that are no wider than it needs"
        )
    return document


def sealed(content: dict[str, Json], name: str = FORMAT) -> bytes:
    header = {"format": name, "version": VERSION, "checksum": _checksum(content)}
    text = json.dumps({**header, "content": content}, allow_nan=False).encode()
    _parsed(text)  # fail now, not when loading
    return text


def unsealed(text: bytes, name: str = FORMAT) -> dict[str, Json]:
    document = _parsed(text)
    if document["format"] != name:
        raise Refusal(f"it is not a {name} file")
    # Version 2 only adds to version 1.
    if document["version"] not in (1, VERSION):
        raise Refusal(
            f"its format version is {document['version']!r}, and this release reads up to "
            f"{VERSION}; upgrade deap_gepx"
        )
    if document["checksum"] != _checksum(document["content"]):
        raise ValueError("its checksum does not match")
    return document["content"]


@contextlib.contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator[None]:
    """Turn whatever a file's content makes go wrong into one error that names the file."""
    try:
        yield
    except Refusal as error:
        raise ValueError(f"cannot use {path}: {error}") from None
    except Exception as error:
        raise ValueError(f"{path} is damaged or was not written by deap_gepx: {error!r}") from error


def save(saved: Any, path: str | os.PathLike[str]) -> None:
    """Write an individual, a `Program` or a population of them to a JSON file.

    Fitness and other attributes are saved too. The file is replaced only once it is complete.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> pset = gx.PrimitiveSet(["x"], ["add", "sin"], ephemeral=(-1, 1))
    >>> population = [gx.KarvaChromosome.random(pset, head=5) for _ in range(3)]
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     gx.save(population, pathlib.Path(folder, "population.json"))
    ...     gx.load(pathlib.Path(folder, "population.json")) == population
    True
    """
    is_sequence = isinstance(saved, list | tuple | tools.HallOfFame) and not is_tree(saved)
    is_population = is_sequence and not hasattr(saved, "fitness") and not any(map(is_number, saved))
    writer = Writer()
    items = [writer.item(item) for item in (saved if is_population else [saved])]
    text = sealed({"items": items, "is_population": is_population, **writer.shared()})
    with replacing(path) as file:
        file.write(text)


def load(path: str | os.PathLike[str], *, cls: type | None = None, pset: Pset = None) -> Any:
    """Read what `save` wrote. No code from the file is ever run.

    Parameters
    ----------
    cls : type, optional
        The class of the individuals, such as ``creator.Individual``.
    pset : deap.gp.PrimitiveSet, optional
        Needed for trees, and to supply your own functions and ephemerals, which are saved by name.
    """
    pset = with_adfs(pset) if isinstance(pset, list | tuple) else pset
    text, known = Path(path).read_bytes(), None if pset is None else table_of(pset)
    with reading(path):
        content = unsealed(text)
        items = list(map(Reader(content, cls, pset, known).item, content["items"]))
        return items if content["is_population"] else items[0]
