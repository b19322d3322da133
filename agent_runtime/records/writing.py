"""The only place where records are written, for an approval and for its undo."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from django.core.exceptions import PermissionDenied, ValidationError
from django.db import IntegrityError
from django.db.models import DO_NOTHING, ForeignObjectRel, Model
from django.utils.translation import gettext

from agent_runtime.fields.base import kind_of
from agent_runtime.fields.changes import Change, by_row
from agent_runtime.hosts.access import Access
from agent_runtime.hosts.base import Edit
from agent_runtime.models.subjects import unseen_record
from agent_runtime.records.refusals import Refused, Why
from agent_runtime.records.rights import change_refusal


def write(record: Model, edit: Edit, comment: str) -> list[Change]:
    """Save through the host. Returns the changes as stored, since saving may alter values."""
    model, is_new = type(record), record._state.adding
    first, named = edit.changes[0], {change.field for change in edit.changes}
    others = [
        Change(
            model=first.model,
            field=field.name,
            before=None if is_new else kind_of(model, field.name).read(record),
            call=first.call,
            incidental=not is_new,
        )
        for field in model._meta.concrete_fields
        if field.name not in named and field.editable and not field.primary_key
    ]
    labels = (str(c.kind.field.verbose_name) for c in edit.changes if not c.incidental)
    with _host_may_refuse():
        saved = edit.save(comment if is_new else f"{comment} ({', '.join(labels)})")
        stored = model._base_manager.filter(pk=saved.pk).first()
        if stored is None or (not is_new and _is_ignored(edit, record, stored)):
            # An admin may decline with a message, and raise nothing.
            raise PermissionDenied(" ".join(edit.messages))
    # A new record is kept whole, so that undo notices an edit to any of its fields.
    others = [c for c in others if is_new or not c.kind.same(c.kind.read(stored), c.before)]
    return [
        replace(c, pk=str(stored.pk), after=c.kind.read(stored), created=is_new)
        for c in (*edit.changes, *others)
    ]


def _is_ignored(edit: Edit, record: Model, stored: Model) -> bool:
    """Whether every value that was to change is as it was."""
    wanted = [c for c in edit.changes if not c.kind.same(c.kind.read(record), c.after)]
    kept = [c.kind.same(c.kind.read(record), c.kind.read(stored)) for c in wanted]
    return bool(kept) and all(kept)


def revert(access: Access, stored: Sequence[Change], comment: str) -> list[Change]:
    """Take back what `write()` has stored, the last record first. Raises `Refused`."""
    return [
        change
        for changes in reversed(by_row(stored))
        for change in _revert_record(access, changes, comment)
    ]


def _revert_record(access: Access, changes: list[Change], comment: str) -> list[Change]:
    model = changes[0].model_class
    record, rules = access.locked(model, changes[0].pk), access.model(model)
    if record is None or rules is None:
        raise Refused(Why.GONE, unseen_record())
    reverse = []
    for change in changes:
        if change.kind.same(change.kind.read(record), change.after):
            reverse.append(replace(change, before=change.after, after=change.before, created=False))
        elif not change.incidental:
            message = gettext("Someone has changed “%(field)s” since. Nothing was undone.")
            raise Refused(Why.OUTDATED, message % {"field": change.kind.field.verbose_name})
    if changes[0].created:
        _require_deletable(access, record)
        with _host_may_refuse():
            rules.delete(record)
        return reverse
    if refusal := change_refusal(access, record, [c for c in reverse if not c.incidental]):
        raise Refused(Why.NOT_PERMITTED, refusal)
    try:
        return write(record, rules.edit(record, reverse, is_undo=True), comment)
    except IntegrityError as error:
        message = gettext("The earlier value is no longer possible. Nothing was undone.")
        raise Refused(Why.OUTDATED, message) from error


@contextmanager
def _host_may_refuse() -> Iterator[None]:
    message = gettext("The site refused to save this, and nothing was written. %(reason)s")
    try:
        yield
    except PermissionDenied as error:
        raise Refused(Why.NOT_PERMITTED, (message % {"reason": error}).strip()) from error
    except ValidationError as error:
        raise Refused(Why.INVALID, message % {"reason": " ".join(error.messages)}) from error


def _require_deletable(access: Access, record: Model) -> None:
    if not (access.may("delete", record) and access.is_in_our_database(type(record))):
        message = gettext("Undoing this deletes a record, and you may not delete it.")
        raise Refused(Why.NOT_PERMITTED, message)
    if _is_referred_to(record):
        message = gettext("Other records now refer to “%(record)s”. Nothing was undone.")
        raise Refused(Why.OUTDATED, message % {"record": record})


def _is_referred_to(record: Model) -> bool:
    """Whether deleting it would delete other records too, or leave them pointing nowhere."""
    for field in record._meta.get_fields(include_hidden=True):
        if isinstance(field, ForeignObjectRel):
            # History tables point at records with DO_NOTHING. Many-to-many shows as its own table.
            if field.many_to_many or field.on_delete is DO_NOTHING:
                continue
            if field.related_model._base_manager.filter(**{field.field.name: record}).exists():
                return True
        elif field.one_to_many and getattr(record, field.name).exists():
            return True
    return False
