"""Turn strings of symbols into nodes, repairing a prefix string that ends too soon."""

import math
from collections.abc import Sequence

import numpy as np

from deap_gepx._jit.intrinsics import from_bits, pointer_to, select, to_bits
from deap_gepx._jit.policy import Pointer, Record, inline, kernel
from deap_gepx.ir.batch import MAX_NODES, Batch, empty_batch
from deap_gepx.primitives.table import CONSTANT, SymbolTable


@inline
def put_leaf(
    nodes: np.ndarray, values: np.ndarray, at: int, code: int, value: float, origin: int
) -> None:
    nodes[at, 0], nodes[at, 1], values[at] = code, origin, value


@inline
def put_pair(nodes: np.ndarray, at: int, code: int, left: int, right: int) -> None:
    nodes[at, 0], nodes[at, 1], nodes[at, 2] = code, left, right


@inline
def _put_symbol(
    nodes: np.ndarray, values: np.ndarray, at: int, symbol: Record, operand: int,
    constants: np.ndarray, place: int,
) -> Pointer:  # fmt: skip
    """Write a node's value and first operand. Leaves get the same stores, to spare a branch."""
    node, own = pointer_to(nodes, at * nodes.shape[1]), symbol.role == CONSTANT
    bits = select(own, to_bits(constants[np.uint32(place)]), to_bits(symbol.value))
    values[np.uint64(at)] = from_bits(0.0, bits)
    node[1] = select(symbol.arity > 0, np.int64(operand), np.int64(place))
    return node


@inline
def lower_prefix(
    codes: np.ndarray,
    places: np.ndarray,
    count: int,
    constants: np.ndarray,
    symbols: np.ndarray,
    pad: bool,
    first_terminal: int,
    literal: int,
    nodes: np.ndarray,
    values: np.ndarray,
    at: int,
    stack: np.ndarray,
) -> tuple[int, bool]:
    """Write the first `count` of `codes` as nodes from `at` on, with the root last.

    Symbol i has its constant in ``constants[places[i]]``. Reading backwards with a stack, a
    function that finds too few operands is one that the string left incomplete. Return the next
    free node, and whether a repair has left nodes dead.
    """
    depth, wasteful = 0, False
    spare = constants[places[0]] if symbols[first_terminal].role == CONSTANT else 0.0
    # A slot below the stack's bottom stands in for the operands that a symbol does not have.
    top = pointer_to(stack, 1)
    for i in range(count - 1, -1, -1):
        code = codes[np.uint64(i)]
        symbol = symbols[np.uint32(code)]
        arity = symbol.arity
        if arity <= depth:
            node = _put_symbol(
                nodes, values, at, symbol, top[depth - 1], constants, places[np.uint64(i)]
            )
            for k in range(1, nodes.shape[1] - 1):
                node[1 + k] = top[max(depth - 1 - k, -1)]
            depth -= arity
        elif pad:
            missing = arity - depth
            for k in range(missing):
                if math.isnan(symbol.value):
                    value = symbols[first_terminal].value
                    put_leaf(nodes, values, at + k, first_terminal, _or(value, spare), -1)
                else:
                    put_leaf(nodes, values, at + k, literal, symbol.value, -1)
            for k in range(arity):
                nodes[at + missing, 1 + k] = top[depth - 1 - k] if k < depth else at + k - depth
            at += missing
            depth = 0
        else:
            if depth > 1:
                top[0], depth, wasteful = top[depth - 1], 1, True
            continue
        nodes[np.uint64(at), 0] = code
        top[depth] = at
        depth += 1
        at += 1
    if depth == 0:
        put_leaf(nodes, values, at, first_terminal, _or(symbols[first_terminal].value, spare), -1)
        at += 1
    return at, wasteful


@inline
def lower_breadth_first(
    codes: np.ndarray, places: np.ndarray, count: int, constants: np.ndarray, symbols: np.ndarray,
    pad: bool, first_terminal: int, literal: int,
    nodes: np.ndarray, values: np.ndarray, at: int, stack: np.ndarray,
) -> tuple[int, bool]:  # fmt: skip
    """Like `lower_prefix`, for a complete expression that is listed level by level."""
    root = operand = at + count - 1
    for i in range(count):
        code = codes[np.uint64(i)]
        symbol = symbols[np.uint32(code)]
        node = _put_symbol(
            nodes, values, root - i, symbol, operand - 1, constants, places[np.uint64(i)]
        )
        node[0] = code
        for k in range(1, nodes.shape[1] - 1):
            node[1 + k] = operand - 1 - k
        operand -= symbol.arity
    return root + 1, False


@inline
def _or(value: float, otherwise: float) -> float:
    return otherwise if math.isnan(value) else value


@kernel
def _lower_strings(
    codes: np.ndarray,
    constants: np.ndarray,
    symbols: np.ndarray,
    nodes: np.ndarray,
    values: np.ndarray,
    starts: np.ndarray,
    outputs: np.ndarray,
) -> int:
    """Lower complete strings. Return the number of the first that is not one, or -1."""
    places, stack = np.arange(len(codes)), np.zeros(len(codes) + 2, np.int32)
    for program in range(len(outputs)):
        start, end = starts[program], starts[program + 1]
        need = 1
        for i in range(start, end):
            if need == 0:
                return program
            need += symbols[codes[i]].arity - 1
        if need:
            return program
        lower_prefix(
            codes[start:], places, end - start, constants[start:], symbols, False, 0, 0,
            nodes[start:], values[start:], 0, stack,
        )  # fmt: skip
        outputs[program, 0] = end - start - 1
    return -1


def prefix_batch(
    table: SymbolTable, codes: Sequence[int], constants: np.ndarray, lengths: Sequence[int]
) -> Batch:
    """Return the programs of complete prefix strings, given end to end."""
    if max(lengths) > MAX_NODES:
        raise ValueError(f"a formula has {max(lengths)} symbols; the limit is {MAX_NODES}")
    batch = empty_batch(table, len(lengths), len(codes), 1)
    batch.starts[1:] = np.cumsum(lengths)
    wrong = _lower_strings(np.array(codes, np.int64), constants, table.symbols, *batch[1:])
    if wrong >= 0:
        own = codes[batch.starts[wrong] : batch.starts[wrong + 1]]
        text = " ".join(table.entries[code].name for code in own[:30])
        raise ValueError(f"{text!r} is not one complete expression in prefix order")
    return batch
