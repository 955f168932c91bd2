"""Lexicase selection (Spector, 2012) and its epsilon variants (La Cava and others, 2019)."""

import math

import numpy as np

from deap_gepx._checks import WEIGHTED_WORST, is_number
from deap_gepx._jit.intrinsics import stack_cell
from deap_gepx._jit.policy import allocating, helper, kernel
from deap_gepx._jit.randomness import GOLDEN, Rng, below, scramble, seed_from
from deap_gepx.evaluation.evaluator import Evaluator, evaluator_in, fitted_copies
from deap_gepx.operators.dispatch import array_operator
from deap_gepx.operators.selection import Candidates, Scored, checked_count, picked, weighted_values

_FIXED, _STATIC, _SEMI_DYNAMIC, _DYNAMIC = range(4)
_VARIANTS = {"static": _STATIC, "semi-dynamic": _SEMI_DYNAMIC, "dynamic": _DYNAMIC}


@helper
def _kth_smallest(values: np.ndarray, count: int, k: int) -> float:
    """Quickselect, with a partition that does not branch. Smaller values end up before `k`."""
    low, high = 0, count
    while True:
        pivot = values[(low + high) // 2]
        smaller = low
        for i in range(low, high):
            value = values[i]
            values[i], values[smaller] = values[smaller], value
            smaller += value < pivot
        if k < smaller:
            high = smaller
            continue
        low = smaller
        for i in range(smaller, high):
            value = values[i]
            values[i], values[low] = values[low], value
            low += value == pivot
        if k < low:
            return pivot


@helper
def _median(values: np.ndarray, count: int) -> float:
    upper = lower = _kth_smallest(values, count, count // 2)
    if count % 2 == 0:
        lower = values[0]
        for i in range(count // 2):
            lower = max(lower, values[i])
    return (lower + upper) / 2


@helper
def _deviation(errors: np.ndarray, pool: np.ndarray, size: int, work: np.ndarray) -> float:
    """Return the median absolute deviation of the pool's errors, leaving out failed cases."""
    count = 0
    for i in range(size):
        work[count] = errors[pool[i]]
        count += abs(work[count]) < WEIGHTED_WORST
    if count == 0:
        return 0.0
    median = _median(work, count)
    for i in range(count):
        work[i] = abs(work[i] - median)
    return _median(work, count)


@helper
def _filter(
    errors: np.ndarray, pool: np.ndarray, size: int, limit: float, survivors: np.ndarray
) -> int:
    count = 0
    for i in range(size):
        survivors[count] = member = pool[i]
        count += errors[member] <= limit
    return count


@allocating
def _signatures(by_case: np.ndarray) -> np.ndarray:
    signatures = np.zeros(by_case.shape[1], np.uint64)
    for errors in by_case:
        bits = errors.view(np.uint64)
        for i in range(len(signatures)):
            signatures[i] = scramble(signatures[i] + GOLDEN + bits[i])
    return signatures


@kernel
def _select(by_case: np.ndarray, k: int, variant: int, epsilon: float, seed: int) -> np.ndarray:
    n_cases, n = by_case.shape
    stream, signatures = stack_cell(np.uint64(seed)), _signatures(by_case)
    everyone, cases, chosen = np.arange(n), np.arange(n_cases), np.empty(k, np.int64)
    pool, survivors, work = np.empty(n + 1, np.int64), np.empty(n + 1, np.int64), np.empty(n + 1)
    # What the whole population gives for a case, worked out when it is first drawn.
    bests, epsilons = np.empty(n_cases), np.full(n_cases, np.nan)
    for turn in range(k):
        current, size = everyone, n
        for drawn in range(n_cases):
            # No further case can tell individuals with the same errors apart.
            alike = 1
            while alike < size and signatures[current[alike]] == signatures[current[0]]:
                alike += 1
            if alike == size:
                break
            other = drawn + below(stream, n_cases - drawn)
            cases[drawn], cases[other] = cases[other], cases[drawn]
            case, errors = cases[drawn], by_case[cases[drawn]]
            if np.isnan(epsilons[case]):
                bests[case] = errors.min()
                epsilons[case] = (
                    epsilon if variant == _FIXED else _deviation(errors, everyone, n, work)
                )
            best, slack = bests[case], epsilons[case]
            if size < n and variant != _STATIC:
                best = np.inf
                for i in range(size):
                    best = min(best, errors[current[i]])
                if variant == _DYNAMIC:
                    slack = _deviation(errors, current, size, work)
            count = _filter(errors, current, size, best + slack, survivors)
            if count:
                pool, survivors = survivors, pool
                current, size = pool, count
        chosen[turn] = current[below(stream, size)]
    return chosen


def _sampled_cases(n_cases: int, downsample: int | float, seed: int) -> np.ndarray:
    count = downsample if isinstance(downsample, int | np.integer) else 0
    if isinstance(downsample, float) and 0 < downsample <= 1:
        count = math.ceil(downsample * n_cases)
    if count < 1:
        raise ValueError(
            f"downsample={downsample!r} must be a number of cases, or a share up to 1.0"
        )
    return np.sort(np.random.default_rng(seed).choice(n_cases, min(count, n_cases), replace=False))


@array_operator
def selLexicase(
    individuals: Candidates,
    k: int,
    *,
    epsilon: float | str = 0.0,
    evaluator: Evaluator | None = None,
    downsample: int | float | None = None,
    rng: Rng = None,
) -> Candidates:
    """Select `k` individuals, each by filtering the population through the cases in random order.

    Parameters
    ----------
    epsilon : float or {"static", "semi-dynamic", "dynamic"}
        How far from the best error an individual may be and pass. The named variants use the
        case's median absolute deviation. "static" takes it and the best error from the population,
        "semi-dynamic" takes the best from those still left, and "dynamic" takes both from them.
    evaluator : Evaluator, optional
        Whose `Evaluator.cases` to go by, so that the fitness can stay an aggregate. By default the
        cases are the fitness values, as under the ``cases`` rubric.
    downsample : int or float, optional
        Use only this number or share of the cases, drawn at each call. `evaluator` then runs on
        those alone.

    Examples
    --------
    >>> pset = gx.PrimitiveSet(["x"], ["add", "mul"])
    >>> programs = [gx.Program.from_prefix(text, pset) for text in ("x", "mul x x")]
    >>> gx.selLexicase(programs, 1, evaluator=gx.Evaluator([1, 2], [1, 4]))
    [<Program x*x>]
    """
    if epsilon not in _VARIANTS and not (is_number(epsilon) and epsilon >= 0):  # type: ignore[operator]
        raise ValueError(f"epsilon={epsilon!r} must be at least 0, or one of {list(_VARIANTS)}")
    if not checked_count(individuals, k):
        return picked(individuals, np.empty(0, np.int64))
    seed = seed_from(rng)
    if evaluator is None:
        errors = -weighted_values(individuals, by_case=True)
        if downsample is not None:
            errors = errors[:, _sampled_cases(errors.shape[1], downsample, seed)]
    else:
        source = evaluator_in(evaluator, required=True)
        # Selection stores no linear weights, and fits none to a sample of the cases.
        genomes = individuals.genomes if isinstance(individuals, Scored) else individuals
        members = fitted_copies(source, genomes)
        if downsample is not None:
            source = source.subset(_sampled_cases(source.n_cases, downsample, seed))
        errors = source.cases(members)
    variant, fixed = (_VARIANTS[epsilon], 0) if isinstance(epsilon, str) else (_FIXED, epsilon)
    chosen = _select(np.ascontiguousarray(errors.T), int(k), variant, float(fixed), seed)
    return picked(individuals, chosen)
