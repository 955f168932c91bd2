"""Random constants and steps, for new individuals and for mutation."""

import random
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from deap_gepx._jit.policy import Pointer, Record, helper, inline
from deap_gepx._jit.randomness import below, uniform
from deap_gepx.engine.machines.frame import ARGS, FUNCTION_CODE, TARGET
from deap_gepx.primitives.table import EPHEMERAL, SymbolTable, Uniform

# How often a leaf is a constant, where there are both constants and inputs.
CONSTANT_SHARE = 0.25


def drawn_constants(ephemerals: Iterable[Callable[[], Any]]) -> np.ndarray:
    drawn = [ephemeral() for ephemeral in ephemerals]
    values = np.array(drawn)
    if values.ndim != 1 or values.dtype.kind not in "fiub" or not np.isfinite(values).all():
        raise ValueError(f"ephemeral constants must be finite numbers, not {drawn[:5]}")
    return values


def any_constants(table: SymbolTable, count: int) -> np.ndarray:
    """Draw from the ephemerals that are callables. Kernels have given ranges their share."""
    draws = [draw for draw in table.ephemerals.values() if not isinstance(draw, Uniform)]
    return drawn_constants(random.choices(draws, k=count) if len(draws) > 1 else draws * count)


@inline
def draw_value(symbol: Record, stream: Pointer) -> float:
    """Draw an ephemeral constant. NaN leaves it to `Layout.finish_constants`."""
    offset = (symbol.high + symbol.whole - symbol.low) * uniform(stream)
    return symbol.low + (np.floor(offset) if symbol.whole else offset)


@inline
def count_ephemerals(spec: Record, symbols: np.ndarray) -> int:
    """They are the last of the terminals."""
    count = 0
    while symbols[spec.literal - 1 - count].role == EPHEMERAL:
        count += 1
    return count


@helper
def draw_constant(spec: Record, symbols: np.ndarray, stream: Pointer) -> float:
    """Draw from any of the set's ephemerals, or from [-1, 1) if it has none."""
    count = count_ephemerals(spec, symbols)
    if count == 0:
        return 2.0 * uniform(stream) - 1.0
    back = below(stream, count) if count > 1 else 0
    return draw_value(symbols[spec.literal - 1 - back], stream)


@inline
def draw_register(spec: Record, stream: Pointer) -> int:
    return below(stream, spec.n_read_only + spec.n_connectors)


@inline
def draw_leaf(spec: Record, stream: Pointer) -> int:
    """Draw a register that holds a constant or an input."""
    n_constants = spec.header - spec.n_weights
    if spec.n_inputs and not (n_constants and uniform(stream) < CONSTANT_SHARE):
        return spec.first_input + below(stream, spec.n_inputs)
    return below(stream, n_constants)


@inline
def draw_step(step: np.ndarray, spec: Record, symbols: np.ndarray, stream: Pointer) -> None:
    step[FUNCTION_CODE] = code = below(stream, spec.n_functions)
    step[TARGET] = below(stream, spec.n_connectors)
    for k in range(len(step) - ARGS):
        step[ARGS + k] = draw_register(spec, stream) if k < symbols[code].arity else 0


@helper
def redraw_field(step: np.ndarray, spec: Record, symbols: np.ndarray, stream: Pointer) -> None:
    """Redraw a step's function, its target or one of its operands."""
    arity = symbols[int(step[FUNCTION_CODE])].arity
    field = below(stream, ARGS + arity)
    if field == FUNCTION_CODE:
        step[field] = code = below(stream, spec.n_functions)
        for k in range(min(arity, symbols[code].arity), max(arity, symbols[code].arity)):
            step[ARGS + k] = draw_register(spec, stream) if k >= arity else 0
    elif field == TARGET:
        step[field] = below(stream, spec.n_connectors)
    else:
        step[field] = draw_register(spec, stream)
