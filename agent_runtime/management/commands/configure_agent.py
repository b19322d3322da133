from argparse import BooleanOptionalAction
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError, CommandParser
from django.db import connection, transaction
from django.db.models import Model

from agent_runtime.models import Budget, Configuration, LanguageModel, ToolSetting
from agent_runtime.providers.aliases import DEFAULT_ALIAS
from agent_runtime.providers.known_models import missing_values
from agent_runtime.tools.gate import Policy

MODEL_OPTIONS = (
    "input_price",
    "output_price",
    "context_size",
    "reasoning_effort",
    "sees_images",
    "calls_tools",
)
BUDGET_OPTIONS = ("daily_requests", "daily_tokens", "daily_cost")


class Command(BaseCommand):
    help = "Set up the default configuration. What you leave out stays as it is."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--model",
            metavar="NAME",
            help="as the provider spells it; a new one gets its known prices",
        )
        parser.add_argument(
            "--provider", metavar="ALIAS", help="the model's; 'default' if left out"
        )
        parser.add_argument(
            "--preset-model",
            metavar="NAME",
            help="for start-up scripts: as --model, but only if the name differs from last time",
        )
        parser.add_argument("--input-price", metavar="P", help="per million tokens")
        parser.add_argument("--output-price", metavar="P", help="per million tokens")
        parser.add_argument("--context-size", metavar="N")
        parser.add_argument("--reasoning-effort", choices=LanguageModel.Effort.values)
        parser.add_argument("--sees-images", action=BooleanOptionalAction)
        parser.add_argument("--calls-tools", action=BooleanOptionalAction)
        parser.add_argument("--max-output-tokens", metavar="N", help="0 means no ceiling")
        for name in BUDGET_OPTIONS:
            parser.add_argument(f"--{name.replace('_', '-')}", metavar="N", help="for each user")
        for name in ("--enable", "--disable"):
            parser.add_argument(name, nargs="+", action="extend", default=[], metavar="TOOL")

    @transaction.atomic
    def handle(self, **options: Any) -> None:
        given = {name: value for name, value in options.items() if value is not None}
        if ToolSetting._meta.db_table not in connection.introspection.table_names():
            raise CommandError("The tables are missing. Run `manage.py migrate` first.")
        policy = Policy()
        configuration = policy.default_configuration
        if preset := given.get("preset_model"):
            if _is_new_preset(configuration, preset):
                given.setdefault("model", preset)
            configuration.preset_model = preset
        if "model" in given:
            key = {"name": given["model"].strip(), "provider": given.get("provider", DEFAULT_ALIAS)}
            known = LanguageModel.objects.filter(**key).first()
            configuration.model = known or LanguageModel(
                **key, **missing_values(key["provider"], key["name"], given)
            )
        elif "provider" in given and not preset:
            raise CommandError("A provider belongs to a model. Name one with --model.")
        if configuration.model:
            _save(configuration.model, given, MODEL_OPTIONS)
            configuration.model_id = configuration.model.pk
        elif given.keys() & MODEL_OPTIONS:
            raise CommandError("Prices and capabilities belong to a model. Name one with --model.")
        _save(configuration, given, ("max_output_tokens",))
        if given.keys() & BUDGET_OPTIONS:
            default = Budget.objects.filter(user=None, configuration=None).first() or Budget()
            _save(default, given, BUDGET_OPTIONS)
        _toggle(policy, given["enable"], enabled=True)
        _toggle(policy, given["disable"], enabled=False)
        if options["verbosity"]:
            enabled = ", ".join(tool.name for tool in Policy().enabled_tools())
            self.stdout.write(f"Model: {configuration.model or 'none'}\nEnabled tools: {enabled}")


def _is_new_preset(configuration: Configuration, name: str) -> bool:
    if configuration.model is None:
        return True
    if configuration.preset_model is None:
        # The last one was not recorded, but it has left its language model behind.
        return not LanguageModel.objects.filter(name=name).exists()
    return name != configuration.preset_model


def _save(row: Model, given: dict[str, Any], names: tuple[str, ...]) -> None:
    for name in given.keys() & names:
        # An empty value clears a price or a limit.
        setattr(row, name, given[name] if str(given[name]).strip() else None)
    try:
        row.full_clean()
    except ValidationError as error:
        problems = (f"{name}: {' '.join(texts)}" for name, texts in error.message_dict.items())
        raise CommandError(" ".join(problems)) from error
    row.save()


def _toggle(policy: Policy, entries: list[str], *, enabled: bool) -> None:
    for name in " ".join(entries).replace(",", " ").split():
        if policy.tool(name) is None:
            known = ", ".join(tool.name for tool in policy.tools())
            raise CommandError(f"There is no tool {name!r}. Known tools: {known}.")
        ToolSetting.objects.update_or_create(
            kind=ToolSetting.Kind.TOOL, name=name, defaults={"enabled": enabled}
        )
