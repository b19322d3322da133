from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

from django.db import transaction
from django.db.models import Model

from agent_runtime.fields import Change
from agent_runtime.models import Run
from agent_runtime.serialization import to_json
from agent_runtime.users import User, display_name
from approvals import signals
from approvals.deletions import by_model, named_by, subject_of
from approvals.models import Verdict

NAME_LENGTH = 200


def record_verdict(
    run: Run,
    user: User,
    kind: Verdict.Kind,
    fields: Mapping[str, Any],
    *,
    subject: Model | None = None,
    proposed: Sequence[Change] = (),
    stored: Sequence[Change] = (),
) -> Verdict:
    """Store the verdict. `subject` saves a query where the caller has it at hand."""
    changed = ((c.model, c.pk, c.created) for c in stored or proposed if c.pk is not None)
    verdict = Verdict(
        run=run,
        kind=kind,
        approver_id=user.pk,
        approver_name=display_name(user),
        proposed=[] if proposed == stored else list(map(to_json, proposed)),
        stored=list(map(to_json, stored)),
        names=_names(run, subject, [*proposed, *stored]),
        changed=[list(record) for record in dict.fromkeys(changed)],
        **fields,
    )
    verdict.self_approved = verdict.is_approval and user.pk == run.requester_id
    verdict.save()
    named = {"sender": Verdict, "run": run, "verdict": verdict}
    transaction.on_commit(partial(signals.decided.send_robust, **named))
    if stored and verdict.is_approval:
        transaction.on_commit(partial(signals.applied.send_robust, changes=stored, **named))
    return verdict


def _names(run: Run, subject: Model | None, changes: list[Change]) -> list[list[str]]:
    """Of all named records. Who may read a name is asked when it is shown."""
    named = set(named_by(run, changes)) - ({subject_of(run)} if subject else set())
    found = (model._base_manager.filter(pk__in=keys) for model, keys in by_model(named).items())
    records = filter(None, [subject, *chain.from_iterable(found)])
    return [[each._meta.label_lower, str(each.pk), str(each)[:NAME_LENGTH]] for each in records]
