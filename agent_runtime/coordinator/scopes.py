"""Telling a conversation's tasks apart: the runs of one task share a scope."""

from typing import Any

from django.db.models import Max, QuerySet, TextField
from django.db.models.fields.json import KT
from django.db.models.functions import Cast

from agent_runtime.coordinator.jobs import task_job
from agent_runtime.models import Conversation, Run

# Without the cast, SQLite would compare a scope such as "12" as a number.
SCOPE = Cast(KT("state__task__scope"), TextField())


def scope_of(run: Run) -> str:
    return task_job(run).state.task.scope


def latest_scope(conversation: Conversation) -> str:
    """The task that was last started or continued. An older one may have a later executor."""
    # For `planner=None`, SQLite would go through all runs that have none.
    turns = conversation.runs.exclude(planner__gt=0).order_by("pk")
    return turns.values_list(SCOPE, flat=True).last() or ""


def task_runs(conversation: Conversation | int, scope: str) -> QuerySet[Run]:
    runs = Run.objects.filter(conversation=conversation).alias(scope=SCOPE).filter(scope=scope)
    return runs.defer("transcript").order_by("pk")


def task_ends(runs: QuerySet[Run]) -> QuerySet[Run, Any]:
    """A row for each task among `runs`, with the key of its `last` run."""
    return runs.order_by().values("conversation", scope=SCOPE).annotate(last=Max("pk"))
