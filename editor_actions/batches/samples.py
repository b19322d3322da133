"""Which records an estimate can afford to read."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from django.db.models import Count, Model
from django.db.models.constants import LOOKUP_SEP

# Related rows that are read besides those of the record that has the most.
ROWS_READ = 2000


def affordable(records: Sequence[Model], paths: Iterable[str]) -> list[Model]:
    """All, unless they have many related rows. The largest is kept, as it bounds the price."""
    if len(records) < 2:
        return list(records)
    model = type(records[0])
    stored = model._base_manager.filter(pk__in=[each.pk for each in records]).order_by()
    rows: Counter[Any] = Counter()
    for relation in filter(None, {_last_to_many(model, path) for path in paths}):
        rows.update(dict(stored.values_list("pk").annotate(Count(relation))))
    largest = max(records, key=lambda record: rows[record.pk])
    kept, room = [], ROWS_READ + rows[largest.pk]
    for record in sorted(records, key=lambda record: record is not largest):
        if rows[record.pk] <= room:
            kept.append(record)
            room -= rows[record.pk]
    return [record for record in records if record in kept]


def _last_to_many(model: Any, path: str) -> str:
    """The path up to its last step that leads to many records, or ""."""
    steps, length = path.split(LOOKUP_SEP), 0
    for place, name in enumerate(steps, start=1):
        field = next((each for each in model._meta.get_fields() if each.name == name), None)
        if not (field and (model := field.related_model)):
            break
        if field.one_to_many or field.many_to_many:
            length = place
    return LOOKUP_SEP.join(steps[:length])
