"""`SymbolicRegressor`."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from deap_gepx.algorithms.budget import Budget
from deap_gepx.estimators.base import OPTIONS, SymbolicModel
from deap_gepx.estimators.front import exact_sympy
from deap_gepx.evaluation.losses import ABSOLUTE_ERROR, SQUARED_ERROR, FunctionLoss, Loss
from deap_gepx.evaluation.rubrics import UserLoss
from deap_gepx.export.latex import latex_of

_LOSSES = {"squared_error": SQUARED_ERROR, "absolute_error": ABSOLUTE_ERROR}


def _loss_of(loss: Any) -> Loss:
    if callable(loss):
        return loss.loss if isinstance(loss, UserLoss) else FunctionLoss(loss)
    if not isinstance(loss, str) or loss not in _LOSSES:
        raise ValueError(f"loss={loss!r} must be 'squared_error', 'absolute_error' or a function")
    return _LOSSES[loss]


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class SymbolicRegressor(RegressorMixin, SymbolicModel):
    """Finds a short formula for a table, in the units of its columns.

    Parameters
    ----------
    loss : "squared_error", "absolute_error" or callable
        A callable is the loss of one case, ``loss(output, target)``. It must be 0 where they agree,
        and grow as they part.
    {options}

    Attributes
    ----------
    front_ : Front
        The size, error and formula of each point of the trade-off.
    program_ : Program
        The chosen formula, for `to_source`, `save` and `plot`.

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(1, 5, (300, 2))
    >>> model = gx.SymbolicRegressor(random_state=0).fit(X, 2 * np.pi * np.sqrt(X[:, 0]) / X[:, 1])
    >>> model.sympy()
    2*pi*sqrt(x0)/x1
    """

    __doc__ = inspect.cleandoc(__doc__ or "").format(options=OPTIONS)
    loss: str | Callable[[float, float], float] = "squared_error"

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, executor: Any = None) -> Self:
        """Search for formulas. `executor` runs the islands, as in `eaIslands`."""
        budget, earlier = Budget(), self._earlier("front_")
        X, y = self._validated(X, y, reset=earlier is None, y_numeric=True)
        size = np.abs(y.astype(np.float64)).max()
        if size and not 1e-100 < size < 1e100:
            raise ValueError(
                f"y reaches {size:g}, and its squares would not fit in a float; rescale it"
            )
        arguments = (_loss_of(self.loss), [earlier], executor, budget)
        (self.front_,) = self._fit_fronts(X, [y], sample_weight, *arguments)
        self.program_ = self.front_.program(None)
        return self

    def predict(self, X: Any, row: int | None = None) -> np.ndarray:
        """Apply the chosen formula, or that in a `row` of `front_`."""
        columns = self._columns(X)
        return self.front_.program(row)(*columns)

    def sympy(self, row: int | None = None, *, digits: int | None = None) -> Any:
        """Return the chosen formula, or that in a `row`. `digits` rounds its constants."""
        check_is_fitted(self)
        return exact_sympy(self.front_.program(row), digits)

    def latex(self, row: int | None = None, *, digits: int | None = None) -> str:
        """Like `sympy`, as LaTeX."""
        return latex_of(self.sympy(row, digits=digits))
