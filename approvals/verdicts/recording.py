from collections.abc import Sequence
from functools import partial
from typing import Any

from django.db import transaction

from agent_runtime.models import Event, Run
from agent_runtime.records.changes import Change
from agent_runtime.statements import insert
from agent_runtime.users import User, display_name
from approvals import signals
from approvals.models import Verdict


def record_verdict(
    run: Run,
    user: User,
    kind: Verdict.Kind,
    *,
    proposed: Sequence[Change] = (),
    stored: Sequence[Change] = (),
    **fields: Any,
) -> Verdict:
    """Store the verdict and note its event on the run."""
    is_approval = kind in (Verdict.Kind.APPROVED, Verdict.Kind.EDITED)
    verdict = Verdict(
        run=run,
        kind=kind,
        approver_id=user.pk,
        approver_name=display_name(user),
        self_approved=is_approval and user.pk == run.requester_id,
        proposed=[] if proposed == stored else [change.as_json() for change in proposed],
        stored=[change.as_json() for change in stored],
        **fields,
    )
    insert([verdict])
    run.log(Event.Kind.VERDICT, user, verdict=kind)
    named = {"sender": Verdict, "run": run, "verdict": verdict}
    transaction.on_commit(partial(signals.decided.send_robust, **named))
    if stored and is_approval:
        transaction.on_commit(partial(signals.applied.send_robust, changes=stored, **named))
    return verdict
