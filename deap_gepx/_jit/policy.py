"""The package's numba policy: what is cached on disk, under which name and with which flags."""

import functools
import types
from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.ccallback import CFunc
from numba.core.typing import Signature
from numba.extending import overload, register_jitable

from deap_gepx._jit.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Types that exist only inside kernels.
Pointer = Any
Record = Any
# A NamedTuple on its way from Python, as ``tuple(record)``. Numba spends a microsecond on the names
# of each, which is felt in scoring one individual, so the kernel puts them back.
Bare = tuple[Any, ...]

# Without reference counting, passing and slicing arrays costs nothing.
_HELPER = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_INLINED = {**_HELPER, "forceinline": True}


def specialise(template: Callable, label: str = "", **bindings: object) -> types.FunctionType:
    """Copy `template` under a name of its own, with some of its globals replaced."""
    namespace = {**template.__globals__, **bindings} if bindings else template.__globals__
    copy = types.FunctionType(template.__code__, namespace, template.__name__)
    copy.__qualname__ = f"{template.__name__}_{label}"
    copy.__doc__ = template.__doc__
    return copy


def kernel(function: Function, label: str = "", **bindings: object) -> Function:
    """Make an entry point from Python: compiled on first use, cached, and free of the GIL."""
    copy = specialise(function, label, **bindings)
    options = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    dispatcher = numba.njit(**options)(copy)
    dispatcher._cache = KernelCache(copy)
    return dispatcher


def kernel_per_dtype(function: Function) -> Callable[[np.dtype], Function]:
    """Make a `kernel` for each dtype, to be called as ``function(dtype)(arguments)``."""
    return functools.cache(lambda dtype: kernel(function, dtype.name))


def callback(
    function: Callable, signature: Signature, *, cache: bool = False, **options: object
) -> CFunc:
    """Compile `function` as a C function. Its `address` is valid as long as the result lives."""
    compiled = CFunc(
        function, (signature.args, signature.return_type), {}, {"error_model": "numpy", **options}
    )
    if cache:
        compiled._cache = KernelCache(function)
    compiled.compile()
    return compiled


_permanent: list[CFunc] = []


def address_of(function: Callable[..., Any], signature: Signature, **options: Any) -> int:
    """Return the address of a cached `callback` that lives as long as the process."""
    _permanent.append(compiled := callback(function, signature, cache=True, **options))
    return compiled.address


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
    vars(function)["allocates"] = True
    return register_jitable(error_model="numpy", no_cfunc_wrapper=True)(function)


def may_allocate(function: Callable[..., Any]) -> bool:
    return "allocates" in vars(function)


def for_users(function: Function) -> Function:
    """Compile `function`, which must not allocate, for whatever types a user's code gives it."""
    return numba.njit(nogil=True, **_INLINED)(function)


def compiled_form(function: Callable[..., Any]) -> Callable[[Function], Function]:
    """Decorate the chooser of what kernels run for `function`, given the argument types."""
    return overload(function, jit_options=_INLINED, strict=False)
