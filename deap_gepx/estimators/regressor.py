"""`SymbolicRegressor`."""

import dataclasses
import inspect
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted

from deap_gepx._checks import FLOAT64, is_number, one_of
from deap_gepx.additive.fronts import mean_losses
from deap_gepx.additive.noise import NOISES, Huber, Poisson, Quantile
from deap_gepx.additive.sample import Table
from deap_gepx.algorithms.budget import Budget
from deap_gepx.estimators.base import OPTIONS, SymbolicModel, weights_of
from deap_gepx.estimators.front import NotMeasured
from deap_gepx.evaluation.data import by_columns
from deap_gepx.evaluation.losses import ABSOLUTE_ERROR, SQUARED_ERROR, FunctionLoss, Loss
from deap_gepx.evaluation.rubrics import UserLoss
from deap_gepx.export.latex import latex_of

_LOSSES = ("squared_error", "absolute_error", "huber", "poisson", "quantile")


def _share(name: str, value: float) -> float:
    if not (is_number(value) and 0 < value < 1):
        raise ValueError(f"{name}={value!r} must be a number between 0 and 1")
    return float(value)


def _error_bars(sigma: Any, n_rows: int) -> np.ndarray | None:
    if sigma is None:
        return None
    bars = by_columns("sigma", np.full(n_rows, sigma) if np.ndim(sigma) == 0 else sigma, FLOAT64)[0]
    if bars.shape != (1, n_rows) or not bars.min() > 0:
        raise ValueError(f"sigma must be a positive number, or one for each of the {n_rows} rows")
    return bars[0]


@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class SymbolicRegressor(RegressorMixin, SymbolicModel):
    """Finds a short formula for a table, in the units of its columns.

    Parameters
    ----------
    loss : "squared_error", "absolute_error", "huber", "poisson", "quantile" or callable
        A callable is the loss of one case, ``loss(output, target)``. It must be least where they
        agree.
    quantile : float
        The quantile that ``loss="quantile"`` fits.
    noise : "auto", "constant" or "relative"
        Whether the scatter is the same everywhere or grows with the value. By default the data
        decides.
    {options}

    Attributes
    ----------
    front_ : Front
        The size, error and formula of each point of the trade-off.
    program_ : Program
        The chosen formula, for `to_source`, `save` and `plot`.
    constants_ : DataFrame
        Its constants, with their standard errors.
    noise_ : str
        Its noise model: "constant" or "relative", or else "sigma", "poisson" or "loss".

    Examples
    --------
    >>> X = np.random.default_rng(0).uniform(1, 5, (300, 2))
    >>> model = gx.SymbolicRegressor(random_state=0).fit(X, 2 * np.pi * np.sqrt(X[:, 0]) / X[:, 1])
    >>> model.sympy()
    2*pi*sqrt(x0)/x1
    """

    __doc__ = inspect.cleandoc(__doc__ or "").format(options=OPTIONS)
    loss: str | Callable[[float, float], float] = "squared_error"

    quantile: float = 0.5
    noise: str = "auto"

    def _loss(self, y: np.ndarray) -> Loss:
        if callable(self.loss):
            return self.loss.loss if isinstance(self.loss, UserLoss) else FunctionLoss(self.loss)
        if not isinstance(self.loss, str) or self.loss not in _LOSSES:
            raise ValueError(f"loss={self.loss!r} must be a function or one of {_LOSSES}")
        if self.loss == "poisson":
            if y.min() < 0 or not y.any():
                raise ValueError("loss='poisson' needs a y that is not negative, and not all 0")
            return Poisson(y)
        if self.loss == "quantile":
            return Quantile(_share("quantile", self.quantile))
        return {"huber": Huber(), "absolute_error": ABSOLUTE_ERROR}.get(self.loss, SQUARED_ERROR)

    def _check_noise(self, y: np.ndarray, sigma: np.ndarray | None) -> None:
        """Refuse two statements about the noise."""
        one_of("noise", self.noise, NOISES)
        claims = {
            f"noise={self.noise!r}": self.noise != "auto",
            "sigma=": sigma is not None,
            "loss='poisson'": self.loss == "poisson",
            "a loss of your own": callable(self.loss),
        }
        if len(made := [name for name, is_made in claims.items() if is_made]) > 1:
            raise ValueError(
                f"{made[0]} and {made[1]} each say how the noise varies; give only one"
            )
        if self.noise == "relative" and not y.all():
            raise ValueError("noise='relative' needs a y that is nowhere 0")

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, *, sigma: Any = None, executor: Any = None
    ) -> Self:
        """Search for formulas. Ctrl-C ends the search and keeps the best so far.

        `sigma` is the standard error of each `y`. `executor` runs the islands, as in `eaIslands`.
        """
        budget, earlier = Budget(), self._earlier("front_")
        with self._whole_or_not_at_all():
            X, y = self._validated(X, y, reset=earlier is None, y_numeric=True)
            size = np.abs(y := y.astype(np.float64, copy=False)).max()
            if size and not 1e-100 < size < 1e100:
                raise ValueError(
                    f"y reaches {size:g}, and its squares would not fit in a float; rescale it"
                )
            table = Table(X.T, y, weights_of(sample_weight, len(y)), _error_bars(sigma, len(y)))
            self._check_noise(y, table.sigma)
            options = self._loss(y), self.noise, [earlier], executor, budget
            (self.front_,) = self._fit_fronts(table, 0, *options)
            self.program_ = self.front_.program(None)
        return self

    @property
    def constants_(self) -> Any:
        check_is_fitted(self)
        return self.front_.row(None).constants

    @property
    def noise_(self) -> str:
        check_is_fitted(self)
        return self.front_.row(None).noise

    def predict(self, X: Any, row: int | None = None) -> np.ndarray:
        """Apply the chosen formula, or that in a `row` of `front_`."""
        columns = self._columns(X)
        return self.front_.program(row)(*columns)

    def predict_interval(
        self, X: Any, level: float = 0.9, *, row: int | None = None, sigma: Any = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return ``(low, high)``, between which a new observation lies with probability `level`.

        It counts the noise and the errors of the constants, and takes the formula's form as right.
        `sigma` gives the error bars of the new observations, where they are known.
        """
        columns = np.require(self._columns(X), requirements=["C", "W"])
        own, bars = self.front_.row(row), _error_bars(sigma, columns.shape[1])
        if own.uncertainty is None:
            raise NotMeasured
        outputs, level = own.program(*columns), _share("level", level)
        with np.errstate(all="ignore"):
            return own.uncertainty.interval(own.program.batch, columns, outputs, level, bars)

    def score_front(self, X: Any, y: Any, sample_weight: Any = None) -> Any:
        """Return `front_` as a DataFrame, with each row's mean loss and R² on these rows."""
        check_is_fitted(self)
        X, y = self._validated(X, y, reset=False, y_numeric=True)
        table = Table(X.T, y := y.astype(np.float64), weights_of(sample_weight, len(y)))
        programs = [row.program for row in self.front_]
        variance = np.average(
            (y - np.average(y, weights=table.weights)) ** 2, weights=table.weights
        )
        with np.errstate(all="ignore"):
            scores = 1 - np.array(mean_losses(programs, SQUARED_ERROR, table)) / variance
        errors = mean_losses(programs, self._loss(y), table)
        return self.front_.to_frame().assign(test_error=errors, score=scores)

    def sympy(self, row: int | None = None, *, digits: int | None = None) -> Any:
        """Return the chosen formula, or that in a `row`.

        `digits` rounds its constants, though each keeps more where the fit would suffer.
        """
        check_is_fitted(self)
        return self.front_.row(row).sympy(digits)

    def latex(self, row: int | None = None, *, digits: int | None = None) -> str:
        """Like `sympy`, as LaTeX."""
        return latex_of(self.sympy(row, digits=digits))
