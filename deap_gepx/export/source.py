"""Export to the source of a standalone NumPy function."""

import keyword
import math
import unicodedata
from typing import Any

from deap_gepx._checks import is_number
from deap_gepx._jit.randomness import Rng
from deap_gepx.genomes.front_ends import program_of
from deap_gepx.ir.printer import part_prefix
from deap_gepx.primitives.table import FIXED, FUNCTION, INPUT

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
    individual: Any,
    pset: Any = None,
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
    table, nodes = program.table, program.nodes()
    used = {code for code, _, _ in nodes}
    inputs = [code for code, entry in enumerate(table.entries) if entry.role == INPUT]
    supplied = [code for code, record in table.records.items() if not record.source]
    supplied = [code for code in supplied if code in used]
    originals = [table.entries[code].name for code in inputs + supplied]
    names = dict(zip(inputs + supplied, _identifiers(originals)))

    prefix = part_prefix(names.values())
    parts: list[str] = []
    literals: set[int] = set()
    assignments: list[str] = []
    for index, (code, operands, value) in enumerate(nodes):
        entry = table.entries[code]
        if entry.role == INPUT:
            parts.append(names[code])
        elif entry.role != FUNCTION:
            parts.append(_literal(entry.value if entry.role == FIXED else value))
            literals.add(index)
        else:
            texts, template = [parts[k] for k in operands], table.records[code].source
            if literals.issuperset(operands):
                # Python's own floats raise on a division by zero.
                texts = [f"np.float64({text})" for text in texts]
            call = template.format(*texts) if template else f"{names[code]}({', '.join(texts)})"
            parts.append(f"{prefix}{len(assignments) + 1}")
            assignments.append(f"    {parts[-1]} = {call}")

    arguments, keywords = [names[code] for code in inputs], [names[code] for code in supplied]
    signature = ", ".join([*arguments, "*", *keywords] if keywords else arguments)
    results = (f"np.full(shape, {parts[node]}, float)[()]" for node in program.batch.outputs[0])
    body = [
        *(f"# {new} is {old!r}" for new, old in zip(names.values(), originals) if new != old),
        f"shape = np.broadcast_shapes({', '.join(f'np.shape({each})' for each in arguments)})",
        *(f"{names[code]} = np.asarray({names[code]}, float)" for code in inputs if code in used),
        *(['with np.errstate(all="ignore"):', *assignments] if assignments else []),
        f"return {', '.join(results)}",
    ]
    header = f"import numpy as np\n\n\ndef {name}({signature}):\n"
    return header + "".join(f"    {line}\n" for line in body)
