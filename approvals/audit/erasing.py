"""Removing from ended runs what they hold of records that have been deleted."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from django.db import transaction
from django.db.models import F

from agent_runtime.fields import Change
from agent_runtime.jobs import Reference, job_of
from agent_runtime.models import LIVE, Run
from approvals.audit.history import records_at_stake, verdict_outlines
from approvals.deletions import Deletions, erased_from, subject_of
from approvals.models import Verdict


def erasable(runs: list[Run]) -> Iterator[tuple[Run, set[Reference]]]:
    """The runs that still hold something of a deleted record, each with its deleted records."""
    verdicts = verdict_outlines(runs)
    named = {
        run: records_at_stake(run, verdicts[run.pk]).union(
            *(verdict.record_names for verdict in verdicts[run.pk])
        )
        for run in runs
    }
    deletions = Deletions(set().union(*named.values()))
    for run in runs:
        deleted = {each for each in named[run] if deletions.is_deleted(run, each)}
        if deleted - erased_from(run):
            yield run, deleted


@transaction.atomic
def erase(run: Run, deleted: set[Reference]) -> None:
    """Who decided what and when stays, and so does what undo needs of the other records."""
    row = Run.objects.filter(pk=run.pk)
    # Writing first takes the lock at once, also SQLite's, so that an undo waits for the rest.
    row.update(state=F("state"))
    run.refresh_from_db(fields=["state"])
    job = job_of(run)
    job.keep(replace(job.state, erased=tuple(sorted(deleted | erased_from(run)))))
    verdicts = list(run.verdicts.all())
    # Of a record that a value merely pointed at, the run holds only the name.
    has_values = bool(deleted & records_at_stake(run, verdicts))
    for verdict in verdicts:
        verdict.names = [each for each in verdict.names if tuple(each[:2]) not in deleted]
        if has_values:
            _erase_values(run, verdict, deleted)
        verdict.save(update_fields=["names", "comment", "plan", "proposed", "stored"])
    if has_values:
        job.erase(inputs=subject_of(run) in deleted)
        _erase_remarks(run)
    row.update(state=run.state, note="" if subject_of(run) in deleted else F("note"))


def _erase_remarks(run: Run) -> None:
    Run.objects.filter(pk=run.pk).update(transcript=[], explanation="")
    for event in run.events.filter(details__has_key="problem"):
        del event.details["problem"]
        event.save(update_fields=["details"])
    # The later runs of a conversation were told what this one did.
    later = Run.objects.filter(conversation__runs=run, pk__gt=run.pk).exclude(status__in=LIVE)
    for each in later.only("job", "state"):
        job_of(each).forget_earlier_runs()
        Run.objects.filter(pk=each.pk).update(transcript=[], state=each.state)


def _erase_values(run: Run, verdict: Verdict, deleted: set[Reference]) -> None:
    stored = [Change(**change) for change in verdict.stored]
    standing = {(c.model, c.call) for c in stored if c.pk and (c.model, c.pk) not in deleted}
    deleted_models = {label for label, _key in deleted}

    def is_kept(change: Change) -> bool:
        if (change.model, change.pk) in deleted:
            return False
        if (change.model, change.call) in standing:
            return True
        # It was never written. It may quote the subject, or be a deleted draft's earlier version.
        is_unrelated = change.pk is not None or change.model not in deleted_models
        return is_unrelated and subject_of(run) not in deleted

    def erased(changes: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [each if is_kept(Change(**each)) else _blank(each) for each in changes]

    verdict.comment = verdict.plan = ""
    verdict.proposed, verdict.stored = erased(verdict.proposed), erased(verdict.stored)


def _blank(change: dict[str, Any]) -> dict[str, Any]:
    """With no field nobody is shown it, and with no key no undo finds a record to write it to."""
    return {"model": change["model"], "field": "", "after": "", "call": change.get("call", 0)}
