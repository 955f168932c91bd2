"""The record of what a function means, and the decorator that fills it in."""

import functools
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from deap_gepx._jit.policy import Function
from deap_gepx.primitives.user.captured import is_installed


@dataclass(frozen=True, eq=False)
class Primitive:
    """A scalar function and what is known about it."""

    function: Callable[..., Any]
    sympy: Callable[..., Any] | None = None
    derivative: Callable[..., Any] | None = None
    neutral: float | None = None
    pure: bool = True
    columns: bool | None = None
    # The rest is for built-ins only.
    builtin: str | None = None
    # The function as NumPy source, with {0}, {1}... for its operands.
    source: str | None = None
    # What replaces the function where its argument is too large for the quick reduction.
    huge: Callable[..., Any] | None = None
    # For a random function: the same, of its operands and one draw from [0, 1).
    of_draw: Callable[..., Any] | None = None
    # For a function that is a fixed power of its operand: the exponent.
    power: float | None = None
    # The operand at whose zeros it may be infinite.
    pole: int | None = None
    # The operands whose zeros are its own.
    zeros: tuple[int, ...] = ()
    # Whether it has poles elsewhere, and changes its sign at them.
    flips_at_poles: bool = False
    # For a function that repeats itself: after how long.
    period: float | None = None
    # Whether it turns fractions into fractions.
    is_rational: bool = False


def _can_carry(function: Any) -> bool:
    """Tell whether a record can go on a function itself, and change no other use of it."""
    if not hasattr(function, "__code__") or isinstance(function, types.MethodType):
        return False
    is_exported = getattr(function, "__globals__", {}).get(function.__name__) is function
    is_declared = declared(function) is getattr(function, "primitive", None)
    return not is_declared and not (is_exported and is_installed(function))


def primitive(
    function: Any = None,
    /,
    *,
    sympy: Callable[..., Any] | None = None,
    derivative: Callable[..., Any] | None = None,
    neutral: float | None = None,
    pure: bool = True,
    columns: bool | None = None,
) -> Any:
    """Attach optional extras to a function. A function needs none to be a primitive.

    Parameters
    ----------
    sympy : callable, optional
        Builds the function from sympy arguments. Without it, exports show a named function.
    derivative : callable, optional
        Takes the same arguments and returns the derivative, or a tuple with one per argument.
        Without it, constants are tuned with numerical derivatives.
    neutral : float, optional
        What ``repair="pad"`` supplies for a missing operand.
    pure : bool
        False for a function with side effects, which then runs in Python and is never skipped.
    columns : bool, optional
        True if the function takes whole arrays, in their own shape and with constants as numbers.
        False if it takes one row. It is needed only where the function could mean either.

    Examples
    --------
    >>> @gx.primitive(sympy=lambda a: a**4, derivative=lambda a: 4 * a**3)
    ... def fourth(a):
    ...     return a * a * a * a
    >>> pset = gx.PrimitiveSet(["x"], [fourth])
    >>> gx.to_sympy(gx.PrefixChromosome.from_symbols("fourth x", pset))
    x**4
    """

    if columns not in (None, True, False):
        raise TypeError(f"columns={columns!r} must be True, False or None")

    def attach(target: Function) -> Function:
        carrier: Any = target
        if not _can_carry(target):

            @functools.wraps(target)
            def carrier(*args: Any) -> Any:
                return target(*args)

            carrier.calls_users_code = True

        carrier.primitive = Primitive(carrier, sympy, derivative, neutral, pure, columns)
        return carrier

    return attach if function is None else attach(function)


def declared(function: Callable[..., Any]) -> Primitive:
    """Return the record that `primitive` attached to `function`, or a bare one."""
    record = getattr(function, "primitive", None)
    # functools.wraps copies attributes to wrappers, which may mean something else.
    if isinstance(record, Primitive) and record.function is function:
        return record
    return Primitive(function)
