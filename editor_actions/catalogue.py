"""What a user may do, overall and with one record. Pages show this, and starting checks this."""

from dataclasses import dataclass
from functools import cached_property

from django.db.models import Model
from django.utils.translation import gettext

from agent_runtime.fields import kind_of
from agent_runtime.hosts import Access
from agent_runtime.models import Configuration
from agent_runtime.records import field_refusal
from agent_runtime.tools import Gate, Tool, WriteTool
from editor_actions.declarations import EditorAction, declaration_of


class NotOffered(Exception):
    """The user cannot use this action on this model. The message says why."""


@dataclass(frozen=True, slots=True)
class Offer:
    tool: WriteTool
    action: EditorAction
    configuration: Configuration

    @property
    def name(self) -> str:
        return self.tool.name

    @property
    def has_only_empty(self) -> bool:
        """The choice means something only where the subject's own fields are written."""
        return bool(self.tool.writes)

    @property
    def only_empty_by_default(self) -> bool:
        """Not where it would skip every record: for a rewrite, or for flags and choices alone."""
        model, writes = self.action.models[0], self.tool.writes
        is_rewrite = not set(writes).isdisjoint(self.tool.reads)
        return not is_rewrite and any(kind_of(model, name).can_be_empty for name in writes)


class Catalogue:
    def __init__(self, access: Access) -> None:
        self.access = access
        self.gate = Gate(access)

    def offers(self, model: type[Model]) -> list[Offer]:
        return [offer for offer in self._enabled if not self._model_refusal(offer, model)]

    def offers_for(self, record: Model) -> list[Offer]:
        offers = self.offers(type(record))
        return [each for each in offers if not field_refusal(self.access, record, each.tool.writes)]

    def offer(self, name: str, model: type[Model]) -> Offer:
        tool = self.gate.policy.tool(name)
        offer = self._declared(tool) if tool else None
        if offer is None:
            raise NotOffered(gettext("There is no action “%(action)s”.") % {"action": name})
        if refusal := self._model_refusal(offer, model):
            raise NotOffered(refusal)
        return offer

    @cached_property
    def _enabled(self) -> list[Offer]:
        return list(filter(None, map(self._declared, self.gate.policy.enabled_tools())))

    def _declared(self, tool: Tool) -> Offer | None:
        if not (isinstance(tool, WriteTool) and (action := declaration_of(tool))):
            return None
        return Offer(tool, action, self.gate.policy.configuration_for(tool))

    def _model_refusal(self, offer: Offer, model: type[Model]) -> str:
        names = {"action": offer.action.label, "records": model._meta.verbose_name_plural}
        if not (offer.action.applies_to(model) and offer.tool.binds_to(model)):
            return gettext("“%(action)s” is not an action for %(records)s.") % names
        if refusal := self.gate.refusal(offer.name, offer.configuration):
            return refusal
        may_add = all(self.access.may("add", each) for each in offer.tool.creates(model))
        if not (may_add and self.access.might("change", model)):
            return gettext("No permission to use “%(action)s” on %(records)s.") % names
        return ""
