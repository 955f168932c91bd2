"""Users' functions and values, wrapped so that they keep their identity across processes."""

import io
import pickle
import random
import uuid
from typing import Any

import cloudpickle
import numpy as np
from deap import creator

from deap_gepx.primitives.captured import Captured

_by_identity: dict[int, "Portable"] = {}
_by_token: dict[str, "Portable"] = {}


_DRAWS: tuple[Any, ...] = (random.random, np.random.random)


def _global_generator(index: int) -> Any:
    return _DRAWS[index].__self__


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        # A copy of a global generator would ignore the receiving process's seed.
        for index, draw in enumerate(_DRAWS):
            if obj is draw.__self__:
                return _global_generator, (index,)
        # Cloudpickle cannot rebuild `creator`'s classes, and DEAP makes a new one each time.
        if isinstance(obj, creator.MetaCreator):
            return _restore_class, (portable(obj).token, *obj.reduce_args)
        return super().reducer_override(obj)


def dumps(value: Any) -> bytes:
    """Pickle `value`, lambdas included."""
    buffer = io.BytesIO()
    _Pickler(buffer).dump(value)
    return buffer.getvalue()


class Portable:
    """A value that pickles even if it is a lambda, and that each process restores only once."""

    def __init__(self, value: Any, token: str, pickled: bytes | None = None) -> None:
        self.value, self.token = value, token
        self._native = pickled is None
        self._pickled = pickled
        self._captured: Any = None
        _by_identity[id(value)] = _by_token[token] = self

    def __call__(self, *args: Any) -> Any:
        return self.value(*args)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._native and (self._captured is None or self._captured()):
            self._pickled, self._captured = (
                dumps(self.value),
                Captured(self.value).watch(contents=True),
            )
        return _restore, (self.token, self._pickled)


def _restore(token: str, pickled: bytes) -> Portable:
    known = _by_token.get(token)
    if known is not None and (known._native or known._pickled == pickled):
        return known
    return Portable(pickle.loads(pickled), token, pickled)


def _restore_class(token: str, *arguments: Any) -> type:
    return (_by_token.get(token) or Portable(creator.meta_create(*arguments), token)).value


def portable(value: Any) -> Portable:
    if isinstance(value, Portable):
        return value
    return _by_identity.get(id(value)) or Portable(value, uuid.uuid4().hex)
