"""The audit as CSV that is safe to open in a spreadsheet."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from django.db.models import QuerySet, TextField
from django.db.models.functions import Cast, Length
from django.utils import timezone
from django.utils.translation import gettext

from agent_runtime.fields import Change
from agent_runtime.hosts import Access
from agent_runtime.jobs import job_of
from agent_runtime.models import PLAN_KEY, Run
from agent_runtime.tools import Policy
from approvals.audit.history import LONG_COLUMNS, FieldHistory, verdict_fields, visible_rows
from approvals.audit.reading import Reading
from approvals.deletions import subject_of
from approvals.models import Verdict

# Both limit the memory: the first for the records that verdicts name, the second for their values.
VERDICTS_PER_QUERY = 50
CHARACTERS_PER_QUERY = 2_000_000
# Without it, Excel reads UTF-8 as the computer's legacy encoding.
BYTE_ORDER_MARK = "\ufeff"

_SIGN = r"[=+\-@＝＋－＠﹦﹢﹣﹫]"
_FILLER = r'[\s\x00-\x1f\u200b-\u200f\u2060\ufeff"]'
_BREAK = r"[;\t\r\n]"
# A spreadsheet that expects semicolons ignores our quotes, and starts a cell at each break.
_FORMULA_START = re.compile(
    rf"^(?=[\t\r]|{_FILLER}*{_SIGN})|(?<={_BREAK})(?=(?:(?!{_BREAK}){_FILLER})*{_SIGN})"
)


def as_cell(value: Any) -> str:
    """Text that no spreadsheet takes for a formula."""
    if value is None or isinstance(value, int | float):
        return "" if value is None else str(value)
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)
    return _FORMULA_START.sub("'", text)


def audit_csv(access: Access, verdicts: QuerySet[Verdict]) -> Iterator[str]:
    """One row per field of each verdict that the user may see, newest first."""
    yield BYTE_ORDER_MARK + _lines([_header()])
    policy = Policy()
    whole = Verdict.objects.select_related("run").defer(*(f"run__{name}" for name in LONG_COLUMNS))
    for keys in _chunks(visible_rows(access, verdicts)):
        fields = {each: verdict_fields(each) for each in whole.filter(pk__in=keys).order_by("-pk")}
        by_run: dict[Run, list[FieldHistory]] = defaultdict(list)
        for verdict in fields:
            by_run[verdict.run] += fields[verdict]
        reading = Reading(access, by_run, by_run)
        for verdict in fields:
            yield _lines(_rows(verdict, fields[verdict], reading, policy))


def _chunks(keys: Iterator[int]) -> Iterator[list[int]]:
    """The keys in order, so few at a time that their verdicts fit into memory."""
    length = Length(Cast("proposed", TextField())) + Length(Cast("stored", TextField()))
    while window := list(islice(keys, VERDICTS_PER_QUERY)):
        lengths = dict(Verdict.objects.filter(pk__in=window).values_list("pk", length))
        chunk, total = [], 0
        for key in window:
            chunk.append(key)
            total += lengths[key]
            if total >= CHARACTERS_PER_QUERY or key == window[-1]:
                yield chunk
                chunk, total = [], 0


def _header() -> list[str]:
    return [
        gettext("Decided"),
        gettext("Verdict"),
        gettext("Approver"),
        gettext("Self-approved"),
        gettext("Run"),
        gettext("Action"),
        gettext("Requester"),
        gettext("Record"),
        gettext("Comment"),
        gettext("Record type"),
        gettext("Key"),
        gettext("Field"),
        gettext("Before"),
        gettext("Proposed"),
        gettext("Stored"),
        gettext("Changed record"),
    ]


def _rows(
    verdict: Verdict, fields: list[FieldHistory], reading: Reading, policy: Policy
) -> Iterator[list[Any]]:
    run = verdict.run
    shown, subject = reading.shown(run, fields), reading.subject(run, verdict)
    decided, shows_remarks = verdict.created_at, reading.shows_remarks(run, fields)
    if timezone.is_aware(decided):
        decided = decided.astimezone(timezone.get_default_timezone())
    common = [
        decided.isoformat(timespec="seconds"),
        verdict.get_kind_display(),
        verdict.approver_name,
        gettext("Yes") if verdict.self_approved else gettext("No"),
        run.pk,
        job_of(run).title(policy),
        run.requester_name,
        subject and subject.text,
        verdict.comment if shows_remarks else "",
    ]

    def cell(change: Change, value: Any) -> Any:
        # Numbers and JSON stay as they are, for the spreadsheet to work with.
        is_code = change.kind.field.is_relation or change.kind.field.choices
        if is_code or isinstance(value, bool):
            return reading.value(run, verdict, change, value).text
        return value

    for field in shown:
        change = field.change
        after = [
            cell(each, each.after) if each else None for each in (field.proposed, field.stored)
        ]
        values = [cell(change, change.before), *after]
        name = change.pk and reading.record(run, verdict, (change.model, change.pk)).text
        yield [*common, change.model, change.pk, change.field, *values, name]
    if verdict.plan and shows_remarks:
        yield [*common, "", "", PLAN_KEY, "", verdict.plan, "", ""]
    elif not shown or len(shown) < len(fields):
        others = ", ".join(record.text for _kind, record in reading.others(verdict))
        yield [*common, *subject_of(run), gettext("(not shown)"), "", "", "", others]


def _lines(rows: Iterable[list[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(as_cell, row) for row in rows)
    return text.getvalue()
