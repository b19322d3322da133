"""Making new runs and storing them."""

from collections.abc import Sequence
from typing import Any

from django.conf import settings as django_settings
from django.db import connection
from django.db.models import Model
from django.utils import translation

from agent_runtime.budgets.limits import Limits
from agent_runtime.models import Configuration, Run
from agent_runtime.records.access import Access
from agent_runtime.runs.states import Status
from agent_runtime.runs.transitions import lease_end
from agent_runtime.statements import insert
from agent_runtime.users import display_name

COPIES_PER_QUERY = 300


def new_run(
    access: Access,
    configuration: Configuration,
    subject: Model | None,
    limits: Limits | None = None,
    **fields: Any,
) -> Run:
    return Run(
        requester_id=access.user.pk,
        requester_name=display_name(access.user),
        admin_site=access.site_name,
        language=translation.get_language() or django_settings.LANGUAGE_CODE,
        configuration_id=configuration.pk,
        provider=configuration.provider_name,
        subject_type=subject._meta.label_lower if subject else "",
        subject_id=str(subject.pk) if subject else "",
        limits=(limits or Limits.of(configuration)).as_json(),
        **fields,
    )


def store(runs: Sequence[Run], status: Status) -> None:
    """Insert new runs: queued, or running under this process's lease."""
    for run in runs:
        run.status = status
        run.deadline = None if run.background else lease_end()
    insert(runs)
    for run in runs:
        run.as_stored = dict(vars(run))


def store_copies(first: Run, subjects: Sequence[tuple[str, str]]) -> None:
    """Queue a copy of the stored run for each (subject id, open key), in order.

    The database copies the row, which for 10,000 runs is ten times as fast as `bulk_create()`.
    """
    quote = connection.ops.quote_name
    table = quote(Run._meta.db_table)
    varying = ["subject_id", "open_key", "position"]
    same = [
        quote(field.column)
        for field in Run._meta.concrete_fields
        if field.column and field.column not in varying and not field.primary_key
    ]
    rows = [(*subject, first.position + n) for n, subject in enumerate(subjects, 1)]
    with connection.cursor() as cursor:
        for start in range(0, len(rows), COPIES_PER_QUERY):
            chunk = rows[start : start + COPIES_PER_QUERY]
            cursor.execute(
                f"INSERT INTO {table} ({', '.join([*map(quote, varying), *same])}) "
                f"WITH copies (a, b, c) AS (VALUES {', '.join(['(%s, %s, %s)'] * len(chunk))}) "
                f"SELECT a, b, c, {', '.join(same)} FROM copies, {table} WHERE id = %s ORDER BY c",
                [*(value for row in chunk for value in row), first.pk],
            )
