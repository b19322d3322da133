"""Whether a user may use a tool. Catalogue, loop, resume and approver check all ask here."""

from collections.abc import Collection, Mapping
from functools import cached_property
from typing import Any

from django.db import DEFAULT_DB_ALIAS
from django.utils import translation
from django.utils.translation import gettext

from agent_runtime.conf import settings
from agent_runtime.models import Configuration, LanguageModel, ToolSetting
from agent_runtime.models.configurations import DEFAULT_CONFIGURATION
from agent_runtime.records.access import Access
from agent_runtime.statements import Select
from agent_runtime.tools.contract import Effect, Tool
from agent_runtime.tools.registry import STORED_PREFIX, registry
from agent_runtime.users import is_superuser

_OWN_COLUMNS = [field.attname for field in Configuration._meta.concrete_fields]
_MODEL_COLUMNS = [field.attname for field in LanguageModel._meta.concrete_fields]
# With its language model, and once for each permitted user group, so that it is one query.
_configurations = Select(
    Configuration,
    lambda: Configuration.objects.values_list(
        *_OWN_COLUMNS, *(f"model__{name}" for name in _MODEL_COLUMNS), "user_groups"
    ),
)
_tool_settings = Select(ToolSetting, ToolSetting.objects.all)


class Policy:
    """What admins have decided, read at most once. Make a new one per request or step."""

    def __init__(self) -> None:
        self._user_groups: dict[int, set[int]] = {}

    @cached_property
    def _settings(self) -> dict[tuple[str, str], ToolSetting]:
        return {(row.kind, row.name): row for row in _tool_settings()}

    @cached_property
    def _stored_tools(self) -> Mapping[str, Tool]:
        return registry.load_stored()

    @cached_property
    def configurations(self) -> dict[int | None, Configuration]:
        found: dict[int | None, Configuration] = {}
        for *values, group in _configurations():
            own, model = values[: len(_OWN_COLUMNS)], values[len(_OWN_COLUMNS) :]
            row = Configuration.from_db(DEFAULT_DB_ALIAS, _OWN_COLUMNS, own)
            if row.model_id is not None:
                row.model = LanguageModel.from_db(DEFAULT_DB_ALIAS, _MODEL_COLUMNS, model)
            found.setdefault(row.pk, row)
            if group is not None:
                self._user_groups.setdefault(row.pk, set()).add(group)
        return found

    @cached_property
    def default_configuration(self) -> Configuration:
        for configuration in self.configurations.values():
            if configuration.name == DEFAULT_CONFIGURATION:
                return configuration
        configuration, _ = Configuration.objects.get_or_create(name=DEFAULT_CONFIGURATION)
        return self.configurations.setdefault(configuration.pk, configuration)

    def tool(self, name: str) -> Tool | None:
        return (self._stored_tools if name.startswith(STORED_PREFIX) else registry.tools).get(name)

    def tools(self) -> list[Tool]:
        return [*registry.tools.values(), *self._stored_tools.values()]

    def enabled_tools(self) -> list[Tool]:
        stored = (name for _, name in self._settings if name.startswith(STORED_PREFIX))
        tools = [*registry.tools.values(), *filter(None, map(self.tool, stored))]
        return [tool for tool in tools if self.is_enabled(tool)]

    def label(self, name: str) -> str:
        tool = self.tool(name)
        return registry.label(tool) if tool else name

    def lasting_label(self, name: str) -> str:
        """The label to store. It is untranslated, so that each reader gets their own language."""
        with translation.override(None):
            return self.label(name)

    def setting(self, tool: Tool) -> ToolSetting:
        return self._settings.get((ToolSetting.Kind.TOOL, tool.name)) or ToolSetting(
            name=tool.name, enabled=tool.effect is Effect.READ
        )

    def is_group_enabled(self, group: str) -> bool:
        setting = self._settings.get((ToolSetting.Kind.GROUP, group))
        return setting is None or setting.enabled

    def is_enabled(self, tool: Tool) -> bool:
        return self.setting(tool).enabled and self.is_group_enabled(tool.group)

    def configuration_for(self, tool: Tool) -> Configuration:
        chosen = self.setting(tool).configuration_id
        return self.configurations.get(chosen) or self.default_configuration

    def permitted_groups(self, configuration: Configuration) -> set[int] | None:
        """None if everyone may use it."""
        stored = self.configurations[configuration.pk]
        return self._user_groups.get(stored.pk, set() if stored.has_lost_group else None)


class Gate:
    def __init__(self, access: Access, policy: Policy | None = None) -> None:
        self.access = access
        self.policy = policy or Policy()

    def refusal(
        self, name: str, configuration: Configuration, allowed: Collection[str] | None = None
    ) -> str:
        """Why the tool may not be used, or "". `allowed` is a run's own allow-list."""
        tool = self.policy.tool(name)
        if tool is None:
            return gettext("The tool “%(tool)s” does not exist.") % {"tool": name}
        if refusal := self.configuration_refusal(configuration):
            return refusal
        if not self.policy.is_enabled(tool):
            message = gettext("The tool “%(tool)s” is switched off.")
        elif not tool.permits(self.access):
            message = gettext("No permission to use the tool “%(tool)s”.")
        elif configuration.allowed_groups and tool.group not in configuration.allowed_groups:
            message = gettext("The configuration does not allow the tool “%(tool)s”.")
        elif not configuration.provider.trust_zone.admits(tool.data_class):
            message = gettext("The provider is not trusted with the data of the tool “%(tool)s”.")
        elif allowed is not None and name not in allowed:
            message = gettext("This run may not use the tool “%(tool)s”.")
        else:
            return ""
        return message % {"tool": self.policy.label(name)}

    def configuration_refusal(self, configuration: Configuration) -> str:
        if self.access.site is None:
            return gettext("The account is deleted, inactive or has no access to the admin.")
        if configuration.provider_name not in settings.PROVIDERS:
            message = gettext("The provider “%(provider)s” is not in the site's settings.")
            return message % {"provider": configuration.provider_name}
        groups = self.policy.permitted_groups(configuration)
        is_open = groups is None or is_superuser(self.access.user)
        if not is_open and self._own_groups.isdisjoint(groups or ()):
            message = gettext("No permission to use the configuration “%(configuration)s”.")
            return message % {"configuration": configuration}
        return ""

    @cached_property
    def _own_groups(self) -> set[Any]:
        groups = getattr(self.access.user, "groups", None)
        return set(groups.values_list("pk", flat=True)) if groups else set()
