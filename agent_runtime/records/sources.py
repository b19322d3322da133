"""Reading the text that a job is based on, through the reader's rights."""

import hashlib
import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.db.models import Model, Prefetch, Q, prefetch_related_objects
from django.db.models.constants import LOOKUP_SEP
from django.db.models.fields.files import FieldFile

from agent_runtime.database import primary
from agent_runtime.fields.base import kind_of
from agent_runtime.fields.reading import is_reverse
from agent_runtime.hosts.access import Access

# Field names to values; a relation holds a list of further trees.
Tree = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Source:
    values: Tree
    images: list[FieldFile]
    # Includes what the reader may not see, so that it is the same for every reader.
    fingerprint: str
    # The reader may not see some of what the job asks for.
    is_partial: bool = False

    def passages(self) -> Iterator[tuple[str, str]]:
        """Each value as text, with the path that it was read from."""
        return _passages(self.values, "")


class _Reading(NamedTuple):
    everything: Tree
    visible: Tree
    images: list[FieldFile]


@primary()
def read_sources(
    access: Access, records: Sequence[Model], paths: Collection[str], where: Mapping[str, Q] = {}
) -> list[Source]:
    """Read `paths` such as "title" or "elements__text" from records of one model.

    It takes one query per relation, however many records there are. `where` narrows relations.
    """
    shown = {record.pk: access.readable_fields(type(record), record) for record in records}
    return [
        Source(
            reading.visible,
            reading.images,
            _fingerprint(reading.everything),
            is_partial=_count(reading.visible) + len(reading.images) < _count(reading.everything),
        )
        for reading in _read(access, records, shown, paths, where, "")
    ]


def _read(
    access: Access,
    records: Sequence[Model],
    shown: Mapping[Any, Collection[str]] | None,
    paths: Collection[str],
    where: Mapping[str, Q],
    prefix: str,
) -> list[_Reading]:
    readings = [_Reading({}, {}, []) for _ in records]
    if not records:
        return readings
    model = type(records[0])
    for name, rests in _by_first_step(paths).items():
        field = model._meta.get_field(name)
        if field.is_relation:
            found = _read_related(access, records, field, rests, where, prefix + name)
        else:
            found = [_read_value(record, field) for record in records]
        for record, reading, (value, visible, images) in zip(records, readings, found, strict=True):
            reading.everything[name] = value
            if shown is None or name in shown.get(record.pk, ()) or is_reverse(field):
                reading.images.extend(images)
                if visible not in (None, "", []):
                    reading.visible[name] = visible
    return readings


def _read_value(record: Model, field: Any) -> tuple[Any, Any, list[FieldFile]]:
    kind = kind_of(type(record), field.name)
    return kind.to_json(field.value_from_object(record)), kind.describe(record), kind.images(record)


def _read_related(
    access: Access,
    records: Sequence[Model],
    field: Any,
    paths: list[str],
    where: Mapping[str, Q],
    path: str,
) -> list[tuple[Any, Any, list[FieldFile]]]:
    model = field.related_model
    groups = _related(records, field, where.get(path))
    related = list({each.pk: each for group in groups for each in group}.values())
    # Where the host has no rule on a model, it has none against a field that the developer named.
    shown = None
    if related and access.model(model):
        shown = access.visible_fields(related)
    elif related and is_reverse(field) and (parents := access.model(type(records[0]))):
        shown = parents.inline_fields(zip(records, groups, strict=True))
    if paths:
        readings = _read(access, related, shown, paths, where, path + LOOKUP_SEP)
    else:
        readings = [_Reading({"name": str(each)}, {"name": str(each)}, []) for each in related]
    by_key = {each.pk: reading for each, reading in zip(related, readings, strict=True)}
    found: list[tuple[Any, Any, list[FieldFile]]] = []
    for group in groups:
        seen = [by_key[each.pk] for each in group if shown is None or each.pk in shown]
        found.append(
            (
                [by_key[each.pk].everything for each in group],
                [reading.visible for reading in seen if reading.visible],
                [image for reading in seen for image in reading.images],
            )
        )
    return found


def _related(records: Sequence[Model], field: Any, condition: Q | None) -> list[list[Model]]:
    queryset = field.related_model._default_manager.filter(condition or Q())
    if not queryset.ordered:
        queryset = queryset.order_by("pk")
    if field.one_to_many and field.auto_created:
        # The usual case, at a third of the cost of a prefetch.
        key = field.field
        groups: dict[Any, list[Model]] = {
            getattr(record, key.target_field.attname): [] for record in records
        }
        for each in queryset.filter(**{f"{key.name}__in": list(groups)}):
            groups[getattr(each, key.attname)].append(each)
        return [groups[getattr(record, key.target_field.attname)] for record in records]
    accessor = field.get_accessor_name() if field.auto_created else field.name
    prefetch_related_objects(list(records), Prefetch(accessor, queryset, to_attr="_source"))
    found = [vars(record).pop("_source", None) for record in records]
    return [each if isinstance(each, list) else [each] if each else [] for each in found]


def _by_first_step(paths: Collection[str]) -> dict[str, list[str]]:
    steps: dict[str, list[str]] = {}
    for path in paths:
        first, _, rest = path.partition(LOOKUP_SEP)
        steps.setdefault(first, []).extend([rest] if rest else [])
    return steps


def _fingerprint(tree: Tree) -> str:
    return hashlib.sha256(json.dumps(tree).encode()).hexdigest()[:16]


def _count(tree: Tree) -> int:
    return sum(text not in ("", "None") for _, text in _passages(tree, ""))


def _passages(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _passages(inner, f"{path}{LOOKUP_SEP}{name}" if path else name)
    elif isinstance(value, list):
        for inner in value:
            yield from _passages(inner, path)
    else:
        yield path, str(value)
