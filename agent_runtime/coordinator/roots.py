"""Which counter a task charges."""

from django.db import transaction
from django.db.models import F

from agent_runtime.budgets.limits import Limits, RootScope
from agent_runtime.models import Conversation, Root, Run
from agent_runtime.models.conversations import MAX_SCOPE_LENGTH


def prepare_root(
    conversation: Conversation, scope: str, limits: Limits, *, follows: Run | None = None
) -> RootScope:
    """The same conversation and scope give the same counter; any other pair gives a new one.

    A turn that `follows` a run goes back to that run's counter, unless there has been a reset.
    """
    if not 0 < len(scope) <= MAX_SCOPE_LENGTH:
        raise ValueError(f"A scope has 1 to {MAX_SCOPE_LENGTH} characters.")
    stored = Conversation.objects.filter(pk=conversation.pk)
    with transaction.atomic():
        # Takes the row's lock on every database, so that two preparations agree on one root.
        stored.update(scope=F("scope"))
        conversation.refresh_from_db(fields=["scope", "root"])
        root_id = kept_root(conversation, scope, follows) or Root.objects.create().pk
        stored.update(scope=scope, root=root_id)
    conversation.scope, conversation.root_id = scope, root_id
    return RootScope(root_id=root_id, tokens=limits.root_tokens, seconds=limits.root_seconds)


def kept_root(conversation: Conversation, scope: str, follows: Run | None) -> int | None:
    """The counter that the next preparation goes on with, or None if it gets a new one."""
    if conversation.root_id is None or conversation.scope == scope:
        return conversation.root_id
    return follows.root_id if follows else None


def reset_root(conversation: Conversation) -> None:
    """The next preparation gets a new counter. Runs under way go on charging the old one."""
    Conversation.objects.filter(pk=conversation.pk).update(root=None)
    conversation.root = None
