"""Whether a user could make a set of changes by hand."""

import logging
from collections.abc import Iterable, Sequence

from django.db.models import Model
from django.utils.translation import gettext

from agent_runtime.fields.base import kind_of
from agent_runtime.fields.changes import Change
from agent_runtime.hosts.access import Access
from agent_runtime.models.subjects import unseen_record

logger = logging.getLogger("agent_runtime")


def field_refusal(access: Access, record: Model, fields: Iterable[str]) -> str:
    """Why the user may not write these fields of a record that they can see, or ""."""
    model = type(record)
    is_new = record._state.adding
    if not (access.may("add", model) if is_new else access.may("change", record)):
        message = (
            gettext("No permission to add a record of the type “%(model)s”.")
            if is_new
            else gettext("No permission to change this record of the type “%(model)s”.")
        )
        return message % {"model": model._meta.verbose_name}
    if not access.is_in_our_database(model):
        return gettext("The record is in another database, where no verdict can write.")
    if not (fields := list(fields)):
        return ""
    writable = access.writable_fields(model, None if is_new else record)
    for name in fields:
        if name not in writable:
            label = kind_of(model, name).field.verbose_name
            return gettext("No permission to change the field “%(field)s”.") % {"field": label}
    return ""


def change_refusal(access: Access, record: Model, changes: Sequence[Change]) -> str:
    """Why the user may not make these changes to a record that they can see, or ""."""
    if record._state.adding:
        changes = [c for c in changes if c.after != c.kind.to_json(c.kind.field.get_default())]
    refusals = (_target_refusal(access, change) for change in changes)
    return field_refusal(access, record, (c.field for c in changes)) or next(
        filter(None, refusals), ""
    )


def later_refusal(access: Access, record: Model, fields: Sequence[str]) -> str:
    """Why the user's rights could not be confirmed later, without their request, or ""."""
    later = access.without_request()
    if later is access:
        return ""
    try:
        listed = later.as_listed(record)
        refusal = field_refusal(later, listed, fields) if listed else None
        # A refusal that the real request gets too is about this record, not about the request.
        if refusal == "" or refusal == field_refusal(access, record, fields):
            return ""
    except Exception:
        logger.exception("The host of %s needs more of a request than its user.", type(record))
    return gettext(
        "This admin's rules depend on the browser's request, so no approver could check your "
        "rights. A developer has to set AGENT_PREPARE_REQUEST."
    )


def _target_refusal(access: Access, change: Change) -> str:
    model = change.kind.target
    if model is None or not access.model(model):
        return ""
    keys = (change.before, change.after) if change.is_move else (change.after,)
    for key in keys:
        if key is None:
            continue
        target = access.record(model, key)
        if target is None:
            return unseen_record()
        if change.is_move and (refusal := field_refusal(access, target, ())):
            return refusal
    return ""
