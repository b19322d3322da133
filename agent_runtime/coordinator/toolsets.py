"""Which configuration a set of tools runs on, and what a planner gets of them."""

from collections.abc import Sequence

from django.utils.translation import gettext

from agent_runtime.models import Configuration
from agent_runtime.models.states import Declined
from agent_runtime.tools.contract import Effect, Tool
from agent_runtime.tools.gate import Policy


def shared_configuration(
    policy: Policy, names: Sequence[str], chosen: Configuration | None = None
) -> Configuration:
    """Raises `Declined` rather than take a tool away from its provider or second approver."""
    bound = [
        tool
        for tool in _tools(policy, names)
        if policy.setting(tool).configuration_id or (tool.effect is Effect.WRITE and not chosen)
    ]
    if not bound:
        return chosen or policy.default_configuration
    configuration = chosen or policy.configuration_for(bound[0])
    for tool in bound:
        if (own := policy.configuration_for(tool)) != configuration:
            message = gettext(
                "“%(tool)s” runs on the configuration “%(own)s”, not on “%(other)s”. "
                "Use it in a task of its own."
            )
            values = {"tool": policy.label(tool.name), "own": own, "other": configuration}
            raise Declined(message % values)
    return configuration


def planner_tools(policy: Policy, names: Sequence[str], planning: Configuration) -> list[str]:
    return [
        tool.name
        for tool in _tools(policy, names)
        if tool.effect is Effect.READ
        and policy.setting(tool).configuration_id in (None, planning.pk)
    ]


def described(policy: Policy, names: Sequence[str]) -> list[str]:
    """A name such as `custom_3` alone would tell the planner nothing."""
    readers_first = sorted(_tools(policy, names), key=lambda tool: tool.effect is Effect.WRITE)
    return [f"{policy.label(tool.name)} ({tool.name})" for tool in readers_first]


def _tools(policy: Policy, names: Sequence[str]) -> list[Tool]:
    return list(filter(None, map(policy.tool, names)))
