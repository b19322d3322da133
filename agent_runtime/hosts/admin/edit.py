"""Putting changes through the admin's own form and saving hooks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from django import forms
from django.contrib.admin import ModelAdmin
from django.contrib.messages import get_messages
from django.contrib.messages.storage.base import BaseStorage
from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db.models import Model, QuerySet
from django.http import HttpRequest, QueryDict

from agent_runtime.fields.base import kind_of
from agent_runtime.fields.changes import Change
from agent_runtime.hosts.base import Edit, Problem

# For packages that do their work around the admin's views, which a verdict does not call.
# Each is given the admin, the request, the record and the comment for the history.
around_saving: list[Callable[[Any, HttpRequest, Model, str], AbstractContextManager[Any]]] = []


class AdminEdit(Edit):
    def __init__(
        self,
        admin: "ModelAdmin[Any]",
        request: HttpRequest,
        form_class: "type[forms.ModelForm[Any]]",
        record: Model,
        changes: Sequence[Change],
        *,
        is_undo: bool,
    ) -> None:
        self.admin, self.request, self.is_new = admin, request, record._state.adding
        self.form = form = form_class(QueryDict(mutable=True), instance=copy(record))
        # The record as it should be if neither form nor model had anything to add.
        self._wanted = copy(record)
        for change in changes:
            write = change.kind.restore if change.incidental else change.kind.write
            write(self._wanted, change.after)
            if change.field not in form.fields:
                write(form.instance, change.after)
        entered = {change.field: change for change in changes if not change.incidental}
        for name, field in form.fields.items():
            if name in entered:
                self._enter(name, field, entered[name], is_checked=not is_undo)
            else:
                self._leave_untouched(name, field, is_checked=not is_undo)
        form.full_clean()
        if is_undo:
            self._overrule_validation()
        else:
            self._drop_side_effects_of_cleaning(entered)
        self.problems = {
            Problem("" if name == NON_FIELD_ERRORS else name, str(message))
            for name, messages in form.errors.items()
            for message in messages
        }
        self.changes = [self._as_cleaned(change) for change in changes]

    def save(self, comment: str) -> Model:
        admin, form, change = self.admin, self.form, not self.is_new
        with saving(admin, self.request, form.instance, comment, form.data) as request:
            record: Model = admin.save_form(request, form, change=change)
            admin.save_model(request, record, form, change)
            admin.save_related(request, form, [], change)
            (admin.log_change if change else admin.log_addition)(request, record, comment)
        self.messages = [str(message) for message in get_messages(request)]
        return record

    def _enter(self, name: str, field: Any, change: Change, *, is_checked: bool) -> None:
        value = change.kind.to_python(change.after)
        is_split = isinstance(field, forms.MultiValueField)
        typed = field.widget.decompress(value) if is_split else field.prepare_value(value)
        self.form.data[self.form.add_prefix(name)] = typed  # type: ignore[index]
        # This widget hands the value on as it is, so we need not know each widget's format.
        field.widget = forms.HiddenInput()
        if not is_checked:
            field.clean = lambda *_: self._stored(name)

    def _leave_untouched(self, name: str, field: Any, *, is_checked: bool) -> None:
        is_model_field = any(each.name == name for each in self._wanted._meta.get_fields())
        if self.is_new or not (is_model_field and is_checked):
            # A person would fill it in, or `save()` will.
            field.required = False
        if isinstance(field, forms.FileField):
            return
        # A disabled field takes its initial value.
        field.disabled = True
        # Few fields are sure to give that value back unharmed; a tag field would mangle it.
        is_harmless = is_checked and type(field) in _PLAIN_FIELDS
        if is_model_field and name in self.form.initial and not is_harmless:
            field.clean = partial(self._keep, name, field)

    def _keep(self, name: str, field: forms.Field, _initial: Any) -> Any:
        value = self._stored(name)
        is_empty = not value if isinstance(value, QuerySet) else value in field.empty_values
        if field.required and is_empty:
            raise ValidationError(field.error_messages["required"], code="required")
        return value

    def _stored(self, name: str) -> Any:
        field: Any = self._wanted._meta.get_field(name)
        if not field.many_to_many:
            return getattr(self._wanted, name, None)
        if self.is_new:
            return field.related_model._default_manager.none()
        return getattr(self._wanted, name).all()

    def _drop_side_effects_of_cleaning(self, entered: dict[str, Change]) -> None:
        """Cleaning strips text and turns "" into NULL, also where nobody touched the field."""
        instance, wanted = self.form.instance, vars(self._wanted)
        for field in () if self.is_new else instance._meta.concrete_fields:
            kind = kind_of(type(instance), field.name)
            is_untouched = field.name not in entered and field.attname in wanted
            if is_untouched and kind.same(kind.read(instance), kind.read(self._wanted)):
                vars(instance)[field.attname] = wanted[field.attname]

    def _overrule_validation(self) -> None:
        """The earlier values come back even if the rules have grown stricter since."""
        form, instance = self.form, self.form.instance
        for field in instance._meta.concrete_fields:
            kind = kind_of(type(instance), field.name)
            if kind.read(instance) != (value := kind.read(self._wanted)):
                kind.restore(instance, value)
            if field.name in form.errors:
                form.cleaned_data[field.name] = self._stored(field.name)
        form.errors.clear()

    def _as_cleaned(self, change: Change) -> Change:
        cleaned = self.form.cleaned_data
        if change.field not in cleaned or change.incidental:
            return change
        after = change.kind.to_json(cleaned[change.field])
        return change if change.kind.same(after, change.after) else replace(change, after=after)


_PLAIN_FIELDS = {
    *(forms.CharField, forms.EmailField, forms.RegexField, forms.SlugField),
    *(forms.DecimalField, forms.FloatField, forms.IntegerField),
}


class UnsentMessages(BaseStorage):
    """Lets the admin's hooks call `message_user()`, although no browser gets the response."""

    @classmethod
    def attach_to(cls, request: Any) -> None:
        request._messages = cls(request)

    def _get(self, *args: Any, **kwargs: Any) -> tuple[list[Any], bool]:
        return [], True


@contextmanager
def saving(
    admin: "ModelAdmin[Any]", request: HttpRequest, record: Model, comment: str, data: Any = None
) -> Iterator[HttpRequest]:
    """Yields the request that a person's browser would have sent."""
    request = copy(request)
    request.method, request.POST = "POST", data or QueryDict()
    UnsentMessages.attach_to(request)
    with ExitStack() as stack:
        for context in around_saving:
            stack.enter_context(context(admin, request, record, comment))
        yield request
