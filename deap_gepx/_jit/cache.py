"""Compiled kernels on disk. Whatever is wrong there costs a compilation and nothing else.

Numba's own cache misses edits to a callee, shares an index between processors and trusts its files.
Here a set of kernels is a folder that is named for all that decides their code, and a kernel is one
file that starts with its checksum, so writers need neither a lock nor a temporary name.
"""

import contextlib
import functools
import hashlib
import importlib.resources
import os
import pickle
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, registry, serialize

# Room for a few environments or kinds of processor to share one home folder.
_KEPT_SETS = 4
_OPTIONS = ("BOUNDSCHECK", "OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "DEBUGINFO_DEFAULT")


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


def _sources(folder: Any) -> Iterator[tuple[str, bytes]]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")) and entry.is_file():
            yield entry.name, hashlib.sha256(entry.read_bytes()).digest()
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _sources(entry)


# Read on import, since a later edit does not change what this process compiles.
_SOURCE = _digest(*_sources(importlib.resources.files("deap_gepx")))


@functools.cache
def _environment() -> str:
    processor = registry.cpu_target.target_context.codegen().magic_tuple()
    versions = (module.__version__ for module in (numba, llvmlite, np))
    options = (getattr(numba.config, name) for name in _OPTIONS)
    return _digest(processor, sys.implementation.cache_tag, *versions, *options)


@functools.cache
def _folder() -> Path:
    given = numba.config.CACHE_DIR
    root = Path(given, "deap_gepx") if given else platformdirs.user_cache_path("deap_gepx")
    folder = root / f"kernels-{_digest(_SOURCE, _environment())}"
    with contextlib.suppress(OSError):
        os.utime(folder)  # it is in use
    return folder


def _start_set(folder: Path) -> None:
    """Make a set's folder, in place of those of this installation's earlier source or long idle."""
    others = sorted(folder.parent.glob("kernels-*"), key=os.path.getmtime, reverse=True)
    folder.mkdir(parents=True)
    mark = f"installation-{_digest(__file__, _environment())}"
    (folder / mark).touch()
    for age, other in enumerate(others, 1):
        if other != folder and (age >= _KEPT_SETS or (other / mark).exists()):
            shutil.rmtree(other, ignore_errors=True)


@functools.cache
def _announce() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("deap_gepx: compiling kernels on first use; later runs are quick", file=sys.stderr)


class KernelCache(caching.NullCache):
    """Takes the place of numba's cache for one function."""

    def __init__(self, function: Any) -> None:
        self._name = function.__module__, function.__qualname__

    def _path(self, signature: Any) -> Path:
        return _folder() / f"{self._name[1].strip('_')}-{_digest(self._name, str(signature))}"

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with contextlib.suppress(OSError):
            path = self._path(signature)
            content = path.read_bytes()
            if content[:32] == _checksum(path, content[32:]):
                return compiler.CompileResult._rebuild(context, *pickle.loads(content[32:]))
        _announce()
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        assert not result.library.has_dynamic_globals, f"{self._name} holds an address"
        path, content = self._path(signature), serialize.dumps(result._reduce())
        with contextlib.suppress(OSError):
            if not path.parent.exists():
                _start_set(path.parent)
        with contextlib.suppress(OSError):
            path.write_bytes(_checksum(path, content) + content)


def _checksum(path: Path, content: bytes) -> bytes:
    """It covers the names too, so that a file in the wrong place is not believed."""
    return hashlib.sha256(f"{path.parent.name}/{path.name}".encode() + content).digest()
