"""Telling approvers of a task's card that its requester cannot approve."""

from typing import Any

from agent_runtime.models import Event, Run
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
    # A card that a conflict has renewed is in front of an approver already.
    if run.events.values_list("kind", flat=True).last() != Event.Kind.CONFLICT:
        origin = run.options["task"]["origin"]
        announce(Run.objects.filter(pk=run.pk), origin=origin, filters={"run": str(run.pk)})
