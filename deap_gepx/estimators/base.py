"""What the regressor and the classifier share: their options, and the fit of one formula."""

import contextlib
import math
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from deap_gepx._checks import is_number, whole_number
from deap_gepx._jit.threads import thread_count
from deap_gepx.additive.choice import choose, tidy_front
from deap_gepx.additive.islands import explore
from deap_gepx.additive.objective import Objective
from deap_gepx.additive.sample import MAX_ROWS, canonical_sample
from deap_gepx.additive.search import Search, Task
from deap_gepx.engine.program import Program
from deap_gepx.estimators.front import Front, Row
from deap_gepx.evaluation.data import by_columns
from deap_gepx.ir.algebra import Expression, from_prefix
from deap_gepx.ir.parser import parse
from deap_gepx.operators.substructures import template_of
from deap_gepx.primitives.pset import PrimitiveSet, table_of
from deap_gepx.primitives.table import SymbolTable

FUNCTIONS = (
    "add",
    "sub",
    "mul",
    "div",
    "square",
    "sqrt",
    "pow",
    "exp",
    "log",
    "sin",
    "cos",
    "tanh",
)
FORBIDDEN = {
    "sin": ("sin", "cos"),
    "cos": ("sin", "cos"),
    "exp": ("exp",),
    "log": ("log",),
    "tanh": ("tanh",),
}
DEFAULT_EVALS = 3_000_000
# The share of the time that is left for tidying.
_TIDYING = 0.04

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


class SymbolicModel(BaseEstimator):
    functions: Any
    max_size: int
    forbidden: Any
    start: Any
    max_time: float | None
    max_evals: int | None
    warm_start: bool
    n_islands: int
    n_jobs: int | None
    random_state: Any
    verbose: bool

    _default_functions: Sequence[str] = FUNCTIONS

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
        return {
            outer: [name for name in FORBIDDEN[outer] if name in known] for outer in sorted(known)
        }

    def _starts(self, table: SymbolTable, earlier: Front | None) -> Iterator[Expression]:
        given = (
            [self.start]
            if isinstance(self.start, str) or hasattr(self.start, "is_Symbol")
            else self.start
        )
        terms = [term for text in given or () for term in parse(text, table)]
        if (size := max((term.size for term in terms), default=0)) > self.max_size:
            raise ValueError(
                f"a starting formula has {size} symbols, over max_size={self.max_size}"
            )
        for row in earlier or ():
            with contextlib.suppress(ValueError):  # it uses a function that is no longer offered
                terms += parse(str(row.program), table)
        for term in terms:
            yield from_prefix(template_of(term), table)

    def _weights(self, sample_weight: Any, n_rows: int) -> np.ndarray:
        if sample_weight is None or is_number(sample_weight):
            sample_weight = np.full(n_rows, 1.0 if sample_weight is None else sample_weight)
        weights = by_columns("sample_weight", sample_weight, np.dtype(np.float64))[0]
        if weights.shape != (1, n_rows):
            raise ValueError(
                f"sample_weight has the shape {np.shape(sample_weight)}, not ({n_rows},)"
            )
        if weights.min() < 0 or weights.max() == 0:
            raise ValueError("sample_weight must not be negative, and not all weights can be zero")
        return weights[0]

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
        objective_of: Callable[..., Objective],
        earlier: Sequence[Front],
        executor: Any,
        started: float,
    ) -> list[Front]:
        """Return a front for each target. They share the budget."""
        self._check_options()
        table, weights = self._table(), self._weights(sample_weight, len(X))
        seed = int(check_random_state(self.random_state).randint(2**31))
        work = self.max_evals or (DEFAULT_EVALS if self.max_time is None else math.inf)
        options = (int(self.max_size), self._forbidden(table), thread_count(self.n_jobs or 1))
        fronts, seconds = [], self.max_time or math.inf
        with np.errstate(all="ignore"):
            if self.max_time is not None and _compile(table, options) > seconds / 2:
                started = time.perf_counter()  # compiling is no part of the search
            for index, target in enumerate(targets):
                sample = canonical_sample(X.T, target, weights)
                search = Search(Task(table, objective_of(*sample[:3]), sample.n_cases, *options))
                for expression in self._starts(table, earlier[index] if earlier else None):
                    search.start_from(expression)
                now = time.perf_counter()
                share = (started + seconds - now) / (len(targets) - index)
                # Scoring the front on rows that the search has not seen takes time too.
                spare = 3e-7 * len(X) * (len(X) > len(sample.target))
                deadline = now + share * (1 - _TIDYING) - spare
                explore(
                    search,
                    seed + index,
                    work / len(targets),
                    deadline,
                    self.n_islands,
                    executor,
                    self._report(),
                )
                formulas = tidy_front(search, now + share - spare)
                chosen = choose(search, formulas)
                programs = list(map(search.workshop.program, formulas))
                errors = [formula.error for formula in formulas]
                if len(sample.target) >= MAX_ROWS:
                    errors = _errors(programs, X, target, weights, objective_of)
                    while errors[chosen] == math.inf:  # it fails on a row outside the sample
                        chosen = max(k for k in range(chosen) if not formulas[k].has_pole)
                rows = [
                    Row(f.size, e, p, f.has_pole) for f, e, p in zip(formulas, errors, programs)
                ]
                fronts.append(Front(rows, chosen))
        return fronts

    def _report(self) -> Callable[[Search], None]:
        started, best = time.perf_counter(), math.inf

        def report(search: Search) -> None:
            nonlocal best
            formula = min(search.findings.formulas.values(), key=search.cost)
            if search.cost(formula) < best:
                best = search.cost(formula)
                row = Row(formula.size, formula.error, search.workshop.program(formula), False)
                # A column's name that the stream cannot spell must not end the search.
                encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
                text = row.formula.encode(encoding, "backslashreplace").decode(encoding)
                print(f"{time.perf_counter() - started:6.2f} s  error {row.error:<10.4g} {text}")

        return report if self.verbose else lambda _: None

    def _earlier(self, name: str) -> Any:
        """Return what a warm start goes on from."""
        return getattr(self, name, None) if self.warm_start else None

    def _set_options(self, options: dict[str, Any]) -> None:
        self.__dict__.update({name: value for name, value in options.items() if value is not self})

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


def _errors(
    programs: list[Program], X: np.ndarray, y: np.ndarray, weights: np.ndarray, objective_of: Any
) -> list[float]:
    """Return each program's mean loss on all rows, a block at a time."""
    totals = np.zeros(len(programs))
    for start in range(0, len(X), 1 << 15):
        rows = start + np.flatnonzero(weights[start : start + (1 << 15)])
        if len(rows):
            columns = np.ascontiguousarray(X[rows].T)
            objective = objective_of(columns, y[rows].astype(np.float64), weights[rows])
            totals += weights[rows].sum() * np.array(
                [objective.error(p(*columns)) for p in programs]
            )
    return (totals / weights.sum()).tolist()


_compiled: weakref.WeakSet[SymbolTable] = weakref.WeakSet()


def _compile(table: SymbolTable, options: Any) -> float:
    """Load or compile every kernel by a tiny search, and return the seconds that it took."""
    started = time.perf_counter()
    if table not in _compiled:
        values = np.random.default_rng(0).uniform(1, 2, (len(table.inputs) + 1, 20))
        sample = canonical_sample(values[1:], values[0], np.ones(20))
        Search(Task(table, Objective(*sample[:3]), 1e3, *options)).run(0, 3000, math.inf)
        _compiled.add(table)
    return time.perf_counter() - started
