"""What the regressor and the classifier share: options, checks and the call of the search."""

import contextlib
import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from deap_gepx._checks import is_number, whole_number
from deap_gepx._jit.threads import thread_count
from deap_gepx.additive import settings
from deap_gepx.additive.fronts import SearchPlan
from deap_gepx.algorithms.budget import Budget
from deap_gepx.estimators.front import Front, Row
from deap_gepx.evaluation.data import by_columns, checked_weights
from deap_gepx.evaluation.losses import Loss
from deap_gepx.ir.expression import Expression, from_batch
from deap_gepx.ir.parser import Builder, Unspellable, parse
from deap_gepx.primitives.pset import PrimitiveSet, table_of
from deap_gepx.primitives.table import SymbolTable

FUNCTIONS = tuple("add sub mul div square sqrt pow exp log sin cos tanh".split())  # noqa: SIM905
FORBIDDEN = {
    "sin": ("sin", "cos"),
    "cos": ("sin", "cos"),
    **{f: (f,) for f in ("exp", "log", "tanh")},
}

OPTIONS = """functions : sequence of str or callable, optional
    What formulas are made of: names of built-ins, and your own scalar functions. They must
    include ``add`` and ``mul``. See docs/estimators.md for the default.
max_size : int
    The most functions, inputs and constants in a formula.
forbidden : dict, optional
    For a function's name, the functions that may not appear anywhere inside it. By default
    sin and cos hold neither of the two, and exp, log and tanh do not hold themselves.
start : sequence of str or sympy expressions, optional
    Formulas to start from.
max_time : float, optional
    Seconds to search for. The search ends sooner on an exact fit.
max_evals : int, optional
    The work to do, in evaluations of a term on 128 rows. With neither limit it is 3,000,000,
    which takes a few seconds. A fit that this limit ends repeats exactly under `random_state`.
warm_start : bool
    Start from the formulas of the last fit.
n_islands : int
    Split the work among this many searches, which an executor given to `fit` runs at once.
n_jobs : int, optional
    Threads for the larger batches of one search. None is 1 and -1 is all cores.
random_state : int or RandomState, optional
verbose : bool
    Print each improvement."""


# Scikit-learn has its own ways to print and compare estimators.
@dataclasses.dataclass(kw_only=True, repr=False, eq=False)
class SymbolicModel(BaseEstimator):
    functions: Sequence[str | Callable[..., float]] | None = None
    max_size: int = 50
    forbidden: Mapping[str, Sequence[str]] | None = None
    start: Any = None
    max_time: float | None = None
    max_evals: int | None = None
    warm_start: bool = False
    n_islands: int = 1
    n_jobs: int | None = None
    random_state: int | np.random.RandomState | None = None
    verbose: bool = False

    _default_functions: ClassVar[Sequence[str]] = FUNCTIONS

    def _table(self) -> SymbolTable:
        names: Any = getattr(self, "feature_names_in_", self.n_features_in_)
        functions = self._default_functions if self.functions is None else self.functions
        table = table_of(PrimitiveSet(names, functions))
        if not {"add", "mul"} <= table.builtin_codes.keys():
            raise ValueError(
                f"functions={self.functions!r} must include 'add' and 'mul', which join terms"
            )
        return table

    def _forbidden(self, table: SymbolTable) -> Mapping[str, Sequence[str]]:
        if self.forbidden is not None:
            return dict(self.forbidden)
        known = {name for name in FORBIDDEN if table.function_code(name) is not None}
        return {f: [name for name in FORBIDDEN[f] if name in known] for f in sorted(known)}

    def _starts(self, table: SymbolTable, earlier: Front | None) -> list[Expression]:
        is_one = isinstance(self.start, str) or hasattr(self.start, "is_Symbol")
        given = [self.start] if is_one else () if self.start is None else self.start
        terms = [term for text in given for term in parse(text, table)]
        if (size := max((term.size for term in terms), default=0)) > self.max_size:
            raise ValueError(
                f"a starting formula has {size} symbols, over max_size={self.max_size}"
            )
        for row in earlier or ():
            with contextlib.suppress(Unspellable):  # it uses a function that is no longer offered
                (expression,) = from_batch(row.program.batch)
                terms.append(Builder(table).respelled(expression, row.program.table))
        return terms

    def _check_options(self) -> None:
        whole_number("max_size", self.max_size, 1, 300)
        whole_number("n_islands", self.n_islands, 1, 10_000)
        for name in ("max_time", "max_evals"):
            value = getattr(self, name)
            if value is not None and not (is_number(value) and 0 < value < math.inf):
                raise ValueError(f"{name}={value!r} must be a positive number or None")

    def _fit_fronts(
        self,
        X: np.ndarray,
        targets: Sequence[np.ndarray],
        sample_weight: Any,
        loss: Loss,
        earlier: Sequence[Front | None],
        executor: Executor | None,
        budget: Budget,
    ) -> list[Front]:
        """Return a front for each target. They share the budget."""
        self._check_options()
        table = self._table()
        if sample_weight is None or is_number(sample_weight):
            sample_weight = np.full(len(X), 1.0 if sample_weight is None else sample_weight)
        weights = checked_weights(sample_weight, len(X))
        seed = int(check_random_state(self.random_state).randint(2**31))
        budget.max_time = self.max_time or math.inf
        budget.max_work = self.max_evals or (math.inf if self.max_time else settings.DEFAULT_WORK)
        plan = SearchPlan(
            table=table, loss=loss, max_size=int(self.max_size), forbidden=self._forbidden(table),
            n_islands=self.n_islands, n_threads=thread_count(self.n_jobs or 1), executor=executor,
            verbose=self.verbose,
        )  # fmt: skip
        starts = [self._starts(table, front) for front in earlier or [None] * len(targets)]
        found = plan.fronts(X, targets, weights, starts, budget, seed)
        return [Front([Row(*row) for row in rows], chosen, c) for rows, chosen, c in found]

    def _earlier(self, name: str) -> Any:
        """Return what a warm start goes on from."""
        return getattr(self, name, None) if self.warm_start else None

    def _validated(self, X: Any, y: Any, **options: Any) -> tuple[np.ndarray, np.ndarray]:
        try:
            return validate_data(self, X, y, dtype=np.float64, **options)
        except ValueError:
            if hasattr(X, "columns"):
                by_columns("X", X, np.dtype(np.float64))  # its errors name the column
            raise

    def _columns(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=np.float64).T
