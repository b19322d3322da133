"""What stands where a card stood: the card, or a result line and the task's next card."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

from django.utils.translation import gettext

from agent_runtime.hosts import Access
from agent_runtime.models import Run
from approvals.inbox.cards import Card
from approvals.inbox.desk import Desk
from approvals.inbox.drafts import Draft
from approvals.inbox.results import Result
from approvals.inbox.waiting import readable_run
from approvals.models import Verdict
from approvals.verdicts.cases import verdict_on


class Notice(NamedTuple):
    text: str
    is_refusal: bool = False


@dataclass
class Place:
    # None where the viewer may not see the run.
    card: Card | None
    # Of the card that stood here, or "" where a model was at work.
    digest: str
    notice: Notice | None = None
    draft: Draft = field(default_factory=Draft)
    # False where the task's next card has a place of its own already.
    goes_on: bool = True
    # The card could not be approved as it stands.
    is_stale: bool = False

    @classmethod
    def reloaded(cls, card: Card | None, digest: str | None, draft: Draft | None = None) -> Self:
        """Says so if a card other than the one with `digest` waits now."""
        place = cls(card, digest or "", draft=draft or Draft())
        if digest is None or not (card and card.is_waiting) or card.run.setback or place.result:
            return place
        if not digest:
            place.notice = Notice(gettext("This is the new proposal."))
        elif digest != card.run.digest:
            place.notice = Notice(gettext("The card has changed. Read the new one."))
        return place

    @cached_property
    def result(self) -> Result | None:
        if (card := self.card) is None:
            return None
        verdict = verdict_on(card.run, self.digest.replace("\x00", ""))
        is_settled = verdict and verdict.kind != Verdict.Kind.CHANGES_ASKED
        return Result(card, verdict) if is_settled or not card.run.is_live else None

    @cached_property
    def following(self) -> Card | None:
        """The run that has this place's next card, or is working towards it."""
        card = self.card
        if card and card.run.conversation_id and not card.run.is_live:
            key = Run.objects.filter(planner=card.run).values_list("pk", flat=True).first()
            card = card_of(card.desk.access, key) if key else None
        if card is None or not card.job.has_cards_to_come or (self.result and not self.goes_on):
            return None
        return card if self.result else Card(card.desk, card.run, self.draft)

    @property
    def leftovers(self) -> list[str]:
        """What the viewer typed and has no input left for."""
        card = None if self.result else self.following
        return card.leftovers if card else self.draft.texts


def card_of(access: Access, run_id: int) -> Card | None:
    run = readable_run(access, run_id)
    return Card(Desk(access, [run]), run) if run else None


def last_result(access: Access, run_id: int) -> Place | None:
    """The place of the run's last verdict, if the run has moved past that card."""
    card = card_of(access, run_id)
    verdict = card.run.verdicts.defer("proposed").order_by("pk").last() if card else None
    place = Place(card, (verdict.undoes or verdict).digest or "") if verdict else None
    return place if place and place.result else None
