"""Set-up mistakes in actions and their admins."""

from collections.abc import Iterator
from typing import Any

from django.apps import apps
from django.core import checks
from django.db.models.constants import LOOKUP_SEP

from agent_runtime.fields import installed_model, is_reverse
from agent_runtime.hosts import AdminHost, all_subject_models, hosts, never_shows
from agent_runtime.tools import WriteTool
from agent_runtime.tools.registry import registry
from editor_actions import APPS
from editor_actions.declarations import declare
from editor_actions.fields.actions import FieldAction


@checks.register()
def check_actions(**kwargs: Any) -> list[checks.CheckMessage]:
    messages: list[checks.CheckMessage] = [
        checks.Error(
            f"The app {name!r} is not installed.",
            hint="Write INSTALLED_APPS += editor_actions.APPS.",
            id="editor_actions.E001",
        )
        for name in APPS
        if not apps.is_installed(name)
    ]
    for tool in registry.tools.values():
        if isinstance(tool, WriteTool):
            messages += _check_declaration(tool)
        if isinstance(tool, FieldAction) and installed_model(tool.binds[0]):
            messages += list(_check_fields(tool)) or _check_shown(tool)
    return messages


def _check_declaration(tool: WriteTool) -> Iterator[checks.CheckMessage]:
    try:
        action = declare(tool)
    except Exception as error:
        yield checks.Warning(
            f"The declaration of {tool.name!r} is dropped: {error}",
            hint="The tool still runs, but editors are not offered it.",
            id="editor_actions.W001",
        )
        return
    for label in action.subjects if action else ():
        model = installed_model(label)
        if model is None and label in tool.binds:
            # The runtime's own check reports it.
            continue
        if not tool.binds_to(model):
            yield checks.Error(
                f"{tool.name!r} declares the subject {label!r}, but cannot be bound to it.",
                hint="A subject is the record an editor selects. List it in the tool's `binds`.",
                id="editor_actions.E002",
            )
        elif not any(action and action.applies_to(each) for each in all_subject_models()):
            yield checks.Warning(
                f"No admin offers {tool.name!r} for {label}.",
                hint="Put EditorActionsMixin first in the bases of that model's ModelAdmin.",
                id="editor_actions.W002",
            )


def _check_fields(tool: FieldAction) -> Iterator[checks.CheckMessage]:
    names = ", ".join(field.name for field in tool.model._meta.get_fields())
    for problem in tool.problems():
        yield checks.Error(
            f"{tool.name!r}: {problem}", hint=f"Its fields are: {names}.", id="editor_actions.E003"
        )


def _check_shown(tool: FieldAction) -> list[checks.CheckMessage]:
    """A field that the admin hides is neither read nor written, which is easy to overlook."""
    sites = (host for host in hosts.values() if isinstance(host, AdminHost))
    admins = [
        admin for site in sites for admin in site.subject_admins() if tool.binds_to(admin.model)
    ]
    names = dict.fromkeys(path.split(LOOKUP_SEP)[0] for path in (*tool.reads, *tool.writes))
    return [
        checks.Error(
            f"{tool.name!r} names the field {name!r}, which the admin does not show.",
            hint="Add it to the admin's fields, or to readonly_fields if it is only read.",
            id="editor_actions.E004",
        )
        for name in names
        if admins
        and not is_reverse(tool.model._meta.get_field(name))
        and all(never_shows(admin, name) for admin in admins)
    ]
