"""Rubrics: each turns an answer, and the state that running it leaves, into one score."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from deap_gepx._checks import (
    WORST,
    is_number,
)
from deap_gepx.engine import reducers
from deap_gepx.engine.reducers import Reducer
from deap_gepx.evaluation.data import Data
from deap_gepx.evaluation.signatures import (
    READS,
    Argument,
    arguments_of,
    is_maximised,
    takes_target_first,
)
from deap_gepx.primitives.portable import Portable, portable
from deap_gepx.primitives.user.function import TwoReadings, UserFunction, user_function
from deap_gepx.primitives.user.python_calls import as_real
from deap_gepx.primitives.user.readings import Reading


@dataclasses.dataclass(frozen=True)
class Rubric:
    name: str
    maximize: bool = False

    # Whether one failed case makes the score the worst.
    is_strict = True
    # What of a run it reads, among "targets", "classes", "outputs", "state" and "individual".
    reads = frozenset[str]()

    @property
    def worst(self) -> float:
        return -WORST if self.maximize else WORST


class Aggregate(Rubric):
    """A rubric that is folded over the cases as they are computed."""

    reads = frozenset({"targets"})

    def reducer(self, data: Data, n_outputs: int, threshold: float) -> Reducer:
        check_targets(self, data, n_outputs)
        return self._reducer()

    def _reducer(self) -> Reducer:
        if self.name == "max_error":
            return Reducer(reducers.largest, reducers.absolute)
        return Reducer(
            reducers.total, reducers.absolute if self.name == "mae" else reducers.squared
        )

    def finish(self, totals: np.ndarray, data: Data) -> np.ndarray:
        if self.name == "max_error":
            return totals
        mean = totals / (data.total_weight * data.n_targets)
        if self.name == "nmse":
            return mean / (data.variance or 1.0)
        return np.sqrt(mean) if self.name == "rmse" else mean


def check_targets(rubric: Rubric, data: Data, n_outputs: int) -> None:
    if n_outputs != data.n_targets:
        raise ValueError(
            f"{rubric.name} needs one target per output, but the individual has {n_outputs} "
            f"outputs and y has {data.n_targets} columns"
        )


class Classification(Aggregate):
    """Classes are told by a threshold on each output, or by the largest of several."""

    reads = frozenset({"classes"})

    @property
    def is_strict(self) -> bool:  # type: ignore[override]
        return self.name == "log_loss"

    def reducer(self, data: Data, n_outputs: int, threshold: float) -> Reducer:
        n_classes, counts = len(data.classes), self.name == "error_rate"  # type: ignore[arg-type]
        if n_classes == 2 and n_outputs == data.n_targets:
            fold, loss = reducers.total, reducers.miss if counts else reducers.logistic
        elif n_classes == n_outputs and data.n_targets == 1:
            fold = reducers.total_by_class
            loss = reducers.miss_of_largest if counts else reducers.softmax  # type: ignore[assignment]
        else:
            raise ValueError(
                f"{self.name} needs one output for two classes, or one output per class; the "
                f"individual has {n_outputs} outputs and y has {n_classes} classes"
            )
        return Reducer(fold, loss, (threshold, 0.0, 0.0), first_target=data.first_class_row)


class SelectionRange(Aggregate):
    """Ferreira's fitness: the sum over the cases of ``max(0, M - error)``. It is maximised.

    An individual that fails on any case scores 0.

    Parameters
    ----------
    M : float
        The range of selection: the reward for a perfect case.
    precision : float
        An error up to this counts as 0.
    relative : bool
        Measure errors in percent of the target.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["x"], ["add"])
    >>> evaluate = gx.Evaluator([1, 2], [2, 7], rubrics=[gx.SelectionRange(100, 0.01)])
    >>> evaluate(gx.Program.from_prefix("add x x", pset))
    (197.0,)
    """

    settings: tuple[float, float, float]

    def __init__(self, M: float, precision: float = 0.0, relative: bool = False) -> None:
        if not (is_number(M) and is_number(precision) and 0 < M < math.inf and precision >= 0):
            raise ValueError(f"M={M!r} must be positive, and precision={precision!r} not negative")
        super().__init__(f"SelectionRange({M}, {precision}, relative={relative})", True)
        object.__setattr__(self, "settings", (float(M), float(precision), float(relative)))

    @property
    def worst(self) -> float:
        return 0.0

    def _reducer(self) -> Reducer:
        return Reducer(reducers.total, reducers.within_range, self.settings)

    def finish(self, totals: np.ndarray, data: Data) -> np.ndarray:
        return totals


class Failures(Rubric):
    is_strict = False
    reads = frozenset({"failures"})


class Cases(Rubric):
    is_strict = False
    reads = frozenset({"targets", "outputs"})


class Form(Rubric):
    """A measure of the expressed code."""

    is_strict = False


@dataclasses.dataclass(frozen=True)
class UserLoss(Aggregate):
    """The weighted mean of a user's loss of one output and its target."""

    function: Any = None

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)

    @functools.cached_property
    def _known(self) -> tuple[UserFunction, bool]:
        return user_function(self.function.value, 2), takes_target_first(self.function.value)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_known"}

    def _reducer(self) -> Reducer:
        user, target_first = self._known
        if user.refresh() is Reading.EITHER:
            raise TwoReadings(self.name)
        if user.needs_all_rows:
            raise ValueError(f"the per-case loss {self.name} depends on other cases")
        settings = (user.kernel(np.dtype(float)).address, float(target_first), 0.0)
        return Reducer(reducers.total_of_kernel, None, settings, in_python=not user.is_compiled)


@dataclasses.dataclass(frozen=True)
class UserRubric(Rubric):
    function: Any = None

    def __call__(self, *args: Any, **named: Any) -> Any:
        return self.function.value(*args, **named)

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def arguments(self) -> tuple[Argument, ...]:
        return arguments_of(self.function.value)

    @functools.cached_property
    def asks_for(self) -> frozenset[str]:
        return frozenset(argument.meaning for argument in self.arguments)

    @property
    def reads(self) -> frozenset[str]:  # type: ignore[override]
        return frozenset(READS[name] for name in self.asks_for)

    @property
    def is_strict(self) -> bool:  # type: ignore[override]
        return bool(self.asks_for & {"outputs", "mean", "variance", "state"})

    def score(self, known: dict[str, Any]) -> float:
        weights = known.get("sample_weight")
        if weights is not None and not weights.all():  # metrics refuse NaN even at no weight
            known = {k: v if k == "individual" else v[weights > 0] for k, v in known.items()}
        by_position = [known[meaning] for meaning, keyword in self.arguments if not keyword]
        by_name = {keyword: known[meaning] for meaning, keyword in self.arguments if keyword}
        try:
            result = as_real(self.function.value(*by_position, **by_name))
        except ArithmeticError:
            return math.nan
        if np.size(result) != 1 or np.asarray(result).dtype.kind not in "fiub":
            raise TypeError(f"the rubric {self.name} must return one number, not {result!r}")
        return float(np.asarray(result).item())


def rubric(function: Any = None, /, *, maximize: bool | None = None, per_case: bool = False) -> Any:
    """Make a rubric of a function that returns one score.

    The function gets what its parameters name:

    - ``outputs``: an array with one row per case, and one column per output if there are several;
    - ``targets``: the Evaluator's `y`;
    - ``weights`` or ``sample_weight``: the Evaluator's `sample_weight`;
    - ``state``: a machine's final connectors, one row per case;
    - ``mean`` and ``variance``: of the outputs over the Evaluator's `repeats`;
    - ``individual``.

    Names such as ``y_true``, ``actual`` and ``prediction`` count too. Those that say nothing get
    the outputs, the targets and the individual, in that order.

    Parameters
    ----------
    maximize : bool, optional
        False by default, except for scikit-learn's metrics whose names end in ``_score``.
    per_case : bool
        The function is the loss of one case, ``f(output, target)``. It is compiled as primitives
        are, and the score is its weighted mean.

    Examples
    --------
    >>> @gx.rubric(per_case=True)
    ... def huber(output, target):
    ...     error = abs(output - target)
    ...     return error**2 / 2 if error < 1 else error - 0.5
    >>> @gx.rubric(maximize=True)
    ... def spread(outputs):
    ...     return outputs.max() - outputs.min()
    >>> program = gx.Program.from_prefix("add x x", gx.PrimitiveSet(["x"], ["add"]))
    >>> gx.Evaluator([1, 2], [2, 7], rubrics=[huber, spread])(program)
    (1.25, 2.0)
    """

    def make(function: Callable[..., Any]) -> Rubric:
        name: str = getattr(function, "__name__", "rubric")
        wrapped: Portable = portable(function)
        direction = is_maximised(function) if maximize is None else bool(maximize)
        (takes_target_first if per_case else arguments_of)(function)  # refuses unclear names now
        return (UserLoss if per_case else UserRubric)(name, direction, wrapped)

    return make if function is None else make(function)


RUBRICS: dict[str, Rubric] = {
    name: kind(name)
    for kind, names in (
        (Aggregate, "mse rmse mae max_error nmse"),
        (Classification, "error_rate log_loss"),
        (Failures, "failures"),
        (Cases, "cases"),
        (Form, "size depth complexity chars inputs_used"),
    )
    for name in names.split()
}


def as_rubric(given: Any) -> Rubric:
    if isinstance(given, Rubric):
        return given
    if callable(given):
        return rubric(given)
    if not isinstance(given, str) or given not in RUBRICS:
        raise ValueError(f"{given!r} is not a rubric; the built-in ones are: {', '.join(RUBRICS)}")
    return RUBRICS[given]
