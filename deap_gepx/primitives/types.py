"""The types of a strongly typed set. Kernels hold a Boolean or a whole number as a float."""

import itertools
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from deap_gepx.primitives.record import Primitive, declared, primitive
from deap_gepx.primitives.user.python_calls import name_of, on_numbers
from deap_gepx.primitives.user.readings import nearly_equal, probing

BOOL, INT, FLOAT, OBJECT = "bool", "int", "float", "object"
_PROBES = {BOOL: (False, True), INT: (0, 1, 2, 3, -1, 7), FLOAT: (0.5, 2.0, -1.5, 0.0)}
_MAX_PROBES = 256
_GROWING = ("add", "sub", "mul", "square", "cube", "pow", "ppow")
# For an operand of each kind: when a float is no such value, and how it becomes one.
_CASTS = {
    BOOL: ("({0} != 0 and {0} != 1)", "{0} != 0"),
    INT: ("{0} % 1 != 0", "int({0})"),
    FLOAT: ("False", "{0}"),
}


class Types(NamedTuple):
    """A type is its position here, and the first is that of a whole expression."""

    names: tuple[str, ...]
    kinds: tuple[str, ...]
    # For each type, those that may stand where it is needed.
    subtypes: tuple[tuple[int, ...], ...]
    # For each of the set's own symbols, the type of its result and then of each operand.
    signatures: tuple[tuple[int, ...], ...]

    def check(self, arities: Sequence[int]) -> None:
        """Refuse types from outside that do not describe symbols of these arities."""
        used = {k for group in (*self.subtypes, *self.signatures) for k in group}
        is_sound = len(self.names) == len(self.kinds) == len(self.subtypes) > 0
        is_sound &= all(type(k) is int and 0 <= k < len(self.names) for k in used)
        if not is_sound or [len(each) - 1 for each in self.signatures] != list(arities):
            raise ValueError("its types do not suit its symbols")


def _kind_of(cls: Any) -> str:
    for kind, bases in ((BOOL, (bool, np.bool_)), (INT, numbers.Integral), (FLOAT, numbers.Real)):
        if issubclass(cls, bases):
            return kind
    # A class with nothing in it only marks which symbols go together.
    members = (value for base in cls.__mro__[:-1] for value in vars(base).values())
    return OBJECT if any(map(callable, members)) else FLOAT


def types_of(result: type, signatures: Sequence[Sequence[type]]) -> Types | None:
    """Number the classes in a set's signatures. Return None if it is untyped."""
    classes = list(dict.fromkeys([result, *itertools.chain(*signatures)]))
    if classes == [object]:
        return None
    return Types(
        tuple(cls.__name__ for cls in classes),
        tuple(map(_kind_of, classes)),
        tuple(tuple(k for k, c in enumerate(classes) if issubclass(c, cls)) for cls in classes),
        tuple(tuple(map(classes.index, each)) for each in signatures),
    )


def _outcome(function: Callable[..., Any], operands: Sequence[Any]) -> float | None:
    try:
        result = on_numbers(function, operands)
    except Exception:  # probing asks precisely whether this call works
        return None
    return result if type(result) is float else None


def _differ(typed: Callable[..., Any], on_floats: Callable[..., Any], kinds: Sequence[str]) -> bool:
    """Tell whether one function, given operands of these kinds, differs from another on floats."""
    rows = list(itertools.islice(itertools.product(*(_PROBES[k] for k in kinds)), _MAX_PROBES))
    with probing():
        expected = [_outcome(typed, row) for row in rows]
    with probing():  # which gives both sides the same draws
        found = [_outcome(on_floats, list(map(float, row))) for row in rows]
    pairs = zip(expected, found)
    return any(a is not None and a == a and (b is None or not nearly_equal(a, b)) for a, b in pairs)


def typed_record(
    function: Callable[..., Any], record: Primitive, kinds: Sequence[str]
) -> Primitive:
    """Return `record`, unless it is a built-in that is not what `function` is on these kinds.

    NumPy's sum of two Booleans, for one, is their disjunction.
    """
    is_same = record.builtin is None or record.of_draw or set(kinds) <= {FLOAT}
    return (
        record if is_same or not _differ(function, record.function, kinds) else declared(function)
    )


def for_kernels(record: Primitive, result: str, *kinds: str) -> Callable[..., Any] | None:
    """Return what kernels run for a typed function, or None if that is the built-in.

    One that tells 1.0 from True or 1, as ``&`` does, is given operands of their declared kinds, and
    fails on a row where one is not. So does a whole number that a float may not hold exactly.
    """
    function, is_own = record.function, record.builtin is None
    may_grow = result == INT and (is_own or record.builtin in _GROWING)
    is_cast = is_own and bool(set(kinds) - {FLOAT}) and not record.columns
    is_cast = is_cast and (not record.pure or _differ(function, function, kinds))
    if record.columns or not (is_cast or may_grow):
        return function if is_own else None
    operands = [f"a{k}" for k in range(len(kinds))]
    forms = [_CASTS[kind if is_cast else FLOAT] for kind in kinds]
    wrong, cast = ([form[k].format(a) for form, a in zip(forms, operands)] for k in (0, 1))
    # The text holds only numbered names, so none of a user's is executed.
    source = f"""def typed({", ".join(operands)}):
        if {" or ".join(wrong)}:
            return nan
        result = function({", ".join(cast)})
        return {"result if abs(result) < 2.0**53 else nan" if may_grow else "result"}"""
    exec(source, space := {"function": function, "nan": math.nan})
    typed: Any = space["typed"]
    typed.__name__ = name_of(function)
    return primitive(typed, pure=record.pure, columns=False)


def as_kind(values: Any, kind: str) -> Any:
    """Give a kernel's floats back as Booleans or whole numbers, if all of them are such."""
    if kind == FLOAT:
        return values
    with np.errstate(invalid="ignore"):
        cast = np.asarray(values).astype(bool if kind == BOOL else np.int64)
    if not (cast == values).all():
        return values
    return cast if cast.ndim else cast.item()
