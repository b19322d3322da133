"""Keeping what an editor picked, and working through it a batch at a time."""

from dataclasses import dataclass, replace
from datetime import timedelta

from django.db.models import Model
from django.utils import timezone

from agent_runtime.users import User
from editor_actions.batches.ids import ParsedIds, parse_ids
from editor_actions.models import Selection

SELECTION_LIMIT = 50_000
SELECTION_LIFETIME = timedelta(days=7)


def new_selection(user: User, action: str, model: type[Model], ids: ParsedIds) -> Selection:
    return Selection(
        user_id=user.pk,
        action=action,
        subject_type=model._meta.label_lower,
        keys=list(map(str, ids.keys)),
        junk=ids.junk,
        cut=ids.cut,
    )


def keep_selection(user: User, action: str, model: type[Model], ids: ParsedIds) -> Selection:
    expired = Selection.objects.filter(created_at__lt=timezone.now() - SELECTION_LIFETIME)
    expired.only("pk").delete()
    selection = new_selection(user, action, model, ids)
    selection.save(force_insert=True)
    return selection


@dataclass(frozen=True, slots=True)
class Portion:
    """A selection from `offset` on. Earlier batches have dealt with what lies before."""

    selection: Selection
    offset: int = 0

    def parse(self, model: type[Model], limit: int) -> ParsedIds:
        parsed = parse_ids(self.selection.keys[self.offset : self.offset + limit], model, limit)
        junk = 0 if self.offset else self.selection.junk
        return replace(parsed, junk=junk, cut=self.selection.cut)

    def earlier_keys(self) -> set[str]:
        return set(self.selection.keys[: self.offset])

    def beyond(self, limit: int) -> int:
        """How many entries `parse()` leaves unread."""
        return max(len(self.selection.keys) - self.offset - limit, 0)
