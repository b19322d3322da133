"""Which database is read, and when work may start."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django.db import InterfaceError, OperationalError, connection, router, transaction
from django.db.models import Model

_needs_primary = ContextVar("needs_primary", default=False)
OUTAGE_ERRORS = (InterfaceError, OperationalError)
# Seconds.
LONGEST_OUTAGE, RECONNECT_AFTER = 60, 0.25


class PrimaryRouter:
    """Keeps our reads off replicas: a row that is out of date could repeat or lose a write."""

    def db_for_read(self, model: type[Model], **hints: Any) -> str | None:
        is_ours = getattr(model._meta.app_config, "reads_from_primary", False)
        return router.db_for_write(model, **hints) if is_ours or _needs_primary.get() else None


def install_router() -> None:
    """Go before the project's own routers. A project without any has no replica."""
    if router.routers and not isinstance(router.routers[0], PrimaryRouter):
        router.routers = [PrimaryRouter(), *router.routers]


@contextmanager
def primary() -> Iterator[None]:
    """Read every model from the database that it is written to, in the host's code too."""
    install_router()
    token = _needs_primary.set(True)
    try:
        yield
    finally:
        _needs_primary.reset(token)


def queue_sqlite_writers() -> None:
    """Make SQLite's transactions take their turn, unless the project has chosen otherwise.

    By default, one that has read fails at once with "database is locked" if it then wants to write
    while a runner does. That would hit the project's own saves.
    """
    if connection.vendor == "sqlite":
        connection.settings_dict["OPTIONS"].setdefault("transaction_mode", "IMMEDIATE")


def outside_transaction(work: Callable[[], object]) -> None:
    """Do it now, or after the caller's commit: a rollback must not erase what was spent."""
    work = primary()(work)
    if connection.in_atomic_block:
        try:
            # Unlike `on_commit`, this ignores the transaction that wraps a TestCase.
            with transaction.atomic(durable=True):
                pass
        except RuntimeError:
            transaction.on_commit(work)
            return
    work()


def despite_outage(work: Callable[[], object]) -> None:
    """Try again on a new connection while the database is away or locked."""
    give_up_at = time.monotonic() + LONGEST_OUTAGE
    while True:
        try:
            work()
            return
        except OUTAGE_ERRORS:
            if connection.in_atomic_block or time.monotonic() > give_up_at:
                raise
            connection.close()
            time.sleep(RECONNECT_AFTER)
