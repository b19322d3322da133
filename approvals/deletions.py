"""Which records a run names, and which of those have been deleted since."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cached_property
from itertools import islice
from typing import Any

from django.core.exceptions import ValidationError
from django.db import router
from django.db.models import Model

from agent_runtime.fields import Change, installed_model
from agent_runtime.hosts import get_host
from agent_runtime.jobs import Reference, job_of
from agent_runtime.models import Run

# Below every database's limit on query parameters.
KEYS_PER_QUERY = 5000


def subject_of(run: Run) -> Reference:
    return run.subject_type, run.subject_id


def erased_from(run: Run) -> set[Reference]:
    return set(job_of(run).state.erased)


def target_label(change: Change) -> str:
    """The model whose primary keys are this change's values, or ""."""
    target = change.kind.target if change.has_field else None
    return target._meta.label_lower if target else ""


def named_by(run: Run, changes: Iterable[Change]) -> Iterator[Reference]:
    """The subject, the records that the changes belong to, and those they point at or quote."""
    yield subject_of(run)
    yield from job_of(run).quoted
    for change in changes:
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
        self._logged: dict[str, dict[Reference, datetime]] = {}
        self._chunks: list[tuple[type[Model], list[str]]] = []
        for model, keys in by_model(references).items():
            rest = iter(keys)
            while chunk := list(islice(rest, KEYS_PER_QUERY)):
                self._chunks.append((model, chunk))

    def is_deleted(self, run: Run, reference: Reference) -> bool:
        return self.is_noted(run, reference) or reference in self._missing

    def is_noted(self, run: Run, reference: Reference) -> bool:
        """Whether its deletion is on file, so that a record with its key is a different one."""
        if run.host not in self._logged:
            self._logged[run.host] = dict(self._log_of(run))
        logged = self._logged[run.host].get(reference)
        return bool(logged and logged >= run.created_at) or reference in erased_from(run)

    def _log_of(self, run: Run) -> Iterator[tuple[Reference, datetime]]:
        if host := get_host(run.host):
            for model, keys in self._chunks:
                times = host.deletion_times(model, keys).items()
                yield from (((model._meta.label_lower, key), at) for key, at in times)

    @cached_property
    def _missing(self) -> set[Reference]:
        missing: set[Reference] = set()
        for model, keys in self._chunks:
            # Not from a replica, which may lack a new record yet.
            records = model._base_manager.using(router.db_for_write(model)).filter(pk__in=keys)
            stored: Iterable[Any] = records.values_list("pk", flat=True)
            missing.update((model._meta.label_lower, k) for k in set(keys) - set(map(str, stored)))
        return missing
