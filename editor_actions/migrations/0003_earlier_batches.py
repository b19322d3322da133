"""Works out for stored batches what new ones note when they start."""

import json
from typing import Any

from django.db import migrations
from django.db.models import F
from django.db.models.functions import Coalesce

RESTARTABLE = {
    "failed",
    "interrupted",
    "budget-exhausted",
    "never-started",
    "cancelled",
    "withdrawn",
    "expired",
    "nothing-proposed",
}


def fill_batches(apps: Any, schema_editor: Any) -> None:
    database = schema_editor.connection.alias
    batches = apps.get_model("editor_actions", "Batch").objects.using(database)
    batches.update(series=Coalesce(F("selection_id"), F("id")))
    for action in apps.get_model("editor_actions", "CustomAction").objects.using(database):
        batches.filter(action=f"custom_{action.pk}").update(action_label=action.label)


def fill_selections(apps: Any, schema_editor: Any) -> None:
    database = schema_editor.connection.alias
    runs = apps.get_model("agent_runtime", "Run").objects.using(database)
    selections = apps.get_model("editor_actions", "Selection").objects.using(database)
    for selection in selections.iterator(chunk_size=10):
        since = runs.filter(
            requester=selection.user_id,
            action=selection.action,
            subject_type=selection.subject_type,
            created_at__gte=selection.created_at,
        )
        started = set(since.values_list("subject_id", flat=True))
        for place, key in enumerate(selection.keys, 1):
            if key in started:
                selection.taken = place
                started.remove(key)
        selection.save(update_fields=["taken"])


def fill_restarts(apps: Any, schema_editor: Any) -> None:
    database = schema_editor.connection.alias
    restart = apps.get_model("editor_actions", "Restart")
    batches = apps.get_model("editor_actions", "Batch").objects.using(database)
    runs = apps.get_model("agent_runtime", "Run").objects.using(database)
    runs = runs.filter(batch_id__in=batches.values("pk")).order_by("pk")
    left_over: dict[tuple[str, ...], int] = {}
    restarts = []
    for run in runs.defer("transcript", "proposal").iterator():
        job = (
            run.action,
            run.subject_type,
            run.subject_id,
            json.dumps(run.choices, sort_keys=True),
        )
        if earlier := left_over.pop(job, None):
            restarts.append(restart(run_id=earlier, batch_id=run.batch_id))
        if run.termination_reason in RESTARTABLE and not run.written:
            left_over[job] = run.pk
    restart.objects.using(database).bulk_create(restarts, batch_size=500, ignore_conflicts=True)


class Migration(migrations.Migration):
    dependencies = [("editor_actions", "0002_series_and_restarts")]
    # It reads columns that go away.
    run_before = [("agent_runtime", "0003_jobs_and_reservations")]

    operations = [
        migrations.RunPython(fill, migrations.RunPython.noop, elidable=True)
        for fill in (fill_batches, fill_selections, fill_restarts)
    ]
