"""Which runs, and which of their contents, a user may see: those whose records they may see."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from django.db.models import Model, Q, QuerySet

from agent_runtime.fields import Change, installed_model
from agent_runtime.hosts import Access
from agent_runtime.jobs import Reference, job_of
from agent_runtime.models import Run, has_plain_key, is_subject
from agent_runtime.users import is_superuser
from approvals.deletions import KEYS_PER_QUERY, Deletions, by_model, named_by

R = TypeVar("R", bound=Run)


def visible_runs(access: Access, runs: QuerySet[R]) -> QuerySet[R]:
    """Narrow `runs` in the database, so that counts and pages leak nothing."""
    hidden = Q()
    for host, label in runs.order_by().values_list("host", "subject_type").distinct():
        rights, model = access.at(host), installed_model(label)
        of_kind = Q(host=host, subject_type=label)
        if model is None or rights.model(model) is None:
            # No host has rules on these any more, and someone has to be able to close them.
            if not is_superuser(access.user):
                hidden |= of_kind
        elif not rights.might("view", model):
            hidden |= of_kind
        elif rights.sees_all(model):
            continue
        elif (listed := rights.visible_records(model)) is not None and has_plain_key(model):
            is_shown = is_subject(label, listed)
            if is_superuser(access.user):
                is_shown |= ~is_subject(label, model._base_manager.all())
            hidden |= of_kind & ~is_shown
        else:
            # The host's own code judges each record, so each has to be read.
            keys = list(set(runs.filter(of_kind).values_list("subject_id", flat=True)))
            shown = set(_visible_keys(rights, model, keys, or_deleted=is_superuser(access.user)))
            # The shorter list, since databases limit a query's parameters.
            if 2 * len(shown) < len(keys):
                hidden |= of_kind & ~Q(subject_id__in=shown)
            elif unseen := set(keys) - shown:
                hidden |= of_kind & Q(subject_id__in=unseen)
    return runs.exclude(hidden) if hidden else runs


def _visible_keys(
    access: Access, model: type[Model], keys: list[str], *, or_deleted: bool
) -> Iterator[str]:
    for start in range(0, len(keys), KEYS_PER_QUERY):
        chunk = set(keys[start : start + KEYS_PER_QUERY])
        visible = set(map(str, access.visible_keys(model, chunk)))
        yield from visible
        # No rule can be asked about a deleted record, and someone has to close its card.
        if or_deleted and (rest := chunk - visible):
            stored = model._base_manager.filter(pk__in=rest).values_list("pk", flat=True)
            yield from rest.difference(map(str, stored))


class NamedRecords:
    """The records that some runs name, as one user sees them. Queries are per model."""

    def __init__(
        self,
        access: Access,
        runs: Iterable[Run],
        changes_of: Callable[[Run], Iterable[Change]] = lambda run: run.changes,
    ) -> None:
        self.access = access
        named: dict[str, set[Reference]] = defaultdict(set)
        for run in runs:
            named[run.host].update(named_by(run, changes_of(run)))
        self._wanted = {
            (host, model): keys for host in named for model, keys in by_model(named[host]).items()
        }
        self._deletions = Deletions(set().union(*named.values()))
        self._unregistered: dict[tuple[str, type[Model]], dict[str, Model]] = {}
        self._records = {
            (host, model): access.at(host).records(model, keys)
            for (host, model), keys in self._wanted.items()
        }

    def get(self, run: Run, model: type[Model] | None, key: Any) -> Model | None:
        records = self._records.get((run.host, model), {}) if model else {}
        return self._unless_replaced(run, records.get(str(key)))

    def is_deleted(self, run: Run, reference: Reference) -> bool:
        return self._deletions.is_deleted(run, reference)

    def subject(self, run: Run) -> Model | None:
        return self.get(run, run.subject_model, run.subject_id)

    def target(self, run: Run, model: type[Model], key: Any) -> Model | None:
        """What a foreign key points at. Where the host has no rule on a model, it may be named."""
        if self.access.at(run).model(model):
            return self.get(run, model, key)
        kind = (run.host, model)
        if kind not in self._unregistered:
            found = model._default_manager.filter(pk__in=self._wanted.get(kind, ()))
            self._unregistered[kind] = {str(record.pk): record for record in found}
        return self._unless_replaced(run, self._unregistered[kind].get(str(key)))

    def shows(self, run: Run, changes: Sequence[Change]) -> bool:
        """Whether the host would show the user the subject and each of these values."""
        return bool(self.subject(run)) and all(self._shows(run, each) for each in changes)

    def shows_quotes(self, run: Run) -> bool:
        """Whether the user may read all that the run's plan may quote."""
        job, subject = job_of(run), self.subject(run)
        readable = self.access.at(run).readable_fields(type(subject), subject) if subject else ()
        records = ((installed_model(label), key) for label, key in job.quoted)
        return all(name in readable for name in job.quoted_fields) and all(
            self.get(run, model, key) for model, key in records if model
        )

    def shows_card(self, run: Run) -> bool:
        return self.shows(run, run.changes) and self.shows_quotes(run)

    def _shows(self, run: Run, change: Change) -> bool:
        access, model = self.access.at(run), installed_model(change.model)
        if model is None:
            return False
        record = self.get(run, model, change.pk)
        is_visible = access.might("view", model) if change.pk is None else record
        return bool(is_visible) and change.field in access.readable_fields(model, record)

    def _unless_replaced(self, run: Run, record: Model | None) -> Model | None:
        """A record that has taken over a deleted one's key has nothing to do with the run."""
        if record and self._deletions.is_noted(run, (record._meta.label_lower, str(record.pk))):
            return None
        return record
