"""Putting proposed values through the admin's own form, as if a person had typed them."""

from copy import copy
from dataclasses import replace
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db.models import Model
from django.forms import FileField, ModelForm

from agent_runtime.records.access import Access
from agent_runtime.records.changes import Change


def through_form(access: Access, record: Model, changes: list[Change]) -> list[Change]:
    """The changes, with their text as the form has cleaned it. Raises `ValidationError`."""
    if not access.has_own_form(type(record)):
        return changes
    listed = None if record._state.adding else access.as_listed(record)
    form_class: Any = access.form(type(record), listed)
    form = _submitted(form_class, listed, changes)
    names = {change.field for change in changes}
    errors = _errors(form)
    if errors and listed:
        # What the form has against the record as it is, such as an input that only it has.
        errors -= {
            error for error in _errors(_submitted(form_class, listed, [])) if error[0] not in names
        }
    elif errors:
        errors = {error for error in errors if error[0] in (*names, NON_FIELD_ERRORS)}
    if errors:
        raise ValidationError(
            [
                text if name == NON_FIELD_ERRORS else f"{name}: {text}"
                for name, text in sorted(errors)
            ]
        )
    cleaned = {name: value for name, value in form.cleaned_data.items() if isinstance(value, str)}
    return [
        replace(change, after=cleaned.get(change.field, change.after))
        if change.editable
        else change
        for change in changes
    ]


def _submitted(
    form_class: "type[ModelForm[Any]]", record: Model | None, changes: list[Change]
) -> "ModelForm[Any]":
    form = form_class({}, instance=copy(record))
    # A disabled field takes its initial value, which spares us each widget's own format.
    for field in form.fields.values():
        field.disabled = not isinstance(field, FileField)
    for change in changes:
        form.initial[change.field] = change.new_value
    return form


def _errors(form: "ModelForm[Any]") -> set[tuple[str, str]]:
    return {(name, str(text)) for name, texts in form.errors.items() for text in texts}
