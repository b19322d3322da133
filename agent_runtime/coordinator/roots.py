"""Which counter a task charges."""

from django.db import transaction
from django.db.models import F

from agent_runtime.budgets.limits import Limits, RootScope
from agent_runtime.models import Conversation, Root
from agent_runtime.models.conversations import MAX_SCOPE_LENGTH


def prepare_root(conversation: Conversation, scope: str, limits: Limits) -> RootScope:
    """The same conversation and scope give the same counter; any other pair gives a new one."""
    if not 0 < len(scope) <= MAX_SCOPE_LENGTH:
        raise ValueError(f"A scope has 1 to {MAX_SCOPE_LENGTH} characters.")
    stored = Conversation.objects.filter(pk=conversation.pk)
    with transaction.atomic():
        # Takes the row's lock on every database, so that two preparations agree on one root.
        stored.update(scope=F("scope"))
        prepared_scope, root_id = stored.values_list("scope", "root_id").get()
        if prepared_scope != scope or root_id is None:
            root_id = Root.objects.create().pk
            stored.update(scope=scope, root=root_id)
    conversation.scope, conversation.root_id = scope, root_id
    return RootScope(root_id=root_id, tokens=limits.root_tokens, seconds=limits.root_seconds)


def reset_root(conversation: Conversation) -> None:
    """The next preparation gets a new counter. Runs under way go on charging the old one."""
    Conversation.objects.filter(pk=conversation.pk).update(root=None)
    conversation.root = None
