"""One thread pool for kernels that release the GIL. Numba's own layers do not survive a fork."""

import functools
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

# Below this many node-rows, waking a thread costs more than it saves.
_WORK_PER_THREAD = 2_000_000


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None and -1 are all cores, -2 all but one."""
    if n_jobs is not None and (int(n_jobs) != n_jobs or n_jobs == 0):
        raise ValueError(f"n_jobs={n_jobs!r} must be a number of threads, -1 or None")
    n_jobs = -1 if n_jobs is None else int(n_jobs)
    return n_jobs if n_jobs > 0 else max(1, available_cores() + 1 + n_jobs)


@functools.cache
def _pool(n_threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_threads, thread_name_prefix="deap_gepx")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def in_parallel(task: Callable[[int, int], None], count: int, work: float, n_threads: int) -> None:
    """Call ``task(first, last)`` on ranges that cover `count` items, `work` node-rows in all."""
    n_parts = int(min(count, 4 * n_threads, work // _WORK_PER_THREAD))
    if n_threads < 2 or n_parts < 2:
        return task(0, count)
    bounds = [count * part // n_parts for part in range(n_parts + 1)]
    parts = iter(list(zip(bounds, bounds[1:])))  # noqa: RUF007

    def drain() -> None:
        for first, last in parts:
            task(first, last)

    futures = [_pool(n_threads - 1).submit(drain) for _ in range(min(n_threads, n_parts) - 1)]
    try:
        drain()
    finally:
        wait(futures)
    for future in futures:
        future.result()
