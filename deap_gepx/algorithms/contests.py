"""Choose among stochastic individuals without rewarding luck.

Whoever wins on some draws was probably lucky in them. So the winners are chosen by the mean of
several fresh draws, and are then given the mean of others.
"""

import contextlib
import zlib
from collections.abc import Callable

import numpy as np

from deap_gepx._jit.randomness import undisturbed
from deap_gepx.algorithms.audit import scored_again
from deap_gepx.algorithms.pools import Pool
from deap_gepx.algorithms.toolbox_scorer import ToolboxScorer

# Contests during a run take about this share of its evaluations, and so does the last one.
SHARE = 0.1
# The fewest and the most draws in a mean: during a run, and at its end.
_DRAWS, _LAST_DRAWS = (4, 32), (16, 128)
# Draws are made for about this many individuals at once.
_CHUNK = 4096


def n_draws(n_evals: int, n_means: int, *, is_last: bool) -> int:
    return int(np.clip(SHARE * n_evals / n_means, *(_LAST_DRAWS if is_last else _DRAWS)))


def aside(pool: Pool, purpose: str) -> contextlib.AbstractContextManager[None]:
    """Draw numbers that the state of the run decides, and that the run itself never draws."""
    return undisturbed(zlib.crc32(purpose.encode() + pool.wvalues.tobytes()))


def averaged(pool: Pool, scorer: ToolboxScorer, count: int) -> Pool:
    """Return copies that hold the mean of `count` fresh scores."""
    everyone, step = np.arange(len(pool)), max(1, _CHUNK // len(pool))
    first = scored_again(pool, scorer)
    total = first.wvalues.copy()
    for done in range(1, count, step):
        copies = first.take(np.tile(everyone, min(step, count - done))).invalidated()
        draws = copies.score(scorer, np.arange(len(copies))).wvalues
        total += draws.reshape(-1, *total.shape).sum(axis=0)
    return first.holding(total / count)


def contest(
    entrants: Pool, choose: Callable[[Pool], Pool], scorer: ToolboxScorer, count: int
) -> Pool:
    """Return those whom `choose` picks, with scores that had no part in the choice."""
    winners = choose(averaged(entrants, scorer, count))
    return averaged(winners, scorer, count) if len(winners) else winners
