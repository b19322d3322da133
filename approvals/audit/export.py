"""The audit as CSV that is safe to open in a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from django.db.models import QuerySet
from django.utils.translation import gettext

from agent_runtime.records.access import Access
from agent_runtime.tools.gate import Policy
from approvals.audit.history import (
    LONG_COLUMNS,
    FieldHistory,
    action_label,
    named_records,
    verdict_fields,
    visible_rows,
)
from approvals.models import Verdict
from approvals.visibility import NamedRecords

VERDICTS_PER_QUERY = 200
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
    policy, keys = Policy(), visible_rows(access, verdicts)
    whole = Verdict.objects.select_related("run").defer(*(f"run__{name}" for name in LONG_COLUMNS))
    while chunk := list(islice(keys, VERDICTS_PER_QUERY)):
        fields = {each: verdict_fields(each) for each in whole.filter(pk__in=chunk).order_by("-pk")}
        records = named_records(access, ((each.run, fields[each]) for each in fields))
        yield _lines(row for each in fields for row in _rows(each, fields[each], records, policy))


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
    ]


def _rows(
    verdict: Verdict, fields: list[FieldHistory], records: NamedRecords, policy: Policy
) -> Iterator[list[Any]]:
    run = verdict.run
    shown = [field for field in fields if records.shows(run, [field.change])]
    is_whole = bool(shown) and len(shown) == len(fields)
    common = [
        verdict.created_at.isoformat(timespec="seconds"),
        verdict.get_kind_display(),
        verdict.approver_name,
        gettext("Yes") if verdict.self_approved else gettext("No"),
        run.pk,
        action_label(run, policy),
        run.requester_name,
        records.subject(run),
        # A comment may quote any of the values.
        verdict.comment if is_whole else "",
    ]
    for field in shown:
        change = field.change
        after = [each.after if each else None for each in (field.proposed, field.stored)]
        yield [*common, change.model, change.pk, change.field, change.before, *after]
    if not is_whole:
        yield [*common, run.subject_type, run.subject_id, gettext("(not shown)"), "", "", ""]


def _lines(rows: Iterable[list[Any]]) -> str:
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_ALL).writerows(map(as_cell, row) for row in rows)
    return text.getvalue()
