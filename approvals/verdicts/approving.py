"""Approving a card, as it stands or with the approver's own text."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from django.core.exceptions import ValidationError
from django.db.models import SlugField
from django.utils.text import capfirst
from django.utils.translation import gettext

from agent_runtime.models import Event
from agent_runtime.providers.messages import ToolCall
from agent_runtime.records.access import Access
from agent_runtime.records.changes import Change
from agent_runtime.records.fields import as_typed, comparable
from agent_runtime.records.forms import through_form
from agent_runtime.records.rights import change_refusal
from agent_runtime.runs import transitions
from agent_runtime.runs.replies import plan_proposal
from agent_runtime.runs.states import Ended, Role, Termination, Written
from agent_runtime.tools.contract import Declined, Invalid
from agent_runtime.tools.executor import answer_calls, write_changes
from agent_runtime.tools.preview import Misfit, Preview, preview
from agent_runtime.users import User, display_name
from approvals.models import Verdict
from approvals.rights import approval_refusal
from approvals.verdicts.cases import Case, clean_comment, decide
from approvals.verdicts.fit import before_mark, differences, misfit_text
from approvals.verdicts.recording import record_verdict
from approvals.verdicts.refusals import Refused, Why
from approvals.visibility import NamedRecords


def approve(
    approver: User | Access,
    run_id: int,
    digest: str,
    *,
    edits: Mapping[str, str] | None = None,
    comment: str = "",
    seen: Collection[str] = (),
) -> Verdict:
    """Write what the card with this digest shows.

    `edits` replaces proposed text, by a change's `key` or, where that is enough, its `field`.
    `seen` is for pages, which show the record as it is now: the `before_mark` of each change.
    """
    rule = partial(_approve, edits=edits or {}, comment=clean_comment(comment), seen=seen)
    return decide(approver, run_id, digest, rule)


def _approve(
    case: Case, edits: Mapping[str, str], comment: str, seen: Collection[str]
) -> Verdict | Refused:
    run = case.run
    if refusal := approval_refusal(case.access, run, case.active.gate.policy):
        raise Refused(Why.NOT_PERMITTED, refusal)
    card = run.changes
    edited = _edited(card, edits)
    kind = Verdict.Kind.EDITED if edited else Verdict.Kind.APPROVED
    if run.role == Role.PLANNER:
        return _approve_plan(case, (edited or card)[0].after, kind, comment)
    calls = run.messages[-1].calls
    current = _preview(case, _with_edits(calls, edited), is_new_text=bool(edited))
    befores = {c.key: c.before for c in current.changes if before_mark(c) in seen}
    card = [replace(c, before=befores.get(c.key, c.before)) for c in card]
    if not _matches(current.changes, card, edited):
        return _renew(case, card, _preview(case, calls, is_new_text=False) if edited else current)
    if not current.rows:
        raise Refused(Why.INVALID, gettext("That is the text the record has now. Deny instead."))
    for record, changes in current.rows:
        if refusal := change_refusal(case.access, record, changes):
            raise Refused(Why.NOT_PERMITTED, refusal)
        with _refusing_invalid(card):
            through_form(case.access, record, changes)
    return _apply(case, current, card, kind, comment)


def _apply(
    case: Case, current: Preview, card: list[Change], kind: Verdict.Kind, comment: str
) -> Verdict:
    run, user = case.run, case.access.user
    stored = write_changes(case.active, current, display_name(user))
    verdict = record_verdict(
        run, user, kind, digest=run.digest, proposed=card, stored=stored, comment=comment
    )
    run.written = Written.EDITED if kind == Verdict.Kind.EDITED else Written.APPLIED
    if run.role == Role.ACTION and not case.active.configuration.closing_reply:
        transitions.finish(run, Termination.FINISHED)
        return verdict
    try:
        answer_calls(case.active, current, stored)
    except Ended as ended:
        transitions.finish(run, ended.reason, ended.explanation)
    else:
        case.send_back_to_model()
    return verdict


def _approve_plan(case: Case, plan: str, kind: Verdict.Kind, comment: str) -> Verdict:
    run, user = case.run, case.access.user
    if not NamedRecords(case.access, [run]).shows(run, run.changes):
        message = gettext("You cannot approve values that you may not read.")
        raise Refused(Why.NOT_PERMITTED, message)
    with _refusing_invalid():
        plan_proposal(case.active, plan)
    verdict = record_verdict(
        run, user, kind, digest=run.digest, proposed=run.changes, comment=comment
    )
    transitions.finish(run, Termination.FINISHED, plan)
    return verdict


def _edited(card: list[Change], edits: Mapping[str, str]) -> list[Change]:
    edited = []
    for name, text in edits.items():
        found = [c for c in card if c.editable and name in (c.key, c.field)]
        if len(found) != 1:
            message = gettext("“%(field)s” does not name one editable field of this card.")
            raise Refused(Why.INVALID, message % {"field": name})
        if (text := as_typed(text)) != as_typed(found[0].after):
            edited.append(replace(found[0], after=text))
    return edited


def _with_edits(calls: Sequence[ToolCall], edited: list[Change]) -> list[ToolCall]:
    """The approver's text becomes an argument, and so meets every check that the model's did."""
    calls = list(calls)
    for change in edited:
        arguments = json.loads(calls[change.call].arguments) | {change.field: change.after}
        calls[change.call] = replace(calls[change.call], arguments=json.dumps(arguments))
    return calls


def _preview(case: Case, calls: Sequence[ToolCall], *, is_new_text: bool) -> Preview:
    unchanged = case.run.proposal["unchanged"]
    with _refusing_invalid(case.run.changes):
        try:
            return preview(
                case.active, calls, is_new_text=is_new_text, unchanged=unchanged, lock=True
            )
        except Misfit as error:
            # No edit can mend this, so the run ends and frees its record for a new one.
            raise Declined(misfit_text(case.active.context.subject, error.names)) from error


def _matches(current: list[Change], card: list[Change], edited: list[Change]) -> bool:
    """Whether the write would be what the approver saw, apart from their own edits."""
    own = {change.key for change in edited}
    # A new record's slug may follow from its edited title. No other value may.
    rows = {change.row for change in edited if change.pk is None}
    own |= {c.key for c in card if c.row in rows and isinstance(c.model_field, SlugField)}

    def seen(changes: list[Change]) -> dict[str, tuple[object, ...]]:
        return {
            c.key: (c.pk, comparable(c.model_field, c.before), None if c.key in own else c.after)
            for c in changes
        }

    now = seen(current)
    # An edit back to the record's own text drops that field from the write.
    return now == {key: value for key, value in seen(card).items() if key in now or key not in own}


def _renew(case: Case, card: list[Change], current: Preview) -> Refused:
    if not current.rows:
        transitions.finish(case.run, Termination.NOTHING_TO_CHANGE)
        return Refused(Why.ENDED, gettext("The record has these values already."))
    transitions.suspend(case.run, current.as_proposal(), Event.Kind.CONFLICT)
    advice = gettext("Nothing was written; read the new card.")
    return Refused(Why.OUTDATED, " ".join([*differences(card, current.changes), advice]))


@contextmanager
def _refusing_invalid(card: Sequence[Change] = ()) -> Iterator[None]:
    try:
        yield
    except (Invalid, Ended, ValidationError) as error:
        text = " ".join(error.messages) if isinstance(error, ValidationError) else str(error)
        # The words are meant for the model, which knows a field by its name.
        labels = {change.field: str(capfirst(change.model_field.verbose_name)) for change in card}
        text = re.sub(r"\b\w+(?=: )", lambda name: labels.get(name[0], name[0]), text)
        raise Refused(Why.INVALID, text) from error
