"""What an editor chooses in an action's own form."""

from collections.abc import Iterator, Mapping
from typing import Any

from django.core.exceptions import ValidationError
from django.db.models import QuerySet
from django.forms import ChoiceField, Form, ModelChoiceField
from django.utils.translation import gettext

from agent_runtime.fields import as_json_value
from agent_runtime.hosts import Access
from agent_runtime.models import unseen_record
from editor_actions.batches.ids import parse_ids
from editor_actions.declarations import EditorAction

MAX_OPTIONS = 200


class RecordPicker:
    """Limits a field's records to those that the user may see, and keeps its list short."""

    def __init__(self, field: "ModelChoiceField[Any]", access: Access) -> None:
        assert field.queryset is not None
        self.field, self.access, self.model = field, access, field.queryset.model
        self.rules = access.model(self.model)
        self.records = field.queryset
        if self.rules and not access.sees_all(self.model):
            self.records = self.records.filter(pk__in=access.queryset(self.model).values("pk"))
            field.queryset = self.records
            field.validators.append(self._validate)

    def is_long(self) -> bool:
        return self.records[MAX_OPTIONS:].exists()

    def show(self, chosen: Any, search: str = "") -> None:
        """List the chosen records, and the first that match `search`."""
        try:
            kept = list(self._named(chosen))
        except (ValidationError, ValueError, TypeError):
            kept = []
        found = self._matching(search) if search else self.records
        records = dict.fromkeys([*found[:MAX_OPTIONS], *kept])
        visible = self._visible({record.pk for record in records})
        choice = self.field.iterator(self.field).choice
        blank = [] if self.field.empty_label is None else [("", self.field.empty_label)]
        self.field.widget.choices = [*blank, *(choice(r) for r in records if r.pk in visible)]

    def names(self, chosen: Any) -> list[str]:
        """Of the chosen records that the user may still see."""
        records = list(self._named(chosen))
        visible = self._visible({record.pk for record in records})
        return [self.field.label_from_instance(each) for each in records if each.pk in visible]

    def _matching(self, search: str) -> QuerySet[Any]:
        found = self.records.filter(pk__in=parse_ids(search, self.model, MAX_OPTIONS).keys)
        if (matches := self.access.search(self.records, search)) is not None:
            found |= self.records.filter(pk__in=matches.values("pk"))
        return found

    def _named(self, value: Any) -> QuerySet[Any]:
        values = self.field.prepare_value(value)
        values = values if isinstance(values, list) else [values]
        usable = [each for each in values if each not in (None, "") and "\x00" not in str(each)]
        return self.records.filter(**{f"{self.field.to_field_name or 'pk'}__in": usable})

    def _visible(self, keys: set[Any]) -> set[Any]:
        return self.access.visible_keys(self.model, keys) if self.rules else keys

    def _validate(self, value: Any) -> None:
        keys = set(self._named(value).values_list("pk", flat=True))
        if keys - self._visible(keys):
            message = self.field.error_messages["invalid_choice"]
            raise ValidationError(message, code="invalid_choice", params={"value": "…"})


def choices_form(
    action: EditorAction, access: Access, data: Any = None, **options: Any
) -> tuple[Form, dict[str, RecordPicker]]:
    """The action's form, and a picker for each of its fields that chooses records."""
    form = (action.form or Form)(data, **options)
    pickers = {
        name: RecordPicker(field, access)
        for name, field in form.fields.items()
        if isinstance(field, ModelChoiceField) and field.queryset is not None
    }
    return form, pickers


def bind_choices(action: EditorAction, access: Access, data: Mapping[str, Any]) -> dict[str, Any]:
    """Validate the choices and return them as JSON values, with records as their keys."""
    if not (action.form or data):
        return {}
    form, _ = choices_form(action, access, data)
    if unknown := sorted(set(data) - set(form.fields)):
        message = gettext("The action has no choice “%(name)s”.")
        raise ValidationError(message % {"name": unknown[0]})
    if not form.is_valid():
        raise ValidationError(form.errors.as_data())
    return as_choices(form)


def describe_choices(
    action: EditorAction | None, access: Access, choices: Mapping[str, Any]
) -> Iterator[tuple[str, str]]:
    """Each label and value as the form showed them, or as stored if the form has lost the field."""
    form, pickers = choices_form(action, access) if action else (Form(), {})
    # In the form's order, which the database does not keep.
    for name in dict.fromkeys(each for each in (*form.fields, *choices) if each in choices):
        field, value = form.fields.get(name), choices[name]
        texts = list(map(str, value if isinstance(value, list) else [value]))
        if name in pickers:
            texts = pickers[name].names(value) or [unseen_record()]
        elif isinstance(field, ChoiceField):
            labels = _option_labels(field)
            texts = [labels.get(text, text) for text in texts]
        elif isinstance(value, bool):
            texts = [gettext("Yes") if value else gettext("No")]
        if value != []:
            yield (str(form[name].label) if field else name), ", ".join(texts)


def _option_labels(field: ChoiceField) -> dict[str, str]:
    labels = {}
    for key, label in field.widget.choices:
        group = label if isinstance(label, list | tuple) else [(key, label)]
        labels.update({str(value): str(text) for value, text in group})
    return labels


def as_choices(form: Form) -> dict[str, Any]:
    return {
        name: list(map(as_json_value, value))
        if isinstance(value, QuerySet)
        else as_json_value(value)
        for name, value in form.cleaned_data.items()
        if value not in (None, "")
    }
