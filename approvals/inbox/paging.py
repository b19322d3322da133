"""How many cards a page of the inbox holds."""

from django.db.models import QuerySet

from agent_runtime.hosts import Access
from agent_runtime.tools import Policy
from approvals.inbox.cards import Card
from approvals.inbox.desk import Desk
from approvals.models import Proposal

CARDS_PER_PAGE = 20
# Long texts end a page early, so that its time stays that of comparing about this much.
CHARACTERS_PER_PAGE = 200_000


def page_of_cards(
    access: Access, proposals: QuerySet[Proposal], policy: Policy
) -> tuple[list[Card], bool]:
    """The first cards of `proposals`, and whether more follow."""
    # Keys first: they come from an index, where sorting whole rows would read them all.
    keys = list(proposals.values_list("pk", flat=True)[: CARDS_PER_PAGE + 1])
    runs = Proposal.objects.filter(pk__in=keys[:CARDS_PER_PAGE]).select_related("requester")
    desk = Desk(access, list(runs.defer("transcript").order_by("pk")), policy)
    cards: list[Card] = []
    characters = 0
    for run in desk.runs:
        card = Card(desk, run)
        characters += card.characters
        if cards and characters > CHARACTERS_PER_PAGE:
            break
        cards.append(card)
    return cards, len(cards) < len(keys)
