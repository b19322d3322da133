"""Defining a field action in the browser."""

from typing import Any

from django import forms
from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import CharField, Exists, Model, OuterRef, QuerySet, TextField, Value
from django.db.models.functions import Cast, Concat
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils.text import capfirst
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agent_runtime.admin.pages import AnyAdmin
from agent_runtime.admin.stale_forms import StaleFormsMixin
from agent_runtime.fields import installed_model, looks_secret
from agent_runtime.hosts import Access
from editor_actions.admin.tools import CHANGE_PERMISSION, switch
from editor_actions.fields.actions import is_writable
from editor_actions.fields.custom import custom_problems
from editor_actions.models import CUSTOM_PREFIX, CustomAction, Tool


def _field_list(label: Any, **options: Any) -> forms.MultipleChoiceField:
    return forms.MultipleChoiceField(label=label, widget=forms.CheckboxSelectMultiple, **options)


class CustomActionForm(forms.ModelForm):  # type: ignore[type-arg]
    subject_type = forms.ChoiceField(label=_("Record type"))
    reads = _field_list(_("Fields to read"), help_text=_("These are sent to the provider."))
    writes = _field_list(_("Fields to write"))
    html = _field_list(_("Fields that hold HTML"), required=False)
    enabled = forms.BooleanField(
        label=_("Enabled"), required=False, help_text=_("Editors are offered it only while it is.")
    )

    access: Access
    # None if the model has lost its admin or its mixin since the action was made.
    subject: type[Model] | None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial["enabled"] = getattr(self.instance, "enabled", False)
        self.fields["enabled"].disabled = not self.access.user.has_perm(CHANGE_PERMISSION)
        if self.subject:
            self._offer_fields(self.subject)

    def _offer_fields(self, model: type[Model]) -> None:
        # An add form often has fewer fields than a record's.
        record = self.access.queryset(model).first()
        readable = self.access.readable_fields(model, record)
        writable = self.access.writable_fields(model, record)
        fields = [*model._meta.concrete_fields, *model._meta.many_to_many]
        shown = [field for field in fields if field.name in readable and not looks_secret(field)]
        offered: dict[str, list[Any]] = {
            "reads": shown,
            "writes": [field for field in shown if field.name in writable and is_writable(field)],
            "html": [f for f in shown if isinstance(f, CharField | TextField) and not f.choices],
        }
        inputs: dict[str, Any] = self.fields
        inputs["subject_type"].choices = [(model._meta.label_lower, _model_name(model))]
        for name, each in offered.items():
            inputs[name].choices = [(field.name, capfirst(field.verbose_name)) for field in each]


@admin.display(description=_("record type"), ordering="subject_type")
def model_name(row: CustomAction) -> str:
    model = installed_model(row.subject_type)
    return _model_name(model) if model else row.subject_type


class CustomActionAdmin(StaleFormsMixin, AnyAdmin):
    form = CustomActionForm
    fields = [
        "subject_type",
        "label",
        "description",
        "instruction",
        "reads",
        "writes",
        "html",
        "enabled",
    ]
    list_display = ["label", model_name, "enabled", "problem"]

    class Media:
        css = {"all": ["editor_actions/editors.css"]}

    @admin.display(description=_("enabled"), boolean=True)
    def enabled(self, row: Any) -> bool:
        return bool(row.enabled)

    @admin.display(description=_("problem"))
    def problem(self, row: CustomAction) -> str:
        return " ".join(custom_problems(row))

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        wire_name = Concat(Value(CUSTOM_PREFIX), Cast(OuterRef("pk"), CharField()))
        setting = Tool.objects.filter(kind=Tool.Kind.TOOL, name=wire_name, enabled=True)
        rows: QuerySet[Any] = super().get_queryset(request).annotate(enabled=Exists(setting))
        return rows

    def add_view(
        self, request: HttpRequest, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        if self._subject(request, None):
            return super().add_view(request, form_url, extra_context)
        if not self.has_add_permission(request):
            raise PermissionDenied
        request.current_app = self.admin_site.name
        context = {
            **self.admin_site.each_context(request),
            "opts": self.opts,
            "has_view_permission": self.has_view_or_change_permission(request),
            "title": gettext("Add a custom action"),
            "models": {label: _model_name(m) for label, m in self._subjects(request).items()},
        }
        return TemplateResponse(request, "editor_actions/choose_model.html", context)

    def get_form(
        self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any
    ) -> Any:
        form = super().get_form(request, obj, change, **kwargs)
        access = Access.of(request, self.admin_site)
        bound = {"access": access, "subject": self._subject(request, obj)}
        return type(form.__name__, (form,), bound)

    def save_model(self, request: HttpRequest, obj: CustomAction, form: Any, change: bool) -> None:
        super().save_model(request, obj, form, change)
        if "enabled" in form.changed_data:
            enabled = form.cleaned_data["enabled"]
            switch(self, request, Tool.Kind.TOOL, obj.wire_name, enabled=enabled)

    def _subjects(self, request: HttpRequest) -> dict[str, type[Model]]:
        access = Access.of(request, self.admin_site)
        models = access.subject_models()
        return {label: model for label, model in models.items() if access.might("view", model)}

    def _subject(self, request: HttpRequest, row: CustomAction | None) -> type[Model] | None:
        asked = request.POST.get("subject_type") or request.GET.get("subject_type", "")
        return self._subjects(request).get((row.subject_type if row else asked).lower())


def _model_name(model: type[Model]) -> str:
    return f"{capfirst(model._meta.verbose_name)} ({model._meta.app_config.verbose_name})"
