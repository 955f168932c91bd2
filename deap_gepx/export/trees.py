"""Export to DEAP's `PrimitiveTree`."""

from deap import gp

from deap_gepx._jit.randomness import Rng
from deap_gepx.genomes.front_ends import program_of
from deap_gepx.genomes.genome import Individual, Pset
from deap_gepx.ir.batch import MAX_NODES
from deap_gepx.ir.expression import from_batch, in_order
from deap_gepx.primitives.pset import table_of
from deap_gepx.primitives.table import EPHEMERAL, FIXED, FUNCTION, Entry, SymbolTable


def _leaf(entry: Entry, value: object, pset: Pset) -> gp.Terminal:
    node = pset.mapping.get(entry.name) if pset is not None else None
    is_whole = getattr(entry.value, "whole", False) or getattr(node, "ret", None) in (int, bool)
    value = int(value) if is_whole and isinstance(value, float) and value.is_integer() else value
    if entry.role == EPHEMERAL and isinstance(node, type):
        # The set's own class, so that `gp.mutEphemeral` knows it.
        constant: gp.Terminal = object.__new__(node)
        constant.value = value
        return constant
    if entry.role == EPHEMERAL or (
        entry.role == FIXED and entry.name == str(entry.value) and not node
    ):
        kind = object if pset is None or pset.ret is object else float
        return gp.Terminal(value if entry.role == EPHEMERAL else entry.value, False, kind)
    if node is None and pset is not None:
        raise ValueError(f"the primitive set has no terminal {entry.name!r}")
    return node or gp.Terminal(entry.name, True, object)


def _function(code: int, table: SymbolTable, pset: Pset) -> gp.Primitive:
    entry = table.entries[code]
    if pset is None:
        return gp.Primitive(entry.name, [object] * entry.arity, object)
    other, function = table_of(pset), table.records[code].function
    codes = [other_code for other_code, each in other.records.items() if each.function is function]
    names = [other.entries[other_code].name for other_code in codes]
    if not names:
        raise ValueError(
            f"the primitive set has no function {entry.name!r}; add it with addPrimitive"
        )
    return pset.mapping[entry.name if entry.name in names else names[0]]


def to_tree(
    individual: Individual, pset: Pset = None, *, steps: int | None = None, rng: Rng = None
) -> gp.PrimitiveTree | tuple[gp.PrimitiveTree, ...]:
    """Return the formula as a `deap.gp.PrimitiveTree`, or a tuple of them for several outputs.

    With `pset`, the tree is made of that set's own nodes, and a linker that it lacks is refused.
    The other arguments are those of `to_sympy`.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["x"], ["add", "mul"])
    >>> print(gx.to_tree(gx.KarvaChromosome.from_expression("x*x + 1.5", pset)))
    add(mul(x, x), 1.5)
    """
    program = program_of(individual, pset, steps=steps, rng=rng)
    table = program.table
    if not isinstance(pset, gp.PrimitiveSetTyped):  # several sets have no nodes in common
        pset = getattr(pset, "pset", None)
    trees = [
        gp.PrimitiveTree(
            _function(node.code, table, pset)
            if table.entries[node.code].role == FUNCTION
            else _leaf(table.entries[node.code], node.value, pset)
            for node in in_order(output)
        )
        for output in from_batch(program.batch, MAX_NODES)
    ]
    return trees[0] if len(trees) == 1 else tuple(trees)
