"""Set-up mistakes in the runtime, found at start-up and without a network call."""

from collections.abc import Iterator, Mapping
from typing import Any

from django.apps import apps
from django.core import checks
from django.db import DEFAULT_DB_ALIAS, DatabaseError, connections, router
from django.utils.module_loading import import_string

from agent_runtime.conf import settings
from agent_runtime.fields.changes import installed_model
from agent_runtime.models import LanguageModel, Run
from agent_runtime.providers.aliases import DEFAULT_ALIAS, get_alias
from agent_runtime.tools.contract import WriteTool
from agent_runtime.tools.registry import registry

ALIAS_KEYS = {"BACKEND", "OPTIONS", "TRUST_ZONE", "CONCURRENCY", "INITIAL_CONCURRENCY"}


def _error(number: int, message: str, hint: str) -> checks.Error:
    return checks.Error(message, hint=hint, id=f"agent_runtime.E{number:03}")


@checks.register()
def check_runtime(**kwargs: Any) -> list[checks.Error]:
    return [*_check_providers(), *_check_paths(), *_check_tools()]


@checks.register(checks.Tags.database)
def check_database(databases: Any = None, **kwargs: Any) -> list[checks.CheckMessage]:
    if DEFAULT_DB_ALIAS not in (databases or ()):
        return []
    connection = connections[DEFAULT_DB_ALIAS]
    if connection.vendor == "oracle" or not connection.features.can_return_rows_from_bulk_insert:
        message = f"{connection.display_name} is not supported in this version."
        return [_error(8, message, "Use PostgreSQL, MariaDB, or SQLite 3.35 or later.")]
    try:
        strays = list(LanguageModel.objects.exclude(provider__in=settings.PROVIDERS))
    except DatabaseError:
        # Not migrated yet.
        return []
    # A warning, because an error would stop the `migrate` that precedes the repair.
    return [
        checks.Warning(
            f"The language model {model.name!r} names the unknown provider {model.provider!r}.",
            hint="Add that alias to AGENT_PROVIDERS, or change the model in the admin.",
            id="agent_runtime.W001",
        )
        for model in strays
    ]


def _check_providers() -> Iterator[checks.Error]:
    if DEFAULT_ALIAS not in settings.PROVIDERS:
        yield _error(1, "AGENT_PROVIDERS has no 'default' alias.", "Name one provider 'default'.")
    hint = (
        "An entry has a BACKEND such as 'agent_runtime.providers.OpenAIChat', and may have "
        "OPTIONS, a TRUST_ZONE ('untrusted', 'external' or 'local') and a CONCURRENCY above 0."
    )
    for name, entry in settings.PROVIDERS.items():
        try:
            if not isinstance(entry, Mapping):
                raise TypeError("it must be a dictionary")
            if unknown := set(entry) - ALIAS_KEYS:
                raise ValueError(f"unknown keys {sorted(unknown)}")
            alias = get_alias(name)
            if min(alias.concurrency, alias.initial_concurrency) < 1 or not callable(
                alias.backend.send
            ):
                raise ValueError("CONCURRENCY is below 1")
        except Exception as error:
            yield _error(2, f"AGENT_PROVIDERS[{name!r}] is not usable: {error!r}.", hint)


def _check_paths() -> Iterator[checks.Error]:
    for path in filter(None, [*settings.GUARDRAILS, settings.PREPARE_REQUEST, settings.RUNNER]):
        try:
            import_string(path)
        except ImportError as error:
            hint = "Correct it in AGENT_GUARDRAILS, AGENT_PREPARE_REQUEST or AGENT_RUNNER."
            yield _error(3, f"{path!r} cannot be imported: {error}.", hint)
    if not apps.is_installed("django.contrib.admin"):
        yield _error(
            4, "The admin is not installed.", "Add 'django.contrib.admin' to INSTALLED_APPS."
        )


def _check_tools() -> Iterator[checks.Error]:
    for tool in registry.duplicates:
        yield _error(5, f"Two tools are named {tool.name!r}.", "Give each tool a name of its own.")
    written = [Run._meta.label]
    for tool in registry.tools.values():
        written += tool.binds if isinstance(tool, WriteTool) else ()
    for label in dict.fromkeys(written):
        model = installed_model(label)
        if model is None:
            hint = "Write it as 'app_label.Model', and check that its app is in INSTALLED_APPS."
            yield _error(6, f"A tool names the unknown model {label!r}.", hint)
        elif router.db_for_write(model) != DEFAULT_DB_ALIAS:
            hint = "Route it to 'default': a write must commit together with its verdict."
            yield _error(7, f"{label} is written to another database.", hint)
