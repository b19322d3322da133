"""Whether a user may use a tool. Catalogue, loop, resume and approver check all ask here."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from django.db.models import F
from django.utils import translation
from django.utils.translation import gettext

from agent_runtime.conf import settings
from agent_runtime.hosts.access import Access
from agent_runtime.models import Configuration, ToolSetting
from agent_runtime.models.configurations import DEFAULT_CONFIGURATION
from agent_runtime.tools.contract import Effect, Tool, WriteTool
from agent_runtime.tools.registry import registry
from agent_runtime.users import is_superuser


class Policy:
    """What admins have decided, read at most once. Make a new one per request or step."""

    def __init__(self) -> None:
        self._user_groups: dict[int, set[int]] = {}

    @cached_property
    def _settings(self) -> dict[tuple[str, str], ToolSetting]:
        return {(row.kind, row.name): row for row in ToolSetting.objects.all()}

    @cached_property
    def _supplied_tools(self) -> Mapping[str, Tool]:
        return {
            name: tool for supply in registry.suppliers.values() for name, tool in supply().items()
        }

    @cached_property
    def configurations(self) -> dict[int | None, Configuration]:
        # One row for each permitted user group, so that it takes one query.
        rows = Configuration.objects.select_related("model").annotate(group=F("user_groups"))
        found: dict[int | None, Configuration] = {}
        for row in rows:
            found.setdefault(row.pk, row)
            if row.group is not None:
                self._user_groups.setdefault(row.pk, set()).add(row.group)
        return found

    @cached_property
    def default_configuration(self) -> Configuration:
        for configuration in self.configurations.values():
            if configuration.name == DEFAULT_CONFIGURATION:
                return configuration
        configuration, _ = Configuration.objects.get_or_create(name=DEFAULT_CONFIGURATION)
        return self.configurations.setdefault(configuration.pk, configuration)

    def tool(self, name: str) -> Tool | None:
        return (self._supplied_tools if registry.is_supplied(name) else registry.tools).get(name)

    def tools(self) -> list[Tool]:
        return [*registry.tools.values(), *self._supplied_tools.values()]

    def enabled_tools(self) -> list[Tool]:
        # Looking only for those with a setting spares most sites the suppliers' queries.
        supplied = (name for _, name in self._settings if registry.is_supplied(name))
        tools = [*registry.tools.values(), *filter(None, map(self.tool, supplied))]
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

    def instruction(self, tool: Tool) -> str:
        """The tool's own, and what an admin has added."""
        own = tool.instruction if isinstance(tool, WriteTool) else ""
        return f"{own} {self.setting(tool).instruction}".strip()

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

    def refusal(self, name: str, configuration: Configuration) -> str:
        """Why the tool may not be used, or ""."""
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
        else:
            return ""
        return message % {"tool": self.policy.label(name)}

    def configuration_refusal(self, configuration: Configuration) -> str:
        if not self.access.is_admitted:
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
