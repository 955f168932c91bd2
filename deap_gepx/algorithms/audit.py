"""Check fitnesses that may be out of date, by scoring copies of their individuals again.

None of this counts as evaluations of a run, or moves its random numbers.
"""

import enum
import random
import time
from collections.abc import Sequence

import numpy as np

from deap_gepx._checks import has_failed_weighted
from deap_gepx._jit.randomness import undisturbed
from deap_gepx.algorithms.pools import Pool, copied
from deap_gepx.algorithms.toolbox_scorer import ToolboxScorer
from deap_gepx.evaluation.agreement import agree

# A user's function scores this many, or as many as it can in these seconds.
_SAMPLE, _SECONDS = 16, 2.0
# Draws that show how far noise goes, and how many times as far a lucky one is allowed to lie.
_REPEATS, _FEWEST_REPEATS, _LUCK = 8, 3, 3.0
# On another processor scores differ by this share, and a few chaotic programs by anything.
OTHER_MACHINE, _CHAOTIC = 1e-6, 0.02


class Verdict(enum.Enum):
    SAME = enum.auto()  # or as near as noise lets one tell
    NEAR = enum.auto()  # the same problem, but not all the same scores
    OTHER = enum.auto()


def scored_again(pool: Pool, scorer: ToolboxScorer) -> Pool:
    return copied(pool).invalidated().score(scorer, np.arange(len(pool)))


def spread(pool: Pool, count: int) -> np.ndarray:
    """Return the best and others spread by rank, in an order that is spread from its start."""
    ranked = pool.ranked()
    shares = np.arange(count) * (np.sqrt(5) - 1) / 2 % 1
    chosen = ranked if len(ranked) <= count else ranked[(shares * len(ranked)).astype(int)]
    return np.array(list(dict.fromkeys(chosen.tolist())), np.int64)


def _generators() -> tuple[object, ...]:
    _, words, *rest = np.random.get_state()
    return random.getstate(), np.asarray(words).tobytes(), rest


def _sample(pools: Sequence[Pool], scorer: ToolboxScorer) -> tuple[list[Pool], np.ndarray]:
    """Return parts of the pools, and their fresh scores."""
    parts = [pool.take(np.flatnonzero(mask)) for pool in pools if (mask := pool.is_scored).any()]
    if scorer.batch is not None:
        return parts, _fresh(parts, scorer)
    picks = [spread(part, _SAMPLE) for part in parts]
    turns = [(k, n) for k in range(_SAMPLE) for n, own in enumerate(picks) if k < len(own)]
    deadline, sample, scores = time.perf_counter() + _SECONDS, list[Pool](), []
    for k, number in turns[:_SAMPLE]:
        sample.append(parts[number].take(picks[number][k : k + 1]))
        scores.append(_fresh(sample[-1:], scorer))
        if len(sample) > 1 and time.perf_counter() > deadline:
            break
    return sample, np.concatenate(scores)


def _fresh(parts: Sequence[Pool], scorer: ToolboxScorer) -> np.ndarray:
    return np.concatenate([scored_again(part, scorer).wvalues for part in parts])


def are_current(pools: Sequence[Pool], scorer: ToolboxScorer) -> bool:
    """Tell whether the valid fitnesses in `pools` are what they would be given now."""
    if not any(pool.is_scored.any() for pool in pools):
        return True
    with undisturbed():
        parts, scores = _sample(pools, scorer.afresh())
    return bool(agree(np.concatenate([part.wvalues for part in parts]), scores).all())


def has_drifted(pool: Pool, positions: np.ndarray, scorer: ToolboxScorer) -> bool:
    """Tell whether the scores at `positions` have changed, and not merely by noise."""
    part, scorer = pool.take(positions), scorer.afresh()
    with undisturbed():
        before, scores = _generators(), _fresh([part], scorer)
        if agree(part.wvalues, scores).all() or _generators() != before:
            return False
        return bool(agree(scores, _fresh([part], scorer)).all())


def verdict_on(pools: Sequence[Pool], scorer: ToolboxScorer) -> Verdict:
    """Tell whether saved fitnesses are of this problem, even if its scores are noisy."""
    if not any(pool.is_scored.any() for pool in pools):
        return Verdict.SAME
    scorer = scorer.afresh()
    with undisturbed():
        before, deadline = _generators(), time.perf_counter() + 2 * _SECONDS
        parts, scores = _sample(pools, scorer)
        saved = np.concatenate([part.wvalues for part in parts])
        if agree(saved, scores).all():
            return Verdict.SAME
        draws = [scores]
        while len(draws) < (_REPEATS if time.perf_counter() < deadline else _FEWEST_REPEATS):
            draws.append(_fresh(parts, scorer))
        has_drawn = _generators() != before
    if has_drawn or not all(agree(scores, draw).all() for draw in draws):
        return Verdict.OTHER if _are_beyond_noise(saved, np.array(draws)) else Verdict.SAME
    differing = ~agree(saved, scores, OTHER_MACHINE)
    is_best = saved[:, 0] == saved[:, 0].max()
    is_near = differing.mean() <= _CHAOTIC and not differing[is_best].any()
    return Verdict.NEAR if is_near else Verdict.OTHER


def _are_beyond_noise(saved: np.ndarray, draws: np.ndarray) -> bool:
    """Tell whether nearly all who have not failed lie far outside the range of their draws."""
    usable = ~(has_failed_weighted(saved) | has_failed_weighted(draws).any(axis=0)).any(axis=1)
    if not usable.any():
        return False
    saved, low, high = saved[usable], draws[:, usable].min(axis=0), draws[:, usable].max(axis=0)
    # Noise that is rare or discrete may not have shown in someone's own draws.
    ranges = high - low
    unseen = np.maximum(ranges.max(axis=0), 0.1 * np.abs(saved))
    slack = _LUCK * np.where(ranges > 0, np.maximum(ranges, np.median(ranges, axis=0)), unseen)
    return bool(((saved < low - slack) | (saved > high + slack)).any(axis=1).mean() > 0.75)


def seeded_scores(pool: Pool, scorer: ToolboxScorer) -> np.ndarray:
    """Return scores that repeat even for stochastic individuals, if `random.seed` governs them."""
    singly = [pool.take(np.array([k])) for k in range(len(pool))]  # threads would share a generator
    with undisturbed():
        return _fresh(singly, scorer.afresh(seed=0))
