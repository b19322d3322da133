"""Whether a card still fits its record and its tools, and words for what has changed."""

import hashlib
from collections.abc import Collection, Iterator, Sequence

from django.db.models import Model
from django.utils.text import capfirst
from django.utils.translation import gettext

from agent_runtime.fields.changes import Change
from agent_runtime.models.proposals import Proposed
from agent_runtime.tools.contract import Context
from agent_runtime.tools.gate import Policy


def misfit(proposed: Proposed, context: Context, policy: Policy) -> str:
    """Why the tools would no longer take the calls behind the card, or ""."""
    names = []
    for tool_name, given in proposed.arguments:
        if tool := policy.tool(tool_name):
            taken = tool.get_arguments(context).model_fields
            names += [name for name in taken if taken[name].is_required() and name not in given]
            names += [name for name in given if name not in taken]
    return misfit_text(context.subject, names) if names else ""


def misfit_text(subject: Model, names: Collection[str]) -> str:
    labels = {field.name: capfirst(field.verbose_name) for field in subject._meta.fields}
    message = gettext(
        "The proposal no longer fits: the record or the action has changed, and with it the "
        "fields to write (%(fields)s)."
    )
    return message % {"fields": ", ".join(str(labels.get(name, name)) for name in names)}


def before_mark(change: Change) -> str:
    """Stands for the value that a change replaces, in a form."""
    value = change.kind.comparable(change.before)
    return hashlib.sha256(repr((change.pk, change.key, value)).encode()).hexdigest()[:16]


def differences(card: Sequence[Change], current: Sequence[Change]) -> Iterator[str]:
    """A sentence for each field whose write would not be the one on the card."""
    shown, now = {c.key: c for c in card}, {c.key: c for c in current}
    for key, change in (shown | now).items():
        old = shown.get(key)
        if key not in now:
            message = gettext("“%(field)s” no longer needs a change.")
        elif old and old.pk == change.pk and not change.kind.same(old.before, change.before):
            message = gettext("Someone has changed “%(field)s”.")
        elif not old or old.after != change.after:
            message = gettext("“%(field)s” would now get another value than the card showed.")
        elif old.pk != change.pk:
            message = gettext("“%(field)s” would now be written to another record.")
        else:
            continue
        yield message % {"field": change.kind.label}
