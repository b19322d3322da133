"""The list of runs, and the page of one."""

from typing import Any

from django import forms
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agent_runtime.admin.pages import PageAdmin
from agent_runtime.hosts import Access
from agent_runtime.jobs import job_of
from agent_runtime.models import Run, Status
from agent_runtime.tools import Policy, WriteTool
from approvals.admin.listing import ALL, ListFilter
from approvals.admin.timeline import Timeline
from approvals.audit.history import LONG_COLUMNS
from approvals.audit.reading import Reading
from approvals.rights import is_approver
from approvals.visibility import visible_runs


class RunFilter(ListFilter):
    action = forms.ChoiceField(label=_("Action"), required=False)
    status = forms.ChoiceField(label=_("Status"), required=False, choices=[*ALL, *Status.choices])
    requester = forms.CharField(label=_("Requester"), required=False, max_length=255)

    field_order = ["action", "status", "requester"]
    lookups = {"action": "action", "status": "status", "requester": "requester_name__iexact"}

    def __init__(self, data: Any, policy: Policy) -> None:
        super().__init__(data)
        writers = (tool.name for tool in policy.tools() if isinstance(tool, WriteTool))
        field: Any = self.fields["action"]
        field.choices = [*ALL, *((name, policy.label(name)) for name in writers)]


class RunAdmin(PageAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [
            self.page("", self.changelist_view, "changelist"),
            self.page("<int:object_id>/change/", self.run_view, "change"),
        ]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        access, policy = self.access(request), Policy()
        form = RunFilter(request.GET, policy)
        keys, older = form.page(access, Run.objects.all())
        runs = Run.objects.filter(pk__in=keys).defer(*LONG_COLUMNS).order_by("-pk")
        reading = Reading(access, runs)
        rows = [
            {"run": run, "action": job_of(run).title(policy), "record": reading.subject(run)}
            for run in runs
        ]
        context = {"title": gettext("Runs"), "form": form, "rows": rows, "older": older}
        return self.render(request, "approvals/audit/runs.html", context)

    def run_view(self, request: HttpRequest, object_id: int) -> HttpResponse:
        access, policy = self.access(request), Policy()
        run = self._readable_run(access, object_id)
        timeline = Timeline(access, run, policy)
        context = {
            "title": gettext("Run %(run)s") % {"run": run.pk},
            "run": run,
            "action": job_of(run).title(policy),
            "timeline": timeline,
            "may_list": self.has_view_permission(request),
        }
        return self.render(request, "approvals/audit/run.html", context)

    def _readable_run(self, access: Access, key: int) -> Run:
        """Missing and forbidden look the same."""
        runs = Run.objects.filter(pk=key).defer("transcript")
        own = runs.filter(requester=access.user.pk)
        oversees = is_approver(access.user) or self.has_view_permission(access.request)
        run = visible_runs(access, runs if oversees else own).first()
        if run := run or own.filter(subject_type="").first():
            return run
        raise Http404
