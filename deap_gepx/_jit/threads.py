"""One thread pool for kernels that release the GIL. Numba's own layers do not survive a fork."""

import functools
import itertools
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np

# Below this many node-rows, waking a thread costs more than it saves.
_WORK_PER_THREAD = 2_000_000
# At most a few tenths of a second, which is how long Ctrl-C may have to wait.
_WORK_WITHOUT_PAUSE = 100_000_000
# How much slower than a built-in a user's compiled function may well be.
_USERS_FACTOR = 10
_NEVER = np.zeros(1, np.bool_)

# Does items `first` to `last`, and gives up once the flag that it is handed is set.
RangeTask = Callable[[int, int, np.ndarray], None]


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: -1 is all cores, -2 all but one, and None what OMP_NUM_THREADS allows."""
    if n_jobs is None:
        limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return min(available_cores(), int(limit) if limit.isdecimal() and int(limit) else 1 << 30)
    if int(n_jobs) != n_jobs or n_jobs == 0:
        raise ValueError(f"n_jobs={n_jobs!r} must be a number of threads, -1 or None")
    return int(n_jobs) if n_jobs > 0 else max(1, available_cores() + 1 + int(n_jobs))


@functools.cache
def _pool(n_threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_threads, thread_name_prefix="deap_gepx")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def _ranges(count: int, n_parts: int) -> list[tuple[int, int]]:
    n_parts = max(1, min(count, n_parts))
    return list(itertools.pairwise(count * part // n_parts for part in range(n_parts + 1)))


def in_parallel(
    task: RangeTask, count: int, work: int, n_threads: int, *, in_python: bool, has_users: bool
) -> None:
    """Call `task` on ranges that cover `count` items, `work` node-rows in all.

    Python handles a signal only in the main thread and outside kernels, so for long work that
    thread only waits.
    """
    if work < _WORK_PER_THREAD:
        return task(0, count, _NEVER)
    if in_python:  # such functions run in the caller's thread, in order
        for first, last in _ranges(count, 1 + work // _WORK_WITHOUT_PAUSE):
            task(first, last, _NEVER)
        return None
    ranges = _ranges(count, min(4 * n_threads, work // _WORK_PER_THREAD) if n_threads > 1 else 1)
    is_long = work * (_USERS_FACTOR if has_users else 1) > _WORK_WITHOUT_PAUSE
    only_waits = is_long and threading.current_thread() is threading.main_thread()
    if len(ranges) == 1 and not only_waits:
        return task(0, count, _NEVER)
    parts, stop = iter(ranges), np.zeros(1, np.bool_)

    def drain() -> None:
        for first, last in parts:
            task(first, last, stop)

    futures = []
    try:
        for _ in range(min(n_threads, len(ranges)) - (not only_waits)):
            futures.append(_pool(n_threads).submit(drain))
        if not only_waits:
            drain()
            futures = [future for future in futures if not future.cancel()]
        while (waiting := wait(futures, 0.1, "FIRST_EXCEPTION")).not_done:
            for future in waiting.done:
                future.result()
    finally:
        stop[0] = True
        wait(futures)
    for future in futures:
        future.result()
