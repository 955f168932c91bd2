"""Turn strings of symbols into nodes, repairing a prefix string that ends too soon."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deap_gepx._jit.intrinsics import from_bits, pointer_to, select, to_bits
from deap_gepx._jit.policy import Pointer, Record, inline, kernel
from deap_gepx.ir.batch import MAX_NODES, Batch, BatchArrays, empty_batch
from deap_gepx.primitives.table import EPHEMERAL, SymbolTable


class Grammar(NamedTuple):
    """What symbols mean, and how a string that ends too soon is repaired."""

    symbols: np.ndarray
    pad: bool
    first_terminal: int
    literal: int


class Buffers(NamedTuple):
    """A string of symbols, and room to lower it."""

    codes: np.ndarray
    places: np.ndarray  # where each symbol has its constant
    stack: np.ndarray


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
    node, own = pointer_to(nodes, at * nodes.shape[1]), symbol.role == EPHEMERAL
    bits = select(own, to_bits(constants[np.uint32(place)]), to_bits(symbol.value))
    values[np.uint64(at)] = from_bits(0.0, bits)
    node[1] = select(symbol.arity > 0, np.int64(operand), np.int64(place))
    return node


@inline
def _put_terminal(
    nodes: np.ndarray, values: np.ndarray, at: int, grammar: Grammar, constants: np.ndarray,
    place: int,
) -> None:  # fmt: skip
    """Write the first terminal, in place of an operand that is missing."""
    symbol = grammar.symbols[grammar.first_terminal]
    spare = constants[place] if symbol.role == EPHEMERAL else 0.0
    value = spare if math.isnan(symbol.value) else symbol.value
    put_leaf(nodes, values, at, grammar.first_terminal, value, -1)


@inline
def lower_prefix(
    buffers: Buffers, count: int, constants: np.ndarray, grammar: Grammar,
    nodes: np.ndarray, values: np.ndarray, at: int,
) -> tuple[int, bool]:  # fmt: skip
    """Write the first `count` codes as nodes from `at` on, with the root last.

    Reading backwards with a stack, a function that finds too few operands is one that the string
    left incomplete. Return the next free node, and whether a repair has left nodes dead.
    """
    (codes, places, stack), (symbols, pad, _, literal) = buffers, grammar
    depth, wasteful = 0, False
    # A slot below the stack's bottom stands in for the operands that a symbol does not have.
    top = pointer_to(stack, 1)
    for i in range(count - 1, -1, -1):
        code = codes[np.uint64(i)]
        symbol = symbols[np.uint32(code)]
        arity = symbol.arity
        if arity <= depth:
            place = places[np.uint64(i)]
            node = _put_symbol(nodes, values, at, symbol, top[depth - 1], constants, place)
            for k in range(1, nodes.shape[1] - 1):
                node[1 + k] = top[max(depth - 1 - k, -1)]
            depth -= arity
        elif pad:
            missing = arity - depth
            for k in range(missing):
                if math.isnan(symbol.value):
                    _put_terminal(nodes, values, at + k, grammar, constants, places[0])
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
        _put_terminal(nodes, values, at, grammar, constants, places[0])
        at += 1
    return at, wasteful


@inline
def lower_breadth_first(
    buffers: Buffers, count: int, constants: np.ndarray, grammar: Grammar,
    nodes: np.ndarray, values: np.ndarray, at: int,
) -> tuple[int, bool]:  # fmt: skip
    """Like `lower_prefix`, for a complete expression that is listed level by level."""
    root = operand = at + count - 1
    for i in range(count):
        code, place = buffers.codes[np.uint64(i)], buffers.places[np.uint64(i)]
        symbol = grammar.symbols[np.uint32(code)]
        node = _put_symbol(nodes, values, root - i, symbol, operand - 1, constants, place)
        node[0] = code
        for k in range(1, nodes.shape[1] - 1):
            node[1 + k] = operand - 1 - k
        operand -= symbol.arity
    return root + 1, False


@kernel
def _lower_strings(codes: np.ndarray, constants: np.ndarray, batch: BatchArrays) -> int:
    """Lower complete strings. Return the number of the first that is not one, or -1."""
    nodes, values, starts, outputs, symbols = batch
    grammar = Grammar(symbols, False, 0, 0)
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
        buffers, own = Buffers(codes[start:], places, stack), constants[start:]
        lower_prefix(buffers, end - start, own, grammar, nodes[start:], values[start:], 0)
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
    wrong = _lower_strings(np.array(codes, np.int64), constants, batch.arrays)
    if wrong >= 0:
        own = codes[batch.starts[wrong] : batch.starts[wrong + 1]]
        text = " ".join(table.entries[code].name for code in own[:30])
        raise ValueError(f"{text!r} is not one complete expression in prefix order")
    return batch
