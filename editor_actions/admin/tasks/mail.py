"""Telling each approver once of a task whose cards its requester cannot approve."""

from dataclasses import replace
from typing import Any

from agent_runtime.coordinator import scope_of, task_job, task_runs
from agent_runtime.models import Run
from agent_runtime.serialization import to_json
from approvals.mail import announce
from approvals.rights import may_approve


def announce_card(*, run: Run, **kwargs: Any) -> None:
    if run.conversation_id is None or run.requester is None:
        return
    job = task_job(run)
    if may_approve(job.gate, run, job.subject):
        return
    runs = task_runs(run.conversation_id, scope_of(run))
    lists = runs.values_list("state__task__mailed", flat=True)
    mailed = [key for keys in lists for key in keys or ()]
    card, task = Run.objects.filter(pk=run.pk), job.state.task
    if told := announce(card, origin=task.origin, filters={"run": str(run.pk)}, skip=mailed):
        state = replace(job.state, task=replace(task, mailed=tuple(sorted({*mailed, *told}))))
        # By version, so as not to overwrite what a worker has stored since.
        card.filter(version=run.version).update(state=to_json(state))
