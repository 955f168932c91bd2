"""`PrimitiveSet`, and the symbol table of any DEAP primitive set."""

import gc
import inspect
import math
import weakref
from collections.abc import Callable, Container, Iterable, Sequence
from typing import Any

import numpy as np
from deap import gp

from deap_gepx._checks import is_number
from deap_gepx.primitives.builtins import BUILTINS, KIN, arity_of
from deap_gepx.primitives.portable import portable
from deap_gepx.primitives.table import (
    EPHEMERAL,
    FIXED,
    FUNCTION,
    INPUT,
    Entry,
    SymbolTable,
    Uniform,
    as_range,
    symbol_table,
)
from deap_gepx.primitives.types import OBJECT, types_of

# A symbol, with the types of its result and its operands.
Signed = tuple[Entry, list[type]]


def _as_leaf(function: Any) -> str:
    """Return the advice for a function of no arguments."""
    name = getattr(function, "__name__", "")
    name = name if name.isidentifier() else "function"
    return (
        f"give its value with constants=[{name}()] or pset.addTerminal({name}()), or have it draw "
        f'constants with ephemeral={name} or pset.addEphemeralConstant("{name}", {name})'
    )


def _no_operands(function: Any) -> ValueError:
    return ValueError(f"{function!r} takes no operands, so it is a leaf: {_as_leaf(function)}")


def explain_uncalled(error: TypeError, table: SymbolTable) -> None:
    """Raise an error with advice if `error` came of using a callable terminal as a number."""
    for entry in table.entries:
        is_callable = entry.role == FIXED and callable(entry.value)
        if is_callable and type(entry.value).__name__ in str(error):
            raise TypeError(
                f"{error}. The terminal {entry.name!r} is passed on as it is, and never called. "
                f"If it stands for a number, {_as_leaf(entry.value)}"
            ) from error


def _arity(function: Callable[..., Any]) -> int:
    if id(function) in KIN:
        return arity_of(KIN[id(function)])
    if isinstance(function, np.ufunc):
        return function.nin
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = [inspect.Parameter("unknown", inspect.Parameter.VAR_POSITIONAL)]
    if all(p.kind in (p.KEYWORD_ONLY, p.VAR_KEYWORD) for p in parameters):
        raise _no_operands(function)
    positional = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
    arity = sum(p.kind in positional and p.default is p.empty for p in parameters)
    if arity == 0:
        raise ValueError(
            f"cannot tell how many operands {function!r} takes; "
            "add it with pset.addPrimitive(function, arity)"
        )
    return arity


def function_entry(function: str | Callable[..., Any]) -> Entry:
    """Return the entry of a built-in's name or of a callable."""
    if isinstance(function, str):
        if function not in BUILTINS:
            raise ValueError(f"{function!r} is not a built-in; these are: {', '.join(BUILTINS)}")
        record = BUILTINS[function]
        return Entry(function, FUNCTION, arity_of(record), record.function)
    if not callable(function):
        raise TypeError(f"{function!r} is neither the name of a built-in nor a callable")
    name = getattr(function, "__name__", "")
    name = name if name.isidentifier() else "function"
    return Entry(name, FUNCTION, _arity(function), _wrapped(function))


def _wrapped(meaning: Any) -> Any:
    """Wrap whatever might not pickle, hash or keep its identity."""
    if is_number(meaning) or isinstance(meaning, Uniform) or id(meaning) in KIN:
        return meaning
    is_builtin = any(meaning is record.function for record in BUILTINS.values())
    return meaning if is_builtin else portable(meaning)


class PrimitiveSet(gp.PrimitiveSet):
    """The symbols of a search. It is a `deap.gp.PrimitiveSet`, so DEAP's tree tools take it.

    Parameters
    ----------
    inputs : int or sequence of str
        The inputs' names, or their number, for the names ``x0``, ``x1``...
    functions : sequence of str or callable
        Names of built-ins, or scalar functions of any arity.
    constants : sequence of float
        Fixed constants.
    ephemeral : (low, high) or callable, optional
        The range of random constants, or a function that draws one.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["x", "y"], ["add", "mul", math.sin], ephemeral=(-1, 1))
    >>> pset.addPrimitive(lambda a, b: (a + b) / 2, 2, name="mean")
    >>> gx.compile(gx.PrefixChromosome.from_symbols("mean x y", pset))(1.0, 2.0)
    1.5
    """

    def __init__(
        self,
        inputs: int | Iterable[str],
        functions: Iterable[str | Callable[..., Any]],
        constants: Iterable[float] = (),
        ephemeral: Sequence[float] | Callable[[], float] | None = None,
    ) -> None:
        if isinstance(inputs, str) or isinstance(functions, str | int):
            raise TypeError(
                f"PrimitiveSet({inputs!r}, {functions!r}) needs a list of input names or their "
                'number, then a list of functions, as in PrimitiveSet(["x"], ["add", "mul"]). '
                'For DEAP\'s spelling, use deap.gp.PrimitiveSet("MAIN", 1)'
            )
        names = _input_names(inputs)
        super().__init__("MAIN", 0)
        for name in names:
            self.arguments.append(name)
            self.ins.append(object)
            self._add(gp.Terminal(name, True, object))
            self.terms_count += 1
        for function in functions:
            entry = function_entry(function)
            if self.context.get(entry.name) is entry.value:
                raise ValueError(f"the function {entry.name!r} is listed twice")
            self.addPrimitive(entry.value, entry.arity, self._free_name(entry.name))
        for constant in constants:
            if not is_number(constant) or not math.isfinite(constant):
                advice = f": {_as_leaf(constant)}" if callable(constant) else ""
                raise ValueError(f"the constant {constant!r} is not a finite number{advice}")
            self.addTerminal(constant.item() if isinstance(constant, np.generic) else constant)
        if ephemeral is not None:
            self.addEphemeralConstant(self._free_name("ephemeral"), _drawing(ephemeral))

    def addPrimitive(self, primitive: Any, arity: int, name: str | None = None) -> None:
        if arity == 0:
            raise _no_operands(primitive)
        super().addPrimitive(primitive, arity, name)

    def _free_name(self, name: str) -> str:
        candidates = (f"{name}_{k}" if k > 1 else name for k in range(1, len(self.mapping) + 2))
        return next(candidate for candidate in candidates if candidate not in self.mapping)


def _input_names(inputs: int | Iterable[str]) -> list[str]:
    if isinstance(inputs, int | np.integer):
        if inputs < 0:
            raise ValueError(f"the number of inputs cannot be {inputs}")
        return [f"x{i}" for i in range(inputs)]
    names = [str(name) for name in inputs]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"two inputs are named {twice!r}")
    return names


def _drawing(ephemeral: Sequence[float] | Callable[[], float]) -> Callable[[], float]:
    if callable(ephemeral):
        return _wrapped(as_range(ephemeral))
    bounds = list(ephemeral) if isinstance(ephemeral, Iterable) else []
    finite = all(is_number(bound) and math.isfinite(bound) for bound in bounds)
    if len(bounds) != 2 or not finite or bounds[0] > bounds[1]:
        raise ValueError(f"ephemeral={ephemeral!r} must be a range (low, high) or a callable")
    return Uniform(float(bounds[0]), float(bounds[1]))


class SetWithOptions:
    """What stands for a primitive set where individuals need more than that to be read."""

    table: Any
    # What decides how they are read, besides the symbols.
    options: dict[str, Any]


_tables: weakref.WeakKeyDictionary[Any, tuple[Any, SymbolTable]] = weakref.WeakKeyDictionary()


def state_of(pset: gp.PrimitiveSetTyped, ignored: Container[str] = ()) -> tuple[Any, ...]:
    """Return what changes when a set does. A snapshot keeps the ids of its symbols in use."""
    context = pset.context
    meanings = [context[n] for n in context if n not in ignored] if ignored else context.values()
    return pset.prims_count, pset.terms_count, *pset.arguments, *map(id, meanings)


def table_of(pset: Any) -> SymbolTable:
    """Return the symbol table of a DEAP primitive set as it stands now."""
    if not isinstance(pset, gp.PrimitiveSetTyped):
        if isinstance(pset, SymbolTable):
            return pset
        if isinstance(pset, SetWithOptions):
            return pset.table
        raise TypeError(f"pset must be a primitive set, not {pset!r:.200}")
    state = state_of(pset)
    known = _tables.get(pset)
    if known is None or known[0] != state:
        known = _tables[pset] = state, table_from(symbols_of(pset), pset.ret)
    return known[1]


def _is_adf(node: gp.Primitive, pset: gp.PrimitiveSetTyped) -> bool:
    """Tell whether `addADF` made a node. DEAP does not record that."""
    if node.name not in pset.context:
        return True
    # `gp.compileADF` leaves what `gp.compile` made: a value, or a function with no built-ins.
    meaning = pset.context[node.name]
    if node.arity and getattr(meaning, "__globals__", {}).get("__builtins__", {}) is not None:
        return False
    # A user may add such a function too, but only an ADF shares its set's list of input types.
    holders = (
        vars(holder) if isinstance(holder, gp.PrimitiveSetTyped) else holder
        for holder in gc.get_referrers(node.args)
    )
    return any(
        type(holder) is dict and holder.get("ins") is node.args and holder.get("name") == node.name
        for holder in holders
    )


def symbols_of(pset: gp.PrimitiveSetTyped, adfs: Container[str] = ()) -> list[Signed]:
    """Return a set's symbols, less the `adfs`."""
    # `pset.ins` may be an iterator that is used up.
    found = [(Entry(name, INPUT), [pset.mapping[name].ret]) for name in pset.arguments]
    # A name can be reused, so `mapping` alone would lose symbols; it keeps the order, though.
    groups = pset.primitives, pset.terminals
    nodes = [node for group in groups for node in group.get(object, ())]
    nodes += [*pset.mapping.values(), *(n for g in groups for own in g.values() for n in own)]
    for node in {id(node): node for node in nodes}.values():
        if isinstance(node, gp.Primitive):
            if node.name in adfs:
                continue
            if _is_adf(node, pset):
                raise ValueError(
                    f"{node.name!r} is an ADF: give pset= the list of sets that gp.compileADF "
                    "takes, and an individual that is a list of their trees"
                )
            entry = Entry(node.name, FUNCTION, node.arity, _wrapped(pset.context[node.name]))
        elif isinstance(node, gp.MetaEphemeral):
            entry = Entry(node.name, EPHEMERAL, 0, _wrapped(as_range(node.func)))
        elif node.conv_fct is not str:
            entry = Entry(node.name, FIXED, 0, _wrapped(node.value))
        elif node.value not in pset.arguments:
            entry = Entry(node.value, FIXED, 0, _wrapped(pset.context[node.value]))
        else:
            continue
        found.append((entry, [node.ret, *getattr(node, "args", ())]))
    return found


def table_from(symbols: list[Signed], result: type) -> SymbolTable:
    found = sorted(symbols, key=lambda pair: pair[0].role)
    entries = [entry for entry, _ in found]
    types = types_of(result, [signature for _, signature in found])
    n_functions = sum(entry.role == FUNCTION for entry in entries)
    shape = n_functions, len(entries) - n_functions, bool(types and OBJECT in types.kinds), types
    return symbol_table((*entries, Entry("constant", EPHEMERAL)), *shape)
