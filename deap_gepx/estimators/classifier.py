"""`SymbolicClassifier`."""

import inspect
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from deap_gepx._checks import WORST
from deap_gepx.additive import settings
from deap_gepx.algorithms.budget import Budget
from deap_gepx.estimators.base import OPTIONS, SymbolicModel
from deap_gepx.estimators.front import Front, exact_sympy
from deap_gepx.evaluation.losses import LogLoss
from deap_gepx.export.latex import latex_of


class SymbolicClassifier(ClassifierMixin, SymbolicModel):
    """Finds short formulas for the log odds of classes.

    Two classes get one formula, for the second. More get one each, against all the others, and
    their probabilities are scaled to sum to 1. Where a method takes `row`, that is a row of
    `front_`, or with more than two classes a list of one for each.

    Parameters
    ----------
    {options}

    Attributes
    ----------
    classes_ : ndarray
    front_ : Front, or a dict of one per class
        The size, log loss and formula of each point of the trade-off.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(-1, 1, (300, 2))
    >>> y = np.where(X[:, 0] * X[:, 1] > 0, "same", "opposite")
    >>> model = gx.SymbolicClassifier(max_evals=100_000, random_state=0).fit(X, y)
    >>> model.predict([[-0.5, -0.5], [-0.5, 0.5]]).tolist()
    ['same', 'opposite']
    """

    __doc__ = inspect.cleandoc(__doc__ or "").format(options=OPTIONS)
    classes_: np.ndarray
    _default_functions = ("add", "sub", "mul", "div", "square", "sqrt", "log", "tanh", "min", "max")

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, executor: Any = None) -> Self:
        """Search for formulas. `executor` runs the islands, as in `eaIslands`."""
        budget, earlier = Budget(), self._earlier("_fronts")
        X, y = self._validated(X, y, reset=earlier is None)
        check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {classes[0]!r}")
        if earlier and not np.array_equal(classes, self.classes_):
            raise ValueError(f"a warm start needs the same classes as before: {self.classes_}")
        targets = [codes == code for code in ([1] if len(classes) == 2 else range(len(classes)))]
        self._fronts = self._fit_fronts(
            X, targets, sample_weight, LogLoss(settings.DOUBT), earlier or [], executor, budget
        )
        self.classes_ = classes
        self.front_ = self._per_class(self._fronts)
        return self

    def _per_class(self, items: list[Any]) -> Any:
        return items[0] if len(items) == 1 else dict(zip(self.classes_.tolist(), items))

    def _programs(self, row: Any) -> list[Any]:
        check_is_fitted(self)
        rows = list(row) if np.iterable(row) else [row] * len(self._fronts)
        if len(rows) != len(self._fronts):
            raise ValueError(
                f"row={row!r} must be one row, or one for each of {len(self._fronts)} fronts"
            )
        return list(map(Front.program, self._fronts, rows))

    def decision_function(self, X: Any, row: Any = None) -> np.ndarray:
        """Return the log odds. Where a formula is undefined, they are its class's overall."""
        columns, odds = self._columns(X), []
        for front, program in zip(self._fronts, self._programs(row)):
            values, first = program(*columns), front.program(0)
            overall = front.constant if first.batch.shapes()[0, 2] else first(*columns)
            defined = np.where(np.isnan(values), overall, values)
            odds.append(defined.clip(-WORST, WORST))
        return odds[0] if len(odds) == 1 else np.column_stack(odds)

    def predict_proba(self, X: Any, row: Any = None) -> np.ndarray:
        odds = self.decision_function(X, row)
        logs = -np.logaddexp(0, -(np.column_stack([-odds, odds]) if odds.ndim == 1 else odds))
        chances = np.exp(logs - logs.max(axis=1, keepdims=True))
        return chances / chances.sum(axis=1, keepdims=True)

    def predict(self, X: Any, row: Any = None) -> np.ndarray:
        chances = self.predict_proba(X, row)
        return self.classes_[chances.argmax(axis=1)]

    def sympy(self, row: Any = None, *, digits: int | None = None) -> Any:
        """Return the formula of the log odds, or a dict of one per class."""
        return self._per_class([exact_sympy(program, digits) for program in self._programs(row)])

    def latex(self, row: Any = None, *, digits: int | None = None) -> Any:
        """Like `sympy`, as LaTeX."""
        return self._per_class([latex_of(exact_sympy(p, digits)) for p in self._programs(row)])
