"""`SymbolicClassifier`."""

import dataclasses
import inspect
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from deap_gepx._checks import WORST
from deap_gepx.additive import settings
from deap_gepx.additive.rivals import log_chances
from deap_gepx.additive.sample import Table
from deap_gepx.algorithms.budget import Budget
from deap_gepx.estimators.base import OPTIONS, SymbolicModel, weights_of
from deap_gepx.estimators.front import Front, Row
from deap_gepx.evaluation.losses import LogLoss
from deap_gepx.export.latex import latex_of


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class SymbolicClassifier(ClassifierMixin, SymbolicModel):
    """Finds short formulas for the log odds of classes.

    Two classes get one formula, for the second. More get one each, against all the others, and
    their probabilities are scaled to sum to 1. Where a method takes `row`, that is a row of
    `front_`, or with more than two classes a list of one for each.

    Parameters
    ----------
    class_weight : "balanced" or dict, optional
        Weighs each class's rows, as in scikit-learn.
    {options}

    Attributes
    ----------
    classes_ : ndarray
    front_ : Front, or a dict of one per class
        The size, log loss and formula of each point of the trade-off.
    program_ : Program, or a dict of one per class
        The chosen formula, for `to_source`, `save` and `plot`.
    constants_ : DataFrame, or a dict of one per class
        Its constants, with their standard errors.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    >>> y = np.where(X[:, 0] * X[:, 1] > 0, "same", "opposite")
    >>> model = gx.SymbolicClassifier(max_evals=100_000, random_state=0).fit(X, y)
    >>> model.predict([[-0.5, -0.5], [-0.5, 0.5]]).tolist()
    ['same', 'opposite']
    """

    __doc__ = inspect.cleandoc(__doc__ or "").format(options=OPTIONS)
    class_weight: str | Mapping[Any, float] | None = None

    _default_functions = ("add", "sub", "mul", "div", "square", "sqrt", "log", "tanh", "min", "max")

    def _class_weights(self, classes: np.ndarray, codes: np.ndarray, weights: np.ndarray) -> Any:
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            totals = np.bincount(codes, weights)
            return 1 / np.where(totals > 0, totals, np.inf)
        return compute_class_weight(self.class_weight, classes=classes, y=classes)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, executor: Any = None) -> Self:
        """Search for formulas. Ctrl-C ends the search and keeps the best so far.

        `executor` runs the islands, as in `eaIslands`.
        """
        budget, earlier = Budget(), self._earlier("_fronts")
        with self._whole_or_not_at_all():
            X, y = self._validated(X, y, reset=earlier is None)
            check_classification_targets(y)
            classes, codes = np.unique(y, return_inverse=True)
            if len(classes) < 2:
                raise ValueError(f"y has only one class, {classes[0]!r}")
            if earlier and not np.array_equal(classes, self.classes_):
                raise ValueError(f"a warm start needs the same classes as before: {self.classes_}")
            weights = weights_of(sample_weight, len(y))
            weights = weights * self._class_weights(classes, codes, weights)[codes]
            if not (weights.any() and weights.min() >= 0):
                raise ValueError(f"class_weight={self.class_weight!r} must be positive for a class")
            options = LogLoss(settings.DOUBT), "auto", earlier or [], executor, budget
            self._fronts = self._fit_fronts(Table(X.T, codes, weights), len(classes), *options)
            self.classes_: np.ndarray = classes
            self.front_ = self._per_class(self._fronts)
        return self

    @property
    def program_(self) -> Any:
        return self._per_class([row.program for row in self._rows(None)])

    @property
    def constants_(self) -> Any:
        return self._per_class([row.constants for row in self._rows(None)])

    def _per_class(self, items: list[Any]) -> Any:
        return items[0] if len(items) == 1 else dict(zip(self.classes_.tolist(), items))

    def _rows(self, row: Any) -> list[Row]:
        check_is_fitted(self)
        rows = list(row) if np.iterable(row) else [row] * len(self._fronts)
        if len(rows) != len(self._fronts):
            raise ValueError(
                f"row={row!r} must be one row, or one for each of {len(self._fronts)} fronts"
            )
        return list(map(Front.row, self._fronts, rows))

    def decision_function(self, X: Any, row: Any = None) -> np.ndarray:
        """Return the log odds. Where a formula is undefined, they are its class's overall."""
        columns, odds = self._columns(X), []
        for front, own in zip(self._fronts, self._rows(row)):
            values, first = own.program(*columns), front.program(0)
            overall = front.constant if first.batch.shapes()[0, 2] else first(*columns)
            defined = np.where(np.isnan(values), overall, values)
            odds.append(defined.clip(-WORST, WORST))
        return odds[0] if len(odds) == 1 else np.column_stack(odds)

    def predict_proba(self, X: Any, row: Any = None) -> np.ndarray:
        odds = self.decision_function(X, row)
        return np.exp(log_chances(np.array([-odds, odds]) if odds.ndim == 1 else odds.T)).T

    def predict(self, X: Any, row: Any = None) -> np.ndarray:
        chances = self.predict_proba(X, row)
        return self.classes_[chances.argmax(axis=1)]

    def score_front(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Return `front_` as a DataFrame, with each row's log loss and accuracy on these rows.

        With more than two classes, each class's rows are tried beside the others' chosen ones.
        """
        check_is_fitted(self)
        frames, truth = [], self._validated(X, y, reset=False)[1]
        weights = weights_of(sample_weight, len(truth))
        if not (is_class := truth[:, None] == self.classes_).any(axis=1).all():
            raise ValueError(f"y has labels that are not among the classes {self.classes_}")
        for index, front in enumerate(self._fronts):
            rows, errors, scores = [None] * len(self._fronts), [], []
            for row in range(len(front)):
                chances = self.predict_proba(X, [*rows[:index], row, *rows[index + 1 :]])
                errors.append(np.average(-np.log(chances[is_class].clip(1e-300)), weights=weights))
                scores.append(
                    np.average(self.classes_[chances.argmax(1)] == truth, weights=weights)
                )
            frames.append(front.to_frame().assign(test_error=errors, score=scores))
        return self._per_class(frames)

    def sympy(self, row: Any = None, *, digits: int | None = None) -> Any:
        """Return the formula of the log odds, or a dict of one per class."""
        return self._per_class([own.sympy(digits) for own in self._rows(row)])

    def latex(self, row: Any = None, *, digits: int | None = None) -> Any:
        """Like `sympy`, as LaTeX."""
        return self._per_class([latex_of(own.sympy(digits)) for own in self._rows(row)])
