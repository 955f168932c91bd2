"""What a user's function reads from outside itself, and whether any of it has changed.

Numba freezes globals and closure variables when it compiles, so they are watched here.
"""

import dis
import functools
import operator
import random
import sys
import sysconfig
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

_LIBRARIES = {"math", "cmath", "numpy", "operator", "random"}
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)
_BOUND = (types.MethodType, types.BuiltinMethodType)
# What a place holds while it has no value.
_UNSET = object()


def code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yield `code` and that of every function or comprehension written inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from code_objects(constant)


def names_in(function: types.FunctionType) -> set[str]:
    return {name for code in code_objects(function.__code__) for name in code.co_names}


@functools.lru_cache(maxsize=256)
def _instructions(code: types.CodeType) -> list[dis.Instruction]:
    return [step for inner in code_objects(code) for step in dis.get_instructions(inner)]


def python_function(value: Any) -> Any:
    """Return the function behind a numba dispatcher, or else `value`."""
    return value.py_func if type(value).__name__ == "CPUDispatcher" else value


def _module_name(value: Any) -> str:
    if isinstance(value, types.FunctionType):
        return value.__globals__.get("__name__") or ""
    return value.__name__ if isinstance(value, types.ModuleType) else value.__module__


def is_library(value: types.ModuleType | types.FunctionType) -> bool:
    """Tell whether this is ours, or of a library that numba knows and nobody edits."""
    package = _module_name(value).partition(".")[0]
    if package == "deap_gepx":
        return "calls_users_code" not in vars(value)
    return package in _LIBRARIES


def is_installed(value: types.ModuleType | types.FunctionType | type) -> bool:
    """Tell whether this comes with Python or from an installed package."""
    name = _module_name(value)
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    return name != "__main__" and (
        name.partition(".")[0] in ("deap_gepx", *sys.builtin_module_names)
        or file.startswith(_standard_library())
        or any(folder in file for folder in ("site-packages", "dist-packages"))
    )


@functools.cache
def _standard_library() -> str:
    return sysconfig.get_path("stdlib")


def is_random(value: Any) -> bool:
    owner = value.__self__ if isinstance(value, _BOUND) else value
    return owner is random or owner is np.random or isinstance(owner, _GENERATORS)


def _is_opaque(value: Any) -> bool:
    """Tell whether this is a class or an object to call, whose code `Reach` does not follow."""
    is_plain = isinstance(value, types.FunctionType | types.BuiltinFunctionType | np.ufunc)
    package = str(getattr(value, "__module__", "")).partition(".")[0]
    return callable(value) and not is_plain and package not in _LIBRARIES


class Place(NamedTuple):
    """An entry of a namespace, or an attribute. `path` leads to it from the first function."""

    path: tuple[str, ...]
    holder: Any

    def read(self) -> Any:
        if type(self.holder) is dict:
            return self.holder.get(self.path[-1], _UNSET)
        try:
            return getattr(self.holder, self.path[-1], _UNSET)
        except ValueError:  # a closure variable that has no value yet
            return _UNSET

    def reader(self) -> Callable[[], Any]:
        """Return the quickest form of `read`."""
        if type(self.holder) is types.CellType:
            return self.read
        get = dict.get if type(self.holder) is dict else getattr
        return functools.partial(get, self.holder, self.path[-1], _UNSET)

    def write(self, value: Any) -> None:
        if type(self.holder) is dict:
            self.holder[self.path[-1]] = value
        else:  # also in a frozen dataclass
            assign = setattr if isinstance(self.holder, type) else object.__setattr__
            assign(self.holder, self.path[-1], value)

    @property
    def is_set(self) -> bool:
        return self.read() is not _UNSET


class Reach:
    """The functions, values and places that a callable leads to.

    Without `through_objects`, these are just what numba would freeze. The globals of whatever is
    `closed` are left out.
    """

    def __init__(
        self, root: Any, *, through_objects: bool, closed: Callable[[Any], bool] = lambda _: False
    ) -> None:
        self.functions: list[types.FunctionType] = []
        self.values: list[Any] = []
        self.places: list[Place] = []
        self._through_objects, self._closed = through_objects, closed
        self._seen: set[tuple[int, Any]] = set()
        self._visit(root, {"__call__"}, ())

    def _is_new(self, holder: Any, name: Any = "") -> bool:
        known = (id(holder), name) in self._seen
        self._seen.add((id(holder), name))
        return not known

    def _enter(self, holder: Any, name: str, names: set[str], path: tuple[str, ...]) -> None:
        place = Place((*path, name), holder)
        if self._is_new(holder, name):
            self.places.append(place)
        # Two functions can read different names of one module.
        if self._is_new(holder, (name, frozenset(names))):
            self._visit(place.read(), names, place.path)

    def _visit(self, value: Any, names: set[str], path: tuple[str, ...]) -> None:
        value = python_function(value)
        self.values.append(value)
        if isinstance(value, types.ModuleType):
            space = vars(value)
            if is_library(value):
                self.values += [space[name] for name in names if name in space]
            elif not self._closed(value):
                for name in sorted(names & space.keys()):
                    self._enter(space, name, names, path)
        elif isinstance(value, types.FunctionType):
            if not is_library(value) and self._is_new(value):
                self._visit_function(value, path)
        elif self._through_objects:
            self._visit_object(value, names, path)

    def _visit_function(self, function: types.FunctionType, path: tuple[str, ...]) -> None:
        self.functions.append(function)
        names, space = names_in(function), function.__globals__
        if not self._closed(function):
            # A name that is not there yet can come to hide a built-in.
            steps = _instructions(function.__code__)
            wanted = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
            for name in sorted(names & space.keys() | wanted):
                self._enter(space, name, names, path)
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
            self._enter(cell, "cell_contents", names, (*path, name))
        for name in ("__code__", "__defaults__", "__kwdefaults__"):
            self._enter(function, name, names, path)

    def _visit_object(self, value: Any, names: set[str], path: tuple[str, ...]) -> None:
        if isinstance(value, functools.partial):
            for index, part in enumerate((value.func, *value.args, *value.keywords.values())):
                self._visit(part, names | {"__call__"}, (*path, str(index)))
        elif isinstance(value, types.MethodType):
            self._visit(value.__self__, {value.__name__}, (*path, "__self__"))
        elif not is_installed(kind := value if isinstance(value, type) else type(value)):
            self._visit_members(value, kind, names | {"__call__"}, path)
        elif not isinstance(value, type) and type(getattr(value, "__dict__", None)) is dict:
            for name in sorted((names | {"__wrapped__"}) & vars(value).keys()):
                self._enter(vars(value), name, names, path)

    def _visit_members(self, value: Any, kind: type, names: set[str], path: Any) -> None:
        """Visit a user's class, or an object of one."""
        own = {} if value is kind else getattr(value, "__dict__", {})
        for name in sorted(name for name in own if self._is_new(value, name)):
            self._enter(own, name, names, path)
        for base in (each for each in kind.__mro__ if not is_installed(each)):
            for name in sorted(names & vars(base).keys()):
                if not self._is_new(value, f"class {name}"):
                    continue
                member = vars(base)[name]
                method = getattr(member, "fget", getattr(member, "__func__", member))
                if isinstance(method, types.FunctionType):
                    self._visit(method, names, (*path, name))
                    self._visit_members(value, kind, names_in(method), path)
                elif not isinstance(member, types.MemberDescriptorType):
                    self._enter(base, name, names, (*path, "class"))
                elif value is not kind:  # a slot
                    self._enter(value, name, names, path)


def _contents(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.void):
        return value.shape, value.tobytes()
    return tuple(map(_contents, value)) if isinstance(value, tuple) else None


class Captured:
    """A snapshot of everything that a function, and each function it calls, reads from outside."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        reach = Reach(function, through_objects=False)
        self.functions, self.frozen = reach.functions, reach.values
        self.places = reach.places

    @functools.cached_property
    def values(self) -> list[Any]:
        """All that the function holds, in partials and objects too."""
        return Reach(self._function, through_objects=True).values

    @functools.cached_property
    def reads_arrays(self) -> bool:
        return any(isinstance(value, np.ndarray | np.void | tuple) for value in self.frozen)

    def watch(self, *, contents: bool) -> Callable[[], bool]:
        """Return a test of whether anything has changed since now.

        Without `contents`, other data of the same type is no change.
        """
        watched = [
            (
                place.reader(),
                value := place.read(),
                _contents(value) if contents else None,
            )
            for place in self.places
        ]

        readers, values = [each[0] for each in watched], [each[1] for each in watched]
        has_contents = any(before is not None for _, _, before in watched)

        def changed() -> bool:
            if not has_contents and all(map(operator.is_, map(operator.call, readers), values)):
                return False
            for read, value, before in watched:
                now = read()
                if now is value:
                    if before is not None and _contents(now) != before:
                        return True
                elif (
                    type(now) is not type(value)
                    or callable(now)
                    or isinstance(now, types.CodeType)
                    or (contents and (not isinstance(now, float | int) or repr(now) != repr(value)))
                ):
                    return True
            return False

        return changed

    def instructions(self) -> list[dis.Instruction]:
        return [step for function in self.functions for step in _instructions(function.__code__)]

    @functools.cached_property
    def catches_exceptions(self) -> bool:
        return any(step.opname == "PUSH_EXC_INFO" for step in self.instructions())

    def counts(self) -> bool:
        """Tell whether it may never end on huge input: it loops, or makes integers or objects."""
        names = {name for function in self.functions for name in names_in(function)}
        loops = any("JUMP_BACKWARD" in step.opname for step in self.instructions())
        makes_integers = bool(names & {"int", "round", "floor", "ceil", "trunc", "range"})
        return loops or makes_integers or any(map(_is_opaque, self.frozen))

    def names_a_generator(self) -> bool:
        """Tell whether it loads a global generator. A method called ``random`` is not one."""
        for function in self.functions:
            cells = zip(function.__code__.co_freevars, function.__closure__ or ())
            space = function.__globals__ | {
                n: Place(("cell_contents",), c).read() for n, c in cells
            }
            value = None
            for step in _instructions(function.__code__):
                if step.opname in ("LOAD_GLOBAL", "LOAD_DEREF"):
                    value = space.get(step.argval)
                else:
                    is_member = isinstance(value, types.ModuleType) and step.opname.startswith(
                        "LOAD_"
                    )
                    value = vars(value).get(step.argval) if is_member else None
                if is_random(value):
                    return True
        return False

    def has_effects(self) -> bool:
        """Tell whether the function can draw random numbers or assign to an outer variable."""
        outer = {name for f in self.functions for name in f.__code__.co_freevars}
        return any(map(is_random, self.frozen)) or any(
            step.opname == "STORE_GLOBAL" or (step.opname == "STORE_DEREF" and step.argval in outer)
            for step in self.instructions()
        )
