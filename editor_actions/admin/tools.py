"""The Tools page, where admins switch tools on and give them settings of their own."""

from typing import Any

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.urls import URLPattern
from django.utils.cache import patch_vary_headers
from django.utils.text import capfirst
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_POST, require_safe

from agent_runtime.admin.pages import AnyAdmin, PageAdmin, is_htmx
from agent_runtime.admin.stale_forms import FormGuard
from agent_runtime.conf import settings
from agent_runtime.fields import installed_model
from agent_runtime.tools import Effect, Policy, Tool, group_label
from editor_actions.declarations import declaration_of
from editor_actions.models import Tool as ToolRow

CHANGE_PERMISSION = "editor_actions.change_tool"


class ToggleForm(forms.Form):
    """Names the wanted state, so that a second click or a stale page flips nothing back."""

    kind = forms.ChoiceField(choices=ToolRow.Kind.choices)
    name = forms.CharField()
    enabled = forms.TypedChoiceField(choices=[("1", "1"), ("0", "0")], coerce=int)


class SettingsForm(forms.ModelForm):  # type: ignore[type-arg]
    class Meta:
        model = ToolRow
        fields = ["configuration", "instruction"]
        widgets = {"instruction": forms.Textarea({"rows": 6})}
        help_texts = {"instruction": _("Added to the tool's own instruction in every request.")}


class ToolAdmin(PageAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [
            self.page("", require_safe(self.tools), "changelist"),
            self.page("toggle/", require_POST(self.toggle), "toggle"),
            self.page("<str:name>/settings/", self.tool_settings, "settings"),
        ]

    def tools(self, request: HttpRequest) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        context = {"title": gettext("Tools"), "groups": _groups(Policy()).values()}
        return self.render(request, "editor_actions/tools.html", context)

    def toggle(self, request: HttpRequest) -> HttpResponse:
        if not request.user.has_perm(CHANGE_PERMISSION):
            raise PermissionDenied
        form = ToggleForm(request.POST)
        if not form.is_valid():
            raise Http404
        kind, name, enabled = (form.cleaned_data[each] for each in form.fields)
        policy = Policy()
        if kind == ToolRow.Kind.TOOL and (tool := policy.tool(name)):
            group, was_enabled = tool.group, policy.setting(tool).enabled
        elif kind == ToolRow.Kind.GROUP and any(each.group == name for each in policy.tools()):
            group, was_enabled = name, policy.is_group_enabled(name)
        else:
            raise Http404
        if enabled != was_enabled:
            switch(self, request, kind, name, enabled=bool(enabled))
        if not is_htmx(request):
            return redirect(self.url("editor_actions_tool_changelist"))
        context = {"group": _groups(Policy())[group]}
        response = self.render(request, "editor_actions/tool_group.html", context)
        patch_vary_headers(response, ["HX-Request"])
        return response

    def tool_settings(self, request: HttpRequest, name: str) -> HttpResponse:
        if not request.user.has_perm(CHANGE_PERMISSION):
            raise PermissionDenied
        policy = Policy()
        if (tool := policy.tool(name)) is None:
            raise Http404
        setting = policy.setting(tool)
        # Not the row itself, which a tool gets only with its first setting.
        current = ToolRow(
            configuration_id=setting.configuration_id, instruction=setting.instruction
        )
        data = request.POST if request.method == "POST" else None
        form = SettingsForm(data, instance=current, label_suffix="")
        guard = FormGuard(request, ToolRow)
        guard.watch(form)
        if not form.is_valid():
            context = {"title": policy.label(name), "form": form}
            return guard.mark(self.render(request, "editor_actions/tool_settings.html", context))
        with transaction.atomic():
            row = _store(ToolRow.Kind.TOOL, name, form.cleaned_data, enabled=setting.enabled)
            self.log_change(request, row, self.construct_change_message(request, form, []))
        message = gettext("The settings of “%(tool)s” are saved.")
        messages.success(request, message % {"tool": policy.label(name)})
        return redirect(self.url("editor_actions_tool_changelist"))


@transaction.atomic
def switch(admin: AnyAdmin, request: HttpRequest, kind: str, name: str, *, enabled: bool) -> None:
    row = _store(kind, name, {"enabled": enabled}, enabled=enabled)
    admin.log_change(request, row, gettext("Switched on.") if enabled else gettext("Switched off."))


def _store(kind: str, name: str, values: dict[str, Any], *, enabled: bool) -> ToolRow:
    """Write only `values`. `enabled` is for a row that does not exist yet."""
    # Writing first waits for SQLite's lock, where reading first would fail.
    ToolRow.objects.bulk_create(
        [ToolRow(kind=kind, name=name, enabled=enabled)], ignore_conflicts=True
    )
    row = ToolRow.objects.filter(kind=kind, name=name)
    row.update(**values)
    return row.get()


def _groups(policy: Policy) -> dict[str, dict[str, Any]]:
    names = sorted({tool.group for tool in policy.tools()})
    return {
        name: {
            "name": name,
            "number": number,
            "label": group_label(name),
            "enabled": policy.is_group_enabled(name),
            "tools": [_describe(policy, tool) for tool in policy.tools() if tool.group == name],
        }
        for number, name in enumerate(names)
    }


def _describe(policy: Policy, tool: Tool) -> dict[str, Any]:
    action, setting = declaration_of(tool), policy.setting(tool)
    labels = action.subjects if action else getattr(tool, "binds", ())
    models = filter(None, map(installed_model, labels))
    return {
        "name": tool.name,
        "icon": action.icon if action else "⚙",
        "label": action.label if action else tool.label or tool.name,
        "sentence": action.description if action else tool.summary or tool.description,
        "subjects": [capfirst(model._meta.verbose_name_plural) for model in models],
        "writes": tool.effect is Effect.WRITE,
        "data_class": tool.data_class.label,
        "setting": setting,
        "configuration": policy.configuration_for(tool),
        "hint": _hint(policy, tool),
    }


def _hint(policy: Policy, tool: Tool) -> str:
    """Why nobody could use the tool even if it is switched on."""
    configuration = policy.configuration_for(tool)
    if configuration.provider_name not in settings.PROVIDERS:
        message = gettext("The provider “%(provider)s” is not in the site's settings.")
    elif configuration.model is None and configuration.provider.backend.is_language_model:
        message = gettext("The configuration “%(configuration)s” names no language model.")
    elif policy.permitted_groups(configuration) == set():
        message = gettext(
            "The groups that may use the configuration “%(configuration)s” have been deleted."
        )
    elif configuration.allowed_groups and tool.group not in configuration.allowed_groups:
        message = gettext("The configuration “%(configuration)s” does not allow this group.")
    elif not configuration.provider.trust_zone.admits(tool.data_class):
        message = gettext("The trust zone of the provider “%(provider)s” keeps this tool out.")
    elif not policy.is_group_enabled(tool.group):
        message = gettext("Its group is switched off.")
    else:
        return ""
    return message % {"configuration": configuration, "provider": configuration.provider_name}
