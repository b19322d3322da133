"""What an editor chooses in an action's own form."""

from collections.abc import Mapping
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.forms import Form, ModelChoiceField

from agent_runtime.records.access import Access
from agent_runtime.records.changes import as_json_value
from editor_actions.declarations import EditorAction


def choices_form(action: EditorAction, access: Access, data: Any = None, **options: Any) -> Form:
    """The action's form, offering only records that the user may see."""
    form = (action.form or Form)(data, **options)
    for field in form.fields.values():
        if isinstance(field, ModelChoiceField) and field.queryset is not None:
            model = field.queryset.model
            if access.admin(model) and not access.sees_all(model):
                keys = set(field.queryset.values_list("pk", flat=True))
                visible = access.visible_keys(model, keys, model)
                field.queryset = field.queryset.filter(pk__in=visible)
    return form


def bind_choices(action: EditorAction, access: Access, data: Mapping[str, Any]) -> dict[str, Any]:
    """Validate the choices and return them as JSON values, with records as their keys."""
    if not (action.form or data):
        return {}
    form = choices_form(action, access, data)
    if unknown := sorted(set(data) - set(form.fields)):
        raise ValidationError(f"The action has no choice {', '.join(unknown)}.")
    if not form.is_valid():
        raise ValidationError(form.errors.as_data())
    return as_choices(form)


def as_choices(form: Form) -> dict[str, Any]:
    return {
        name: list(map(as_json_value, value))
        if isinstance(value, QuerySet)
        else as_json_value(value)
        for name, value in form.cleaned_data.items()
        if value not in (None, "")
    }
