"""What admins decide about models and tools."""

from decimal import Decimal
from typing import Any

from django.contrib.auth.models import Group
from django.core.exceptions import ValidationError
from django.core.validators import MinValueValidator
from django.db import models
from django.db.models.signals import class_prepared, pre_delete
from django.dispatch import receiver
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agent_runtime.conf import settings
from agent_runtime.providers.aliases import DEFAULT_ALIAS, ProviderAlias, get_alias
from agent_runtime.providers.prices import Prices

DEFAULT_CONFIGURATION = "default"
DEFAULT_CONTEXT_SIZE = 128_000


def _price(name: Any, help_text: Any) -> "models.DecimalField[Decimal | None, Decimal | None]":
    return models.DecimalField(
        name,
        max_digits=12,
        decimal_places=6,
        null=True,
        blank=True,
        validators=[MinValueValidator(0)],
        help_text=help_text,
    )


class LanguageModel(models.Model):
    class Effort(models.TextChoices):
        AUTOMATIC = "", _("Automatic: low for actions")
        NONE = "none", _("No reasoning")
        LOW = "low", _("Low")
        MEDIUM = "medium", _("Medium")
        HIGH = "high", _("High")

    name = models.CharField(
        _("name"), max_length=200, help_text=_("The model's name as the provider spells it.")
    )
    provider = models.CharField(_("provider"), max_length=100, default=DEFAULT_ALIAS)
    input_price = _price(_("input price"), _("Per million tokens. Empty means unknown."))
    output_price = _price(_("output price"), _("Per million tokens. Empty means unknown."))
    cache_read_price = _price(_("cache read price"), _("Empty means the input price."))
    cache_write_price = _price(_("cache write price"), _("Empty means 1.25 times the input price."))
    context_size = models.PositiveIntegerField(
        _("context size"),
        default=DEFAULT_CONTEXT_SIZE,
        validators=[MinValueValidator(256)],
        help_text=_("Tokens that one request and its answer may hold together."),
    )
    reasoning_effort = models.CharField(
        _("reasoning effort"),
        max_length=10,
        choices=Effort,
        default=Effort.AUTOMATIC,
        blank=True,
        help_text=_("More is slower and costs more. Left out for a model that does not reason."),
    )
    sees_images = models.BooleanField(
        _("sees images"),
        default=True,
        help_text=_(
            "Switch off for a model that reads only text. Jobs on images are then skipped."
        ),
    )
    calls_tools = models.BooleanField(
        _("calls tools"),
        default=True,
        help_text=_("Switch off for a model without tool calling. It then answers in JSON."),
    )

    # How far the provider's count of input tokens has exceeded ours. None until it has answered.
    hidden_tokens = models.PositiveIntegerField(null=True, editable=False)
    image_token_factor = models.FloatField(null=True, editable=False)

    class Meta:
        verbose_name = _("language model")
        verbose_name_plural = _("language models")
        constraints = [
            models.UniqueConstraint(fields=["provider", "name"], name="agent_model_named_once")
        ]

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        if self.provider not in settings.PROVIDERS:
            message = gettext("There is no such provider. Choose one of: %(aliases)s.")
            raise ValidationError(
                {"provider": message % {"aliases": ", ".join(settings.PROVIDERS)}}
            )


class Configuration(models.Model):
    class Planner(models.TextChoices):
        TOOLS = "tools", _("Reads with tools, then plans")
        RAW = "raw", _("Plans in one request")
        NONE = "none", _("No planner")

    name = models.CharField(_("name"), max_length=100, unique=True)
    model = models.ForeignKey(
        LanguageModel, models.PROTECT, null=True, blank=True, verbose_name=_("language model")
    )
    # What `configure_agent --preset-model` named last. None if that is not known.
    preset_model = models.CharField(  # noqa: DJ001
        max_length=200, null=True, blank=True, default="", editable=False
    )
    system_prompt = models.TextField(_("system prompt"), blank=True)
    style_guide = models.TextField(_("style guide"), blank=True)
    glossary = models.TextField(_("glossary"), blank=True)
    blocked_terms = models.TextField(
        _("blocked terms"),
        blank=True,
        help_text=_("One per line. A proposal that contains one is blocked."),
    )
    max_output_tokens = models.PositiveIntegerField(
        _("output ceiling"),
        default=8192,
        help_text=_("The most tokens per answer, reasoning included. 0 means no ceiling."),
    )
    allowed_groups = models.JSONField(
        _("allowed tool groups"), default=list, blank=True, help_text=_("Empty means all.")
    )
    user_groups = models.ManyToManyField(
        "auth.Group",
        blank=True,
        related_name="+",
        verbose_name=_("permitted user groups"),
        help_text=_("Empty means all."),
    )
    # A permitted group was deleted, so having none left does not mean all.
    has_lost_group = models.BooleanField(default=False, editable=False)
    closing_reply = models.BooleanField(
        _("closing reply"),
        default=False,
        help_text=_("Ask the model for a closing remark after the write. This costs a request."),
    )
    second_approver = models.BooleanField(
        _("second approver"), default=False, help_text=_("Nobody may approve their own run.")
    )
    round_limit = models.PositiveSmallIntegerField(
        _("round limit"),
        default=12,
        validators=[MinValueValidator(1)],
        help_text=_("Answers that one run may ask for."),
    )
    root_token_limit = models.PositiveIntegerField(
        _("root token limit"),
        default=300_000,
        help_text=_("For one record's run, or for all runs of a task. 0 means no limit."),
    )
    root_time_limit = models.PositiveIntegerField(
        _("root time limit"),
        default=900,
        help_text=_("Seconds of work, not of waiting for a person. 0 means no limit."),
    )
    run_token_limit = models.PositiveIntegerField(
        _("run token limit"),
        default=0,
        help_text=_("A stricter limit for each single run. 0 means no limit."),
    )
    planner = models.CharField(_("planner"), max_length=10, choices=Planner, default=Planner.TOOLS)
    planner_configuration = models.ForeignKey(
        "self",
        models.SET_NULL,
        null=True,
        blank=True,
        related_name="+",
        verbose_name=_("planner configuration"),
        help_text=_("Empty means this one."),
    )
    review_plan = models.BooleanField(
        _("review the plan"), default=True, help_text=_("A task's plan waits in the inbox.")
    )

    class Meta:
        verbose_name = _("configuration")
        verbose_name_plural = _("configurations")

    def __str__(self) -> str:
        return self.name

    @property
    def provider_name(self) -> str:
        return self.model.provider if self.model else DEFAULT_ALIAS

    @property
    def provider(self) -> ProviderAlias:
        return get_alias(self.provider_name)

    @property
    def context_size(self) -> int:
        return self.model.context_size if self.model else DEFAULT_CONTEXT_SIZE

    @property
    def prices(self) -> Prices | None:
        """None if unknown. One price alone would make the other side look free."""
        model = self.model
        if model and model.input_price is not None and model.output_price is not None:
            return Prices(
                model.input_price,
                model.output_price,
                model.cache_read_price,
                model.cache_write_price,
            )
        return None if self.provider.backend.is_language_model else Prices(Decimal(0), Decimal(0))


def _note_lost_group(*, instance: Group, **kwargs: Any) -> None:
    Configuration.objects.filter(user_groups=instance.pk).update(has_lost_group=True)


@receiver(class_prepared)
def _watch_groups(sender: type[models.Model], **kwargs: Any) -> None:
    """Deleting through a proxy of Group signals under the proxy's name only."""
    if issubclass(sender, Group):
        pre_delete.connect(_note_lost_group, sender)
        for subclass in sender.__subclasses__():
            _watch_groups(subclass)


_watch_groups(Group)


class ToolSetting(models.Model):
    """An admin's settings for one tool or group. Without a row, only writing tools are off."""

    class Kind(models.TextChoices):
        TOOL = "tool", _("Tool")
        GROUP = "group", _("Group")

    kind = models.CharField(max_length=5, choices=Kind, default=Kind.TOOL)
    name = models.CharField(_("name"), max_length=100)
    enabled = models.BooleanField(_("enabled"), default=False)
    configuration = models.ForeignKey(
        Configuration,
        # Falling back to the default could send the records to another provider.
        models.PROTECT,
        null=True,
        blank=True,
        verbose_name=_("configuration"),
        help_text=_("Empty means the default configuration."),
    )
    instruction = models.TextField(_("extra instruction"), blank=True)

    class Meta:
        verbose_name = _("tool")
        verbose_name_plural = _("tools")
        constraints = [models.UniqueConstraint(fields=["kind", "name"], name="agent_tool_set_once")]

    def __str__(self) -> str:
        return self.name
