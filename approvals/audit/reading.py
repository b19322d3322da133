"""The records and values of past runs, in the words and within the rights of one reader."""

from collections.abc import Iterable, Mapping
from typing import Any

from django.db.models import Model
from django.utils.text import capfirst
from django.utils.translation import gettext

from agent_runtime.fields import Change, installed_model
from agent_runtime.hosts import Access
from agent_runtime.jobs import Reference
from agent_runtime.models import Run, Written
from agent_runtime.users import is_superuser
from approvals.audit.history import FieldHistory, records_at_stake, verdict_outlines
from approvals.deletions import subject_of, target_label
from approvals.models import Verdict
from approvals.rights import may_undo
from approvals.values import Value
from approvals.visibility import NamedRecords


class Reading:
    """For some runs, and for those of their `fields` whose values are to be shown."""

    def __init__(
        self,
        access: Access,
        runs: Iterable[Run],
        fields: Mapping[Run, list[FieldHistory]] | None = None,
    ) -> None:
        self.access = access
        runs, fields = set(runs), fields or {}
        self._verdicts = verdict_outlines(runs)

        def changes_of(run: Run) -> list[Change]:
            shown = (c for each in fields.get(run, ()) for c in (each.proposed, each.stored) if c)
            return [*self._changed(run), *shown]

        self._records = NamedRecords(access, runs, changes_of)

    def subject(self, run: Run, verdict: Verdict | None = None) -> Value | None:
        """As it was called at the verdict, by default at the run's last."""
        verdict = verdict or next(reversed(self._verdicts[run.pk]), None)
        return self.record(run, verdict, subject_of(run)) if run.subject_type else None

    def record(self, run: Run, verdict: Verdict | None, reference: Reference) -> Value:
        record = self._records.get(run, installed_model(reference[0]), reference[1])
        return self._name(run, verdict, reference, record)

    def others(self, verdict: Verdict) -> list[tuple[str, Value]]:
        """The kind and name of each record besides the subject that the verdict was about."""
        return [
            (model_name(change), self.record(verdict.run, verdict, reference))
            for change in verdict.changed_records
            if (reference := (change.model, str(change.pk))) != subject_of(verdict.run)
        ]

    def value(self, run: Run, verdict: Verdict | None, change: Change, value: Any) -> Value:
        if value is not None and (model := installed_model(label := target_label(change))):
            target = self._records.target(run, model, value)
            return self._name(run, verdict, (label, str(value)), target)
        return Value(change.kind.show(value))

    def shown(self, run: Run, fields: list[FieldHistory]) -> list[FieldHistory]:
        # A proposal for a new record has no key, but may be a deleted draft's earlier version.
        deleted = {c.model for c in self._changed(run) if c.created and self._is_gone(run, c)}
        return [
            field
            for field in fields
            if self._records.shows(run, [field.change])
            and not (field.change.pk is None and field.change.model in deleted)
        ]

    def shows_remarks(self, run: Run, fields: list[FieldHistory]) -> bool:
        """Notes, comments and the model's words may quote any of the run's records and values."""
        if not run.subject_type:
            return True
        at_stake = records_at_stake(run, self._verdicts[run.pk])
        seen = (self._records.get(run, installed_model(label), key) for label, key in at_stake)
        is_whole = all(seen) and len(self.shown(run, fields)) == len(fields)
        return is_whole and self._records.shows_quotes(run)

    def offers_undo(self, run: Run, verdict: Verdict | None = None) -> bool:
        """Of that verdict's write, by default of all that stand."""
        verdicts = self._verdicts[run.pk]
        undone = {each.undoes_id for each in verdicts}
        chosen = [verdict] if verdict else verdicts
        standing = [each for each in chosen if each.is_approval and each.pk not in undone]
        is_gone = any(self._is_gone(run, c) for each in standing for c in each.changed_records)
        return bool(standing) and may_undo(self.access.user, run) and not is_gone

    def _changed(self, run: Run) -> list[Change]:
        return [change for each in self._verdicts[run.pk] for change in each.changed_records]

    def _is_gone(self, run: Run, change: Change) -> bool:
        return self._records.is_deleted(run, (change.model, str(change.pk)))

    def _name(
        self, run: Run, verdict: Verdict | None, reference: Reference, record: Model | None
    ) -> Value:
        if record:
            name = verdict.record_names.get(reference) if verdict else None
            return Value(name or str(record), self.access.at(run).url(record))
        # To those who see only some records, missing and forbidden look the same.
        model, access = installed_model(reference[0]), self.access.at(run)
        may_know = run.written == Written.UNDONE or is_superuser(access.user)
        may_know = may_know or bool(model and access.sees_all(model))
        if may_know and self._records.is_deleted(run, reference):
            return Value(gettext("(deleted)"))
        return Value(gettext("Unavailable record"))


def model_name(change: Change) -> str:
    model = installed_model(change.model)
    return str(capfirst(model._meta.verbose_name)) if model else change.model
