"""Which operators a loop may give a population in arrays, in place of individuals."""

import functools
from collections.abc import Callable
from typing import Any

from deap_gepx._jit.policy import Function
from deap_gepx.genomes.genome import Individual

Operator = Callable[..., Any]

_array_operators: set[int] = set()


def array_operator(function: Function) -> Function:
    """Mark an operator that also takes a `Subpopulation`, or a selection that takes `Scored`."""
    _array_operators.add(id(function))
    return function


def takes_arrays(function: Operator) -> bool:
    """Tell whether a function, bare or as the toolbox wraps it, can be given arrays."""
    while type(function) is functools.partial and not function.args:
        if function.keywords.get("objective") is not None:  # which takes individuals
            return False
        function = function.func
    if type(function) is Wrapper:
        return takes_arrays(function.operator)
    return (
        function.takes_arrays
        if isinstance(function, Composite)
        else id(function) in _array_operators
    )


class Composite:
    """An operator that is made of other things."""

    takes_arrays: bool

    def parts(self) -> list[Any]:
        """Return what decides its behaviour."""
        raise NotImplementedError


class Wrapper:
    """An operator around another, which takes arrays if the other does."""

    __slots__ = ("around", "operator")

    def __init__(self, around: Operator, operator: Operator) -> None:
        self.around, self.operator = around, operator

    def __call__(self, *individuals: Individual, **options: Any) -> Any:
        return self.around(self.operator, *individuals, **options)
