"""Tile kernels: a primitive's scalar function inlined into a loop that the interpreter calls.

Every tile kernel is a C function ``(count, registers, instruction, stream)``. The instruction
holds the offsets in `registers` of the target and then of each operand, and the target never
overlaps an operand. `stream` is the state of the random numbers.
"""

import functools
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.typing import Signature

from deap_gepx._jit.intrinsics import lane, operand_rows, pointer_to
from deap_gepx._jit.policy import Pointer, address_of, specialise
from deap_gepx._jit.randomness import GOLDEN, scramble, to_unit
from deap_gepx._jit.vector_math import is_huge
from deap_gepx.primitives.builtins import arity_of
from deap_gepx.primitives.record import Primitive

# Bound for each kernel by `specialise`.
SCALAR: Any = None
HUGE: Any = None
ARITY = 0
OPERAND = 0


def tile_signature(dtype: np.dtype) -> Signature:
    items = numba.from_dtype(dtype), types.int32, types.uint64
    return types.void(types.int64, *map(types.CPointer, items))


def _plain(count: int, registers: Pointer, instruction: Pointer, stream: Pointer) -> None:
    out = pointer_to(registers, instruction[0])
    rows = operand_rows(registers, instruction, ARITY)
    if count == 1:  # `gx.run` is spared the checks that lead into the vector loop
        out[0] = SCALAR(*lane(rows, 0))
        return
    for i in range(count):
        out[i] = SCALAR(*lane(rows, i))


def _periodic(count: int, registers: Pointer, instruction: Pointer, stream: Pointer) -> None:
    out = pointer_to(registers, instruction[0])
    angles = pointer_to(registers, instruction[1])
    any_huge = False
    for i in range(count):
        angle = angles[i]
        out[i] = SCALAR(angle)
        any_huge |= is_huge(angle)
    if any_huge:
        for i in range(count):
            quick, exact = out[i], HUGE(angles[i])
            out[i] = exact if is_huge(angles[i]) else quick


def _random(count: int, registers: Pointer, instruction: Pointer, stream: Pointer) -> None:
    out = pointer_to(registers, instruction[0])
    rows = operand_rows(registers, instruction, ARITY)
    counter = stream[0]
    for i in range(count):
        counter += GOLDEN
        out[i] = SCALAR(*lane(rows, i), to_unit(scramble(counter)))
    stream[0] = counter


def _chain_rule(count: int, registers: Pointer, instruction: Pointer, stream: Pointer) -> None:
    out = pointer_to(registers, instruction[0])
    rows = operand_rows(registers, instruction, ARITY)
    outer = pointer_to(registers, instruction[1 + ARITY])
    for i in range(count):
        out[i] = outer[i] * SCALAR(*lane(rows, i))[OPERAND]


@functools.cache
def builtin_kernel(record: Primitive, dtype: np.dtype) -> int:
    """Return the address of a built-in's tile kernel."""
    template = _random if record.of_draw else _periodic if record.huge else _plain
    loop = specialise(
        template,
        f"{record.builtin}_{dtype.name}",
        SCALAR=record.of_draw or record.function,
        HUGE=record.huge,
        ARITY=arity_of(record),
    )
    return address_of(loop, tile_signature(dtype))


@functools.cache
def chain_rule_kernel(record: Primitive, operand: int, dtype: np.dtype) -> int:
    """Return the kernel that multiplies one more operand by a built-in's partial derivative."""
    loop = specialise(
        _chain_rule,
        f"{record.builtin}_{operand}_{dtype.name}",
        SCALAR=record.derivative,
        ARITY=arity_of(record),
        OPERAND=operand,
    )
    return address_of(loop, tile_signature(dtype))
