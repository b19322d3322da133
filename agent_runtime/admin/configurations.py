"""The forms for language models and configurations."""

from copy import deepcopy
from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern, path, reverse
from django.utils.decorators import method_decorator
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST

from agent_runtime.admin.connection import NotConnected, ignored_tool, try_connection
from agent_runtime.admin.money import CurrencyMixin
from agent_runtime.admin.pages import AnyAdmin
from agent_runtime.admin.stale_forms import StaleFormsMixin
from agent_runtime.conf import settings
from agent_runtime.hosts.access import Access
from agent_runtime.models import Configuration, LanguageModel
from agent_runtime.models.configurations import DEFAULT_CONFIGURATION, DEFAULT_CONTEXT_SIZE
from agent_runtime.providers.aliases import DEFAULT_ALIAS, get_alias
from agent_runtime.providers.known_models import PRICE_FIELDS, missing_values
from agent_runtime.text.amounts import money
from agent_runtime.tools.gate import Policy
from agent_runtime.tools.groups import Group, group_label


def is_offline(alias: str) -> bool:
    return alias in settings.PROVIDERS and not get_alias(alias).backend.is_language_model


class ProviderNoticeAdmin(StaleFormsMixin, AnyAdmin):
    """Says on the list and the form when there is no language model behind the provider."""

    change_list_template = "agent_runtime/change_list.html"
    change_form_template = "agent_runtime/change_form.html"
    # The attribute of a row that holds its provider's alias.
    alias_attribute: str

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        notice = {"is_offline": all(map(is_offline, settings.PROVIDERS))}
        return super().changelist_view(request, {**notice, **(extra_context or {})})

    def render_change_form(
        self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any
    ) -> HttpResponse:
        row = context["original"]
        context["is_offline"] = is_offline(getattr(row, self.alias_attribute, DEFAULT_ALIAS))
        return super().render_change_form(request, context, *args, **kwargs)


class LanguageModelForm(forms.ModelForm):  # type: ignore[type-arg]
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if field := self.fields.get("provider"):
            # An alias that has left the settings stays, or saving would quietly pick another.
            aliases = dict.fromkeys([*settings.PROVIDERS, self.instance.provider])
            field.widget = forms.Select(choices=[(alias, alias) for alias in aliases])
            field.help_text = _("Addresses and keys are in the setting AGENT_PROVIDERS.")
        if field := self.fields.get("context_size"):
            field.required, field.initial = False, None
            hint = _("Leave empty to have it looked up.")
            field.help_text = f"{field.help_text} {hint}"
        if (field := self.fields.get("name")) and not self.instance.pk:
            hint = _("If it is a known model, prices that you leave empty are filled in.")
            field.help_text = f"{field.help_text} {hint}"

    def clean(self) -> dict[str, Any]:
        super().clean()
        values = self.cleaned_data
        if not self.errors:
            given = {name for name, value in values.items() if value is not None}
            if self.instance.pk:
                # A price that was cleared means unknown.
                given.update(PRICE_FIELDS)
            values |= missing_values(values["provider"], values["name"], given)
        if values.get("context_size") is None:
            values["context_size"] = DEFAULT_CONTEXT_SIZE
        return values


class LanguageModelAdmin(CurrencyMixin, ProviderNoticeAdmin):
    form = LanguageModelForm
    alias_attribute = "provider"
    change_form_template = "agent_runtime/language_model_form.html"
    list_display = ["name", "provider", "input_price", "output_price", "sees_images"]
    ordering = ["name"]
    fieldsets = [
        (None, {"fields": ["name", "provider"]}),
        (
            _("Prices"),
            {"fields": ["input_price", "output_price", "cache_read_price", "cache_write_price"]},
        ),
        (
            _("Capabilities"),
            {"fields": ["context_size", "reasoning_effort", "sees_images", "calls_tools"]},
        ),
    ]

    def save_model(self, request: HttpRequest, obj: LanguageModel, form: Any, change: bool) -> None:
        if {"name", "provider"}.intersection(form.changed_data):
            # What was measured belongs to the earlier model.
            obj.hidden_tokens = obj.image_token_factor = None
        super().save_model(request, obj, form, change)

    def get_urls(self) -> list[URLPattern]:
        view = transaction.non_atomic_requests(self.admin_site.admin_view(self.connection_view))
        name = "agent_runtime_languagemodel_connection"
        return [path("<int:object_id>/connection/", view, name=name), *super().get_urls()]

    def response_change(self, request: HttpRequest, obj: Any) -> HttpResponse:
        if "_test" not in request.POST:
            return super().response_change(request, obj)
        # The test needs a request of its own, since this one holds a transaction.
        return HttpResponseRedirect(self._url("connection", obj), preserve_request=True)

    @method_decorator(require_POST)
    def connection_view(self, request: HttpRequest, object_id: int) -> HttpResponse:
        model = self.get_object(request, str(object_id))
        if not self.has_change_permission(request, model):
            raise PermissionDenied
        if model is None:
            raise Http404
        try:
            run = try_connection(Access.of(request, self.admin_site), model)
        except NotConnected as error:
            message = gettext("The connection test failed. %(reason)s") % {"reason": error}
            self.message_user(request, message, messages.ERROR)
        else:
            message = gettext("“%(model)s” answered. Tokens: %(tokens)d. Cost: %(cost)s.")
            figures = {"model": model, "tokens": run.tokens, "cost": money(run.cost)}
            if problem := ignored_tool(run):
                self.message_user(request, f"{message % figures} {problem}", messages.WARNING)
            else:
                self.message_user(request, message % figures, messages.SUCCESS)
        return HttpResponseRedirect(self._url("change", model))

    def _url(self, page: str, model: LanguageModel) -> str:
        name = f"admin:agent_runtime_languagemodel_{page}"
        return reverse(name, args=[model.pk], current_app=self.admin_site.name)


class ConfigurationForm(forms.ModelForm):  # type: ignore[type-arg]
    allowed_groups = forms.MultipleChoiceField(
        label=_("Allowed tool groups"),
        required=False,
        widget=forms.CheckboxSelectMultiple,
        help_text=_("With none ticked, all are allowed."),
    )
    reopen = forms.BooleanField(
        label=_("Open to all users"),
        required=False,
        help_text=_(
            "The permitted groups have been deleted, so only superusers may use this "
            "configuration. Permit another group, or tick this."
        ),
    )

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        registered = [tool.group for tool in Policy().tools()]
        # A group whose tools are gone stays, or saving could turn "only that one" into "all".
        groups = dict.fromkeys([*Group.values, *registered, *self.instance.allowed_groups])
        field: Any = self.fields["allowed_groups"]
        field.choices = [(group, group_label(group)) for group in groups]


class ConfigurationAdmin(ProviderNoticeAdmin):
    form = ConfigurationForm
    alias_attribute = "provider_name"
    list_display = ["name", "model", "max_output_tokens", "second_approver"]
    list_select_related = ["model"]
    ordering = ["name"]
    fieldsets = [
        (None, {"fields": ["name", "model"]}),
        (_("Instructions"), {"fields": ["system_prompt", "style_guide", "glossary"]}),
        (_("Review"), {"fields": ["blocked_terms", "second_approver", "closing_reply"]}),
        (_("Access"), {"fields": ["allowed_groups", "user_groups"]}),
        (
            _("Limits"),
            {
                "fields": [
                    "max_output_tokens",
                    "round_limit",
                    "root_token_limit",
                    "root_time_limit",
                    "run_token_limit",
                ]
            },
        ),
        (_("Tasks"), {"fields": ["planner", "planner_configuration", "review_plan"]}),
    ]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Configuration]:
        Configuration.objects.get_or_create(name=DEFAULT_CONFIGURATION)
        return super().get_queryset(request)

    def get_fieldsets(self, request: HttpRequest, obj: Any = None) -> Any:
        fieldsets: Any = deepcopy(super().get_fieldsets(request, obj))
        is_closed = obj and obj.has_lost_group and not obj.user_groups.exists()
        if is_closed and self.has_change_permission(request, obj):
            dict(fieldsets)[_("Access")]["fields"].append("reopen")
        return fieldsets

    def save_model(self, request: HttpRequest, obj: Configuration, form: Any, change: bool) -> None:
        if form.cleaned_data["reopen"] or form.cleaned_data["user_groups"]:
            obj.has_lost_group = False
        super().save_model(request, obj, form, change)

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["name"] if _is_default(obj) else []

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return not _is_default(obj) and super().has_delete_permission(request, obj)


def _is_default(configuration: Configuration | None) -> bool:
    return configuration is not None and configuration.name == DEFAULT_CONFIGURATION
