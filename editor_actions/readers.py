"""Read tools for every model whose admin has the mixin."""

import operator
from collections.abc import Iterator
from functools import lru_cache, reduce
from typing import TYPE_CHECKING, Any, Literal

from django.db.models import CharField, Model, Q, QuerySet, TextField
from django.utils.translation import gettext_lazy as _

from agent_runtime.fields import kind_of, looks_secret
from agent_runtime.hosts import Access
from agent_runtime.records import Invalid
from agent_runtime.tools import Context, Group, ReadTool
from agent_runtime.tools.registry import registry
from editor_actions.batches.ids import parse_ids

if TYPE_CHECKING:
    from pydantic import BaseModel

MAX_RECORDS = 20
# Object permissions can only be asked of loaded records, so a list looks at more than it names.
MAX_CANDIDATES = 200
MAX_NAME_LENGTH = 100
MAX_VALUE_LENGTH = 6000
MAX_QUERY_LENGTH = 100


class ReadRecord(ReadTool):
    name = "read_record"
    label = _("Read a record")
    summary = _("Lets a task read records that its requester may see.")
    description = "Read a record's fields, and which records refer to it."
    group = Group.CONTENT

    def get_arguments(self, context: Context) -> "type[BaseModel]":
        return _arguments(tuple(_models(context.access)), "id")

    def read(self, context: Context, arguments: Any) -> dict[str, Any]:
        access = context.access
        model = _model(access, arguments.model)
        keys = parse_ids([arguments.id], model, 1).keys
        record = context.find(model, keys[0] if keys else None)
        fields = {f.name: _value(access, record, f) for f in _fields(access, model, record)}
        return {"fields": fields, "referred_to_by": dict(_referring(access, record))}


class SearchRecords(ReadTool):
    name = "search_records"
    label = _("Search records")
    summary = _("Lets a task find records, as the search box does.")
    description = "Find records by words, as the admin's search box does."
    group = Group.CONTENT

    def get_arguments(self, context: Context) -> "type[BaseModel]":
        return _arguments(tuple(_models(context.access)), "query")

    def read(self, context: Context, arguments: Any) -> list[Any]:
        access, query = context.access, arguments.query.replace("\x00", "")
        model = _model(access, arguments.model)
        if (found := access.search(access.queryset(model), query)) is None:
            found = access.queryset(model)
            texts = [
                f for f in _fields(access, model, None) if isinstance(f, CharField | TextField)
            ]
            for word in query.split():
                matches = (Q(**{f"{field.name}__icontains": word}) for field in texts)
                found = found.filter(reduce(operator.or_, matches, Q(pk__in=[])))
        return _listing(access, found)


def _models(access: Access) -> dict[str, type[Model]]:
    return {
        label: model
        for label, model in access.subject_models().items()
        if access.might("view", model)
    }


def _model(access: Access, label: str) -> type[Model]:
    if model := _models(access).get(label):
        return model
    raise Invalid("No such model is available.")


@lru_cache(maxsize=64)
def _arguments(labels: tuple[str, ...], name: Literal["id", "query"]) -> "type[BaseModel]":
    from pydantic import Field, create_model

    kinds = {"id": (str | int, ...), "query": (str, Field(max_length=MAX_QUERY_LENGTH))}
    wanted: dict[str, Any] = {"model": (Literal[labels] if labels else str, ...), name: kinds[name]}
    return create_model("Arguments", **wanted)


def _fields(access: Access, model: type[Model], record: Model | None) -> list[Any]:
    shown = access.readable_fields(model, record)
    fields = (*model._meta.concrete_fields, *model._meta.many_to_many)
    return [field for field in fields if field.name in shown and not looks_secret(field)]


def _value(access: Access, record: Model, field: Any) -> Any:
    if not field.is_relation:
        value = kind_of(type(record), field.name).read(record)
        return (
            _clipped(str(value), MAX_VALUE_LENGTH) if len(str(value)) > MAX_VALUE_LENGTH else value
        )
    model = field.related_model
    # With no admin of its own, the record's form is what shows its name.
    related = access.queryset(model) if access.model(model) else model._default_manager.all()
    if field.many_to_many:
        return _listing(access, related.filter(pk__in=getattr(record, field.name).values("pk")))
    key = field.value_from_object(record)
    found = _listing(access, related.filter(**{f"{field.target_field.name}__in": [key]}))
    return found[0] if found else None


def _referring(access: Access, record: Model) -> Iterator[tuple[str, list[Any]]]:
    for label, model in _models(access).items():
        for field in _fields(access, model, None):
            if field.is_relation and isinstance(record, field.related_model):
                found = access.queryset(model).filter(**{field.name: record})
                if listing := _listing(access, found):
                    yield f"{label}.{field.name}", listing


def _listing(access: Access, found: QuerySet[Any]) -> list[Any]:
    has_rules = access.model(found.model) is not None
    candidates = (found if found.ordered else found.order_by("pk"))[:MAX_CANDIDATES]
    seen = list(dict.fromkeys(r for r in candidates if not has_rules or access.may("view", r)))
    listing: list[Any] = [
        {"id": str(record.pk), "name": _clipped(str(record), MAX_NAME_LENGTH)}
        for record in seen[:MAX_RECORDS]
    ]
    return [*listing, "… and more"] if len(seen) > MAX_RECORDS else listing


def _clipped(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[:length]}… (cut)"


registry.register(ReadRecord())
registry.register(SearchRecords())
