"""What one user may do with records. Only this module asks a host."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Protocol, Self, TypeVar

from django.db import DEFAULT_DB_ALIAS, router
from django.db.models import Model, QuerySet
from django.http import HttpRequest
from django.utils.module_loading import import_string

from agent_runtime.conf import settings
from agent_runtime.database import primary
from agent_runtime.hosts.base import Host, HostModel
from agent_runtime.hosts.registry import get_host, host_name_for
from agent_runtime.users import User

M = TypeVar("M", bound=Model)


class _Named(Protocol):
    name: str


class _Hosted(Protocol):
    @property
    def host(self) -> str: ...


class Access:
    """One user's rights in one host, for the length of a request or a step."""

    def __init__(self, user: User, host_name: str, request: HttpRequest | None = None) -> None:
        self.user = user
        self.host_name = host_name
        self._request = request
        self._noted: set[tuple[str, str]] | None = None
        self._elsewhere = {host_name: self}
        self._models: dict[type[Model], HostModel | None] = {}
        self._model_answers: dict[tuple[type[Model], str], bool] = {}

    @classmethod
    def of(cls, request: HttpRequest, host: _Named) -> Self:
        """`host` is a host or an admin site."""
        return cls(request.user, host.name, request)

    @classmethod
    def for_user(cls, who: "User | Access", model: type[Model] | None = None) -> "Access":
        """Pages pass an `Access`, which carries their request. Programs pass a user."""
        return who if isinstance(who, Access) else cls(who, host_name_for(model))

    def at(self, started: _Hosted | str) -> "Access":
        """The same user in the host where a run, a batch or a conversation was started."""
        name = started if isinstance(started, str) else started.host
        if name not in self._elsewhere:
            self._elsewhere[name] = Access(self.user, name, self._request)
        return self._elsewhere[name]

    def without_request(self) -> "Access":
        """As a worker, or someone else's verdict, will ask for this user's rights."""
        return self if self._request is None else Access(self.user, self.host_name)

    @cached_property
    def request(self) -> HttpRequest:
        if self._request is not None:
            return self._request
        request = self._host.request_for(self.user) if self._host else HttpRequest()
        if settings.PREPARE_REQUEST:
            import_string(settings.PREPARE_REQUEST)(request)
        return request

    @cached_property
    def is_admitted(self) -> bool:
        return bool(self.user and self._host and self._host.admits(self.request))

    def subject_models(self) -> dict[str, type[Model]]:
        """The models that the host offers actions for, by label."""
        models = self._host.subject_models() if self._host else ()
        return dict(sorted((model._meta.label_lower, model) for model in models))

    def url(self, target: Model | type[Model] | None) -> str:
        return self._host.url(target) if self._host and target is not None else ""

    def model(self, model: type[Model]) -> HostModel | None:
        """None if the host does not edit the model, or does not admit the user."""
        if model not in self._models:
            host = self._host if self.is_admitted else None
            self._models[model] = host.model(self.request, model) if host else None
        return self._models[model]

    def may(self, verb: str, target: Model | type[Model]) -> bool:
        """Whether the user may "view", "change", "add" or "delete" a record, or a model's records.

        A record must have come from `queryset()`, `records()` or `as_listed()`.
        """
        record, model = (target, type(target)) if isinstance(target, Model) else (None, target)
        if (rules := self.model(model)) is None:
            return False
        if record is not None and (rules.judges_records or verb == "delete"):
            answer = rules.may(verb, record)
        else:
            if (model, verb) not in self._model_answers:
                self._model_answers[model, verb] = rules.may(verb)
            answer = self._model_answers[model, verb]
        if answer and record is not None and self._noted is not None:
            self._noted.add((model._meta.label_lower, str(record.pk)))
        return answer

    def might(self, verb: str, model: type[Model]) -> bool:
        """Whether some record could allow it. Object permissions need no model permission."""
        rules = self.model(model)
        return rules is not None and (rules.judges_records or self.may(verb, model))

    def sees_all(self, model: type[Model]) -> bool:
        """Whether every record is visible, so that none has to be looked at."""
        rules = self.model(model)
        is_uniform = rules and not (rules.filters_records or rules.judges_records)
        return bool(is_uniform) and self.may("view", model)

    @contextmanager
    def noting(self) -> Iterator[set[tuple[str, str]]]:
        """Collects the model and key of each record that is granted meanwhile."""
        self._noted = set()
        try:
            yield self._noted
        finally:
            self._noted = None

    def queryset(self, model: type[M]) -> QuerySet[M]:
        """What the host lists. Check each record with `may()` as well."""
        rules = self.model(model)
        if rules is None or not self.might("view", model):
            return model._default_manager.none()
        return rules.queryset()

    def visible_records(self, model: type[M]) -> QuerySet[M] | None:
        """Exactly what the user may see, or None if no query can tell."""
        rules = self.model(model)
        return None if rules and rules.judges_records else self.queryset(model)

    @primary()
    def records(
        self, model: type[M], keys: Iterable[Any], defer: Collection[str] = ()
    ) -> dict[str, M]:
        """The records that the user may see, by key. Missing and forbidden look the same."""
        rules = self.model(model)
        found: Any = rules.load(keys, defer) if rules and self.might("view", model) else ()
        return {str(record.pk): record for record in found if self.may("view", record)}

    def record(self, model: type[M], key: Any) -> M | None:
        return next(iter(self.records(model, [key]).values()), None)

    def locked(self, model: type[M], key: Any) -> M | None:
        """As `record()`, and nobody can change it until the transaction ends."""
        # Not the host's queryset: its joins and annotations cannot always be locked.
        stored = model._base_manager.select_for_update().filter(pk=key).order_by()
        return next((self.as_listed(record) for record in stored), None)

    def as_listed(self, record: M) -> M | None:
        """A record that was loaded elsewhere, as the host has it, if the user may see it."""
        model = type(record)
        return record if self._lists_as_stored(model) else self.record(model, record.pk)

    def visible_keys(self, model: type[Model], keys: set[Any]) -> set[Any]:
        if self.sees_all(model):
            return keys
        if (visible := self.visible_records(model)) is None:
            return {record.pk for record in self.records(model, keys).values()}
        return set(visible.filter(pk__in=keys).values_list("pk", flat=True))

    def visible_fields(self, records: Sequence[Model]) -> dict[Any, Collection[str]]:
        """For each of these records of one model that the user may see, the fields shown."""
        model = type(records[0])
        if not self._lists_as_stored(model):
            records = list(self.records(model, (record.pk for record in records)).values())
        return {record.pk: self.readable_fields(model, record) for record in records}

    def readable_fields(self, model: type[Model], record: Model | None) -> Collection[str]:
        return rules.readable_fields(record) if (rules := self.model(model)) else ()

    def writable_fields(self, model: type[Model], record: Model | None) -> Collection[str]:
        """Without a record, those of a new one."""
        return rules.writable_fields(record) if (rules := self.model(model)) else ()

    def search(self, records: QuerySet[M], words: str) -> QuerySet[M] | None:
        """What the host's search box would find, or None if it has none."""
        return rules.search(records, words) if (rules := self.model(records.model)) else None

    @primary()
    def is_in_our_database(self, model: type[Model]) -> bool:
        """Only then can a write commit together with its verdict."""
        return {router.db_for_write(model), self.queryset(model).db} == {DEFAULT_DB_ALIAS}

    @cached_property
    def _host(self) -> Host | None:
        return get_host(self.host_name)

    def _lists_as_stored(self, model: type[Model]) -> bool:
        rules = self.model(model)
        return rules is not None and self.sees_all(model) and not rules.prepares_records
