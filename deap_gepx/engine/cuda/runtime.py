"""Everything that touches the GPU or its simulator: compiling, copying and launching."""

import importlib.util
import warnings
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda
from numpy.typing import DTypeLike

# Their classes differ between the GPU and its simulator. In a kernel, an array is an ndarray.
DeviceArray = Any
DeviceKernel = Any
DeviceFunction = Callable[..., Any]

SIMULATED = "simulator" in cuda.jit.__module__
# The simulator starts a Python thread for each of a block's.
THREADS, MAX_BLOCKS = (2, 2) if SIMULATED else (128, 4096)
# What a block may have on any GPU without asking for more.
SHARED_BYTES = 48 << 10
# The limit on each of a launch's working arrays.
SCRATCH_BYTES = 256 << 20

_resident: dict[int, DeviceArray] = {}


def require_gpu() -> None:
    if SIMULATED:
        return
    if importlib.util.find_spec("numba_cuda") is None:
        raise ImportError('device="cuda" needs numba-cuda: pip install "deap_gepx[cuda]"')
    if not cuda.is_available():
        raise RuntimeError(
            'device="cuda" needs an NVIDIA GPU and its driver, and none was found; use device="cpu"'
        )


def device_function(function: Callable[..., Any]) -> DeviceFunction:
    """Let kernels inline `function`, which must not use `cuda` itself."""
    return function if SIMULATED else cuda.jit(device=True, forceinline=True)(function)


def upload(array: np.ndarray) -> DeviceArray:
    return cuda.to_device(np.ascontiguousarray(array))


def resident(array: np.ndarray) -> DeviceArray:
    """Return the one device copy of an array that never changes. It is freed with the array."""
    if id(array) not in _resident:
        _resident[id(array)] = upload(array)
        weakref.finalize(array, _resident.pop, id(array))
    return _resident[id(array)]


def empty(shape: tuple[int, ...], dtype: DTypeLike) -> DeviceArray:
    return cuda.device_array(shape, dtype)


def launch(kernel: DeviceKernel, n_blocks: int, shared_bytes: int, *arguments: object) -> None:
    with warnings.catch_warnings():
        # A small batch cannot fill the GPU, and the user can do nothing about it.
        warnings.filterwarnings("ignore", message=".*Grid size")
        kernel[n_blocks, THREADS, 0, shared_bytes](*arguments)


def block_count(n_items: int, bytes_per_block: int = 1) -> int:
    """Return how many blocks share out `n_items`, when each needs some scratch memory."""
    return max(1, min(n_items, MAX_BLOCKS, SCRATCH_BYTES // bytes_per_block))


def register_file(n_items: int, size: int, dtype: np.dtype) -> tuple[int, int, DeviceArray]:
    """Find room for `size` numbers per block: shared memory if they fit, or else global memory.

    Return the number of blocks, the shared bytes of each, and a global row each, or a lone cell.
    """
    n_bytes = size * dtype.itemsize
    if n_bytes <= SHARED_BYTES:
        return block_count(n_items), n_bytes, empty((1, 1), dtype)
    n_blocks = block_count(n_items, n_bytes)
    return n_blocks, 0, empty((n_blocks, size), dtype)
