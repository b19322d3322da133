"""What an editor may ask of a task on one record."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from uuid import uuid4

from django import forms
from django.db.models import Model
from django.utils.translation import gettext_lazy as _

from agent_runtime.coordinator import MAX_TASK_LENGTH
from agent_runtime.models import Configuration
from agent_runtime.text import as_typed
from agent_runtime.tools import ReadTool
from editor_actions.catalogue import Catalogue


@dataclass(frozen=True, slots=True)
class TaskTool:
    name: str
    label: str
    description: str
    configuration: Configuration
    writes: bool


def task_tools(catalogue: Catalogue, record: Model) -> list[TaskTool]:
    writers = [
        TaskTool(o.name, str(o.action.label), str(o.action.description), o.configuration, True)
        for o in catalogue.offers_for(record)
    ]
    return [*writers, *_readers(catalogue)]


def _readers(catalogue: Catalogue) -> Iterator[TaskTool]:
    policy = catalogue.gate.policy
    for tool in policy.enabled_tools():
        configuration = policy.configuration_for(tool)
        if isinstance(tool, ReadTool) and not catalogue.gate.refusal(tool.name, configuration):
            yield TaskTool(tool.name, policy.label(tool.name), "", configuration, False)


class _Text(forms.CharField):
    def to_python(self, value: Any) -> str:
        # A browser counts a line break as one character and sends two.
        return as_typed(super().to_python(value) or "")


class ContinueForm(forms.Form):
    # Submitting the same form twice starts nothing twice.
    key = forms.UUIDField(initial=uuid4, widget=forms.HiddenInput)
    text = _Text(
        label=_("Anything to add? (optional)"),
        required=False,
        max_length=MAX_TASK_LENGTH,
        widget=forms.Textarea(attrs={"rows": 2}),
    )


class StartForm(ContinueForm):
    text = _Text(
        label=_("What should be done?"),
        max_length=MAX_TASK_LENGTH,
        widget=forms.Textarea(attrs={"rows": 4, "autofocus": True}),
    )
    tools = forms.MultipleChoiceField(
        error_messages={
            "required": _("Tick at least one tool."),
            "invalid_choice": _("One of the ticked tools is no longer available. Choose again."),
        }
    )
    plan_only = forms.BooleanField(required=False)

    def __init__(self, data: Any, tools: list[TaskTool]) -> None:
        super().__init__(data, initial={"tools": [each.name for each in tools if not each.writes]})
        field: Any = self.fields["tools"]
        field.choices = [(each.name, each.label) for each in tools]
