"""Fold outputs into totals on the device, in float64 and in an order that only the rows decide.

Each total has an entry in `sums`. One kernel has each thread of a block fold its own rows of it,
and a second folds the threads' results in turn, so there is neither an atomic nor a barrier.
"""

from collections.abc import Sequence

import numpy as np
from numba import cuda

from deap_gepx.engine import reducers
from deap_gepx.engine.cuda import runtime
from deap_gepx.engine.cuda.functions import on_device
from deap_gepx.engine.cuda.runtime import THREADS, DeviceArray
from deap_gepx.engine.reducers import LossSettings, Reducer
from deap_gepx.engine.tiles import Folding

(
    _FAILURES, _SQUARED, _ABSOLUTE, _WITHIN_RANGE, _MISS, _LOGISTIC, _LARGEST, _MISS_OF_LARGEST,
    _SOFTMAX, _WEIGHT, _MEAN, _PRODUCT,
) = range(12)  # fmt: skip
_KINDS: dict[tuple[object, ...], int] = {
    (reducers.total, reducers.squared): _SQUARED,
    (reducers.total, reducers.absolute): _ABSOLUTE,
    (reducers.total, reducers.within_range): _WITHIN_RANGE,
    (reducers.total, reducers.miss): _MISS,
    (reducers.total, reducers.logistic): _LOGISTIC,
    (reducers.largest, reducers.absolute): _LARGEST,
    (reducers.total_by_class, reducers.miss_of_largest): _MISS_OF_LARGEST,
    (reducers.total_by_class, reducers.softmax): _SOFTMAX,
    (reducers.moments, None): _WEIGHT,
}
# The fields of an entry. Moments are of variables J and K, and keep their weight in total BASE.
_KIND, _TOTAL, _TARGET, _REDUCER, _BASE, _J, _K = range(7)

_squared, _absolute = on_device(reducers.squared), on_device(reducers.absolute)
_within_range, _miss = on_device(reducers.within_range), on_device(reducers.miss)
_logistic, _softmax = on_device(reducers.logistic), on_device(reducers.softmax)
_miss_of_largest = on_device(reducers.miss_of_largest)


@runtime.device_function
def _loss(kind: int, output: float, target: float, settings: LossSettings) -> float:
    if kind == _SQUARED:
        return _squared(output, target, settings)
    if kind == _WITHIN_RANGE:
        return _within_range(output, target, settings)
    if kind == _MISS:
        return _miss(output, target, settings)
    if kind == _LOGISTIC:
        return _logistic(output, target, settings)
    return _absolute(output, target, settings)


@runtime.device_function
def _combined(kind: int, a: float, b: float) -> float:
    if kind == _LARGEST:
        return a if a > b or a != a else b
    return a + b


@runtime.device_function
def _variable(
    j: int, outputs: np.ndarray, offsets: np.ndarray, target: np.ndarray, row: int
) -> float:
    return np.float64(outputs[offsets[j] + row]) if j < len(offsets) else target[row]


@runtime.device_function
def _of_case(
    entry: np.ndarray, settings: LossSettings, outputs: np.ndarray, offsets: np.ndarray,
    targets: np.ndarray, totals: np.ndarray, row: int,
) -> float:  # fmt: skip
    kind, n, value = entry[_KIND], len(offsets), 0.0
    if kind == _FAILURES:
        for k in range(n):
            if not abs(outputs[offsets[k] + row]) < np.inf:
                value = 1.0
    elif kind <= _LARGEST:
        for k in range(n):
            output, target = np.float64(outputs[offsets[k] + row]), targets[entry[_TARGET] + k, row]
            value = _combined(kind, value, _loss(kind, output, target, settings))
    elif kind == _MISS_OF_LARGEST:
        value = _miss_of_largest(outputs, offsets, n, row, int(targets[entry[_TARGET], row]))
    elif kind == _SOFTMAX:
        value = _softmax(outputs, offsets, n, row, int(targets[entry[_TARGET], row]))
    elif kind == _WEIGHT:
        value = 1.0
    else:
        value = _variable(entry[_J], outputs, offsets, targets[entry[_TARGET]], row)
        if kind == _PRODUCT:
            other = _variable(entry[_K], outputs, offsets, targets[entry[_TARGET]], row)
            means = entry[_BASE] + 1
            value = (value - totals[means + entry[_J]]) * (other - totals[means + entry[_K]])
    return value


@cuda.jit
def _fold_rows(
    sums: np.ndarray, settings: np.ndarray, outputs: np.ndarray, offsets: np.ndarray,
    targets: np.ndarray, weights: np.ndarray, totals: np.ndarray, partials: np.ndarray,
) -> None:  # fmt: skip
    lane, n_rows = cuda.threadIdx.x, outputs.shape[1] // len(offsets)
    for item in range(cuda.blockIdx.x, len(partials), cuda.gridDim.x):
        program, entry = item // len(sums), sums[item % len(sums)]
        kind, own = entry[_KIND], settings[entry[_REDUCER]]
        values = own[0], own[1], own[2]
        result = lost = 0.0
        for row in range(lane, n_rows, THREADS):
            weight = weights[row] if len(weights) else 1.0
            if weight > 0:
                value = _of_case(
                    entry, values, outputs[program], offsets, targets, totals[program], row
                )
                if kind == _FAILURES or kind == _LARGEST:  # noqa: SIM109
                    result = _combined(kind, result, value)
                else:  # Kahan's sum, so that least squares still recognises a constant part
                    addend = value * weight - lost
                    grown = result + addend
                    lost, result = (grown - result) - addend, grown
        partials[item, lane] = result


@cuda.jit
def _fold_threads(sums: np.ndarray, partials: np.ndarray, totals: np.ndarray) -> None:
    for item in range(cuda.grid(1), len(partials), cuda.gridsize(1)):
        program, entry = item // len(sums), sums[item % len(sums)]
        width = THREADS // 2
        while width:  # in pairs, which loses less than a running sum
            for i in range(width):
                a, b = partials[item, i], partials[item, width + i]
                partials[item, i] = _combined(entry[_KIND], a, b)
            width //= 2
        divisor = totals[program, entry[_BASE]] if entry[_KIND] == _MEAN else 1.0
        totals[program, entry[_TOTAL]] = partials[item, 0] / divisor


def can_fold(sources: Sequence[Reducer]) -> bool:
    return all(reducer[:2] in _KINDS for reducer in sources)


def _passes(sources: Sequence[Reducer], fold: Folding, n: int) -> list[list[tuple[int, ...]]]:
    """Return the sums in groups. Means need the total weight, and products need the means."""
    first: list[tuple[int, ...]] = [(_FAILURES, 0, 0, 0, 0, 0, 0)]
    means: list[tuple[int, ...]] = []
    products: list[tuple[int, ...]] = []
    for index, (reducer, (_, base, target)) in enumerate(zip(sources, fold.reducers.tolist())):
        common = target, index, base
        first.append((_KINDS[reducer[:2]], base, *common, 0, 0))
        for j in range(n if reducer.fold is reducers.moments else 0):
            means.append((_MEAN, base + 1 + j, *common, j, 0))
            products += [(_PRODUCT, base + 1 + n + j * n + k, *common, j, k) for k in range(j + 1)]
    return [group for group in (first, means, products) if group]


def fold_on_device(results: DeviceArray, sources: Sequence[Reducer], fold: Folding) -> np.ndarray:
    """Return the totals of `results`. `sources` are the reducers that `fold` was made from."""
    n_programs, n_outputs, n_rows = results.shape
    outputs = results.reshape(n_programs, n_outputs * n_rows)
    offsets = runtime.upload(np.arange(n_outputs) * n_rows)
    settings = runtime.upload(fold.settings if sources else np.zeros((1, reducers.N_SETTINGS)))
    totals = runtime.upload(np.zeros((n_programs, fold.width)))
    targets, weights = runtime.resident(fold.targets), runtime.resident(fold.weights)
    for group in _passes(sources, fold, n_outputs + 1):
        sums, n_items = runtime.upload(np.array(group, np.int64)), n_programs * len(group)
        partials = runtime.empty((n_items, THREADS), np.float64)
        runtime.launch(
            _fold_rows, runtime.block_count(n_items), 0,
            sums, settings, outputs, offsets, targets, weights, totals, partials,
        )  # fmt: skip
        n_blocks = runtime.block_count(-(-n_items // THREADS))
        runtime.launch(_fold_threads, n_blocks, 0, sums, partials, totals)
    return totals.copy_to_host()
