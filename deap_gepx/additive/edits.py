"""Small edits of a prefix expression, of the kinds that a person fitting a formula would try.

New constants are either simple numbers or take their scale from the data: to shift or scale a
subexpression, an edit looks at its values on two random rows.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from deap_gepx._jit.intrinsics import stack_cell
from deap_gepx._jit.policy import Pointer, Record, helper, inline, kernel
from deap_gepx._jit.randomness import below, gaussian, uniform
from deap_gepx.additive import settings
from deap_gepx.additive.constraints import MAX_FUNCTIONS, Constraints, is_well_nested
from deap_gepx.genomes.layout import CODE, VALUE
from deap_gepx.genomes.variation import copy_row
from deap_gepx.operators.subtree import span_end

# Symbol codes, -1 where the set has no such function.
GRAMMAR = np.dtype(
    [
        *((name, np.int64) for name in ("add", "sub", "mul", "div", "pow", "square", "literal")),
        *((name, np.int64) for name in ("first_input", "n_inputs", "n_unary", "n_other")),
        # A function that most terms are wrapped in, and that edits leave at the root.
        ("wrapper", np.int64),
        # How often an edit brings in constants that are scaled to the data.
        ("scaled", np.float64),
        ("unary", np.int64, MAX_FUNCTIONS),
        ("other", np.int64, MAX_FUNCTIONS),
        ("forbidden", np.int64, MAX_FUNCTIONS),
    ]
)
_EVEN = 0.5
_EDITS, _ARITHMETIC = settings.EDITS.cumsum(axis=1), settings.ARITHMETIC.cumsum()


def grammar_of(
    constraints: Constraints,
    wrapper: int = -1,
    scaled: float = settings.SCALED,
    without: Collection[int] = (),
) -> np.ndarray:
    table = constraints.table
    grammar: Any = np.zeros(1, GRAMMAR)
    drawn = {table.records[code].builtin: code for code in range(table.n_functions)}
    for name in ("add", "sub", "mul", "div", "pow", "square"):
        grammar[name] = drawn.get(name, drawn.get("pdiv", -1) if name == "div" else -1)
    special = {int(grammar[name][0]) for name in ("add", "sub", "mul", "div", "pow")}
    ordinary = [code for code in range(table.n_functions) if code not in {*special, *without}]
    for name, arities in (("unary", {1}), ("other", range(2, table.max_arity + 1))):
        codes = [c for c in ordinary if table.arities[c] in arities]
        grammar[f"n_{name}"], grammar[name][0, : len(codes)] = len(codes), codes
    grammar["literal"], grammar["first_input"] = table.literal, table.n_functions
    grammar["n_inputs"], grammar["wrapper"], grammar["scaled"] = len(table.inputs), wrapper, scaled
    grammar["forbidden"][0, : table.n_functions] = constraints.forbidden
    return grammar


@inline
def _put(out: np.ndarray, at: int, code: int, value: float = 0.0) -> int:
    """Append a symbol. The last row absorbs whatever does not fit, and a missing function."""
    at = min(at, len(out) - 1) if code >= 0 else len(out) - 1
    out[at, CODE], out[at, VALUE] = code, value
    return at + 1


@inline
def _times(out: np.ndarray, at: int, g: Record, factor: float) -> int:
    return _put(out, _put(out, at, g.mul), g.literal, factor)


@helper
def _copy(out: np.ndarray, at: int, source: np.ndarray, start: int, end: int) -> int:
    if at + end - start >= len(out):
        return len(out)
    for row in range(start, end):
        copy_row(out, at + row - start, source, row)
    return at + end - start


@inline
def _chance(stream: Pointer, share: float) -> bool:
    return uniform(stream) < share


@inline
def _choice(stream: Pointer, edges: np.ndarray) -> int:
    """Draw an index, given the running sums of the shares."""
    draw, index = uniform(stream), 0
    while index < len(edges) - 1 and draw >= edges[index]:
        index += 1
    return index


@inline
def _simple(stream: Pointer) -> float:
    return settings.SIMPLE[below(stream, len(settings.SIMPLE))]


@helper
def _place_and_spread(values: np.ndarray, stream: Pointer) -> tuple[float, float]:
    """Return a typical value, and a distance over which values change."""
    place = spread = values[below(stream, len(values))]
    for _ in range(settings.SPREAD_TRIES):
        gap = abs(values[below(stream, len(values))] - place)
        if gap > 0:
            spread = gap
            break
    spread = abs(spread) * np.exp(settings.SPREAD_SCATTER * gaussian(stream))
    return place if abs(place) < np.inf else 1.0, spread if 1e-150 < spread < 1e150 else 1.0


@inline
def _arithmetic(g: Record, stream: Pointer) -> int:
    if g.n_other and _chance(stream, settings.OTHER_SHARE):
        return g.other[below(stream, g.n_other)]
    return (g.mul, g.div, g.add, g.sub)[_choice(stream, _ARITHMETIC)]


@inline
def _unary(g: Record, stream: Pointer) -> int:
    if g.square >= 0 and _chance(stream, settings.SQUARE_SHARE):
        return g.square
    return g.unary[below(stream, g.n_unary)] if g.n_unary else -1


@helper
def _variable(out: np.ndarray, at: int, g: Record, inputs: np.ndarray, stream: Pointer) -> int:
    """Append an input, which is at times shifted or scaled."""
    index = below(stream, g.n_inputs)
    if uniform(stream) >= g.scaled:
        return _put(out, at, g.first_input + index)
    place, spread = _place_and_spread(inputs[index], stream)
    shifted = _chance(stream, settings.SHIFT_SHARE)
    at = _put(out, _put(out, at, g.sub if shifted else g.mul), g.first_input + index)
    return _put(out, at, g.literal, place if shifted else 1 / spread)


@helper
def _fresh(
    out: np.ndarray, at: int, g: Record, symbols: np.ndarray, inputs: np.ndarray,
    donors: np.ndarray, stream: Pointer,
) -> int:  # fmt: skip
    """Append a part of another expression, or a function of one or two inputs."""
    draw = uniform(stream)
    if draw < settings.PIECE_SHARE + settings.WHOLE_SHARE:
        donor = donors[below(stream, len(donors))]
        first = 1 if donor[0, CODE] == g.wrapper else 0
        offset = below(stream, span_end(donor, first, symbols) - first)
        start = first + offset * (draw < settings.PIECE_SHARE)
        return _copy(out, at, donor, start, span_end(donor, start, symbols))
    if _chance(stream, settings.UNARY_SHARE):
        at = _put(out, at, _unary(g, stream))
        if _chance(stream, settings.UNARY_OF_INPUT_SHARE):
            return _variable(out, at, g, inputs, stream)
    code = _arithmetic(g, stream)
    at = _put(out, at, code)
    for _ in range(symbols[max(code, 0)].arity):
        at = _variable(out, at, g, inputs, stream)
    return at


@helper
def _combined(
    out: np.ndarray, at: int, term: np.ndarray, start: int, end: int, values: np.ndarray,
    g: Record, symbols: np.ndarray, inputs: np.ndarray, donors: np.ndarray, stream: Pointer,
) -> int:  # fmt: skip
    """Append a function of the subexpression and of something new."""
    code = _arithmetic(g, stream)
    arity = symbols[max(code, 0)].arity
    at = _put(out, at, code)
    own = 0 if _chance(stream, settings.FIRST_OPERAND_SHARE) else below(stream, arity)
    constant_share = settings.CONSTANT_PARTNER[0] + settings.CONSTANT_PARTNER[1] * g.scaled
    for k in range(arity):
        draw = uniform(stream)
        if k == own:
            at = _copy(out, at, term, start, end)
        elif code != g.mul and code != g.div and draw < constant_share:
            place, spread = _place_and_spread(values, stream)
            if uniform(stream) >= g.scaled + settings.DATA_PARTNER_BONUS:
                value = 1.0 if _chance(stream, settings.ONE_SHARE) else _simple(stream)
                at = _put(out, at, g.literal, value)
            elif _chance(stream, _EVEN):
                at = _put(out, at, g.literal, place)
            else:  # an input, brought to the same scale
                index = below(stream, g.n_inputs)
                own_spread = _place_and_spread(inputs[index], stream)[1]
                factor = settings.PARTNER_SPREAD * spread / own_spread
                at = _put(out, _times(out, at, g, factor), g.first_input + index)
        elif _chance(stream, settings.INPUT_PARTNER_SHARE):
            at = _variable(out, at, g, inputs, stream)
        else:
            at = _fresh(out, at, g, symbols, inputs, donors, stream)
    return at


@helper
def _wrapped(
    out: np.ndarray, at: int, term: np.ndarray, start: int, end: int, values: np.ndarray,
    g: Record, stream: Pointer,
) -> int:  # fmt: skip
    """Append f(u), f(c*u) or f(c*(u - d)), at times plus or minus 1."""
    code, offset = _unary(g, stream), _chance(stream, settings.OFFSET_SHARE)
    if offset:
        sign = g.add if _chance(stream, settings.PLUS_SHARE) else g.sub
        at = _put(out, _put(out, at, sign), g.literal, 1.0)
    if g.pow >= 0 and _chance(stream, settings.POWER_SHARE):
        at = _copy(out, _put(out, at, g.pow), term, start, end)
        exponent = 3.0 if _chance(stream, _EVEN) else settings.EXPONENT_SCATTER * gaussian(stream)
        return _put(out, at, g.literal, exponent)
    at = _put(out, at, code)
    if _chance(stream, settings.BARE_WRAP[0] - settings.BARE_WRAP[1] * g.scaled):
        return _copy(out, at, term, start, end)
    place, spread = _place_and_spread(values, stream)
    if code != g.square:
        factor = 1 / spread if _chance(stream, _EVEN + g.scaled) else _simple(stream)
        at = _times(out, at, g, -factor if _chance(stream, settings.NEGATIVE_SHARE) else factor)
    if code != g.square and uniform(stream) >= settings.CENTRED_WRAP * g.scaled:
        return _copy(out, at, term, start, end)
    return _put(out, _copy(out, _put(out, at, g.sub), term, start, end), g.literal, place)


@helper
def _each_summand(
    out: np.ndarray, at: int, term: np.ndarray, start: int, end: int,
    g: Record, symbols: np.ndarray, stream: Pointer,
) -> int:  # fmt: skip
    """Append the subexpression with one function applied to each of its summands."""
    squares = g.square >= 0 and _chance(stream, settings.SUM_OF_SQUARES_SHARE)
    code = g.square if squares else _unary(g, stream)
    splits_differences = _chance(stream, _EVEN)
    while start < end:
        symbol = int(term[start, CODE])
        if symbol == g.add or (symbol == g.sub and splits_differences):
            at, start = _put(out, at, symbol), start + 1
        else:
            last = span_end(term, start, symbols)
            at, start = _copy(out, _put(out, at, code), term, start, last), last
    return at


@helper
def _edit(
    out: np.ndarray, term: np.ndarray, first: int, values: np.ndarray,
    g: Record, symbols: np.ndarray, inputs: np.ndarray, donors: np.ndarray, stream: Pointer,
) -> int:  # fmt: skip
    """Write the expression at `first` of `term`, edited once. `values` has a row per symbol."""
    size = span_end(term, first, symbols)
    start = first if _chance(stream, settings.ROOT_SHARE) else first + below(stream, size - first)
    end, code = span_end(term, start, symbols), int(term[start, CODE])
    at, arity = _copy(out, 0, term, first, start), symbols[code].arity
    is_sum = (code == g.add) | (code == g.sub)
    edit = _choice(stream, _EDITS[1 - is_sum if arity else 3 - (code == g.literal)])
    own = values[min(start, len(values) - 1)]
    if edit == settings.COMBINE:
        at = _combined(out, at, term, start, end, own, g, symbols, inputs, donors, stream)
    elif edit == settings.WRAP:
        at = _wrapped(out, at, term, start, end, own, g, stream)
    elif edit == settings.REGROW:
        at = _fresh(out, at, g, symbols, inputs, donors, stream)
    elif edit == settings.SCALE:
        simple = _chance(stream, _EVEN)
        factor = _simple(stream) if simple else np.exp(settings.FACTOR_SCATTER * gaussian(stream))
        at = _copy(out, _times(out, at, g, factor), term, start, end)
    elif edit == settings.DISTRIBUTE:
        at = _each_summand(out, at, term, start, end, g, symbols, stream)
    elif edit in (settings.NUDGE, settings.ROUND):
        value = term[start, VALUE] * np.exp(gaussian(stream) * 10 ** -uniform(stream))
        at = _put(out, at, code, value if edit == settings.NUDGE else _simple(stream))
    elif edit == settings.TO_INPUT:
        at = _put(out, at, g.first_input + below(stream, g.n_inputs))
    elif edit == settings.HOIST:  # keep only one operand
        operand = start + 1
        for _ in range(below(stream, arity)):
            operand = span_end(term, operand, symbols)
        at = _copy(out, at, term, operand, span_end(term, operand, symbols))
    else:
        other = _unary(g, stream) if arity == 1 else _arithmetic(g, stream)
        fits = other >= 0 and symbols[other].arity == arity
        at = _copy(out, _put(out, at, other if fits else -1), term, start + 1, end)
    return _copy(out, at, term, end, size)


@kernel
def draw_neighbours(
    parents: np.ndarray, values: np.ndarray, donors: np.ndarray, inputs: np.ndarray,
    grammar: np.ndarray, symbols: np.ndarray, max_size: int, children: np.ndarray, seed: int,
) -> None:  # fmt: skip
    """Fill `children` with `parents` that are edited once or twice, earlier parents more often.

    `values` holds each parent's subexpressions on a few rows, and `inputs` the inputs.
    """
    g, stream, room = grammar[0], stack_cell(np.uint64(seed)), parents.shape[1]
    once, twice = np.zeros((room + 1, 2)), np.zeros((room + 1, 2))
    inside = np.zeros(room + 1, np.int64)
    for child in children:
        index = int(len(parents) * uniform(stream) ** settings.RANK_BIAS)
        parent = parents[index]
        first = 1 if parent[0, CODE] == g.wrapper else 0
        edited, size, wrapped = parent, span_end(parent, 0, symbols), False
        for _ in range(settings.ATTEMPTS):
            count = _edit(once, parent, first, values[index], g, symbols, inputs, donors, stream)
            result = once
            if count < room and _chance(stream, settings.TWICE_SHARE):
                count = _edit(twice, once, 0, values[index], g, symbols, inputs, donors, stream)
                result = twice
            log_share = settings.KEEP_LOG_SHARE if first else settings.GAIN_LOG_SHARE
            wraps = g.wrapper >= 0 and _chance(stream, log_share)
            if count + wraps <= max_size and is_well_nested(
                result[:count], g.forbidden[: g.first_input], symbols, True, inside
            ):
                edited, size, wrapped = result, count, wraps
                break
        child[0, CODE], child[0, VALUE] = g.wrapper, 0.0
        for row in range(size):
            copy_row(child, row + wrapped, edited, row)
