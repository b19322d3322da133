"""Keeping what an editor picked, and working through it a batch at a time."""

from dataclasses import dataclass, replace
from datetime import timedelta

from django.db.models import Model
from django.utils import timezone

from agent_runtime.users import User
from editor_actions.batches.ids import ParsedIds, Untaken, parse_ids
from editor_actions.models import Batch, Selection

SELECTION_LIMIT = 50_000
SELECTION_LIFETIME = timedelta(days=7)


class AlreadyStarted(Exception):
    """A batch has taken these entries of the selection."""


def new_selection(user: User, action: str, model: type[Model], ids: ParsedIds) -> Selection:
    return Selection(
        user_id=user.pk,
        action=action,
        subject_type=model._meta.label_lower,
        keys=list(map(str, ids.keys)),
        junk=ids.junk,
        cut=ids.cut,
        untaken=ids.untaken,
    )


def keep_selection(
    user: User, action: str, model: type[Model], ids: ParsedIds, source: Batch | None = None
) -> Selection:
    expired = Selection.objects.filter(created_at__lt=timezone.now() - SELECTION_LIFETIME)
    expired.only("pk").delete()
    selection = new_selection(user, action, model, ids)
    selection.source = source
    selection.save(force_insert=True)
    return selection


@dataclass(frozen=True, slots=True)
class Portion:
    """A selection from `offset` on. Earlier batches have dealt with what lies before."""

    selection: Selection
    offset: int = 0

    def parse(self, model: type[Model], limit: int) -> ParsedIds:
        parsed = parse_ids(self.selection.keys[self.offset : self.offset + limit], model, limit)
        selection = self.selection
        junk, untaken = selection.junk, selection.untaken
        if self.offset:
            # The first batch has named the rest.
            junk, untaken = 0, Untaken(last_read=untaken.get("last_read", ""))
        return replace(parsed, junk=junk, cut=selection.cut, untaken=untaken)

    @property
    def is_taken(self) -> bool:
        return self.offset < self.selection.taken

    def take(self, count: int) -> None:
        """Claim the next entries for a batch. Only one of two racing calls gets them."""
        if self.selection._state.adding:
            return
        untaken = Selection.objects.filter(pk=self.selection.pk, taken__lte=self.offset)
        if not untaken.update(taken=self.offset + count):
            raise AlreadyStarted

    def earlier_keys(self) -> set[str]:
        return set(self.selection.keys[: self.offset])
