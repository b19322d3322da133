"""The runners that need no broker."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Callable
from typing import Any

from django.core.handlers.asgi import ASGIHandler
from django.core.handlers.wsgi import WSGIHandler
from django.db import connection, connections

from agent_runtime.database import outside_transaction
from agent_runtime.engine.runner import Runner, get_runner
from agent_runtime.engine.sweep import sweep_overdue
from agent_runtime.engine.worker import Worker, next_look
from agent_runtime.models import Run
from agent_runtime.models.states import WORKING

logger = logging.getLogger("agent_runtime")

# Seconds between looks at runs that other processes are working on, and may die with.
WATCH = 2
# Seconds between a web process's looks for work that nobody has woken it for.
LOOK_FOR_WORK = 60
# Milliseconds. Nobody is waiting for this thread, and giving up would lose paid answers.
SQLITE_PATIENCE = 600_000


class Command(Runner):
    """Leaves the queue to `manage.py work_runs`."""

    def wake(self, provider: str) -> None:
        pass


class Caller(Runner):
    """Does at once what needs no waiting. It is meant for tests."""

    def wake(self, provider: str) -> None:
        Worker(provider).work()

    def once_stored(self, work: Callable[[], None]) -> None:
        # A TestCase never commits, but this runner shares its connection.
        outside_transaction(work)


class Thread(Runner):
    """One thread of this process for each provider, for as long as that has work."""

    def __init__(self) -> None:
        self._reset()
        atexit.register(self.stop)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._is_stopping = False
        self._threads: dict[str, tuple[threading.Thread, threading.Event]] = {}
        self._look_at = 0.0

    def wake(self, provider: str) -> None:
        with self._lock:
            if provider in self._threads:
                self._threads[provider][1].set()
            elif not self._is_stopping:
                woken = threading.Event()
                thread = threading.Thread(
                    target=self._run, args=(provider, woken), name="agent-runner", daemon=True
                )
                self._threads[provider] = thread, woken
                thread.start()

    def resume(self) -> bool:
        """Take up the work that was left by a restart, or queued by a process that has ended.

        Returns whether there is any.
        """
        working = Run.objects.filter(status__in=WORKING, background=True)
        providers = list(working.values_list("provider", flat=True).distinct())
        for provider in providers:
            self.wake(provider)
        return bool(providers)

    def look_for_work(self) -> None:
        """As `resume()`, at most once a minute, and without holding the caller up."""
        if time.monotonic() >= self._look_at:
            self._look_at = time.monotonic() + LOOK_FOR_WORK
            threading.Thread(target=self._look, name="agent-resume", daemon=True).start()

    def join(self) -> None:
        """Wait until the queue is empty."""
        while running := list(self._threads.values()):
            running[0][0].join()

    def stop(self) -> None:
        """Let the answers in flight land. The rest stays queued."""
        with self._lock:
            self._is_stopping = True
            for _thread, woken in self._threads.values():
                woken.set()
        self.join()
        self._is_stopping = False

    def _look(self) -> None:
        try:
            self.resume()
        except Exception as error:
            logger.warning("The queue could not be read: %s", error)
        finally:
            connections.close_all()

    def _run(self, provider: str, woken: threading.Event) -> None:
        while True:
            woken.clear()
            wait = self._work(provider)
            with self._lock:
                if self._is_stopping or (wait is None and not woken.is_set()):
                    del self._threads[provider]
                    return
            woken.wait(wait or 0)

    def _work(self, provider: str) -> float | None:
        """Returns the seconds until it is due again, or None if nothing is left."""
        try:
            if connection.vendor == "sqlite":
                with connection.cursor() as cursor:
                    cursor.execute(f"PRAGMA busy_timeout = {SQLITE_PATIENCE}")
            sweep_overdue()
            worker = Worker(provider)
            worker.work(lambda: not self._is_stopping)
            worker.land()
            if (wait := next_look(provider)) is not None:
                return wait
            working = Run.objects.filter(status__in=WORKING, provider=provider, background=True)
            return WATCH if working.exists() else None
        except Exception:
            logger.exception("The runner for %r has failed, and will try again.", provider)
            return WATCH
        finally:
            connections.close_all()


def resume_on_request(sender: type, **kwargs: Any) -> None:
    """A server's request shows that this process is there to stay. A test client's does not."""
    if issubclass(sender, WSGIHandler | ASGIHandler):
        resume_queue()


def resume_queue() -> None:
    """For a web process that has just started, and should not wait for its first request."""
    if isinstance(runner := get_runner(), Thread):
        runner.look_for_work()
