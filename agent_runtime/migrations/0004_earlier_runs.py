"""Moves what version 0.1 kept in loose columns into each job's state."""

from typing import Any

from django.apps.registry import Apps
from django.db import migrations
from django.db.backends.base.schema import BaseDatabaseSchemaEditor
from django.db.models import F, Q

RUNS_PER_QUERY = 500


def convert(apps: Apps, schema_editor: BaseDatabaseSchemaEditor) -> None:
    database = schema_editor.connection.alias
    runs, events, reservations = (
        apps.get_model("agent_runtime", name).objects.using(database)
        for name in ("Run", "Event", "Reservation")
    )
    runs.filter(status="waiting").update(expires_at=F("deadline"))
    with_a_process = Q(status="running") | Q(status="queued", background=False)
    runs.filter(with_a_process).update(lease_ends_at=F("deadline"))
    for run in runs.filter(status="running", reserved_tokens__gt=0):
        amounts = {
            "input_tokens": run.reserved_tokens,
            "output_tokens": 0,
            "cost": run.reserved_cost,
        }
        reservations.create(run=run, provider=run.provider, **amounts)
    # Each only repeated a row of the audit.
    events.filter(kind="verdict").delete()
    last = 0
    while chunk := list(
        runs.defer("transcript").filter(pk__gt=last).order_by("pk")[:RUNS_PER_QUERY]
    ):
        for run in chunk:
            run.state = state_of(run)
            if run.job == "planner" and run.proposal:
                run.proposal = {"plan": run.proposal["changes"][0]["after"]}
        runs.bulk_update(chunk, ["state", "proposal"])
        last = chunk[-1].pk


def state_of(run: Any) -> dict[str, Any]:
    options, brief = run.options, run.options.get("brief", {})
    opening = {
        "fingerprint": run.source_fingerprint,
        "fields": options.get("read"),
        "has_images": options.get("images"),
        "is_partial": options.get("partial"),
        "is_shortened": run.shortened,
    }
    return filled(
        {
            "tools": run.tools,
            "opening": filled(opening),
            "is_offline": options.get("offline"),
            "choices": run.choices,
            "only_empty": options.get("only_empty"),
            "keep": options.get("keep"),
            "task": options.get("task"),
            "earlier": brief.get("earlier"),
            "plan": brief.get("plan"),
            "tool_labels": brief.get("tools") != "none" and brief.get("tools"),
            "is_raw": options.get("raw"),
            "is_reviewed": options.get("review"),
            "executor_limits": (options.get("executor") or {}).get("limits"),
            "quoted": options.get("records"),
        }
    )


def filled(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value}


class Migration(migrations.Migration):
    dependencies = [("agent_runtime", "0003_jobs_and_reservations")]

    operations = [migrations.RunPython(convert, elidable=True)]
