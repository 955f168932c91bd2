"""What a run may spend and how it is watched, for the loops and the estimators' search alike."""

import contextlib
import importlib.util
import math
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from deap_gepx._checks import is_number

# Called with a number of evaluations before they are made.
Spend = Callable[[int], None]


def say(text: str) -> None:
    """Print. A name that the stream cannot spell must not end a run."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding))


def checked_limit(name: str, value: float | None) -> float:
    if value is not None and not (is_number(value) and value >= 0):
        raise ValueError(f"{name}={value!r} must be a number, at least 0")
    return math.inf if value is None else value


class Budget:
    """Limits on time and work, a callback, a progress bar and Ctrl-C.

    A run commits to a result in a ``with budget:`` block. A user's bare ``except:`` can swallow an
    interrupt and go on to return a wrong value, so no such block is entered once Ctrl-C has been
    pressed. Within one it is held back, so that all that the block changes stays in step.
    """

    def __init__(
        self,
        max_time: float | None = None,
        max_work: float | None = None,
        callback: Callable[[Any], object] | None = None,
    ) -> None:
        self.max_time = checked_limit("max_time", max_time)
        self.max_work = checked_limit("max_evals", max_work)
        self.callback, self.work, self.started = callback, 0.0, time.perf_counter()
        self._holding = self._pressed = False
        self._bar: Any = None

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.started

    def reason_to_stop(self, next_seconds: float = 0.0) -> str | None:
        if self.work >= self.max_work:
            return "max_evals"
        return "max_time" if self.seconds + next_seconds >= self.max_time else None

    def call_back(self, run: object) -> bool:
        """Return whether the callback asks to stop."""
        return self.callback is not None and bool(self.callback(run))

    @contextlib.contextmanager
    def progress_bar(
        self, total: int | None, wanted: bool | None, verbose: bool, unit: str = "gen"
    ) -> Iterator[None]:
        in_notebook = "ipykernel" in sys.modules
        is_watched = in_notebook or getattr(sys.stderr, "isatty", bool)()
        if sys.stderr is None or not (is_watched and not verbose if wanted is None else wanted):
            yield
            return
        has_widgets = in_notebook and importlib.util.find_spec("ipywidgets") is not None
        tqdm = importlib.import_module("tqdm.auto" if has_widgets else "tqdm").tqdm
        with tqdm(total=total, unit=unit, delay=0 if wanted else 0.5) as self._bar:
            yield

    def show(self, done: int, best: float) -> None:
        if self._bar is not None:
            self._bar.set_postfix_str(f"best={best:.6g}", refresh=False)
            self._bar.update(done - self._bar.n)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Take note of Ctrl-C."""
        self._pressed, usual = False, signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(usual):
            yield
            return

        def handle(number: int, frame: FrameType | None) -> None:
            try:
                usual(number, frame)
            except KeyboardInterrupt:
                self._pressed = True
                if not self._holding:
                    raise

        signal.signal(signal.SIGINT, handle)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, usual)

    def check_interrupt(self) -> None:
        if self._pressed:
            raise KeyboardInterrupt

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Run a block whole, whether or not Ctrl-C has been pressed."""
        self._holding = True
        try:
            yield
        finally:
            self._holding = False

    def __enter__(self) -> None:
        self.check_interrupt()
        self._holding = True

    def __exit__(self, *_: object) -> None:
        self._holding = False
        self.check_interrupt()
