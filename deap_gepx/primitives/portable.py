"""Users' functions and values, wrapped so that they keep their meaning across processes.

A worker has its own copy of every module, as it was imported or as it was at the fork. So what goes
to a worker takes along the settings that it reads, and the worker adopts those that differ. A
pickle on disk carries none, and changes nothing where it is loaded.
"""

import collections
import contextlib
import functools
import io
import os
import pickle
import random
import types
import uuid
import weakref
from multiprocessing.reduction import ForkingPickler
from typing import Any

import cloudpickle
import numpy as np
from deap import creator

from deap_gepx.primitives.user.captured import Place, Reach, is_installed, is_random

_by_identity: weakref.WeakValueDictionary[int, "Portable"] = weakref.WeakValueDictionary()
_by_token: weakref.WeakValueDictionary[str, "Portable"] = weakref.WeakValueDictionary()
# A worker would otherwise compile a function anew for each job.
_restored: collections.deque["Portable"] = collections.deque(maxlen=64)
# By their marks. The sender may put one back, and its name would then lead to its replacement.
_replaced: dict[Any, types.FunctionType] = {}
_classes: dict[int, "Portable"] = {}
_DRAWS: tuple[Any, ...] = (random.random, np.random.random)
_INTERPRETER = uuid.uuid4().hex

# What each place holds, and the mark of its code if that is a function.
Settings = dict[tuple[str, ...], tuple[Any, Any]]


def _global_generator(index: int) -> Any:
    return _DRAWS[index].__self__


class _Pickler(cloudpickle.Pickler):
    for_worker = False

    def reducer_override(self, obj: Any) -> Any:
        # A copy of a global generator would ignore the receiving process's seed.
        for index, draw in enumerate(_DRAWS):
            if obj is draw.__self__:
                return _global_generator, (index,)
        # Cloudpickle cannot rebuild `creator`'s classes, and DEAP makes a new one each time.
        if isinstance(obj, creator.MetaCreator):
            token = _classes.setdefault(id(obj), portable(obj)).token
            return _restore_class, (token, *obj.reduce_args)
        if self.for_worker and type(obj) is Portable:
            return obj.reduce_for_worker()
        return super().reducer_override(obj)


def dumps(value: Any, *, for_worker: bool = False) -> bytes:
    """Pickle `value`, lambdas included."""
    pickler = _Pickler(buffer := io.BytesIO())
    pickler.for_worker = for_worker
    pickler.dump(value)
    return buffer.getvalue()


def _reach(function: Any) -> Reach:
    return Reach(function, through_objects=True, closed=is_installed)


def _mark_of(function: Any) -> Any:
    """Return what tells one function's code from another's, in any process."""
    code = getattr(function, "__code__", None)
    return code and (code.co_code, code.co_names, code.co_consts)


def _code_of(function: Any) -> list[Any]:
    return list(map(_mark_of, _reach(function).functions))


def _pickled(place: Place) -> bytes | None:
    """Return the bytes of a setting, or None for a generator or an object of other places."""
    value = place.read()
    is_open = types.ModuleType | types.CodeType | types.SimpleNamespace | types.MethodType | type
    parts = _reach(value).values if isinstance(value, functools.partial) else [value]
    if not place.is_set or isinstance(value, is_open) or any(map(is_random, parts)):
        return None
    if hasattr(value, "__dict__") and not any(map(is_installed, type(value).__mro__[:-1])):
        return None
    with contextlib.suppress(Exception):  # a lock or an open file is each process's own
        return dumps(value)
    return None


def settings_of(function: Any) -> Settings:
    """Return what a function reads from users' modules, closures and objects."""
    values = {place.path: place.read() for place in _reach(function).places if _pickled(place)}
    return {path: (value, _mark_of(value)) for path, value in values.items()}


def adopt(function: Any, settings: Settings) -> None:
    """Make `function` read here what it reads in the process that sent it."""
    for place in _reach(function).places:
        here = place.read()
        value, mark = settings.get(place.path, (here, _mark_of(here)))
        if not isinstance(value, types.FunctionType):
            if value is not here and dumps(value) != _pickled(place):
                place.write(value)
        elif mark != _mark_of(here):
            _replaced[_mark_of(here)] = here
            place.write(value if mark == _mark_of(value) else _replaced.get(mark, value))
            # The new function leads to other places.
            return adopt(function, {path: x for path, x in settings.items() if path != place.path})


def this_process() -> tuple[str, int]:
    return _INTERPRETER, os.getpid()


class Portable:
    """A value that pickles even if it is a lambda, and that each process restores only once."""

    def __init__(self, value: Any, token: str, pickled: bytes | None = None) -> None:
        self.value, self.token = value, token
        # What it was restored from, what a worker was last sent, and who decides its settings.
        self.pickled, self.received, self.owner = pickled, b"", this_process()
        _by_identity[id(value)] = _by_token[token] = self
        if pickled is not None:
            _restored.append(self)

    def __call__(self, *args: Any) -> Any:
        return self.value(*args)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restore, (self.token, self.pickled or dumps(self.value))

    def reduce_for_worker(self) -> tuple[Any, ...]:
        if self.received:  # it is on its way back, or on to a worker's worker
            return _receive, (self.token, self.owner, self.received)
        return _receive, (self.token, this_process(), dumps((self.value, settings_of(self.value))))


ForkingPickler.register(Portable, Portable.reduce_for_worker)


def _restore(token: str, pickled: bytes) -> Portable:
    known = _by_token.get(token)
    if known is not None and known.pickled in (None, pickled):
        return known
    return Portable(pickle.loads(pickled), token, pickled)


def _receive(token: str, owner: tuple[str, int], received: bytes) -> Portable:
    known = _by_token.get(token)
    if known is not None and (owner == this_process() or known.received == received):
        return known
    value, settings = pickle.loads(received)
    # A function that came with the fork shares its objects with the worker's other code.
    if known is None or _code_of(value) != _code_of(known.value):
        _restored.append(known := Portable(value, token))
    adopt(known.value, settings)
    known.received, known.owner = received, owner
    return known


def _restore_class(token: str, *arguments: Any) -> type:
    known = _by_token.get(token) or Portable(creator.meta_create(*arguments), token)
    return _classes.setdefault(id(known.value), known).value


def portable(value: Any) -> Portable:
    if isinstance(value, Portable):
        return value
    return _by_identity.get(id(value)) or Portable(value, uuid.uuid4().hex)
