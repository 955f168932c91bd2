"""Lexicase selection (Spector, 2012) and its epsilon variants (La Cava and others, 2019)."""

import math

import numpy as np

from deap_gepx._checks import WEIGHTED_WORST, is_number
from deap_gepx._jit.intrinsics import ones, stack_cell, trailing_zeros
from deap_gepx._jit.policy import allocating, helper, inline, kernel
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


@allocating
def _groups(errors: np.ndarray, are_merged: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return individuals in an order that keeps those with the same errors together.

    Also return where each such group starts, and the last one ends.
    """
    n, n_groups = len(errors), 0
    slots = np.full(1 << int(np.log2(n) + 2), -1)
    signatures, group_of = np.zeros(n, np.uint64), np.empty(n, np.int64)
    starts, words = np.zeros(n + 2, np.int64), errors.view(np.uint64)
    for i in range(n):
        signature = np.uint64(0 if are_merged else i)
        for case in range(errors.shape[1]):
            signature += scramble(words[i, case] + GOLDEN * np.uint64(case + 1))
        slot = np.int64(scramble(signature) >> np.uint64(1)) & (len(slots) - 1)
        while slots[slot] >= 0 and signatures[slots[slot]] != signature:
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0:
            slots[slot], signatures[n_groups], n_groups = n_groups, signature, n_groups + 1
        group_of[i] = slots[slot]
        starts[group_of[i] + 2] += 1
    starts, members = starts.cumsum(), np.empty(n, np.int64)
    for i in range(n):
        members[starts[group_of[i] + 1]] = i
        starts[group_of[i] + 1] += 1
    return members, starts[: n_groups + 1]


@inline
def _listed(bits: np.ndarray, pool: np.ndarray) -> int:
    """Write the positions of the bits that are set, and return how many there are."""
    size = 0
    for k in range(len(bits)):
        word = bits[k]
        while word:
            pool[size], size = 64 * k + trailing_zeros(word), size + 1
            word &= word - np.uint64(1)
    return size


@inline
def _filter(errors: np.ndarray, pool: np.ndarray, size: int, limit: float) -> int:
    count = 0
    for i in range(size):
        pool[count] = member = pool[i]
        count += errors[np.uint64(member)] <= limit
    return count


@kernel
def _select(errors: np.ndarray, k: int, variant: int, epsilon: float, seed: int) -> np.ndarray:
    """Individuals with the same errors go through the cases as one group.

    A pool starts as bits, which one AND filters wherever the limit is that of the whole population.
    At the first case for which it is not, the pool becomes a list.
    """
    (n, n_cases), stream = errors.shape, stack_cell(np.uint64(seed))
    members, starts = _groups(errors, variant != _DYNAMIC)
    n_groups, everyone, cases = len(starts) - 1, np.arange(n), np.arange(n_cases)
    n_words, work, column = (n_groups + 63) // 64, np.empty(n + 1), np.empty(n)
    # What the whole population gives for a case, worked out when it is first drawn.
    by_case, passing = np.empty((n_cases, n_groups)), np.zeros((n_cases, n_words), np.uint64)
    slacks, is_binary = np.full(n_cases, np.nan), np.ones(n_cases, np.bool_)
    bits, pool, chosen = (
        np.empty(n_words, np.uint64),
        np.empty(n + 1, np.int64),
        np.empty(k, np.int64),
    )
    for turn in range(k):
        size = 0  # while the pool is bits
        for drawn in range(n_cases):
            other = drawn + below(stream, n_cases - drawn)
            cases[drawn], cases[other] = cases[other], cases[drawn]
            case = cases[drawn]
            own, passes = by_case[case], passing[case]
            if np.isnan(slacks[case]):
                best, worst, slacks[case] = np.inf, -np.inf, epsilon
                for i in range(n):
                    column[i] = errors[i, case]
                for group in range(n_groups):
                    own[group] = column[members[starts[group]]]
                    best, worst = min(best, own[group]), max(worst, own[group])
                for group in range(n_groups):
                    is_binary[case] &= (own[group] == best) | (own[group] == worst)
                if variant != _FIXED:
                    slacks[case] = _deviation(column, everyone, n, work)
                for group in range(n_groups):
                    is_within = np.uint64(own[group] <= best + slacks[case])
                    passes[group >> 6] |= is_within << np.uint64(group & 63)
            if not drawn:
                for word in range(n_words):
                    bits[word] = passes[word]
                continue
            if not size:
                left, count = np.uint64(0), 0
                for word in range(n_words):
                    left, count = left | (bits[word] & passes[word]), count + ones(bits[word])
                is_same = variant == _STATIC or is_binary[case] or (left > 0 and slacks[case] == 0)
                if count == 1:
                    break
                if is_same and variant != _DYNAMIC:
                    for word in range(n_words if left else 0):
                        bits[word] &= passes[word]
                    continue
                size = _listed(bits, pool)
            best = np.inf
            for i in range(size):
                best = min(best, own[np.uint64(pool[i])])
            slack = _deviation(own, pool, size, work) if variant == _DYNAMIC else slacks[case]
            size = _filter(own, pool, size, best + slack)
            if size == 1:
                break
        size, total = size or _listed(bits, pool), 0
        for i in range(size):
            total += starts[pool[i] + 1] - starts[pool[i]]
        place, at = below(stream, total), 0
        while place >= starts[pool[at] + 1] - starts[pool[at]]:
            place, at = place - (starts[pool[at] + 1] - starts[pool[at]]), at + 1
        chosen[turn] = members[starts[pool[at]] + place]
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
    parsimony: float = 0.0,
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
    parsimony : float
        The share by which each symbol must lower an error to pay. It needs `evaluator`.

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
        if parsimony:
            raise ValueError("parsimony= needs evaluator=, which measures the sizes")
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
        errors = source.cases(members, parsimony=parsimony)
    variant, fixed = (_VARIANTS[epsilon], 0) if isinstance(epsilon, str) else (_FIXED, epsilon)
    chosen = _select(np.ascontiguousarray(errors), int(k), variant, float(fixed), seed)
    return picked(individuals, chosen)
