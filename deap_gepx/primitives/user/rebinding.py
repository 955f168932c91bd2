"""Copy a function, and those that it calls, with some of the names that they read replaced."""

import builtins
import types
from collections.abc import Callable, Mapping
from typing import Any

from deap_gepx.primitives.user.captured import names_in, python_function


def rebound(
    root: Any,
    replacements: Mapping[int, Any],
    finish: Callable[[types.FunctionType], Any] = lambda copy: copy,
    *,
    closed: Callable[[Any], bool] = lambda _: False,
    leaf: Callable[[Any], Any] = lambda value: value,
) -> Any:
    """Return a copy of `root`. `replacements` go by identity, and `finish` wraps each copy.

    `leaf` replaces data, and the functions that are `closed`. Recursion is left as it is.
    """

    def copy(value: Any, names: set[str], callers: tuple[Any, ...]) -> Any:
        value = python_function(value)
        if id(value) in replacements:
            return replacements[id(value)]
        if any(value is caller for caller in callers):
            return value
        callers = (*callers, value)
        if isinstance(value, types.ModuleType):
            module = types.ModuleType(value.__name__)
            for name in names & vars(value).keys():
                setattr(module, name, copy(vars(value)[name], names, callers))
            same = all(getattr(module, n) is vars(value)[n] for n in names & vars(value).keys())
            return value if same else module
        if not isinstance(value, types.FunctionType) or closed(value):
            return leaf(value)
        names, visible = names_in(value), {**vars(builtins), **value.__globals__}
        space = {name: copy(visible[name], names, callers) for name in names & visible.keys()}
        space["__name__"] = __name__
        cells = [copy(cell.cell_contents, names, callers) for cell in value.__closure__ or ()]
        closure = tuple(map(types.CellType, cells))
        function = types.FunctionType(value.__code__, space, None, value.__defaults__, closure)
        function.__kwdefaults__ = value.__kwdefaults__
        return finish(function)

    return copy(root, set(), ())
