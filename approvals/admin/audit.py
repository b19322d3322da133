"""The list of verdicts, and its export."""

from collections.abc import AsyncIterator, Iterator
from typing import Any

from asgiref.sync import sync_to_async
from django import forms
from django.core.exceptions import PermissionDenied
from django.core.handlers.asgi import ASGIRequest
from django.db.models import F
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.urls import URLPattern
from django.utils.http import content_disposition_header
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agent_runtime.admin.pages import PageAdmin
from agent_runtime.budgets import today
from agent_runtime.jobs import job_of
from agent_runtime.tools import Policy
from approvals.admin.listing import ALL, ListFilter
from approvals.audit.export import audit_csv
from approvals.audit.history import LONG_COLUMNS
from approvals.audit.reading import Reading
from approvals.models import Verdict
from approvals.rights import is_approver


class VerdictFilter(ListFilter):
    kind = forms.ChoiceField(
        label=_("Verdict"), required=False, choices=[*ALL, *Verdict.Kind.choices]
    )

    field_order = ["kind"]
    lookups = {"kind": "kind"}


class VerdictAdmin(PageAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [
            self.page("", self.changelist_view, "changelist"),
            self.page("export/", self.export_view, "export"),
        ]

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return is_approver(request.user) or super().has_view_permission(request, obj)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        form, access, policy = self._filter(request), self.access(request), Policy()
        keys, older = form.page(access, Verdict.objects.all())
        verdicts = (
            Verdict.objects.filter(pk__in=keys)
            .select_related("run")
            .defer("proposed", "stored", *(f"run__{name}" for name in LONG_COLUMNS))
            .annotate(undo_key=F("undo"))
            .order_by("-pk")
        )
        reading = Reading(access, (verdict.run for verdict in verdicts))
        rows = [
            {
                "verdict": verdict,
                "action": job_of(verdict.run).title(policy),
                "record": reading.subject(verdict.run, verdict),
                "others": reading.others(verdict),
                "may_undo": reading.offers_undo(verdict.run, verdict),
            }
            for verdict in verdicts
        ]
        context = {"title": gettext("Audit"), "form": form, "rows": rows, "older": older}
        return self.render(request, "approvals/audit/audit.html", context)

    def export_view(self, request: HttpRequest) -> HttpResponseBase:
        form = self._filter(request)
        if not form.is_valid():
            page = self.changelist_view(request)
            page.status_code = 400
            return page
        lines = audit_csv(self.access(request), form.narrow(Verdict.objects.all()))
        disposition = content_disposition_header(True, f"audit-{today()}.csv")
        return StreamingHttpResponse(
            _asynchronous(lines) if isinstance(request, ASGIRequest) else lines,
            content_type="text/csv; charset=utf-8",
            headers={"Content-Disposition": disposition},
        )

    def _filter(self, request: HttpRequest) -> VerdictFilter:
        if not self.has_view_permission(request):
            raise PermissionDenied
        return VerdictFilter(request.GET)


async def _asynchronous(lines: Iterator[str]) -> AsyncIterator[str]:
    """Under ASGI, Django would read a synchronous iterator to its end before sending any of it."""
    read = sync_to_async(lambda: next(lines, None))
    while (text := await read()) is not None:
        yield text
