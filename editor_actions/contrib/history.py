"""Makes django-reversion and django-simple-history name the user whom the admin's log names."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from django.apps import apps
from django.http import HttpRequest

from agent_runtime.hosts import around_saving


def install() -> None:
    if apps.is_installed("reversion"):
        around_saving.append(_revision)
    if apps.is_installed("simple_history"):
        around_saving.append(_history_user)


@contextmanager
def _revision(admin: Any, request: HttpRequest, record: Any, comment: str) -> Iterator[None]:
    import reversion
    from reversion.admin import VersionAdmin

    # By hand, there is a version only under this admin or under the middleware.
    if not (isinstance(admin, VersionAdmin) or reversion.is_active()):
        yield
        return
    with reversion.create_revision():
        reversion.set_user(request.user)
        reversion.set_comment(comment)
        yield


@contextmanager
def _history_user(admin: Any, request: HttpRequest, record: Any, comment: str) -> Iterator[None]:
    # The middleware would name whoever is at the browser, who may be the approver.
    record._history_user = request.user
    yield
