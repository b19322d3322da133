"""Which records a run names, and which of those have been deleted since."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import Any

from django.apps import apps
from django.contrib.admin.models import DELETION, LogEntry
from django.core.exceptions import ValidationError
from django.db import router
from django.db.models import ForeignKey, Model, Q

from agent_runtime.models import Run
from agent_runtime.models.subjects import installed_model
from agent_runtime.records.changes import Change

# Below every database's limit on query parameters.
KEYS_PER_QUERY = 5000

# A model's label and a primary key. It outlives both the record and the model.
Reference = tuple[str, str]


def subject_of(run: Run) -> Reference:
    return run.subject_type, run.subject_id


def quoted_by(run: Run) -> list[Reference]:
    """The records that a planner has read with its tools."""
    return [(label, key) for label, key in run.options.get("records", ())]


def erased_from(run: Run) -> set[Reference]:
    return {(label, key) for label, key in run.options.get("erased", ())}


def target_label(change: Change) -> str:
    """The model whose primary keys are this change's values, or ""."""
    model = installed_model(change.model)
    for field in model._meta.fields if model else ():
        if field.name == change.field and isinstance(field, ForeignKey):
            return field.related_model._meta.label_lower if field.target_field.primary_key else ""
    return ""


def named_by(run: Run, changes: Iterable[Change]) -> Iterator[Reference]:
    """The subject, the records that the changes belong to, and those they point at or quote."""
    yield subject_of(run)
    for change in changes:
        if not change.model:
            yield from quoted_by(run)
        if change.pk is not None:
            yield change.model, change.pk
        if label := target_label(change):
            yield from ((label, str(k)) for k in (change.before, change.after) if k is not None)


def by_model(references: Iterable[Reference]) -> dict[type[Model], set[str]]:
    """The keys that can be looked up: their model is installed, and still has such keys."""
    keys = defaultdict(set)
    for label, key in references:
        if model := installed_model(label):
            try:
                model._meta.pk.to_python(key)
            except ValidationError:
                continue
            keys[model].add(key)
    return dict(keys)


class Deletions:
    """Answers for some records at once. Those of an uninstalled model do not count as deleted."""

    def __init__(self, references: Iterable[Reference]) -> None:
        self._chunks: list[tuple[type[Model], list[str]]] = []
        for model, keys in by_model(references).items():
            rest = iter(keys)
            while chunk := list(islice(rest, KEYS_PER_QUERY)):
                self._chunks.append((model, chunk))

    def is_deleted(self, run: Run, reference: Reference) -> bool:
        return self.is_noted(run, reference) or reference in self._missing

    def is_noted(self, run: Run, reference: Reference) -> bool:
        """Whether its deletion is on file, so that a record with its key is a different one."""
        logged = self._logged.get(reference)
        return bool(logged and logged >= run.created_at) or reference in erased_from(run)

    @cached_property
    def _logged(self) -> dict[Reference, datetime]:
        """When each was last deleted in the admin, or by an undo."""
        logged = {}
        for model, keys in self._chunks:
            entries = LogEntry.objects.filter(
                _same_table(model), action_flag=DELETION, object_id__in=keys
            )
            for key, at in entries.order_by("action_time").values_list("object_id", "action_time"):
                logged[model._meta.label_lower, str(key)] = at
        return logged

    @cached_property
    def _missing(self) -> set[Reference]:
        missing: set[Reference] = set()
        for model, keys in self._chunks:
            # Not from a replica, which may lack a new record yet.
            records = model._base_manager.using(router.db_for_write(model)).filter(pk__in=keys)
            stored: Iterable[Any] = records.values_list("pk", flat=True)
            missing.update((model._meta.label_lower, k) for k in set(keys) - set(map(str, stored)))
        return missing


def _same_table(model: type[Model]) -> Q:
    """The admin logs a deletion under the proxy model that it was made through."""
    kinds = Q()
    for meta in (each._meta for each in apps.get_models()):
        if meta.concrete_model is model._meta.concrete_model:
            kinds |= Q(content_type__app_label=meta.app_label, content_type__model=meta.model_name)
    return kinds
