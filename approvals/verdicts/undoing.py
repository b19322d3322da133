"""Taking back what a run has written. It reads the stored changes, so it fits every tool."""

from dataclasses import replace

from django.contrib.admin.models import DELETION
from django.db import IntegrityError
from django.db.models import DO_NOTHING, ForeignObjectRel, Model
from django.utils.translation import gettext

from agent_runtime.models import Run
from agent_runtime.records.access import Access
from agent_runtime.records.changes import Change, by_row, stored_value
from agent_runtime.records.rights import change_refusal, unseen_record
from agent_runtime.records.writing import locked, log, write
from agent_runtime.runs import transitions
from agent_runtime.runs.states import Written
from agent_runtime.statements import insert
from agent_runtime.users import User
from approvals.models import Verdict
from approvals.verdicts.cases import all_or_nothing, approver_access
from approvals.verdicts.recording import record_verdict
from approvals.verdicts.refusals import Refused, Why, unseen_proposal
from approvals.visibility import visible_runs


def undo(approver: User | Access, run_id: int, *, digest: str | None = None) -> Verdict:
    """Undo all of the run's writes, the last first, or none. `digest` picks one card's write."""
    access = approver_access(approver)
    with all_or_nothing(run_id):
        run = transitions.claim_undo(run_id)
        stored_run = Run.objects.filter(pk=run_id)
        if not visible_runs(access, stored_run).exists():
            raise unseen_proposal()
        verdicts = run.verdicts.filter(undoes=None, undo=None).order_by("-pk") if run else ()
        standing = [verdict for verdict in verdicts if verdict.stored]
        chosen = [verdict for verdict in standing if digest in (None, verdict.digest)]
        if not (run and chosen):
            raise Refused(Why.GONE, gettext("This run has no write left to undo."))
        undone = [_undo_verdict(access.on(run.admin_site), run, verdict) for verdict in chosen]
        if left := [verdict for verdict in standing if verdict not in chosen]:
            is_edited = left[0].kind == Verdict.Kind.EDITED
            stored_run.update(written=Written.EDITED if is_edited else Written.APPLIED)
        insert(run.unsaved_events)
    return undone[-1]


def _undo_verdict(access: Access, run: Run, verdict: Verdict) -> Verdict:
    comment = gettext("Undid run %(run)d") % {"run": run.pk}
    stored = []
    for changes in reversed(by_row([Change(**change) for change in verdict.stored])):
        record = _untouched_record(access, changes)
        # What `save()` did by itself goes back too, unless it has been changed again.
        standing = (c for c in changes if c.same(stored_value(record, c.field), c.after))
        reverse = [replace(c, before=c.after, after=c.before, created=False) for c in standing]
        if changes[0].created:
            _delete(access, record, comment)
            stored += reverse
        elif refusal := change_refusal(access, record, [c for c in reverse if not c.incidental]):
            raise Refused(Why.NOT_PERMITTED, refusal)
        else:
            stored += _restore(access, record, reverse, comment)
    return record_verdict(run, access.user, Verdict.Kind.UNDONE, undoes=verdict, stored=stored)


def _untouched_record(access: Access, changes: list[Change]) -> Model:
    record = locked(changes[0].model_class, changes[0].pk)
    if record is None or not access.as_listed(record):
        raise Refused(Why.GONE, unseen_record())
    for change in (change for change in changes if not change.incidental):
        if not change.same(stored_value(record, change.field), change.after):
            message = gettext("Someone has changed “%(field)s” since. Nothing was undone.")
            raise Refused(Why.OUTDATED, message % {"field": change.model_field.verbose_name})
    return record


def _restore(access: Access, record: Model, reverse: list[Change], comment: str) -> list[Change]:
    try:
        # The earlier value comes back even if the model's validation has since grown stricter.
        return write(record, reverse, access.user, comment, clean=False)
    except IntegrityError as error:
        message = gettext("The earlier value is no longer possible. Nothing was undone.")
        raise Refused(Why.OUTDATED, message) from error


def _delete(access: Access, record: Model, comment: str) -> None:
    if not access.may("delete", access.as_listed(record) or record):
        message = gettext("Undoing this deletes a record, and you may not delete it.")
        raise Refused(Why.NOT_PERMITTED, message)
    if _is_built_on(record):
        message = gettext("Other records now refer to “%(record)s”. Nothing was undone.")
        raise Refused(Why.OUTDATED, message % {"record": record})
    log(access.user, record, DELETION, comment)
    record.delete()


def _is_built_on(record: Model) -> bool:
    """Whether deleting it would take anything along, or leave anything pointing nowhere."""
    for field in record._meta.get_fields(include_hidden=True):
        if isinstance(field, ForeignObjectRel):
            # History tables point at records with DO_NOTHING. Many-to-many shows as its own table.
            if field.many_to_many or field.on_delete is DO_NOTHING:
                continue
            if field.related_model._base_manager.filter(**{field.field.name: record}).exists():
                return True
        elif field.one_to_many and getattr(record, field.name).exists():
            return True
    return False
