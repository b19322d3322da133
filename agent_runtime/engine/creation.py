"""Storing new runs."""

from collections.abc import Sequence

from django.db import connection

from agent_runtime.engine.transitions import lease_end
from agent_runtime.models import Run
from agent_runtime.models.states import Status

COPIES_PER_QUERY = 300


def store(runs: Sequence[Run], status: Status) -> None:
    """Insert new runs: queued, or running under this process's lease."""
    for run in runs:
        run.status = status
        run.lease_ends_at = None if run.background else lease_end()
    Run.objects.bulk_create(runs)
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
