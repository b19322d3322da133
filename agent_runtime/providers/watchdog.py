"""Calls back when a deadline passes, with one thread for all requests rather than one each."""

import math
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress


class Watchdog:
    def __init__(self) -> None:
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._changed = threading.Condition()
        self._deadlines: dict[Callable[[], None], float] = {}
        # Infinite while there is no thread.
        self._wakes_at = math.inf

    @contextmanager
    def watch(self, deadline: float, callback: Callable[[], None]) -> Iterator[None]:
        """`callback` is never called after the block has been left."""
        with self._changed:
            self._deadlines[callback] = deadline
            if self._wakes_at == math.inf:
                threading.Thread(target=self._run, name="agent-watchdog", daemon=True).start()
            if deadline < self._wakes_at:
                self._wakes_at = deadline
                self._changed.notify()
        try:
            yield
        finally:
            with self._changed:
                self._deadlines.pop(callback, None)

    def postpone(self, callback: Callable[[], None], deadline: float) -> None:
        with self._changed:
            if callback in self._deadlines:
                self._deadlines[callback] = max(deadline, self._deadlines[callback])

    def _run(self) -> None:
        with self._changed:
            while self._wakes_at != math.inf:
                if self._changed.wait(self._wakes_at - time.monotonic()):
                    continue
                for callback, deadline in list(self._deadlines.items()):
                    if deadline <= time.monotonic():
                        del self._deadlines[callback]
                        # One that raises must not end the thread that all the others rely on.
                        with suppress(Exception):
                            callback()
                self._wakes_at = min(self._deadlines.values(), default=math.inf)


watchdog = Watchdog()
