"""The package's numba policy: what is cached on disk, under which name and with which flags.

Numba's disk cache has two traps. Processes that fill one function's index at the same time can
swap its entries, so every cached function here has a name of its own and is only ever called with
one signature. It also misses edits to a callee in another file, so that name includes a digest of
every source file that the function's module imports.
"""

import functools
import hashlib
import re
import types
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.extending import overload, register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Types that exist only inside kernels.
Pointer = Any
Record = Any

PACKAGE_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from deap_gepx\.([\w.]+) import (\w+)", re.MULTILINE)
# Without reference counting, passing and slicing arrays costs nothing.
_HELPER = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INLINED = {**_HELPER, "forceinline": True}


@functools.cache
def _source_digest(path: Path) -> str:
    source = path.read_bytes()
    digest = hashlib.sha256(source + str(numba.config.BOUNDSCHECK).encode())
    for module, name in _IMPORT.findall(source):
        imported = PACKAGE_ROOT.joinpath(*module.decode().split("."))
        if imported.is_dir():
            imported /= name.decode()
        digest.update(_source_digest(imported.with_suffix(".py")).encode())
    return digest.hexdigest()


def specialise(template: Callable[..., Any], label: str = "", **bindings: Any) -> Any:
    """Copy `template` under a name of its own, with some of its globals replaced."""
    namespace = {**template.__globals__, **bindings} if bindings else template.__globals__
    copy = types.FunctionType(template.__code__, namespace, template.__name__)
    sources: list[Any] = [
        template,
        *(v for v in bindings.values() if isinstance(v, types.FunctionType)),
    ]
    digests = "".join(_source_digest(Path(f.__code__.co_filename)) for f in sources)
    stamp = hashlib.sha256(digests.encode()).hexdigest()[:10]
    copy.__qualname__ = f"{template.__name__}_{label}_{stamp}"
    copy.__doc__ = template.__doc__
    return copy


def kernel(function: Function, label: str = "", **bindings: Any) -> Function:
    """Make an entry point from Python: compiled on first use, cached, and free of the GIL."""
    copy = specialise(function, label, **bindings)
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return numba.njit(cache=True, **options)(copy)
    except RuntimeError:  # no folder is writable
        return numba.njit(**options)(copy)


def kernel_per_dtype(function: Callable[..., Any]) -> Callable[[Any], Callable[..., Any]]:
    """Make a `kernel` for each dtype, to be called as ``function(dtype)(arguments)``."""
    return functools.cache(lambda dtype: kernel(function, dtype.name))


_callbacks: list[Any] = []


def address_of(function: Callable[..., Any], signature: Any, *, cache: bool, **options: Any) -> int:
    """Compile `function` as a C callback that lives as long as the process."""
    try:
        callback = numba.cfunc(signature, cache=cache, error_model="numpy", **options)(function)
    except RuntimeError:  # no folder is writable
        callback = numba.cfunc(signature, error_model="numpy", **options)(function)
    _callbacks.append(callback)
    return callback.address


def inline(function: Function) -> Function:
    """Let kernels inline `function`, which must not allocate. It stays plain Python."""
    return register_jitable(**_INLINED)(function)


def helper(function: Function) -> Function:
    """Let kernels call `function`, which must not allocate. It stays plain Python."""
    return register_jitable(**_HELPER)(function)


def summing(function: Function) -> Function:
    """Like `inline`, and LLVM may reorder the function's sums so that they vectorise."""
    return register_jitable(fastmath={"reassoc", "contract"}, **_INLINED)(function)


def allocating(function: Function) -> Function:
    """Let kernels call `function`, which may create arrays. It stays plain Python."""
    return register_jitable(error_model="numpy", no_cfunc_wrapper=True)(function)


def for_users(function: Function) -> Function:
    """Compile `function`, which must not allocate, for whatever types a user's code gives it."""
    return numba.njit(nogil=True, **_INLINED)(function)


def compiled_form(function: Callable[..., Any]) -> Callable[[Function], Function]:
    """Decorate the chooser of what kernels run for `function`, given the argument types."""
    return overload(function, jit_options=_INLINED, strict=False)
