"""Putting changes into records."""

from collections.abc import Iterable
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, TypeVar

from django.contrib.admin.models import ADDITION, CHANGE, LogEntry
from django.contrib.admin.options import get_content_type_for_model
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import DEFAULT_DB_ALIAS, router
from django.db.models import Model
from django.utils.translation import gettext

from agent_runtime.records.changes import Change, stored_value
from agent_runtime.statements import fetch
from agent_runtime.users import User

M = TypeVar("M", bound=Model)


def shares_our_database(model: type[Model]) -> bool:
    """Only then can a write commit together with its verdict."""
    return router.db_for_write(model) == DEFAULT_DB_ALIAS


def locked(model: type[M], key: Any) -> M | None:
    """The record as it is now, which nobody can change until the transaction ends."""
    # Not the admin's queryset: its joins and annotations cannot always be locked.
    return fetch(model, key, lock=True)


def validation_errors(record: Model, changes: list[Change]) -> list[str]:
    """What the model's own validation says against the changed record."""
    candidate = _changed(copy(record), changes)
    untouched = {field.name for field in record._meta.fields} - {c.field for c in changes}
    try:
        candidate.clean_fields(exclude=untouched)
        candidate.clean()
        # What a new record has no value for yet, its `save()` may still fill in.
        is_new = record._state.adding
        unfilled = {name for name in untouched if is_new and not stored_value(candidate, name)}
        candidate.validate_unique(exclude=unfilled)
        candidate.validate_constraints(exclude=unfilled)
    except ValidationError as error:
        return [
            message if name == NON_FIELD_ERRORS else f"{name}: {message}"
            for name, errors in error.update_error_dict({}).items()
            for message in ValidationError(errors).messages
        ]
    return []


def write(
    record: Model, changes: list[Change], user: User, comment: str, *, clean: bool = True
) -> list[Change]:
    """Save through the model and note it in the admin's history.

    Returns the changes as they were really stored, since `save()` may alter values.
    """
    model = type(record)
    if not shares_our_database(model):
        raise ValidationError(gettext("The record is in another database."))
    is_new = record._state.adding
    first, named = changes[0], {change.field for change in changes}
    others = [
        Change(
            model=first.model,
            field=field.name,
            # A deep copy, since `save()` may alter a JSON value in place.
            before=None if is_new else deepcopy(stored_value(record, field.name)),
            call=first.call,
            incidental=not is_new,
        )
        for field in model._meta.concrete_fields
        if field.name not in named and field.editable and not field.primary_key
    ]
    _changed(record, changes)
    if clean:
        # As a form would: `clean()` may fill in other fields.
        record.clean()
    record.save()
    if (stored := fetch(model, record.pk)) is None:
        raise ValueError(f"{model._meta.label}.save() stored nothing.")
    labels = ", ".join(str(change.model_field.verbose_name) for change in changes)
    log(
        user, stored, ADDITION if is_new else CHANGE, comment if is_new else f"{comment} ({labels})"
    )
    # A new record is kept whole, so that undo notices an edit to any of its fields.
    others = [c for c in others if is_new or stored_value(stored, c.field) != c.before]
    return [
        replace(c, pk=str(stored.pk), after=stored_value(stored, c.field), created=is_new)
        for c in (*changes, *others)
    ]


def log(user: User, record: Model, flag: int, message: str) -> None:
    LogEntry.objects.create(
        user_id=user.pk,
        content_type_id=get_content_type_for_model(record).pk,
        object_id=str(record.pk),
        object_repr=str(record)[:200],
        action_flag=flag,
        change_message=message,
    )


def _changed(record: M, changes: Iterable[Change]) -> M:
    for change in changes:
        setattr(record, change.model_field.attname, change.new_value)
    return record
