"""Ctrl-C during a run."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any


class Interrupts:
    """Guards the `with` blocks in which a run commits to a result.

    A user's bare ``except:`` can swallow the interrupt and go on to return a wrong value, so no
    block is entered once Ctrl-C has been pressed. Within one it is held back, so that the hall, the
    log and the state stay in step.
    """

    _holding = _pressed = False

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        self._pressed = False
        usual = signal.getsignal(signal.SIGINT)
        if threading.current_thread() is not threading.main_thread() or not callable(usual):
            yield
            return

        def handle(number: int, frame: Any) -> None:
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

    def check(self) -> None:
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
        self.check()
        self._holding = True

    def __exit__(self, *_: Any) -> None:
        self._holding = False
        self.check()
