"""`Step`, as users write it."""

from collections.abc import Callable
from typing import Any, NamedTuple


class Step(NamedTuple):
    """One instruction of a register machine.

    Parameters
    ----------
    function : str or callable
        A function of the primitive set.
    args : tuple of int
        The registers to read, numbered read-only first and then connectors.
    target : int
        The connector to write, numbered from 0.
    """

    function: str | Callable[..., Any]
    args: tuple[int, ...]
    target: int
