"""Random symbols and expressions, for new individuals and for mutation."""

import numpy as np

from deap_gepx.genomes.layout import CODE, VALUE
from deap_gepx.primitives.jit import Pointer, Record, helper, inline
from deap_gepx.primitives.randomness import below, uniform
from deap_gepx.primitives.table import CONSTANT

# How often a leaf is a constant, in a set that has both constants and inputs.
CONSTANT_SHARE = 0.25


@inline
def draw_terminal(spec: Record, stream: Pointer) -> int:
    n_constants = spec.n_terminals - spec.n_inputs
    if n_constants and (spec.n_inputs == 0 or uniform(stream) < CONSTANT_SHARE):
        return spec.n_functions + spec.n_inputs + below(stream, n_constants)
    return spec.n_functions + below(stream, spec.n_inputs)


@inline
def draw_symbol(spec: Record, stream: Pointer) -> int:
    if uniform(stream) < spec.function_share:
        return below(stream, spec.n_functions)
    return draw_terminal(spec, stream)


@inline
def draw_value(symbol: Record, stream: Pointer) -> float:
    """Draw an ephemeral constant. NaN leaves it to `Layout.finish_constants`."""
    offset = (symbol.high + symbol.whole - symbol.low) * uniform(stream)
    return symbol.low + (np.floor(offset) if symbol.whole else offset)


@inline
def put_symbol(sites: np.ndarray, at: int, code: int, symbols: np.ndarray, stream: Pointer) -> None:
    sites[at, CODE] = code
    sites[at, VALUE] = draw_value(symbols[code], stream) if symbols[code].role == CONSTANT else 0.0


@helper
def grow(sites: np.ndarray, size: int, spec: Record, symbols: np.ndarray, stream: Pointer) -> int:
    """Write a complete prefix expression of about `size` symbols, never more. Return its size.

    Drawing symbols independently would end half of all expressions at their first symbol.
    """
    mean_arity = 0.0
    for code in range(spec.n_functions):
        mean_arity += symbols[code].arity / spec.n_functions
    need, at = 1, 0
    while need:
        slack = size - at - need
        code = -1
        if slack and (need == 1 or uniform(stream) * (size - at) * mean_arity < slack):
            first = below(stream, spec.n_functions)
            for k in range(spec.n_functions):
                if symbols[(first + k) % spec.n_functions].arity <= slack:
                    code = (first + k) % spec.n_functions
                    break
        if code < 0:
            code = draw_terminal(spec, stream)
        put_symbol(sites, at, code, symbols, stream)
        need += symbols[code].arity - 1
        at += 1
    return at


@helper
def draw_gene(sites: np.ndarray, spec: Record, symbols: np.ndarray, stream: Pointer) -> None:
    """Fill `sites` with a complete prefix gene whose coding region is of any length."""
    used = grow(sites, min(len(sites), 2 + below(stream, len(sites))), spec, symbols, stream)
    for at in range(used, len(sites)):
        put_symbol(sites, at, draw_symbol(spec, stream), symbols, stream)
