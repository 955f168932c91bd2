"""`Evaluator`, which scores individuals on a table, and the `map` that batches its calls."""

import builtins
import contextlib
import copy
import functools
import hashlib
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
from deap import base
from numpy.typing import ArrayLike, DTypeLike

from deap_gepx._checks import WORST, has_failed_weighted, is_number, whole_number
from deap_gepx._jit.randomness import undisturbed
from deap_gepx._jit.threads import thread_count
from deap_gepx.engine.machines.frame import checked_runs
from deap_gepx.evaluation.agreement import SCORE_ROUNDING, is_distinctive, rise_together
from deap_gepx.evaluation.data import Data
from deap_gepx.evaluation.rubrics import RUBRICS, Rubric, UserFunctionRubric, UserRubric, as_rubric
from deap_gepx.evaluation.runner import Runner
from deap_gepx.evaluation.scoring import Scorer
from deap_gepx.evaluation.signatures import scikit_learn_metric
from deap_gepx.genomes.adfs import with_adfs
from deap_gepx.genomes.front_ends import blocks
from deap_gepx.genomes.genome import Genome, Individual, Pset, has_stale_weights, layout_of
from deap_gepx.genomes.population import Population, Subpopulation
from deap_gepx.primitives.pset import SetWithOptions, table_of
from deap_gepx.primitives.user.captured import Captured

# On fewer rows, running a program again costs less than recognising it.
_ROWS_WORTH_REMEMBERING = 500
# How many individuals show which way a wrapper's scores go: at most, and enough to settle it.
_SIGN_SAMPLE, _SIGNS_SETTLED = 32, 8
# Parsimony makes an error at most e to this power times worse, which is far from failing.
_MOST_NATS = 100
# A wrapper's longer lists and dicts are data, and are not searched for Evaluators.
_LONGEST_SEARCHED = 64


class Evaluator:
    """Scores individuals of any kind on a table. Register it as ``toolbox.evaluate``.

    A case whose output is not finite has failed, unless its weight is 0. It scores `gx.WORST`
    under ``cases``, counts under ``failures`` and is a miss under ``error_rate``. Any other error
    rubric takes its worst value, and so do the rubrics of form beside it.

    Stale linear weights are fitted and stored. If the individual already has a fitness, as after
    ``pool.map``, they are kept only if they reproduce it; otherwise call `fit` first.

    Parameters
    ----------
    X : array or DataFrame of shape (cases, inputs) or (cases,)
        Named columns are matched to the inputs by name. The data is copied once.
    y : array of shape (cases,) or (cases, targets), optional
        Numbers, or for ``error_rate`` and ``log_loss`` labels of any type.
    rubrics : sequence of str or rubric
        One score each, except ``cases``, which gives one per case, and your own vectors.
    pset : deap.gp.PrimitiveSet, BitFormat or list of sets, optional
        Needed for trees and plain bit lists, which do not carry theirs. For lists of trees with
        ADFs, it is the list that `gp.compileADF` takes.
    sample_weight : array of shape (cases,), optional
    repeats : int
        How many times a stochastic individual runs. Scores are the mean over the runs.
    steps : int, optional
        How many steps a register machine runs.
    dtype : {float64, float32}
        The precision that programs run in. Scores are always float64.
    n_jobs : int, optional
        Threads for large batches; by default all cores, or OMP_NUM_THREADS. No score depends on it.
    threshold : float
        An output above this stands for the second of two classes.
    classes : sequence, optional
        The labels, in the order of the outputs. By default those in `y`, sorted.
    device : {"cpu", "cuda"}
        Where programs run. "cuda" needs numba-cuda and an NVIDIA GPU, and keeps the data there.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["x"], ["add", "mul"])
    >>> evaluate = gx.Evaluator([1, 2, 3], [1, 4, 10], rubrics=["mae", "size"])
    >>> evaluate(gx.PrefixChromosome.from_symbols("add x x", pset))
    (1.6666666666666667, 3.0)
    >>> evaluate.weights
    (-1.0, -1.0)
    """

    # No __dict__, which `toolbox.register` would copy.
    __slots__ = ("_may_have_fitted", "_n_jobs", "_pset", "_scorer")

    def __init__(
        self,
        X: ArrayLike,
        y: ArrayLike | None = None,
        rubrics: Any = ("mse",),
        *,
        pset: Pset = None,
        sample_weight: ArrayLike | None = None,
        repeats: int = 1,
        steps: int | None = None,
        dtype: DTypeLike = np.float64,
        n_jobs: int | None = None,
        threshold: float = 0.0,
        classes: Sequence[Any] | None = None,
        device: str = "cpu",
    ) -> None:
        if device not in ("cpu", "cuda"):
            raise ValueError(f'device={device!r} must be "cpu" or "cuda"')
        single = isinstance(rubrics, str | Rubric) or callable(rubrics)
        rubrics = [as_rubric(rubric) for rubric in ([rubrics] if single else rubrics)]
        if not rubrics:
            raise ValueError("rubrics is empty")
        for rubric in rubrics:
            if y is None and rubric.reads & {"targets", "classes", "y"}:
                raise ValueError(f"the rubric {rubric.name} needs y")
            if sample_weight is None or "weights" in rubric.reads:
                continue
            if isinstance(rubric, UserRubric) and scikit_learn_metric(rubric.function.value):
                raise ValueError(f"the metric {rubric.name} cannot take sample_weight")
        dtype = np.dtype(dtype)
        if dtype not in (np.float32, np.float64):
            raise ValueError(f"dtype={dtype} must be float64 or float32")
        if not np.isfinite(threshold):
            raise ValueError(f"threshold={threshold} must be finite")
        pset = with_adfs(pset) if isinstance(pset, list | tuple) else pset
        if pset is not None:
            table_of(pset)
        reads = frozenset().union(*(rubric.reads for rubric in rubrics))
        data = Data(X, y, sample_weight, dtype, reads, classes)
        steps = None if steps is None else checked_runs(steps)
        repeats = whole_number("repeats", repeats, 1)
        self.__setstate__((data, rubrics, pset, repeats, steps, n_jobs, float(threshold), device))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        data, rubrics, self._pset, repeats, steps, self._n_jobs, threshold, device = state
        # Whether it, or a copy in another process, can have fitted anyone's linear weights.
        self._may_have_fitted = False
        runner = Runner(data, steps, thread_count(self._n_jobs), threshold, device)
        self._scorer = Scorer(rubrics, runner, repeats)

    def _state(self, data: Data, pset: Pset) -> tuple[Any, ...]:
        scorer, runner = self._scorer, self._scorer.runner
        options = (scorer.repeats, runner.steps, self._n_jobs, runner.threshold, runner.device)
        return data, scorer.rubrics, pset, *options

    def __getstate__(self) -> tuple[Any, ...]:
        self._may_have_fitted = True
        is_kept = self._pset is None or isinstance(self._pset, SetWithOptions)
        return self._state(self._scorer.data, self._pset if is_kept else table_of(self._pset))

    def __repr__(self) -> str:
        return f"<Evaluator of {', '.join(self.rubrics)} on {self.n_cases} cases>"

    @property
    def rubrics(self) -> tuple[str, ...]:
        """The rubrics' names."""
        return tuple(rubric.name for rubric in self._scorer.rubrics)

    @property
    def weights(self) -> tuple[float, ...]:
        """The sign of each score, for ``creator.create("Fitness", base.Fitness, weights=...)``."""
        signs = [1.0 if rubric.maximize else -1.0 for rubric in self._scorer.rubrics]
        return tuple(np.repeat(signs, self._scorer.widths).tolist())

    @property
    def pset(self) -> Pset:
        return self._pset

    @property
    def has_own_rubric(self) -> bool:
        return any(isinstance(rubric, UserFunctionRubric) for rubric in self._scorer.rubrics)

    @property
    def suits_lexicase(self) -> bool:
        """Whether doing well on its `cases` is what its first rubric asks for."""
        first, weights = self._scorer.rubrics[0], self._scorer.data.weights
        is_even = not len(weights) or weights.min() == weights.max()
        if any(rubric.has_cases for rubric in self._scorer.rubrics):
            return first.has_cases and is_even
        return first.follows_errors and is_even

    def description(self) -> dict[str, Any]:
        """Return what decides the scores, with a digest in place of the data."""
        scorer, runner, data = self._scorer, self._scorer.runner, self._scorer.data
        digest = hashlib.sha256(repr((data.names, data.columns.shape)).encode())
        for array in (data.columns, data.targets, data.weights):
            digest.update(array.reshape(-1).view(np.uint8).data)
        options: dict[str, Any] = {
            "repeats": scorer.repeats,
            "steps": runner.steps,
            "threshold": runner.threshold,
        }
        if isinstance(self._pset, SetWithOptions):
            given = self._pset.options.items()
            options |= {name: str(getattr(value, "__name__", value)) for name, value in given}
        return {"data": digest.hexdigest()[:16], "rubrics": list(self.rubrics), **options}

    @property
    def n_cases(self) -> int:
        return self._scorer.data.n_rows

    @property
    def classes(self) -> np.ndarray | None:
        """The labels that outputs stand for, if a rubric classifies."""
        return self._scorer.data.classes

    def __call__(self, individual: Individual) -> tuple[float, ...]:
        return tuple(self._scores(self._scorer, [individual])[0].tolist())

    def batch(self, individuals: Iterable[Individual]) -> np.ndarray:
        """Return one row of scores per individual."""
        return self._scores(self._scorer, list(individuals))

    def errors(self, individuals: Iterable[Individual]) -> np.ndarray:
        """Return each individual's absolute error on each case, whatever the rubrics are.

        With labels for targets, an error is 1 for a miss and 0 for a hit.
        """
        if not self._scorer.data.n_targets:
            raise ValueError("errors need y")
        return self._by([RUBRICS["cases"]], individuals)

    def cases(self, individuals: Iterable[Individual], *, parsimony: float = 0.0) -> np.ndarray:
        """Return what lexicase selection goes by, one row each, with the smaller the better.

        If a rubric is ``cases``, a per-case loss or a vector, every rubric gives its cases, and one
        with a single score is a single case. Otherwise they are the `errors`. With `parsimony`,
        each symbol makes them worse by about that share, unless they are all hits and misses.
        """
        own, data = self._scorer.rubrics, self._scorer.data
        if not (is_number(parsimony) and 0 <= parsimony <= 1):
            raise ValueError(f"parsimony={parsimony!r} must be a share, from 0 to 1")
        is_plain = data.n_targets and not any(rubric.has_cases for rubric in own)
        rubrics = [RUBRICS["cases"]] if is_plain else [rubric.by_case() for rubric in own]
        scores = self._by(rubrics + [RUBRICS["size"]] * (parsimony > 0), individuals)
        signs = np.repeat([1 - 2 * r.maximize for r in rubrics], [r.width(data) for r in rubrics])
        cases = scores[:, : len(signs)] * signs
        if parsimony and not ((cases == 0) | (cases == 1)).all():
            cases += np.abs(cases) * np.expm1(np.fmin(parsimony * scores[:, -1:], _MOST_NATS))
        return np.fmin(cases, WORST, out=cases)

    def _by(self, rubrics: list[Rubric], individuals: Any) -> np.ndarray:
        scorer = Scorer(rubrics, self._scorer.runner, self._scorer.repeats)
        if isinstance(individuals, Subpopulation):
            return scorer.score(individuals, individuals.genome)
        return self._scores(scorer, list(individuals))

    def score_rows(
        self, rows: Subpopulation, individual_at: Callable[[int], Individual]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Score a population in arrays. Return the scores, and the sizes or NaN."""
        sizes = np.full(len(rows.chosen), np.nan)
        return self._scorer.score(rows, individual_at, sizes), sizes

    def first_scorer(self) -> Scorer:
        """Return a scorer of programs by the first rubric alone."""
        scorer = self._scorer
        if len(scorer.rubrics) == 1:
            return scorer
        return Scorer(scorer.rubrics[:1], scorer.runner, 1)

    def subset(self, cases: ArrayLike) -> "Evaluator":
        """Return an Evaluator like this one on some of its rows, given as indices or a mask."""
        return self._on(self._scorer.data.subset(cases))

    def _on(self, data: Data) -> "Evaluator":
        other = object.__new__(Evaluator)
        other.__setstate__(self._state(data, self._pset))
        return other

    def for_one_run(self) -> "Evaluator":
        """Return an Evaluator like this one that does not run a program again if it just has."""
        if self.n_cases < _ROWS_WORTH_REMEMBERING:
            return self
        other = self._on(self._scorer.data)
        other._scorer.runner.memories = {}
        return other

    def fit(self, individual: Individual) -> Individual:
        """Fit the weights of ``linker="linear"`` to this data, store them and return `individual`.

        An individual that has no such weights is returned as it is.
        """
        if isinstance(individual, Genome) and layout_of(individual).n_weights:
            population = Population.of([individual])
            self._scorer.runner.fit(population, np.zeros(1, np.int64))
            population.store(0, individual)
            self._may_have_fitted = True
        return individual

    def _scores(self, scorer: Scorer, individuals: list[Individual]) -> np.ndarray:
        scores = np.empty((len(individuals), sum(scorer.widths)))
        if not individuals:
            return scores
        for positions, block in blocks(individuals, self._pset):
            is_everyone = len(positions) == len(individuals)
            members = individuals if is_everyone else [individuals[p] for p in positions]
            if not isinstance(block, Population):
                own = scorer.score(block, members.__getitem__)
            elif not block.layout.n_weights:
                own = scorer.score(block.whole(), members.__getitem__)
            else:
                self._recover_weights(members, block)
                fitted = functools.partial(_with_weights, members, block)
                own = scorer.score(block.whole(), fitted)
                for index in range(len(block)):
                    fitted(index)
            if is_everyone:
                return own
            scores[positions] = own
        return scores

    def _recover_weights(self, members: Sequence[Individual], block: Population) -> None:
        """Fit again the weights that were lost with the process that scored their individual.

        Only the training data gives that fitness, and weights fitted to other data must not stay.
        """
        stale = np.flatnonzero(np.isnan(block.weights[:, 0])).tolist()
        lost = [k for k in stale if getattr(getattr(members[k], "fitness", None), "valid", False)]
        if lost:
            copies = [copy.copy(members[k]) for k in lost]
            fitted = functools.partial(_with_weights, copies, trial := block.take(np.array(lost)))
            scores = self._scorer.score(trial.whole(), fitted)
            for position, own in zip(lost, scores):
                fitness = members[position].fitness.values
                if not self._reproduces(own, fitness):
                    raise ValueError(
                        f"this individual has the fitness {fitness[:6]} but no linear weights, as "
                        "after scoring in another process, and this Evaluator may not hold the "
                        "data that gave it: call ev.fit(individual) with the training Evaluator "
                        "first, or `del individual.fitness.values` to fit them to this data"
                    )
            block.put(np.array(lost), trial)
        self._may_have_fitted |= bool(stale)

    def _reproduces(self, scores: np.ndarray, fitness: Sequence[float]) -> bool:
        return (
            len(scores) == len(fitness)
            and np.allclose(scores, fitness, rtol=SCORE_ROUNDING, atol=0)
            and (self._may_have_fitted or bool(is_distinctive(scores, self.n_cases).any()))
        )

    def check_fitness(self, fitness: base.Fitness | None) -> None:
        """Refuse a fitness whose weights contradict the rubrics, and so would breed the worst."""
        given, needed = getattr(fitness, "weights", None), self.weights
        if given is not None and (
            len(given) != len(needed) or any(a * b < 0 for a, b in zip(given, needed))
        ):
            raise ValueError(
                f"the fitness has {len(given)} weights, {tuple(given)[:6]}, but the rubrics "
                f"{self.rubrics} need {len(needed)}, {needed[:6]}; use weights=ev.weights"
            )


def _with_weights(members: Sequence[Individual], population: Population, index: int) -> Individual:
    return population.store(index, members[index])


def fitted_copies(evaluator: Evaluator, individuals: Any) -> Any:
    """Return a list or `Subpopulation` with fitted copies in place of those that are stale."""
    runner = evaluator._scorer.runner
    if isinstance(individuals, Subpopulation):
        population, chosen = individuals.population, individuals.chosen
        if not population.layout.n_weights:
            return individuals
        if len(stale := np.flatnonzero(np.isnan(population.weights[chosen, 0]))):
            population, chosen = population.take(chosen), np.arange(len(chosen))
            runner.fit(population, stale)
        return Subpopulation(population, chosen)
    individuals = list(individuals)
    by_layout: dict[int, list[Any]] = {}
    for position, individual in enumerate(individuals):
        if has_stale_weights(individual):
            individuals[position] = copy.copy(individual)
            by_layout.setdefault(id(layout_of(individual)), []).append(individuals[position])
    for copies in by_layout.values():
        population = Population.of(copies)
        runner.fit(population, np.arange(len(copies)))
        for index, each in enumerate(copies):
            population.store(index, each)
    return individuals


def bare(function: object) -> Any:
    """Undo the wrapping of `toolbox.register`, if it bound no arguments."""
    # A decorator's wrapper copies attributes, so only a plain partial's `func` can be trusted.
    while type(function) is functools.partial and not function.args and not function.keywords:
        function = function.func
    return function


def evaluator_in(function: object, *, required: bool = False) -> Any:
    """Return the `Evaluator` that `function` is, bare or as `toolbox.register` wraps it."""
    function = bare(function)
    is_plain = isinstance(function, Evaluator) and type(function).__call__ is Evaluator.__call__
    if required and not isinstance(function, Evaluator):
        raise TypeError(f"evaluator={function!r} must be a gx.Evaluator")
    return function if is_plain or required else None


def evaluators_in(function: Callable[..., Any]) -> list[Evaluator]:
    """Return the Evaluators that `function` is or holds, through decorators and the like."""
    if isinstance(bare(function), Evaluator):
        return [bare(function)]
    held = list(Captured(function).values)
    for value in held[:]:
        if type(value) in (dict, list, tuple) and len(value) <= _LONGEST_SEARCHED:
            held += value.values() if type(value) is dict else value
    return list({id(each): each for each in held if isinstance(each, Evaluator)}.values())


# The fitness weights that each wrapper is known to suit.
_accepted: weakref.WeakKeyDictionary[Any, tuple[float, ...]] = weakref.WeakKeyDictionary()


def check_wrapper(
    function: Callable[..., Any], individuals: Sequence[Individual], scores: Sequence[Any]
) -> None:
    """Refuse weights that contradict an Evaluator inside `function`, unless it turns the sign.

    `scores` are what `function` gave for the `individuals`.
    """
    fitness = getattr(individuals[0], "fitness", None) if individuals else None
    if not (weights := tuple(getattr(fitness, "weights", None) or ())):
        return
    with contextlib.suppress(TypeError):  # not every callable can be a key
        if _accepted.get(function) == weights:
            return
    is_settled = True
    for evaluator in evaluators_in(function):
        if len(evaluator.weights) != len(weights):
            continue
        for column in np.flatnonzero(np.multiply(evaluator.weights, weights) < 0)[:_SIGN_SAMPLE]:
            outer, inner = _paired_scores(evaluator, individuals, scores, column)
            same = outer[np.isclose(outer, inner, rtol=SCORE_ROUNDING, atol=0)]
            is_passed_on = len(same) > 1 or is_distinctive(same, evaluator.n_cases).any()
            if is_passed_on or rise_together(outer, inner):
                evaluator.check_fitness(fitness)
            is_settled &= len(outer) >= _SIGNS_SETTLED
    if is_settled:
        with contextlib.suppress(TypeError):
            _accepted[function] = weights


def _paired_scores(
    evaluator: Evaluator, individuals: Sequence[Individual], scores: Sequence[Any], column: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return some of a wrapper's scores, and the Evaluator's for the same individuals."""
    try:
        # One for each score, so that a fixed penalty counts once.
        by_score = {
            float(own[column]): each
            for own, each in zip(scores, individuals)
            if np.ndim(own) and len(own)
        }
        outer = np.array(list(by_score)[:_SIGN_SAMPLE])
        with undisturbed(0):
            sample = fitted_copies(evaluator, list(by_score.values())[:_SIGN_SAMPLE])
            inner = evaluator.batch(sample)[:, column]
    except (TypeError, ValueError, LookupError):  # the wrapper uses it for something else
        return np.empty(0), np.empty(0)
    usable = ~(has_failed_weighted(outer) | has_failed_weighted(inner))
    return outer[usable], inner[usable]


def map(
    function: Callable[..., Any], individuals: Iterable[Individual], *more: Iterable[Any]
) -> list[Any]:
    """Like the built-in map, but an `Evaluator` scores all individuals in one compiled call.

    Register it as ``toolbox.map``. It returns a list.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["x"], ["add", "mul"])
    >>> programs = [gx.Program.from_prefix(text, pset) for text in ("add x x", "mul x x")]
    >>> gx.map(gx.Evaluator([1, 3], [1, 9]), programs)
    [(5.0,), (0.0,)]
    """
    evaluator = evaluator_in(function)
    if more:
        return list(builtins.map(function, individuals, *more))
    individuals = list(individuals)
    if evaluator is None:
        results = list(builtins.map(function, individuals))
        check_wrapper(function, individuals, results)
        return results
    if individuals:
        evaluator.check_fitness(getattr(individuals[0], "fitness", None))
    scores = evaluator.batch(individuals)
    return list(zip(*scores.T.tolist()))
