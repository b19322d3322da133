"""Asking the host whether changes are valid, and whose fault it is if they are not."""

from collections.abc import Collection, Iterable, Sequence

from django.db.models import Model
from django.utils.text import capfirst
from django.utils.translation import gettext

from agent_runtime.fields.base import kind_of
from agent_runtime.fields.changes import Change
from agent_runtime.hosts.access import Access
from agent_runtime.hosts.base import Edit, Problem
from agent_runtime.models.states import Declined
from agent_runtime.models.subjects import unseen_record
from agent_runtime.records.refusals import Invalid
from agent_runtime.records.rights import change_refusal


def accepted_edit(
    access: Access, record: Model, changes: Sequence[Change], like: Edit | None = None
) -> Edit:
    """Raises `Declined` if the user could not save by hand, and `Invalid` for wrong values.

    `like` is another user's accepted edit with the same changes.
    """
    listed = record if record._state.adding else access.as_listed(record)
    if listed is None:
        raise Declined(unseen_record())
    if refusal := change_refusal(access, listed, changes):
        raise Declined(refusal)
    if like and (rules := access.model(type(record))) and rules.would_accept(like, listed):
        return like
    edit = _edit(access, listed, changes)
    if edit.problems:
        require_savable(access, listed, {change.field for change in changes}, among=edit.problems)
        problems = sorted(edit.problems)
        raise Invalid(" ".join(f"{name}: {text}" if name else text for name, text in problems))
    return edit


def require_savable(
    access: Access, record: Model, fields: Collection[str], among: set[Problem] | None = None
) -> None:
    """Raises `Declined` if the record has a problem that no value for `fields` would mend."""
    if record._state.adding:
        return
    try:
        problems = {each for each in _edit(access, record, ()).problems if each.field not in fields}
        # A rule such as "a live page needs a summary" is met once any text is there.
        if problems:
            problems &= among or _edit(access, record, _any_text(record, fields)).problems
    except LookupError:
        # The host's `clean()` relies on a value that the model has yet to give.
        return
    if problems:
        message = gettext("The record cannot be saved as it is. %(problems)s")
        raise Declined(message % {"problems": _in_words(record, sorted(problems))})


def _edit(access: Access, record: Model, changes: Sequence[Change]) -> Edit:
    if (rules := access.model(type(record))) is None:
        raise Declined(unseen_record())
    return rules.edit(record, changes)


def _any_text(record: Model, fields: Iterable[str]) -> list[Change]:
    texts = (name for name in fields if kind_of(type(record), name).is_text)
    return [Change(model=record._meta.label_lower, field=name, after="x") for name in texts]


def _in_words(record: Model, problems: Iterable[Problem]) -> str:
    labels = {field.name: capfirst(field.verbose_name) for field in record._meta.fields}
    return " ".join(
        f"{labels.get(name, name)}: {text}" if name else text for name, text in problems
    )
