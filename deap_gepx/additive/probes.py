"""Points besides the rows on which a formula should behave."""

import numpy as np

from deap_gepx.additive import settings


def likely_rows(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return points between the rows, and points where further rows might well lie.

    Those lie a little past the rows, and may leave a column's range by as much as its most extreme
    values are apart.
    """
    rng, n_rows, count = np.random.default_rng(0), columns.shape[1], settings.PROBES
    ordered, third = np.sort(columns, axis=1), min(2, n_rows - 1)
    low, high = ordered[:, :1], ordered[:, -1:]
    below, above = 2 * low - ordered[:, [third]], 2 * high - ordered[:, [-1 - third]]
    below = np.where(low >= 0, np.maximum(below, low * settings.TOWARDS_ZERO), below)
    above = np.where(high <= 0, np.minimum(above, high * settings.TOWARDS_ZERO), above)
    # Whole numbers may go on by one step where the last is rare, though not from 0 to below it.
    whole = (columns == np.round(columns)).all(axis=1, keepdims=True)
    rare = n_rows // settings.RARE
    goes_below = whole & (low != 0) & (ordered[:, [rare]] > low)
    below = np.where(goes_below, np.minimum(below, low - 1), below)
    goes_above = whole & (high != 1) & (ordered[:, [-1 - rare]] < high)
    above = np.where(goes_above, np.maximum(above, high + 1), above)
    starts, ends = rng.integers(n_rows, size=(2, count))
    extremes = np.concatenate([columns.argmin(axis=1), columns.argmax(axis=1)])
    n_extreme = count // settings.PROBES_PER_EXTREME
    starts[:n_extreme] = np.resize(extremes, n_extreme)
    a, b = columns[:, starts], columns[:, ends]
    between = a + rng.random(count) * (b - a)
    along = rng.uniform(*settings.BEYOND, count) + rng.normal(0, settings.BEYOND_SCATTER, a.shape)
    beyond = a + along * (b - a)
    return np.ascontiguousarray(between), np.ascontiguousarray(beyond.clip(below, above))
