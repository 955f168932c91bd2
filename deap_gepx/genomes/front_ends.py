"""Recognise each kind of individual, and `compile` it."""

import contextvars
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from deap import gp

from deap_gepx._jit.randomness import Rng, generator
from deap_gepx.engine.program import Program
from deap_gepx.engine.programs import Programs
from deap_gepx.genomes.adfs import is_forest, with_adfs
from deap_gepx.genomes.binary import BitFormat, read_bits
from deap_gepx.genomes.genome import Genome, Individual, Pset
from deap_gepx.genomes.population import Population
from deap_gepx.genomes.trees import CompiledTree, is_tree, tree_batch
from deap_gepx.ir.batch import Batch, joined
from deap_gepx.primitives.pset import table_of

# While a loop scores users' genomes, the size of each that is expressed, by its id.
sizes_seen = contextvars.ContextVar[dict[int, int] | None]("sizes_seen", default=None)


def _need_pset(individual: Individual, pset: Pset) -> gp.PrimitiveSetTyped:
    if is_tree(individual) or is_forest(individual):
        if pset is None:
            raise TypeError("a tree does not know its primitive set: pass pset=")
    elif pset is None or isinstance(individual, str) or not hasattr(individual, "__len__"):
        raise TypeError(
            f"a {type(individual).__name__} is not an individual: expected a chromosome, "
            "a machine, an object with express(), or with pset= a tree or a sequence of bits"
        )
    return pset


def _expressed(individual: Individual) -> Program:
    program = individual.express()
    if not isinstance(program, Program):
        name = type(individual).__name__
        raise TypeError(f"{name}.express() must return a gx.Program, not {program!r}")
    if (sizes := sizes_seen.get()) is not None:
        sizes[id(individual)] = program.size
    return program


def _expressed_together(individuals: list[Individual]) -> Batch:
    kind = type(individuals[0])
    programs = kind.express_all(individuals)
    if not isinstance(programs, Programs) or len(programs) != len(individuals):
        raise TypeError(
            f"{kind.__name__}.express_all() must return gx.Programs, with one for each of the "
            f"{len(individuals)} individuals, not {programs!r}"
        )
    if (sizes := sizes_seen.get()) is not None:
        sizes.update(zip(map(id, individuals), programs.batch.sizes.tolist()))
    return programs.batch


def _expresses_together(kind: type) -> bool:
    """A subclass that has changed `express` alone must not be scored by what it has inherited."""
    owner = next((c for c in kind.__mro__ if {"express", "express_all"} & vars(c).keys()), object)
    return "express_all" in vars(owner)


def _form_of(individual: Individual) -> str:
    return "trees" if is_tree(individual) else "adfs" if is_forest(individual) else "bits"


def _read(form: str, individuals: list[Individual], pset: Pset) -> Population | Batch:
    """Express individuals that do not carry their primitive set."""
    if form == "adfs":
        return with_adfs(pset).batch(individuals)
    if form == "trees":
        return tree_batch(individuals, table_of(pset))
    options = pset.options if isinstance(pset, BitFormat) else {}
    return read_bits(individuals, table_of(pset), **options)


def is_stock(kind: type) -> bool:
    """Tell whether a class is one of our genomes and still expresses itself as they do."""
    return issubclass(kind, Genome) and kind.express is kind._kind.genome_class.express


def program_of(
    individual: Individual, pset: Pset = None, *, steps: int | None = None, rng: Rng = None
) -> Program:
    """Return the `Program` of any individual. `steps` and `rng` are for machines."""
    has_options = steps is not None or rng is not None
    if has_options and isinstance(individual, Genome) and individual._layout.has_steps:
        return individual.express(steps=steps, rng=rng)  # type: ignore[call-arg]
    if steps is not None:
        raise TypeError(f"steps= is for register machines, not a {type(individual).__name__}")
    if hasattr(individual, "express"):
        return _expressed(individual)
    block = _read(_form_of(individual), [individual], _need_pset(individual, pset))
    return Program(block if isinstance(block, Batch) else block.express(np.zeros(1, np.int64)))


def blocks(
    individuals: Sequence[Individual], pset: Pset
) -> Iterator[tuple[Sequence[int], Population | Batch]]:
    """Group individuals that can run together. Yield their positions and their arrays."""
    kinds = set(map(type, individuals))
    stock = {kind for kind in kinds if is_stock(kind)}
    if stock == kinds:
        layout = individuals[0]._layout
        contents = [each._data for each in individuals if each._layout is layout]
        if len(contents) == len(individuals):
            yield range(len(contents)), Population.stacked(layout, contents)
            return

    if all(issubclass(kind, gp.PrimitiveTree) and not hasattr(kind, "express") for kind in kinds):
        yield (
            range(len(individuals)),
            tree_batch(individuals, table_of(_need_pset(individuals[0], pset))),
        )
        return
    together = set(filter(_expresses_together, kinds))
    if len(kinds) == len(together) == 1:
        yield range(len(individuals)), _expressed_together(list(individuals))
        return

    groups: dict[tuple[Any, ...], tuple[list[int], list[Any]]] = {}
    for position, individual in enumerate(individuals):
        key: tuple[Any, ...]
        if type(individual) in stock:
            key, item = ("genomes", id(individual._layout)), individual
        elif type(individual) in together:
            key, item = ("together", type(individual)), individual
        elif hasattr(individual, "express"):
            item = _expressed(individual).batch
            key = ("programs", item.table, item.outputs.shape[1], item.values.dtype)
        else:
            _need_pset(individual, pset)
            form, item = _form_of(individual), individual
            key = form, len(individual) * (form == "bits")
        positions, items = groups.setdefault(key, ([], []))
        positions.append(position)
        items.append(item)
    for (kind, *_), (positions, items) in groups.items():
        if kind == "genomes":
            yield positions, Population.of(items)
        elif kind == "programs":
            yield positions, joined([item.compact() for item in items])
        elif kind == "together":
            yield positions, _expressed_together(items)
        else:
            yield positions, _read(kind, items, pset)


def compile(
    expr: Individual, pset: Pset = None, *, steps: int | None = None, rng: Rng = None
) -> Any:
    """Turn an individual into a function with one argument per input. It replaces `gp.compile`.

    The function takes numbers or arrays, and returns a tuple if there are several outputs. If the
    primitive set has no inputs, the value is returned in place of a function, as DEAP does.

    Parameters
    ----------
    expr
        A chromosome, a machine, a `Program` or any object with an ``express()`` method. With
        `pset`, also a `deap.gp.PrimitiveTree`, a list of trees or a plain sequence of bits.
    pset : deap.gp.PrimitiveSet or BitFormat, optional
        For trees with ADFs, the list of sets that `gp.compileADF` takes.
    steps : int, optional
        How many steps a machine runs.
    rng : int, random.Random or numpy.random.Generator, optional
        The source of the function's draws, if it makes any. Each call draws afresh.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["a", "b"], ["add", "sub", "mul"])
    >>> gx.compile([0, 1, 0, 1, 0, 0, 1, 0, 1], pset)(3, [1, 2])
    array([3., 6.])
    """
    if is_tree(expr) and steps is None and not hasattr(expr, "express"):
        pset = _need_pset(expr, pset)
        tree = CompiledTree(expr, pset)
        return tree if pset.arguments else tree()
    function = expr._compiled(steps) if isinstance(expr, Genome) else None
    if function is None:
        function = Program(program_of(expr, pset, steps=steps).batch)
    function._rng = generator(rng)
    return function if function.table.inputs else function()
