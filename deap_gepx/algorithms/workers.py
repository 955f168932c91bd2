"""Run jobs on a `concurrent.futures` executor, on a Dask client, or here.

All jobs share one large value, such as a toolbox with its data, which goes to each worker once.
"""

import collections
import concurrent.futures
import itertools
import os
import pickle
import random
import threading
import uuid
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Self

from deap_gepx.primitives.portable import adopt, dumps, settings_of, this_process

# In a worker: the shared values of the latest runs.
_received: collections.OrderedDict[str, Any] = collections.OrderedDict()
_KEPT = 2
# Jobs seed the global generators, and unpickling makes classes, so threads take turns.
_turn = threading.RLock()


def _run(key: str, shared: bytes | None, job: bytes) -> bytes | None:
    """Run a job, or return None if this worker has yet to be sent the shared value."""
    with _turn:
        if key not in _received:
            if shared is None:
                return None
            _received[key], sender, settings = pickle.loads(shared)
            for function, own in settings if sender != this_process() else ():
                adopt(function, own)
            while len(_received) > _KEPT:
                _received.popitem(last=False)
        function, arguments = pickle.loads(job)
        return dumps(function(_received[key], *arguments), for_worker=True)


class Workers:
    def __init__(self, executor: Any, shared: Any, functions: Collection[Any] = ()) -> None:
        """`functions` are those in `shared` whose settings the workers have to take on."""
        if executor is not None and not hasattr(executor, "submit"):
            raise TypeError(
                f"executor={executor!r} must be a concurrent.futures executor or a Dask client"
            )
        self._executor, self._shared, self._key = executor, shared, ""
        self._functions, self._is_dask = functions, hasattr(executor, "scatter")
        self.share()

    def share(self) -> None:
        """Have later jobs see the shared value as it is now."""
        _received.pop(self._key, None)
        self._key, executor = uuid.uuid4().hex, self._executor
        self._pickled: Any = None
        if executor is not None:
            settings = [(function, settings_of(function)) for function in self._functions]
            self._pickled = dumps((self._shared, this_process(), settings), for_worker=True)
        self._n_unserved = self.count
        if self._is_dask:
            # The result of a task, unlike scattered data, is made again if its worker dies.
            self._pickled = executor.submit(bytes, self._pickled, key=f"deap_gepx-{self._key}")

    @property
    def count(self) -> int:
        """How many jobs run at once, as far as can be told."""
        if self._is_dask:
            return max(1, len(self._executor.nthreads()))
        if isinstance(self._executor, concurrent.futures.ThreadPoolExecutor | None):
            return 1
        return getattr(self._executor, "_max_workers", None) or os.cpu_count() or 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self._pickled = None
        _received.pop(self._key, None)

    def _placements(self) -> Iterator[dict[str, Any]]:
        """Options for each job in turn. Dask alone would crowd them beside the shared value."""
        if not self._is_dask:
            return itertools.repeat({})
        hints = [
            {"pure": False, "workers": [address], "allow_other_workers": True}
            for address in self._executor.nthreads()
        ]
        return itertools.cycle(hints or [{"pure": False}])

    def _submit(self, job: bytes, with_shared: bool, **options: Any) -> Any:
        shared = self._pickled if with_shared or self._is_dask else None
        return self._executor.submit(_run, self._key, shared, job, **options)

    def run_islands(
        self, evolve: Callable[..., Any], islands: Sequence[tuple[Any, ...]], seeds: random.Random
    ) -> list[Any]:
        """Take each island through one round: ``evolve(shared, *island, seed)``.

        Seeds are drawn before the work is split, so no result depends on who does it.
        """
        return self.map(evolve, [(*island, seeds.getrandbits(63)) for island in islands])

    def map(self, function: Callable[..., Any], jobs: Sequence[tuple[Any, ...]]) -> list[Any]:
        """Return ``function(shared, *job)`` for each job, in order."""
        if self._executor is None:
            return [function(self._shared, *job) for job in jobs]
        pickled = [dumps((function, job), for_worker=True) for job in jobs]
        futures = [
            self._submit(job, index < self._n_unserved, **options)
            for index, (job, options) in enumerate(zip(pickled, self._placements()))
        ]
        self._n_unserved = 0
        results: list[Any] = [None] * len(jobs)
        try:
            # A pool cannot address its workers, so one that lacks the shared value asks for it.
            for index, job in enumerate(pickled):
                results[index] = futures[index].result()
                if results[index] is None:
                    futures[index] = self._submit(job, with_shared=True)
            results = [result or future.result() for result, future in zip(results, futures)]
        finally:
            for future, result in zip(futures, results):
                if result is None:
                    future.cancel()
        return list(map(pickle.loads, results))
