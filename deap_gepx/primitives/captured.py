"""What a user's function reads from outside itself, and whether any of it has changed.

Numba freezes globals and closure variables when it compiles, so they are watched here.
"""

import dis
import functools
import random
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from deap_gepx.primitives.jit import PACKAGE_ROOT

_LIBRARIES = {"math", "cmath", "numpy", "operator", "random"}
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)


def code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yield `code` and that of every function or comprehension written inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


def names_in(function: types.FunctionType) -> set[str]:
    return {name for code in code_objects(function.__code__) for name in code.co_names}


def python_function(value: Any) -> Any:
    """Return the function behind a numba dispatcher, or else `value`."""
    return value.py_func if type(value).__name__ == "CPUDispatcher" else value


def _contents(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tobytes()
    return tuple(map(_contents, value)) if isinstance(value, tuple) else None


def is_ours(function: types.FunctionType) -> bool:
    is_here = function.__code__.co_filename.startswith(str(PACKAGE_ROOT))
    return is_here and "calls_users_code" not in vars(function)


def _is_library(value: types.ModuleType | types.FunctionType) -> bool:
    if isinstance(value, types.FunctionType) and is_ours(value):
        return True
    name = value.__name__ if isinstance(value, types.ModuleType) else value.__module__ or ""
    return name.partition(".")[0] in _LIBRARIES


def _is_random(value: Any) -> bool:
    owner = getattr(value, "__self__", value)
    return owner is random or owner is np.random or isinstance(owner, _GENERATORS)


class Captured:
    """A snapshot of everything that a function, and each function it calls, reads from outside."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.functions: list[types.FunctionType] = []
        self.values: list[Any] = []
        self._watched: list[tuple[Callable[[], Any], Any, Any]] = []
        self._visit(function, set())

    def _visit(self, value: Any, names: set[str]) -> None:
        value = python_function(value)
        known = any(value is seen for seen in self.values)
        self.values.append(value)
        if isinstance(value, types.ModuleType) and not known:
            space = vars(value)
            if _is_library(value):
                self.values += [space[name] for name in names if name in space]
            else:
                self._watch_names(space, names)
        elif isinstance(value, types.FunctionType) and not known and not _is_library(value):
            self.functions.append(value)
            names = names_in(value)
            self._watch_names(value.__globals__, names)
            for cell in value.__closure__ or ():
                self._watch(functools.partial(getattr, cell, "cell_contents"), names)
            self._watch(functools.partial(getattr, value, "__defaults__"), names)

    def _watch_names(self, space: dict[str, Any], names: set[str]) -> None:
        for name in sorted(names & space.keys()):
            self._watch(functools.partial(space.get, name), names)

    def _watch(self, read: Callable[[], Any], names: set[str]) -> None:
        try:
            value = read()
        except ValueError:  # a closure variable that has no value yet
            return
        self._watched.append((read, value, _contents(value)))
        self._visit(value, names)

    def changed(self) -> bool:
        for read, value, contents in self._watched:
            now = read()
            if now is value:
                if contents is not None and _contents(now) != contents:
                    return True
            elif not (isinstance(now, float | int) and repr(now) == repr(value)):
                return True
        return False

    def instructions(self) -> list[dis.Instruction]:
        codes = [code for f in self.functions for code in code_objects(f.__code__)]
        return [instruction for code in codes for instruction in dis.get_instructions(code)]

    def catches_exceptions(self) -> bool:
        return any(step.opname == "PUSH_EXC_INFO" for step in self.instructions())

    def counts(self) -> bool:
        """Tell whether the function loops or makes integers, and so may never end on huge input."""
        names = {name for function in self.functions for name in names_in(function)}
        loops = any("JUMP_BACKWARD" in step.opname for step in self.instructions())
        return loops or bool(names & {"int", "round", "floor", "ceil", "trunc", "range"})

    def has_effects(self) -> bool:
        """Tell whether the function can draw random numbers or assign to an outer variable."""
        outer = {name for f in self.functions for name in f.__code__.co_freevars}
        return any(map(_is_random, self.values)) or any(
            step.opname == "STORE_GLOBAL" or (step.opname == "STORE_DEREF" and step.argval in outer)
            for step in self.instructions()
        )
