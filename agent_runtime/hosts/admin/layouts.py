"""Which form and fields an admin shows. Building a form class is slow, so it is done seldom."""

from collections.abc import Iterable
from functools import cached_property, partial
from typing import Any

from django.contrib.admin import ModelAdmin
from django.contrib.admin.utils import flatten, flatten_fieldsets
from django.db.models import Model
from django.forms import ModelForm
from django.http import HttpRequest

_FORM_HOOKS = (
    *("get_fields", "get_fieldsets", "get_exclude", "get_form", "formfield_for_dbfield"),
    *("formfield_for_choice_field", "formfield_for_foreignkey", "formfield_for_manytomany"),
)
RECORDS_REMEMBERED = 100
# Of admins that only declare their form, and so show every user the same.
_shared: dict[Any, "Layout"] = {}


class Layout:
    """The change form of a record, or without one the add form."""

    def __init__(
        self, admin: "ModelAdmin[Any]", request: HttpRequest, record: Model | None, *, change: bool
    ) -> None:
        self.shown = flatten_fieldsets(admin.get_fieldsets(request, record))
        self._build = partial(admin.get_form, request, record, change=change, fields=self.shown)

    @cached_property
    def form_class(self) -> "type[ModelForm[Any]]":
        return self._build()

    def inputs(self, record: Model | None) -> set[str]:
        # A form's own `__init__` can remove or disable fields.
        is_static = self.form_class.__init__ is ModelForm.__init__
        fields = (
            self.form_class.base_fields if is_static else self.form_class(instance=record).fields
        )
        return {name for name in self.shown if name in fields and not fields[name].disabled}


class Layouts:
    def __init__(self, admin: "ModelAdmin[Any]", request: HttpRequest) -> None:
        self.admin, self.request = admin, request
        self.is_declared = not overrides(admin, _FORM_HOOKS)
        options = (admin.fields, admin.fieldsets, admin.exclude, admin.formfield_overrides)
        self._declaration = (admin, admin.form, repr(options))
        # By identity, since a record that is loaded again may have changed.
        self._own: dict[int, tuple[Model | None, Layout]] = {}

    def of(self, record: Model | None) -> Layout:
        admin, request = self.admin, self.request
        if self.is_declared:
            key = (self._declaration, *admin.get_readonly_fields(request, record))
            if key not in _shared:
                # With `change`, Django would leave out all fields for a user who may only view.
                _shared[key] = Layout(admin, request, record, change=False)
            return _shared[key]
        if id(record) not in self._own:
            if len(self._own) == RECORDS_REMEMBERED:
                self._own.clear()
            self._own[id(record)] = record, Layout(admin, request, record, change=bool(record))
        return self._own[id(record)][1]


def never_shows(admin: "ModelAdmin[Any]", name: str) -> bool:
    """Whether the admin's declaration alone rules the field out, for every user."""
    if admin.form is not ModelForm or overrides(admin, _FORM_HOOKS):
        return False
    if admin.fieldsets or admin.fields:
        listed = (
            flatten_fieldsets(admin.fieldsets) if admin.fieldsets else flatten(admin.fields or ())
        )
        return name not in listed
    field = admin.model._meta.get_field(name)
    has_input = field.editable and not field.auto_created and name not in (admin.exclude or ())
    return not has_input and name not in admin.readonly_fields


def overrides(admin: "ModelAdmin[Any]", hooks: Iterable[str]) -> bool:
    return any(
        getattr(getattr(admin, hook), "__func__", None) is not getattr(ModelAdmin, hook)
        for hook in hooks
    )
