"""Reducers: kernels that fold one tile of a program's outputs into running totals.

Every reducer is a C function ``(tile, settings, totals)``. It works in float64 whatever the
registers hold, and ignores the rows of weight 0.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from deap_gepx._jit.intrinsics import (
    call_address,
    cast_pointer,
    pointer_to,
    stack_cell,
    stack_floats,
)
from deap_gepx._jit.policy import Pointer, address_of, inline, specialise
from deap_gepx.primitives import elementary

# Bound for each reducer by `specialise`.
LOSS: Any = None
WEIGHTED = False

N_SETTINGS = 3
LossSettings = tuple[float, float, float]


class Tile(NamedTuple):
    """Some rows of a program's outputs, with their targets and weights."""

    n_rows: int
    registers: Pointer
    outputs: Pointer  # their offsets in `registers`
    n_outputs: int
    targets: Pointer
    target_stride: int
    weights: Pointer


class Reducer(NamedTuple):
    """A fold, the loss of one case that it folds, the loss's settings and the number of totals.

    Its targets start at row `first_target` of those that the interpreter is given.
    """

    fold: Callable[..., None]
    loss: Callable[..., float] | None = None
    settings: LossSettings = (0.0, 0.0, 0.0)
    width: int = 1
    first_target: int = 0
    in_python: bool = False

    @property
    def shows_failure(self) -> bool:
        return self.fold is total and self.loss in (squared, absolute)


@inline
def squared(output: float, target: float, settings: LossSettings) -> float:
    return (output - target) * (output - target)


@inline
def absolute(output: float, target: float, settings: LossSettings) -> float:
    return abs(output - target)


@inline
def within_range(output: float, target: float, settings: LossSettings) -> float:
    """Ferreira's reward. The settings are M, the precision and whether errors are in percent."""
    error = abs(output - target)
    error = 100.0 * error / abs(target) if (settings[2] != 0) & (error != 0) else error
    return settings[0] if error <= settings[1] else max(0.0, settings[0] - error)


@inline
def miss(output: float, target: float, settings: LossSettings) -> float:
    """Whether an output falls on the wrong side of the threshold, given a class of 0 or 1."""
    return 0.0 if (abs(output) < np.inf) & ((output > settings[0]) == (target != 0)) else 1.0


@inline
def logistic(output: float, target: float, settings: LossSettings) -> float:
    against = settings[0] - output if target != 0 else output - settings[0]
    return max(against, 0.0) + elementary.log(1.0 + elementary.exp(-abs(against)))


@inline
def miss_of_largest(registers: Pointer, outputs: Pointer, n: int, row: int, label: int) -> float:
    winner, largest, finite = 0, -np.inf, True
    for k in range(n):
        output = registers[outputs[k] + row]
        finite &= abs(output) < np.inf
        winner = k if output > largest else winner
        largest = max(largest, output)
    return 0.0 if finite and winner == label else 1.0


@inline
def softmax(registers: Pointer, outputs: Pointer, n: int, row: int, label: int) -> float:
    largest, total = -np.inf, 0.0
    for k in range(n):
        largest = max(largest, registers[outputs[k] + row])
    for k in range(n):
        total += math.exp(registers[outputs[k] + row] - largest)
    return math.log(total) + (largest - registers[outputs[label] + row])


@inline
def _weigh(value: float, weight: float) -> float:
    return value * weight if weight > 0 else 0.0


@inline
def _output(tile: Tile, k: int) -> Pointer:
    return pointer_to(tile.registers, tile.outputs[k])


@inline
def _target(tile: Tile, k: int) -> Pointer:
    return pointer_to(tile.targets, k * tile.target_stride)


def total(tile: Tile, settings: Pointer, totals: Pointer) -> None:
    """Sum a loss over each output and its target."""
    values = settings[0], settings[1], settings[2]
    result = 0.0
    for k in range(tile.n_outputs):
        output, target = _output(tile, k), _target(tile, k)
        for i in range(tile.n_rows):
            loss = LOSS(np.float64(output[i]), target[i], values)
            result += _weigh(loss, tile.weights[i]) if WEIGHTED else loss
    totals[0] += result


def largest(tile: Tile, settings: Pointer, totals: Pointer) -> None:
    """Keep the largest value of a loss that is never negative."""
    values = settings[0], settings[1], settings[2]
    # Such floats order as their bits do, and a maximum of integers vectorises.
    bits = cast_pointer(totals, np.int64)
    result = bits[0]
    for k in range(tile.n_outputs):
        output, target = _output(tile, k), _target(tile, k)
        for i in range(tile.n_rows):
            loss = LOSS(np.float64(output[i]), target[i], values)
            loss = loss if not WEIGHTED or tile.weights[i] > 0 else 0.0
            result = max(result, np.float64(loss).view(np.int64))
    bits[0] = result


def total_by_class(tile: Tile, settings: Pointer, totals: Pointer) -> None:
    """Sum a loss of all the outputs, which stand for one class each."""
    result = 0.0
    for i in range(tile.n_rows):
        loss = LOSS(tile.registers, tile.outputs, tile.n_outputs, i, int(tile.targets[i]))
        result += _weigh(loss, tile.weights[i]) if WEIGHTED else loss
    totals[0] += result


_BLOCK = 256


def total_of_kernel(tile: Tile, settings: Pointer, totals: Pointer) -> None:
    """Sum a user's loss, given its float64 tile kernel and whether it takes the target first."""
    block = stack_floats(3 * _BLOCK)
    instruction = cast_pointer(stack_floats(2), np.int32)
    instruction[0], instruction[1], instruction[2] = 0, _BLOCK, 2 * _BLOCK
    if settings[1]:
        instruction[1], instruction[2] = 2 * _BLOCK, _BLOCK
    result = 0.0
    for k in range(tile.n_outputs):
        for start in range(0, tile.n_rows, _BLOCK):
            n = min(_BLOCK, tile.n_rows - start)
            for i in range(n):
                block[_BLOCK + i] = _output(tile, k)[start + i]
                block[2 * _BLOCK + i] = _target(tile, k)[start + i]
            call_address(np.int64(settings[0]), (n, block, instruction, stack_cell(np.uint64(0))))
            for i in range(n):
                result += _weigh(block[i], tile.weights[start + i]) if WEIGHTED else block[i]
    totals[0] += result


def moments(tile: Tile, settings: Pointer, totals: Pointer) -> None:
    """Keep the weight, the means and the centred products of the outputs and the first target.

    Each tile is centred on its own means and then merged (Chan, Golub and LeVeque), so a large
    offset costs no accuracy. `totals` holds the weight, n means and an n by n lower triangle.
    """
    n = tile.n_outputs + 1
    means = stack_floats(n)
    weight = 0.0
    for i in range(tile.n_rows):
        weight += tile.weights[i] if WEIGHTED else 1.0
    if weight == 0:
        return
    merged = totals[0] + weight
    for j in range(n):
        a = _output(tile, min(j, tile.n_outputs - 1))
        mean = 0.0
        for i in range(tile.n_rows):
            x = np.float64(a[i]) if j < tile.n_outputs else tile.targets[i]
            mean += _weigh(x, tile.weights[i]) if WEIGHTED else x
        means[j] = mean = mean / weight
        for k in range(j + 1):
            b, other = _output(tile, min(k, tile.n_outputs - 1)), means[k]
            product = 0.0
            if j < tile.n_outputs:
                for i in range(tile.n_rows):
                    term = _centred(a[i], mean, b[i], other)
                    product += _weigh(term, tile.weights[i]) if WEIGHTED else term
            else:
                for i in range(tile.n_rows):
                    y = np.float64(b[i]) if k < tile.n_outputs else tile.targets[i]
                    term = _centred(tile.targets[i], mean, y, other)
                    product += _weigh(term, tile.weights[i]) if WEIGHTED else term
            between = _centred(mean, totals[1 + j], other, totals[1 + k])
            totals[1 + n + j * n + k] += product + between * (totals[0] * weight / merged)
    for j in range(n):
        totals[1 + j] += (means[j] - totals[1 + j]) * (weight / merged)
    totals[0] = merged


def projections(tile: Tile, settings: Pointer, totals: Pointer) -> None:
    """Sum an output's weighted squares, their squares, and its products with some vectors.

    The first row of targets is the weights. The first setting is how many vectors follow it.
    """
    output, n_vectors = _output(tile, 0), int(settings[0])
    squares = fourths = 0.0
    for i in range(tile.n_rows):
        square = tile.targets[i] * output[i] * output[i]
        squares, fourths = squares + square, fourths + square * square
    totals[0], totals[1] = totals[0] + squares, totals[1] + fourths
    for k in range(0, n_vectors if squares < np.inf else 0, 2):
        one, other = _target(tile, k + 1), _target(tile, min(k + 2, n_vectors))
        first = second = 0.0
        for i in range(tile.n_rows):
            first, second = first + output[i] * one[i], second + output[i] * other[i]
        totals[2 + k] += first
        if k + 1 < n_vectors:
            totals[3 + k] += second


@inline
def _centred(a: float, a_mean: float, b: float, b_mean: float) -> float:
    return (a - a_mean) * (b - b_mean)


@functools.cache
def reducer_address(
    fold: Callable[..., None], loss: Callable[..., float] | None, weighted: bool, dtype: np.dtype
) -> int:
    floats, integer = types.CPointer(types.float64), types.int64
    registers, outputs = types.CPointer(numba.from_dtype(dtype)), types.CPointer(types.int32)
    tile = types.NamedTuple((integer, registers, outputs, integer, floats, integer, floats), Tile)
    label = f"{getattr(loss, '__name__', '')}_{weighted}_{dtype.name}"
    function = specialise(fold, label, LOSS=loss, WEIGHTED=weighted)
    # Reordering lets sums vectorise. The order is then fixed, so results repeat.
    return address_of(function, types.void(tile, floats, floats), fastmath={"reassoc"})
