"""Points besides the rows on which a formula should behave."""

import numpy as np


def likely_rows(columns: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return points between the rows, and points where further rows might well lie.

    Those lie a little past the rows, and may leave a column's range by as much as its most extreme
    values are apart.
    """
    rng, n_rows = np.random.default_rng(0), columns.shape[1]
    ordered, third = np.sort(columns, axis=1), min(2, n_rows - 1)
    low, high = ordered[:, :1], ordered[:, -1:]
    below, above = 2 * low - ordered[:, [third]], 2 * high - ordered[:, [-1 - third]]
    below = np.where(low >= 0, np.maximum(below, low * 0.7), below)
    above = np.where(high <= 0, np.minimum(above, high * 0.7), above)
    # Whole numbers may go on by one step where the last is rare, though not from 0 to below it.
    whole = (columns == np.round(columns)).all(axis=1, keepdims=True)
    rare = n_rows // 20
    below = np.where(
        whole & (low != 0) & (ordered[:, [rare]] > low), np.minimum(below, low - 1), below
    )
    above = np.where(
        whole & (high != 1) & (ordered[:, [-1 - rare]] < high), np.maximum(above, high + 1), above
    )
    starts, ends = rng.integers(n_rows, size=(2, count))
    extremes = np.concatenate([columns.argmin(axis=1), columns.argmax(axis=1)])
    starts[: count // 4] = np.resize(extremes, count // 4)
    a, b = columns[:, starts], columns[:, ends]
    between = a + rng.random(count) * (b - a)
    beyond = a + (rng.uniform(-0.3, 1.0, count) + rng.normal(0, 0.2, a.shape)) * (b - a)
    return np.ascontiguousarray(between), np.ascontiguousarray(beyond.clip(below, above))
