"""Export to the source of a standalone NumPy function."""

import keyword
import math
import unicodedata
from typing import Any

from deap_gepx._checks import is_number
from deap_gepx._jit.randomness import Rng
from deap_gepx.genomes.front_ends import program_of
from deap_gepx.genomes.genome import Individual, Pset
from deap_gepx.ir.expression import Expression, constant_of, fold
from deap_gepx.ir.printer import part_prefix
from deap_gepx.primitives.table import FUNCTION, INPUT

# What Python forbids as a name, and what the generated code itself refers to.
_RESERVED = frozenset([*keyword.kwlist, "__debug__", "np", "shape", "int", "float"])


def _is_usable(name: str) -> bool:
    # Python normalises identifiers, so two spellings of one letter would be a single variable.
    return name.isidentifier() and name not in _RESERVED and unicodedata.is_normalized("NFKC", name)


def _identifiers(names: list[str]) -> list[str]:
    """Return a distinct identifier for each name. Those that are usable stay as they are."""
    taken, identifiers = set(filter(_is_usable, names)), []
    unclaimed = set(taken)
    for name in names:
        if name in unclaimed:
            unclaimed.remove(name)
        else:
            letters = unicodedata.normalize("NFKC", name)
            name = "".join(letter if f"_{letter}".isidentifier() else "_" for letter in letters)
            name = name if name.isidentifier() else f"_{name}"
            while name in taken or name in _RESERVED:
                name += "_"
            taken.add(name)
        identifiers.append(name)
    return identifiers


def _literal(value: Any) -> str:
    if not is_number(value):
        raise ValueError(f"to_source writes numeric formulas, but {value!r} is not a number")
    text = repr(float(value))
    return text if math.isfinite(value) else text.replace("inf", "np.inf").replace("nan", "np.nan")


def to_source(
    individual: Individual,
    pset: Pset = None,
    *,
    name: str = "formula",
    steps: int | None = None,
    rng: Rng = None,
) -> str:
    """Return the source of a function that computes the formula and needs only NumPy.

    It has one assignment per instruction and keeps every digit. It takes a number, a list or an
    array for each input, and returns one value per row, or a tuple of them for several outputs.
    Invalid operations give NaN or infinity without a warning. An input whose name cannot be a
    variable is renamed, and a comment says so.

    Each function of your own becomes a keyword argument: ``formula(x, hill=hill)``. It is given
    arrays, so pass ``np.vectorize(hill)`` if it takes only numbers.

    Parameters
    ----------
    individual, pset, steps, rng
        As in `to_sympy`.
    name : str
        The name of the function.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["x"], ["mul", "sin"])
    >>> print(gx.to_source(gx.Program.from_prefix("mul 1.5 sin x", pset)))
    import numpy as np
    <BLANKLINE>
    <BLANKLINE>
    def formula(x):
        shape = np.broadcast_shapes(np.shape(x))
        x = np.asarray(x, float)
        with np.errstate(all="ignore"):
            t1 = np.sin(x)
            t2 = 1.5 * t1
        return np.full(shape, t2, float)[()]
    <BLANKLINE>
    """
    if not (isinstance(name, str) and _is_usable(name)):
        raise ValueError(f"name={name!r} cannot name the function: use an identifier like 'model'")
    program = program_of(individual, pset, steps=steps, rng=rng)
    table, used = program.table, {code for code, _, _ in program.nodes()}
    inputs = [code for code, entry in enumerate(table.entries) if entry.role == INPUT]
    supplied = [code for code, record in table.records.items() if not record.source]
    supplied = [code for code in supplied if code in used]
    originals = [table.entries[code].name for code in inputs + supplied]
    names = dict(zip(inputs + supplied, _identifiers(originals)))

    prefix = part_prefix(names.values())
    assignments: list[str] = []

    def visit(node: Expression, texts: list[str]) -> str:
        if (role := table.entries[node.code].role) != FUNCTION:
            return names[node.code] if role == INPUT else _literal(constant_of(node, table))
        if all(table.entries[operand.code].role > INPUT for operand in node.operands):
            # Python's floats raise on a 0 divisor.
            texts = [f"np.float64({text})" for text in texts]
        template = table.records[node.code].source
        call = template.format(*texts) if template else f"{names[node.code]}({', '.join(texts)})"
        assignments.append(f"    {prefix}{len(assignments) + 1} = {call}")
        return f"{prefix}{len(assignments)}"

    results = [f"np.full(shape, {text}, float)[()]" for text in fold(program.batch, visit)]
    arguments, keywords = [names[code] for code in inputs], [names[code] for code in supplied]
    signature = ", ".join([*arguments, "*", *keywords] if keywords else arguments)
    body = [
        *(f"# {new} is {old!r}" for new, old in zip(names.values(), originals) if new != old),
        f"shape = np.broadcast_shapes({', '.join(f'np.shape({each})' for each in arguments)})",
        *(f"{names[code]} = np.asarray({names[code]}, float)" for code in inputs if code in used),
        *(['with np.errstate(all="ignore"):', *assignments] if assignments else []),
        f"return {', '.join(results)}",
    ]
    header = f"import numpy as np\n\n\ndef {name}({signature}):\n"
    return header + "".join(f"    {line}\n" for line in body)
