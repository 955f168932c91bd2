"""What the regressor and the classifier share: options, checks and the call of the search."""

import contextlib
import dataclasses
import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from deap_gepx._checks import is_number, whole_number
from deap_gepx._jit.threads import thread_count
from deap_gepx.additive import settings
from deap_gepx.additive.fronts import SearchPlan
from deap_gepx.additive.sample import Table
from deap_gepx.algorithms.budget import Budget
from deap_gepx.estimators.front import Front, Row
from deap_gepx.evaluation.data import by_columns, checked_weights
from deap_gepx.evaluation.losses import Loss
from deap_gepx.ir.expression import Expression, from_batch, in_order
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
    Formulas to start from. Each stays on the front in its own form, with its constants fitted.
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
    Print each improvement.
progress : bool, optional
    Show a progress bar. By default there is one on a terminal or in a notebook."""


def weights_of(sample_weight: Any, n_rows: int) -> np.ndarray:
    if sample_weight is None or is_number(sample_weight):
        sample_weight = np.full(n_rows, 1.0 if sample_weight is None else sample_weight)
    weights = checked_weights(sample_weight, n_rows)
    return weights / weights.max()


def _respelled(front: Front | None, table: SymbolTable) -> list[Expression]:
    found = []
    for row in front or ():
        with contextlib.suppress(Unspellable):  # it uses a function that is no longer offered
            (expression,) = from_batch(row.program.batch)
            found.append(Builder(table).respelled(expression, row.program.table))
    return found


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
    progress: bool | None = None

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

    def _starts(self, table: SymbolTable) -> list[Expression]:
        is_one = isinstance(self.start, str) or hasattr(self.start, "is_Symbol")
        given = [self.start] if is_one else () if self.start is None else self.start
        terms = [term for text in given for term in parse(text, table)]
        if (size := max((term.size for term in terms), default=0)) > self.max_size:
            raise ValueError(
                f"a starting formula has {size} symbols, over max_size={self.max_size}"
            )
        return terms

    def _forbidden(self, table: SymbolTable, starts: list[Expression]) -> dict[str, Sequence[str]]:
        """Return the forbidden nestings. A starting formula lifts the default ones that it has."""
        used = {
            (outer.code, inner.code)
            for start in starts
            for outer in in_order(start)
            for inner in in_order(outer)[1:]
        }
        forbidden: dict[str, Sequence[str]] = {}
        for f, names in dict(FORBIDDEN if self.forbidden is None else self.forbidden).items():
            names = [names] if isinstance(names, str) else list(names)
            clashes = [g for g in names if (table.function_code(f), table.function_code(g)) in used]
            if self.forbidden is None:
                names = [
                    g for g in names if g not in clashes and table.function_code(g) is not None
                ]
            elif clashes:
                raise ValueError(
                    f"a starting formula has {clashes[0]} inside {f}, which forbidden= rules out"
                )
            if self.forbidden is not None or table.function_code(f) is not None:
                forbidden[f] = names
        return forbidden

    def _check_options(self) -> None:
        whole_number("max_size", self.max_size, 1, 300)
        whole_number("n_islands", self.n_islands, 1, 10_000)
        for name in ("max_time", "max_evals"):
            value = getattr(self, name)
            if value is not None and not (is_number(value) and 0 < value < math.inf):
                raise ValueError(f"{name}={value!r} must be a positive number or None")

    @contextlib.contextmanager
    def _whole_or_not_at_all(self) -> Iterator[None]:
        """Put the last fit back if this one fails."""
        before = dict(vars(self))
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    def _fit_fronts(
        self,
        data: Table,
        n_classes: int,
        loss: Loss,
        noise: str,
        earlier: Sequence[Front | None],
        executor: Executor | None,
        budget: Budget,
    ) -> list[Front]:
        """Return a front for the target, or for each class that needs one."""
        self._check_options()
        starts = self._starts(table := self._table())
        seed = int(check_random_state(self.random_state).randint(2**31))
        budget.max_time = self.max_time or math.inf
        budget.max_work = self.max_evals or (math.inf if self.max_time else settings.DEFAULT_WORK)
        plan = SearchPlan(
            table=table, loss=loss, noise=noise, max_size=int(self.max_size), starts=starts,
            forbidden=self._forbidden(table, starts), n_islands=self.n_islands, executor=executor,
            n_threads=thread_count(self.n_jobs or 1), verbose=self.verbose, progress=self.progress,
        )  # fmt: skip
        known = [_respelled(front, table) for front in earlier or [None] * n_classes]
        found = plan.fronts(data, n_classes, known, budget, seed)
        if plan.was_interrupted:
            message = "the search was interrupted; this is the best that it had found"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        return [Front([Row(*row) for row in rows], chosen, c) for rows, chosen, c in found]

    def _earlier(self, name: str) -> Any:
        """Return what a warm start goes on from."""
        return getattr(self, name, None) if self.warm_start else None

    def _validated(self, X: Any, y: Any, **options: Any) -> tuple[np.ndarray, np.ndarray]:
        if np.ma.is_masked(X) or np.ma.is_masked(y):
            raise ValueError("X or y has masked values; drop their rows first")
        try:
            return validate_data(self, X, y, dtype=np.float64, **options)
        except ValueError:
            if hasattr(X, "columns"):
                by_columns("X", X, np.dtype(np.float64))  # its errors name the column
            raise

    def _columns(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=np.float64).T
