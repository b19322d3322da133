"""What a host is: the place where people edit records by hand, with its rights and its saving."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Model, QuerySet
from django.http import HttpRequest

from agent_runtime.fields.changes import Change
from agent_runtime.users import User


class Problem(NamedTuple):
    """An objection of the host's validation."""

    # "" if it is about the record as a whole.
    field: str
    message: str


class Edit(ABC):
    """Changes to one record, as if a person had entered them and not yet saved."""

    problems: set[Problem]
    # With their values as the host has cleaned them.
    changes: list[Change]
    # What the host has told the user while saving.
    messages: Sequence[str] = ()

    @abstractmethod
    def save(self, comment: str) -> Model:
        """Save with all the effects of a save by hand, history included.

        Raises `PermissionDenied` or `ValidationError` if the host refuses.
        """


class HostModel(ABC):
    """One model, as one user meets it in a host. A record of None stands for a new one."""

    # The host asks about each record, so no query can tell which ones the user may see.
    judges_records: bool
    # Its queryset leaves records out.
    filters_records: bool
    # It adds to a record while loading it, so a record from elsewhere will not do.
    prepares_records: bool
    # Naming a record's writable fields takes it a millisecond or more.
    is_slow_on_fields: bool = False

    @abstractmethod
    def queryset(self) -> QuerySet[Any]:
        """The records that the host lists."""

    @abstractmethod
    def may(self, verb: str, record: Model | None = None) -> bool:
        """Whether the user may "view", "change", "add" or "delete" it, or without one, any."""

    @abstractmethod
    def readable_fields(self, record: Model | None) -> Collection[str]: ...

    @abstractmethod
    def writable_fields(self, record: Model | None) -> Collection[str]: ...

    @abstractmethod
    def edit(self, record: Model, changes: Sequence[Change], *, is_undo: bool = False) -> Edit:
        """Leaves `record` as it is. An undo has no problems, and restores exact values."""

    @abstractmethod
    def delete(self, record: Model) -> None: ...

    def would_accept(self, edit: Edit, record: Model) -> bool:
        """Whether another user's valid edit is sure to be valid for this one, without asking."""
        return False

    def load(self, keys: Iterable[Any], defer: Collection[str] = ()) -> Iterable[Model]:
        return self.queryset().filter(pk__in=list(keys)).order_by().defer(*defer)

    def search(self, records: QuerySet[Any], words: str) -> QuerySet[Any] | None:
        """What the host's search box would find, or None if it has none."""
        return None

    def inline_fields(
        self, children: Iterable[tuple[Model, Sequence[Model]]]
    ) -> dict[Any, Collection[str]] | None:
        """By key, the fields shown of records that are edited on their parent's page.

        None if the host has no say about them.
        """
        return None


class Host(ABC):
    # Stored with each run, whose rights are then always asked of this host.
    name: str

    @abstractmethod
    def admits(self, request: HttpRequest) -> bool: ...

    @abstractmethod
    def subject_models(self) -> list[type[Model]]:
        """The models whose records it offers actions for."""

    @abstractmethod
    def model(self, request: HttpRequest, model: type[Model]) -> HostModel | None:
        """None if the model is not edited here."""

    @abstractmethod
    def url(self, target: Model | type[Model]) -> str:
        """The page of a record, or a model's list. "" if there is none."""

    def request_for(self, user: User) -> HttpRequest:
        """Stands in for the request of a user who is not the one at the browser."""
        # It has no session: a host that needs one must fail rather than show everything.
        request = HttpRequest()
        request.method, request.user = "GET", user
        return request

    def deletion_times(self, model: type[Model], keys: Collection[str]) -> dict[str, datetime]:
        """When a record with each key was last deleted here, as far as the host remembers."""
        return {}
