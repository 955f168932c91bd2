"""Keep Dask's event loops from drawing random numbers in the middle of a seeded generation.

Workers, schedulers and clients draw from the `random` module to size each message, heartbeats
included. Our own steps have a generator per thread, but DEAP's and users' draw from that one.
"""

import contextlib
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any

from deap_gepx.primitives.user.captured import Captured

# Well within the time after which Dask gives up on a connection or a worker.
_LONGEST_PAUSE = 10.0
# After a pause the loops run for this share of it, since one message takes several of their turns.
_BREATH = 0.005
# Loops that have once failed to stop, and are not waited for again.
_deaf: weakref.WeakSet[Any] = weakref.WeakSet()


def _running(kind: str) -> list[Any]:
    """Return the workers, schedulers or clients in this process."""
    nodes = getattr(getattr(sys.modules.get("distributed"), kind, None), "_instances", ())
    return [node for node in list(nodes) if "running" in str(getattr(node, "status", ""))]


def has_workers_here(executor: Any) -> bool:
    """Tell whether a Dask client's workers are threads of this process."""
    here = {worker.address for worker in _running("Worker")}
    return bool(here) and hasattr(executor, "nthreads") and not here.isdisjoint(executor.nthreads())


def running_loops() -> list[Any]:
    """Return the event loops that Dask runs on other threads of this process."""
    nodes = [*_running("Worker"), *_running("Scheduler"), *_running("Client")]
    loops = {node.loop.asyncio_loop for node in nodes}
    # A forked process inherits loops that seem to run, but not their threads.
    others = {None, *(thread.ident for thread in threading.enumerate())} - {threading.get_ident()}
    alive = [loop for loop in loops if getattr(loop, "_thread_id", None) in others]
    return [loop for loop in alive if loop.is_running() and loop not in _deaf]


def uses_dask(function: Any) -> bool:
    """Tell whether a function may wait for Dask, whose loops must then keep running."""
    homes = (getattr(each, "__module__", None) or getattr(each, "__name__", None)
             for each in Captured(function).values)  # fmt: skip
    return any(str(home).partition(".")[0] in ("dask", "distributed") for home in homes)


@contextlib.contextmanager
def paused(loops: list[Any]) -> Iterator[None]:
    """Stop the `loops` for the length of a block, or of `_LONGEST_PAUSE` if that is shorter."""
    if not loops:
        yield
        return
    stopped, done, began = threading.Semaphore(0), threading.Event(), time.perf_counter()

    def wait() -> None:
        stopped.release()
        done.wait(_LONGEST_PAUSE)

    try:
        for loop in loops:
            with contextlib.suppress(RuntimeError):  # it has closed since
                loop.call_soon_threadsafe(wait)
                if loop not in _deaf and not stopped.acquire(timeout=_LONGEST_PAUSE):
                    _deaf.add(loop)
        yield
    finally:
        done.set()
    time.sleep(_BREATH * min(time.perf_counter() - began, _LONGEST_PAUSE))
