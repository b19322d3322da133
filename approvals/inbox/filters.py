"""Narrowing the inbox. Choices and counts come only from cards that the user may see."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import Any, NamedTuple
from uuid import UUID

from django import forms
from django.contrib.auth import get_user_model
from django.db.models import BigIntegerField, Count, Min, Q, QuerySet
from django.utils.http import urlencode
from django.utils.text import capfirst
from django.utils.translation import gettext_lazy as _

from agent_runtime.fields import installed_model
from agent_runtime.tools import Policy
from agent_runtime.users import display_name
from approvals.models import Proposal

# Later batches move up as these are cleared, and each card links to its own.
BATCHES_OFFERED = 30
_COLUMNS = {
    "action": "action",
    "batch": "batch_id",
    "model": "subject_type",
    "requester": "requester",
    "run": "pk",
}


class Option(NamedTuple):
    value: str
    label: str
    cards: int


class Menu(NamedTuple):
    name: str
    label: str
    chosen: str
    options: list[Option]


class Tally(NamedTuple):
    action: str
    batch: UUID | None
    model: str
    requester: Any
    cards: int
    first: int


def tally_of(proposals: QuerySet[Proposal]) -> list[Tally]:
    """Every count on the page, oldest first, in one pass: asking the admin's rights is costly."""
    kinds = proposals.order_by().values_list("action", "batch_id", "subject_type", "requester")
    return [Tally(*row) for row in kinds.annotate(Count("pk"), first=Min("pk")).order_by("first")]


class Filters(forms.Form):
    action = forms.CharField(label=_("Action"), required=False, max_length=100)
    batch = forms.UUIDField(label=_("Batch"), required=False)
    model = forms.CharField(label=_("Record type"), required=False, max_length=200)
    requester = forms.CharField(label=_("Requester"), required=False, max_length=255)
    run = forms.IntegerField(
        label=_("Run"), required=False, min_value=0, max_value=BigIntegerField.MAX_BIGINT
    )
    # The last run of the page before. A page number would skip cards as earlier ones are decided.
    after = forms.IntegerField(label=_("Page"), required=False)
    # Without JavaScript, the page after a verdict starts with that run's last verdict.
    decided = forms.IntegerField(label=_("Run"), required=False)

    def clean_model(self) -> str:
        return str(self.cleaned_data["model"]).lower()

    def clean_requester(self) -> Any:
        key = self.cleaned_data["requester"]
        return get_user_model()._meta.pk.clean(key, None) if key else None

    def value(self, name: str) -> Any:
        self.is_valid()
        return self.cleaned_data.get(name)

    @property
    def chosen(self) -> dict[str, Any]:
        return {name: self.value(name) for name in _COLUMNS if self.value(name) not in (None, "")}

    def query(self, **changed: Any) -> str:
        """The query string of this page, or of one that differs from it."""
        values = {**self.chosen, "after": self.value("after"), **changed}
        return urlencode({name: value for name, value in values.items() if value is not None})

    def narrow(self, proposals: QuerySet[Proposal]) -> QuerySet[Proposal]:
        if not self.is_valid():
            return proposals.none()
        conditions = {name: Q((_COLUMNS[name], value)) for name, value in self.chosen.items()}
        if "run" in conditions:
            # The link to a plan goes on to the cards that carry it out.
            conditions["run"] |= Q(planner=self.chosen["run"])
        return proposals.filter(*conditions.values())

    def count(self, tally: Sequence[Tally], proposals: QuerySet[Proposal]) -> int:
        """How many of the tallied `proposals` pass."""
        if "run" in self.chosen or not self.is_valid():
            return self.narrow(proposals).count()
        chosen = self.chosen.items()
        return sum(row.cards for row in tally if all(getattr(row, n) == v for n, v in chosen))

    def menus(self, tally: Sequence[Tally], policy: Policy) -> list[Menu]:
        counts = {name: Counter[Any]() for name in ("action", "batch", "model", "requester")}
        for row in tally:
            for name, counter in counts.items():
                counter[getattr(row, name)] += row.cards
        actions, batches, models, requesters = counts.values()
        users = get_user_model()._default_manager.in_bulk(requesters.keys() - {None})
        options = {
            "action": _options(actions, {name: policy.label(name) for name in actions if name}),
            "batch": _batches(tally, batches, policy),
            "model": _options(models, {label: _model_name(label) for label in models if label}),
            "requester": _options(requesters, {k: display_name(v) for k, v in users.items()}),
        }
        return [self._menu(name, each, counts[name]) for name, each in options.items()]

    def _menu(self, name: str, options: list[Option], counts: Counter[Any]) -> Menu:
        chosen = str(self.chosen.get(name, ""))
        if chosen and all(option.value != chosen for option in options):
            cards = counts[self.chosen[name]]
            options = [Option(chosen, chosen[:8] if name == "batch" else chosen, cards), *options]
        return Menu(name, str(self.fields[name].label), chosen, options)


def _options(counts: Counter[Any], labels: Mapping[Any, str]) -> list[Option]:
    options = (Option(str(key), label, counts[key]) for key, label in labels.items())
    return sorted(options, key=lambda option: option.label.casefold())


def _batches(tally: Sequence[Tally], counts: Counter[Any], policy: Policy) -> list[Option]:
    oldest = islice((row for row in tally if row.batch), BATCHES_OFFERED)
    return [
        Option(
            str(row.batch), f"{str(row.batch)[:8]} · {policy.label(row.action)}", counts[row.batch]
        )
        for row in oldest
    ]


def _model_name(label: str) -> str:
    model = installed_model(label)
    return str(capfirst(model._meta.verbose_name)) if model else label
