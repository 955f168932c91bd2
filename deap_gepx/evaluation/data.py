"""Check a user's table once, and keep one copy of it by columns."""

import copy
import functools
import operator
import unicodedata
from collections.abc import Container, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deap_gepx._checks import FLOAT64
from deap_gepx.primitives.table import SymbolTable
from deap_gepx.primitives.user.function import NeedsAllRows

_BLOCK_ROWS = 4096


def _column_keys(table: Any) -> list[Any] | None:
    """Return what a data frame's columns are looked up by, or None for anything else."""
    if not (hasattr(table, "columns") and hasattr(table, "shape")):
        return None
    # Arrow's `columns` are the data. Asking the class keeps clear of a column of that name.
    return list(table.column_names if hasattr(type(table), "column_names") else table.columns)


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", name).casefold()))


def _refuse_misplaced(labels: Sequence[str], inputs: Sequence[str]) -> None:
    """Refuse to go by position where a label all but names an input at another position."""
    given, wanted = list(map(_letters, labels)), list(map(_letters, inputs))
    # Default names count from 0 and labels often from 1, so X1 need not mean x1.
    is_default = all(name in (f"x{k}", f"ARG{k}") for k, name in enumerate(inputs))
    if is_default and set(given) != set(wanted):
        return
    for label, letters, in_place in zip(labels, given, wanted):
        if letters and letters != in_place and letters in wanted:
            raise ValueError(
                f"column {label!r} of X looks like the input {inputs[wanted.index(letters)]!r}, "
                f"which is at another position. Name the columns exactly {list(inputs)}, or pass "
                "np.asarray(X) to take them by position"
            )


def _as_array(name: str, values: ArrayLike) -> np.ndarray:
    if hasattr(values, "toarray"):
        raise TypeError(f"{name} is sparse; pass {name}.toarray()")
    if np.ma.is_masked(values):
        raise ValueError(f"{name} has masked values")
    try:
        return np.asarray(values)
    except ValueError:
        raise ValueError(f"the rows of {name} are of unequal lengths") from None


def _copy_numbers(label: str, values: np.ndarray, target: np.ndarray) -> None:
    is_text = values.dtype.kind == "O" and any(isinstance(v, str | bytes) for v in values)
    if values.dtype.kind not in "fiubO" or is_text:
        raise ValueError(f"{label} is not numeric: it holds values such as {values[0]!r}")
    try:
        with np.errstate(over="ignore"):
            target[:] = values
    except (TypeError, ValueError):
        raise ValueError(f"{label} has missing or non-numeric values") from None


def by_columns(name: str, table: Any, dtype: np.dtype) -> tuple[np.ndarray, list[str] | None]:
    """Return a table as (columns, rows), and its columns' names if it has any."""
    keys = _column_keys(table)
    names = None if keys is None else list(map(str, keys))
    array = None if names is not None else _as_array(name, table)
    shape = table.shape if array is None else array.shape
    if len(shape) not in (1, 2):
        raise ValueError(f"{name} must be a column or a table of rows, not of shape {shape}")
    if shape[0] == 0:
        raise ValueError(f"{name} has no rows")
    columns = np.empty((shape[1] if len(shape) == 2 else 1, shape[0]), dtype)
    labels = [f"column {column!r} of {name}" for column in names or range(len(columns))]
    labels = [name] if len(shape) == 1 else labels
    if array is not None and array.dtype.kind in "fiub":
        # By blocks, so that transposing stays in the cache.
        rows = array.reshape(columns.shape[::-1])
        with np.errstate(over="ignore"):
            for start in range(0, len(rows), _BLOCK_ROWS):
                columns[:, start : start + _BLOCK_ROWS] = rows[start : start + _BLOCK_ROWS].T
    else:
        if array is None and len(set(labels)) < len(labels):
            raise ValueError(f"{name} has two columns of the same name: {names}")
        sources = map(table.__getitem__, keys or ()) if array is None else np.atleast_2d(array.T)
        for label, source, column in zip(labels, sources, columns):
            _copy_numbers(label, np.asarray(source), column)
    for label, column in zip(labels, columns):
        if not np.isfinite(column).all():
            row = np.flatnonzero(~np.isfinite(column))[0]
            raise ValueError(f"{label} has NaN or inf, as {dtype}, in row {row}: {column[row]}")
    return columns, names


def checked_weights(sample_weight: ArrayLike, n_rows: int) -> np.ndarray:
    weights = by_columns("sample_weight", sample_weight, FLOAT64)[0]
    if len(weights) != 1 or weights.min() < 0 or weights.max() == 0:
        raise ValueError("sample_weight must be one column, not negative and not all zero")
    if weights.shape[1] != n_rows:
        raise ValueError(f"X has {n_rows} rows but sample_weight has {weights.shape[1]}")
    return weights[0]


def _class_codes(y: ArrayLike, classes: Sequence[Any] | None) -> tuple[np.ndarray, np.ndarray]:
    labels = _as_array("y", y)
    try:
        if np.any(labels != labels) or (labels.dtype == object and None in labels):
            raise TypeError
        found = np.unique(labels)
    except TypeError:
        raise ValueError("y has missing labels, or labels that cannot be compared") from None
    if classes is None and len(found) == 1:
        classes = next((pair for pair in ([0, 1], [-1, 1]) if found.tolist()[0] in pair), None)
        if classes is None:
            raise ValueError(f"y has only the class {found[0]!r}; list all of them with classes=")
    known = found if classes is None else np.asarray(classes)
    code_of = {label: code for code, label in enumerate(known.tolist())}
    if unknown := [label for label in found.tolist() if label not in code_of]:
        raise ValueError(f"y has the label {unknown[0]!r}, which is not in classes={classes!r}")
    codes = np.array([code_of[label] for label in found.tolist()])[np.searchsorted(found, labels)]
    return by_columns("y", codes, FLOAT64)[0], known


class Data:
    """Inputs in the working precision; targets, class codes and weights in float64."""

    # For a subset: the columns of the whole table, and each selection that was made from them.
    _source: tuple[np.ndarray | None, tuple[Any, ...]] | None = None

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
        dtype: np.dtype,
        reads: Container[str],
        classes: Sequence[Any] | None = None,
    ) -> None:
        self.columns, self.names = by_columns("X", X, dtype)
        targets, self.classes, self.is_labelled = [], None, False
        if y is not None:
            if "targets" not in reads:
                self.is_labelled = "classes" in reads or _as_array("y", y).dtype.kind in "USO"
            if not self.is_labelled:
                targets.append(by_columns("y", y, FLOAT64)[0])
            if "classes" in reads or self.is_labelled:
                codes, self.classes = _class_codes(y, classes)
                targets.append(codes)
        self.n_targets = len(targets[0]) if targets else 0
        # Rows of numbers, then rows of class codes.
        targets = targets or [np.empty((0, self.n_rows))]
        self.targets = np.concatenate(targets) if len(targets) > 1 else targets[0]
        if self.targets.shape[1] != self.n_rows:
            raise ValueError(f"X has {self.n_rows} rows but y has {self.targets.shape[1]}")
        self.weights = np.empty(0)
        if sample_weight is not None:
            self.weights = checked_weights(sample_weight, self.n_rows)
        self._column_maps: dict[tuple[str, ...], np.ndarray] = {}

    @property
    def n_rows(self) -> int:
        return self.columns.shape[1]

    @functools.cached_property
    def total_weight(self) -> float:
        return float(self.weights.sum()) if len(self.weights) else self.n_rows

    @functools.cached_property
    def variance(self) -> float:
        """The mean of the targets' weighted variances."""
        weights = self.weights if len(self.weights) else None
        total = 0.0
        for target in self.targets[: self.n_targets]:
            # Shifting first makes the variance of a constant exactly 0.
            shifted = target - target[self.weights.argmax() if len(self.weights) else 0]
            shifted -= np.average(shifted, weights=weights)
            with np.errstate(over="ignore"):
                total += np.average(np.square(shifted, out=shifted), weights=weights)
        return total / self.n_targets

    @functools.cached_property
    def y(self) -> np.ndarray:
        """The targets as a user's rubric sees them."""
        y = self.targets[0] if self.n_targets == 1 else self.targets[: self.n_targets].T
        classes = self.classes if self.is_labelled else None
        y = y.view() if classes is None else classes[y.astype(int)]
        y.flags.writeable = False
        return y

    def column_of(self, inputs: tuple[str, ...]) -> np.ndarray:
        """Return the column of each input: by name if any name matches, or else by position."""
        if inputs not in self._column_maps:
            place = {name: index for index, name in enumerate(self.names or ())}
            missing = [name for name in inputs if name not in place]
            if 0 < len(missing) < len(inputs):
                raise ValueError(f"X has no column for the inputs {missing}; it has {self.names}")
            if inputs and not missing:
                found = [place[name] for name in inputs]
            elif len(inputs) == len(self.columns):
                _refuse_misplaced(self.names or (), inputs)
                found = list(range(len(inputs)))
            else:
                raise ValueError(
                    f"X has {len(self.columns)} columns but the primitive set has {len(inputs)} "
                    "inputs. X needs one row per case and one column per input"
                )
            self._column_maps[inputs] = np.array(found, np.int64)
        return self._column_maps[inputs]

    def subset(self, rows: Any) -> "Data":
        part = copy.copy(self)
        part.columns = np.array(self.columns[:, rows], order="C")
        part.targets = np.array(self.targets[:, rows], order="C")
        part.weights = np.array(self.weights[rows]) if len(self.weights) else self.weights
        whole, selections = self._source or (self.columns, ())
        part._source = whole, (*selections, copy.copy(rows))
        if part.n_rows == 0:
            raise ValueError("the subset has no rows")
        return part

    def whole(self, table: SymbolTable, column_of: np.ndarray) -> tuple[np.ndarray, Any]:
        """Return the inputs on all rows of the user's table, and the place of these rows there."""
        whole, selections = self._source or (self.columns, ())
        if whole is None:
            for user in table.user_functions.values():
                if user.needs_all_rows:
                    raise NeedsAllRows(user.name, "a subset that was sent to another process")
            whole, selections = self.columns, ()
        place = functools.reduce(operator.getitem, selections, np.arange(whole.shape[1]))
        return whole[column_of], place

    def __getstate__(self) -> dict[str, Any]:
        derived = ("total_weight", "variance", "y")
        state = {name: value for name, value in vars(self).items() if name not in derived}
        return {**state, "_source": self._source and (None, ())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _column_maps={})
        # Out-of-band pickles arrive read-only, and kernels take one kind of array.
        for name in ("columns", "targets", "weights"):
            setattr(self, name, np.require(state[name], requirements=["C", "W", "A"]))
