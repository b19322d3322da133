from collections.abc import Sequence
from functools import partial
from typing import Any

from django.db import transaction

from agent_runtime.models import Event, Run
from agent_runtime.records.changes import Change
from agent_runtime.users import User, display_name
from approvals import signals
from approvals.deletions import by_model, named_by
from approvals.models import Verdict

NAME_LENGTH = 200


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
    changed = ((c.model, c.pk, c.created) for c in stored or proposed if c.pk is not None)
    verdict = Verdict(
        run=run,
        kind=kind,
        approver_id=user.pk,
        approver_name=display_name(user),
        proposed=[] if proposed == stored else [change.as_json() for change in proposed],
        stored=[change.as_json() for change in stored],
        names=_names(run, [*proposed, *stored]),
        changed=[list(record) for record in dict.fromkeys(changed)],
        **fields,
    )
    verdict.self_approved = verdict.is_approval and user.pk == run.requester_id
    verdict.save()
    run.log(Event.Kind.VERDICT, user, verdict=kind)
    named = {"sender": Verdict, "run": run, "verdict": verdict}
    transaction.on_commit(partial(signals.decided.send_robust, **named))
    if stored and verdict.is_approval:
        transaction.on_commit(partial(signals.applied.send_robust, changes=stored, **named))
    return verdict


def _names(run: Run, changes: list[Change]) -> list[list[str]]:
    """Whoever gives the verdict. Who may read a name is asked when it is shown."""
    return [
        [model._meta.label_lower, str(record.pk), str(record)[:NAME_LENGTH]]
        for model, keys in by_model(named_by(run, changes)).items()
        for record in model._base_manager.filter(pk__in=keys).order_by()
    ]
