"""Rubrics: each turns an answer, and the state that running it leaves, into one score."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from deap_gepx._checks import WORST, is_number, whole_number
from deap_gepx.engine import reducers
from deap_gepx.engine.reducers import Reducer
from deap_gepx.evaluation import losses, signatures
from deap_gepx.evaluation.data import Data
from deap_gepx.evaluation.losses import SQUARED_ERROR, ErrorRate, FunctionLoss, LogLoss, Loss
from deap_gepx.evaluation.outcome import Outcome, mean_of
from deap_gepx.primitives.portable import Portable, portable
from deap_gepx.primitives.user.python_calls import as_real


@dataclasses.dataclass(eq=False)
class Rubric:
    name: str
    maximize: bool = False

    # What of a run it reads, among "targets", "classes", "outputs", "state" and "individual".
    reads = frozenset[str]()
    # Whether one failed case makes its score the worst: always, or beside a rubric that is strict.
    is_strict = follows_strict = False
    # Whether it needs the other cases of a program that has failed on one.
    counts_failures = False
    # Whether the least sum of squares is sure to be the best score.
    is_least_squares = False
    # Whether it tells cases apart, so that lexicase selection can take them from it.
    has_cases = False
    # Whether its score is the better for a smaller absolute error, or a hit, on any case.
    follows_errors = False
    # What is pickled of a rubric that the user made. Ours are known by their names.
    fields: ClassVar[tuple[str, ...]] = ()

    @property
    def worst(self) -> float:
        return -WORST if self.maximize else WORST

    def width(self, data: Data) -> int:
        return 1

    def by_case(self) -> "Rubric":
        """Return the rubric that gives lexicase selection this one's cases."""
        return self

    def reducer(self, data: Data, n_outputs: int, threshold: float) -> Reducer | None:
        """Return what is to be folded over the cases as they are computed, if anything."""
        return None

    def scores(self, outcome: Outcome, totals: list[np.ndarray]) -> np.ndarray:
        """Return one score or row per individual. `totals` are its reducer's, one for each run."""
        raise NotImplementedError

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("name", "maximize", *self.fields)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state if self.fields else vars(RUBRICS[state["name"]]))


def check_targets(rubric: Rubric, data: Data, n_outputs: int) -> None:
    if n_outputs != data.n_targets:
        raise ValueError(
            f"{rubric.name} needs one target per output, but the individual has {n_outputs} "
            f"outputs and y has {data.n_targets} columns"
        )


@dataclasses.dataclass(eq=False, kw_only=True)
class Aggregate(Rubric):
    """The weighted mean of a loss, or a rising function of that mean, or the largest loss."""

    loss: Loss = losses.ABSOLUTE_ERROR
    finish: Callable[[np.ndarray, Data], np.ndarray] = lambda mean, data: mean
    takes_largest: bool = False

    reads, is_strict = frozenset({"targets"}), True

    def __post_init__(self) -> None:
        self.is_least_squares, self.follows_errors = self.loss.is_quadratic, True

    def reducer(self, data: Data, n_outputs: int, threshold: float) -> Reducer:
        check_targets(self, data, n_outputs)
        reducer = self.loss.reducer()
        return reducer._replace(fold=reducers.largest) if self.takes_largest else reducer

    def scores(self, outcome: Outcome, totals: list[np.ndarray]) -> np.ndarray:
        if self.takes_largest:
            return np.max(totals, axis=0)
        data = outcome.data
        return self.finish(mean_of(totals) / (data.total_weight * data.n_targets), data)


@dataclasses.dataclass(eq=False, kw_only=True)
class Classification(Aggregate):
    """Classes are told by a threshold on each output, or by the largest of several."""

    # The loss where there is one output per class.
    of_outputs: Callable[..., float]
    counts_failures: bool = False

    reads = frozenset({"classes"})

    def __post_init__(self) -> None:
        self.is_strict, self.follows_errors = not self.counts_failures, self.counts_failures

    def reducer(self, data: Data, n_outputs: int, threshold: float) -> Reducer:
        n_classes = 0 if data.classes is None else len(data.classes)
        if n_classes == 2 and n_outputs == data.n_targets:
            reducer = self.loss.reducer()
        elif n_classes == n_outputs and data.n_targets == 1:
            reducer = Reducer(reducers.total_by_class, self.of_outputs)
        else:
            raise ValueError(
                f"{self.name} needs one output for two classes, or one output per class; the "
                f"individual has {n_outputs} outputs and y has {n_classes} classes"
            )
        first_class_row = len(data.targets) - data.n_targets
        return reducer._replace(settings=(threshold, 0.0, 0.0), first_target=first_class_row)


class SelectionRange(Rubric):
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

    reads, is_strict, worst, fields = frozenset({"targets"}), True, 0.0, ("settings",)
    follows_errors = True

    def __init__(self, M: float, precision: float = 0.0, relative: bool = False) -> None:
        if not (is_number(M) and is_number(precision) and 0 < M < math.inf and precision >= 0):
            raise ValueError(f"M={M!r} must be positive, and precision={precision!r} not negative")
        super().__init__(f"SelectionRange({M}, {precision}, relative={relative})", True)
        self.settings = (float(M), float(precision), float(relative))

    def reducer(self, data: Data, n_outputs: int, threshold: float) -> Reducer:
        check_targets(self, data, n_outputs)
        return Reducer(reducers.total, reducers.within_range, self.settings)

    def scores(self, outcome: Outcome, totals: list[np.ndarray]) -> np.ndarray:
        return mean_of(totals)


class Failures(Rubric):
    reads, counts_failures = frozenset({"failures"}), True

    def scores(self, outcome: Outcome, totals: list[np.ndarray]) -> np.ndarray:
        return outcome.failures


class CaseErrors(Rubric):
    """The absolute error, or the miss, of each case of each target in turn."""

    reads, counts_failures, has_cases = frozenset({"targets", "outputs"}), True, True

    def width(self, data: Data) -> int:
        return data.n_rows * data.n_targets

    def _errors(self, outputs: np.ndarray, data: Data, threshold: float) -> np.ndarray:
        if not data.is_labelled:
            check_targets(self, data, outputs.shape[1])
            errors = outputs - data.targets[: data.n_targets]
        else:
            by_threshold = outputs.shape[1] == data.n_targets
            picked = outputs > threshold if by_threshold else outputs.argmax(axis=1, keepdims=True)
            is_finite = np.isfinite(outputs[:, : data.n_targets])
            errors = np.where(is_finite, picked != data.targets, WORST)
        np.abs(errors, out=errors)
        if outputs.shape[1] > 1:
            np.copyto(errors, WORST, where=~np.isfinite(outputs).all(axis=1, keepdims=True))
        np.fmin(errors, WORST, out=errors)
        if len(data.weights):
            errors[:, :, data.weights == 0] = 0.0
        return errors.reshape(len(errors), -1)

    def scores(self, outcome: Outcome, totals: list[np.ndarray]) -> np.ndarray:
        each = [self._errors(run.outputs, outcome.data, outcome.threshold) for run in outcome.runs]
        if len(each) == 1:
            return each[0]
        return np.where(np.max(each, axis=0) < WORST, mean_of(each), WORST)


@dataclasses.dataclass(eq=False, kw_only=True)
class CaseLosses(CaseErrors):
    """Any loss of each case."""

    loss: Loss

    def _errors(self, outputs: np.ndarray, data: Data, threshold: float) -> np.ndarray:
        check_targets(self, data, outputs.shape[1])
        targets = np.broadcast_to(data.targets[: data.n_targets], outputs.shape)
        is_valid = np.broadcast_to(np.isfinite(outputs).all(axis=1, keepdims=True), outputs.shape)
        losses = np.full(outputs.shape, np.nan)
        losses[is_valid] = self.loss(outputs[is_valid], targets[is_valid])
        losses *= -1 if self.maximize else 1
        losses = np.where(np.isfinite(losses), losses.clip(-WORST, WORST), WORST)
        if len(data.weights):
            losses[:, :, data.weights == 0] = 0.0
        return losses.reshape(len(losses), -1)

    def scores(self, outcome: Outcome, totals: list[np.ndarray]) -> np.ndarray:
        return super().scores(outcome, totals) * (-1 if self.maximize else 1)


@dataclasses.dataclass(eq=False, kw_only=True)
class Form(Rubric):
    """A measure of the expressed code."""

    measure: Callable[[Outcome], np.ndarray]

    follows_strict = True

    def scores(self, outcome: Outcome, totals: list[np.ndarray]) -> np.ndarray:
        return self.measure(outcome)


class UserFunctionRubric(Rubric):
    fields: ClassVar[tuple[str, ...]] = ("function",)

    def __init__(self, name: str, maximize: bool, function: Portable) -> None:
        self.name, self.maximize, self.function = name, maximize, function

    def __call__(self, *args: Any, **named: Any) -> Any:
        return self.function.value(*args, **named)


class UserLoss(UserFunctionRubric, Aggregate):
    """The weighted mean of a user's loss of one output and its target."""

    finish, has_cases = staticmethod(lambda mean, data: mean), True

    @functools.cached_property
    def loss(self) -> Loss:  # type: ignore[override]
        return FunctionLoss(self.function)

    def by_case(self) -> Rubric:
        return CaseLosses(self.name, self.maximize, loss=self.loss)


class UserRubric(UserFunctionRubric):
    @functools.cached_property
    def arguments(self) -> tuple[signatures.Argument, ...]:
        return signatures.arguments_of(self.function.value)

    @functools.cached_property
    def reads(self) -> frozenset[str]:  # type: ignore[override]
        return frozenset(signatures.ASKED[argument.meaning] for argument in self.arguments)

    @property
    def is_strict(self) -> bool:  # type: ignore[override]
        return bool(self.reads & {"outputs", "state"})

    def _result(self, known: dict[str, Any]) -> Any:
        by_position = [known[meaning] for meaning, keyword in self.arguments if not keyword]
        by_name = {keyword: known[meaning] for meaning, keyword in self.arguments if keyword}
        try:
            return as_real(self.function.value(*by_position, **by_name))
        except ArithmeticError:
            return math.nan

    def _score(self, known: dict[str, Any], data: Data) -> Any:
        weights = known.get("sample_weight")
        if weights is not None and not weights.all():  # metrics refuse NaN even at no weight
            known = {k: v if k == "individual" else v[weights > 0] for k, v in known.items()}
        result = self._result(known)
        if np.size(result) != 1 or np.asarray(result).dtype.kind not in "fiub":
            raise TypeError(
                f"the rubric {self.name} must return one number, not {result!r:.200}; for several, "
                "use gx.rubric(vector=...)"
            )
        return float(np.asarray(result).item())

    def _filled(self, scores: np.ndarray, outcome: Outcome) -> np.ndarray:
        asked = {argument.meaning for argument in self.arguments}
        for index in np.flatnonzero(~outcome.failed).tolist():
            each = [self._score(known, outcome.data) for known in outcome.facts(index, asked)]
            scores[index] = sum(each) / len(each)
        return scores

    def scores(self, outcome: Outcome, totals: list[np.ndarray]) -> np.ndarray:
        return self._filled(np.full(len(outcome.failed), np.nan), outcome)


class UserVector(UserRubric):
    """A user's function that returns `length` scores, or if that is 0 one for each case."""

    fields, has_cases = ("function", "length"), True

    def __init__(self, name: str, maximize: bool, function: Portable, length: int) -> None:
        super().__init__(name, maximize, function)
        self.length = length

    def width(self, data: Data) -> int:
        return self.length or data.n_rows

    def _score(self, known: dict[str, Any], data: Data) -> Any:
        result = np.asarray(self._result(known))
        if not result.ndim and result != result:
            return result
        if result.shape != (self.width(data),) or result.dtype.kind not in "fiub":
            raise TypeError(
                f"the rubric {self.name} must return {self.width(data)} numbers, not "
                f"{result.dtype} of shape {result.shape}"
            )
        is_ignored = not self.length and len(data.weights) and data.weights == 0
        return np.where(is_ignored, 0.0, result)

    def scores(self, outcome: Outcome, totals: list[np.ndarray]) -> np.ndarray:
        shape = len(outcome.failed), self.width(outcome.data)
        scores = self._filled(np.full(shape, np.nan), outcome)
        return np.where(np.isfinite(scores), scores.clip(-WORST, WORST), self.worst)


def rubric(
    function: Any = None,
    /,
    *,
    maximize: bool | None = None,
    per_case: bool = False,
    vector: bool | int = False,
) -> Any:
    """Make a rubric of a function that returns a score.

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
    vector : bool or int
        The function returns one score for each case, or this many.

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

    if per_case and vector:
        raise ValueError("a rubric is either per_case=True or a vector, not both")

    def make(function: Callable[..., Any]) -> Rubric:
        name: str = getattr(function, "__name__", "rubric")
        wrapped: Portable = portable(function)
        direction = signatures.is_maximised(function) if maximize is None else bool(maximize)
        check = signatures.takes_target_first if per_case else signatures.arguments_of
        check(function)  # refuses unclear names now
        if vector:
            length = 0 if vector is True else whole_number("vector", vector, 1, 2**31)
            return UserVector(name, direction, wrapped, length)
        return (UserLoss if per_case else UserRubric)(name, direction, wrapped)

    return make if function is None else make(function)


RUBRICS: dict[str, Rubric] = {
    each.name: each
    for each in (
        Aggregate("mse", loss=SQUARED_ERROR),
        Aggregate("rmse", loss=SQUARED_ERROR, finish=lambda mean, data: np.sqrt(mean)),
        Aggregate("mae"),
        Aggregate("max_error", takes_largest=True),
        Aggregate(
            "nmse", loss=SQUARED_ERROR, finish=lambda mean, data: mean / (data.variance or 1)
        ),
        Classification(
            "error_rate",
            loss=ErrorRate(),
            of_outputs=reducers.miss_of_largest,
            counts_failures=True,
        ),
        Classification("log_loss", loss=LogLoss(), of_outputs=reducers.softmax),
        Failures("failures"),
        CaseErrors("cases"),
        Form("size", measure=Outcome.sizes),
        Form("depth", measure=lambda outcome: outcome.programs.shapes()[:, 0]),
        Form("complexity", measure=lambda outcome: outcome.programs.shapes()[:, 1]),
        Form("chars", measure=Outcome.characters),
        Form("inputs_used", measure=lambda outcome: outcome.programs.shapes()[:, 2]),
    )
}


def as_rubric(given: Any) -> Rubric:
    if isinstance(given, Rubric):
        return given
    if callable(given):
        return rubric(given)
    if not isinstance(given, str) or given not in RUBRICS:
        raise ValueError(f"{given!r} is not a rubric; the built-in ones are: {', '.join(RUBRICS)}")
    return RUBRICS[given]
