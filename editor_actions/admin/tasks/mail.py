"""Telling each approver once of a task whose cards its requester cannot approve."""

from typing import Any

from agent_runtime.coordinator.scopes import scope_of, task_runs
from agent_runtime.models import Run
from agent_runtime.records.access import Access
from agent_runtime.tools.gate import Policy
from approvals.mail import announce
from approvals.rights import approval_refusal, is_approver


def may_approve(access: Access, run: Run, policy: Policy) -> bool:
    return is_approver(access.user) and not approval_refusal(access, run, policy)


def announce_card(*, run: Run, **kwargs: Any) -> None:
    if run.conversation_id is None or run.requester is None:
        return
    if may_approve(Access(run.requester, run.admin_site), run, Policy()):
        return
    runs = task_runs(run.conversation_id, scope_of(run))
    lists = runs.values_list("options__task__mailed", flat=True)
    mailed = [key for keys in lists for key in keys or ()]
    card, origin = Run.objects.filter(pk=run.pk), run.options["task"]["origin"]
    if told := announce(card, origin=origin, filters={"run": str(run.pk)}, skip=mailed):
        options, version = card.values_list("options", "version").get()
        options["task"]["mailed"] = sorted({*mailed, *told})
        # By version, so as not to overwrite what a worker has stored since.
        card.filter(version=version).update(options=options)
