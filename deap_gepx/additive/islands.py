"""Run a search on one or more islands, which pool their findings between rounds."""

import copy
import math
import random
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from deap_gepx.additive.search import Findings, Search, Task
from deap_gepx.algorithms.workers import Workers

_ROUNDS = 8


def _explore(task: Task, findings: Findings, seed: int, work: float, seconds: float) -> Findings:
    deadline = time.perf_counter() + seconds
    with np.errstate(all="ignore"):
        search = Search(task, copy.deepcopy(findings))
        search.run(seed, work, deadline)
    return search.findings


def explore(
    search: Search,
    seed: int,
    max_work: float,
    deadline: float,
    n_islands: int,
    executor: Any,
    report: Callable[[Search], None],
) -> None:
    """Share out the work and the time."""
    if n_islands == 1 and executor is None:
        return search.run(seed, max_work, deadline, report)
    seeds, work = random.Random(seed), max_work / (_ROUNDS * n_islands)
    with Workers(executor, search.task) as workers:
        waves = math.ceil(n_islands / workers.count)
        for rounds_left in range(_ROUNDS, 0, -1):
            seconds = (deadline - time.perf_counter()) / (rounds_left * waves)
            jobs = [
                (search.findings, seeds.getrandbits(63), work, seconds) for _ in range(n_islands)
            ]
            for findings in workers.map(_explore, jobs):
                search.findings.merge(findings)
            report(search)
            if search.is_exact:
                break
