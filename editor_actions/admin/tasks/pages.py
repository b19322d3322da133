"""The task pages: start one, follow one, and list one's own."""

from collections import defaultdict
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Count, Min, Model, Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404
from django.urls import URLPattern
from django.utils.cache import patch_vary_headers
from django.utils.translation import gettext, ngettext
from django.views.decorators.http import require_POST, require_safe

from agent_runtime.admin.pages import PageAdmin, is_htmx, poll_interval
from agent_runtime.budgets import Limits
from agent_runtime.conf import settings
from agent_runtime.coordinator import (
    cancel_tasks,
    continue_task,
    kept_root,
    latest_scope,
    reset_root,
    scope_of,
    start_task,
    task_ends,
    task_job,
    task_runs,
)
from agent_runtime.engine import pace_of, sweep_overdue, sweep_queue
from agent_runtime.hosts import Access
from agent_runtime.models import WORKING, Declined, Run, Status, Termination, Written, unseen_record
from agent_runtime.providers.aliases import get_alias
from agent_runtime.signals import suspended
from agent_runtime.tools import Gate, Policy
from approvals.rights import is_own_or_superuser, may_approve
from approvals.visibility import NamedRecords
from editor_actions.admin.tasks.forms import ContinueForm, StartForm, task_tools
from editor_actions.admin.tasks.mail import announce_card
from editor_actions.admin.tasks.spend import RootSpend
from editor_actions.admin.tasks.story import Story, task_outcome
from editor_actions.batches.ids import parse_ids
from editor_actions.catalogue import Catalogue
from editor_actions.models import Task

TASKS_PER_PAGE = 50
RUNS_SHOWN = 50


class TaskAdmin(PageAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [
            self.page("", require_safe(self.own_tasks), "changelist"),
            self.page("add/", self.start, "add"),
            self.page("<task_id>/", require_safe(self.follow), "change"),
            self.page("<task_id>/continue/", require_POST(self.carry_on), "continue"),
            self.page("<task_id>/reset/", require_POST(self.reset), "reset"),
            self.page("<task_id>/cancel/", require_POST(self.cancel), "cancel"),
        ]

    def has_module_permission(self, request: HttpRequest) -> bool:
        return self.has_view_permission(request)

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Only decides whether the menu lists tasks. Each page asks about its own record."""
        access = self.access(request)
        return any(access.might("change", model) for model in access.subject_models().values())

    def own_tasks(self, request: HttpRequest) -> HttpResponse:
        sweep_overdue()
        own = Run.objects.filter(conversation__requester=request.user.pk)
        writes = Count("pk", filter=Q(written__in=(Written.APPLIED, Written.EDITED)))
        tasks = task_ends(own).annotate(first=Min("pk"), writes=writes).order_by("-first")
        page = Paginator(tasks, TASKS_PER_PAGE).get_page(request.GET.get("page"))
        keys = [task[end] for task in page for end in ("first", "last")]
        runs = Run.objects.defer("transcript").in_bulk(keys)
        records = NamedRecords(self.access(request), runs.values(), lambda run: ())
        rows = [
            _row(runs[task["first"]], runs[task["last"]], record, task["writes"])
            for task in page
            if (record := records.subject(runs[task["first"]]))
        ]
        context = {"title": gettext("Your tasks"), "rows": rows, "page": page}
        return self.render(request, "editor_actions/tasks/list.html", context)

    def start(self, request: HttpRequest) -> HttpResponse:
        """For `?model=&id=` in a new conversation, and for `?conversation=` in that one."""
        about: Model
        if "conversation" in request.GET:
            about, record, access = self._own_task(request, request.GET["conversation"])
        else:
            access = self.access(request)
            about = record = self._named_record(request, access)
        if not access.may("change", record):
            raise PermissionDenied
        tools = task_tools(Catalogue(access), record)
        form = StartForm(request.POST if request.method == "POST" else None, tools)
        if form.is_valid():
            origin = request.build_absolute_uri("/")
            try:
                run = start_task(access, about, **form.cleaned_data, origin=origin, background=True)
            except Declined as declined:
                form.add_error(None, str(declined))
            else:
                return self._back_to(run.conversation_id)
        context = {
            "title": gettext("New task"),
            "record": record,
            "record_url": access.url(record),
            "form": form,
            "tools": tools,
            "configurations": list(dict.fromkeys(tool.configuration for tool in tools)),
        }
        return self.render(request, "editor_actions/tasks/start.html", context)

    def follow(
        self, request: HttpRequest, task_id: str, form: ContinueForm | None = None
    ) -> HttpResponse:
        sweep_queue()
        task, record, access = self._task(request, task_id)
        own = task_runs(task, _chosen_scope(request, task))
        runs = _latest(own)
        # They are outside the part of the page that htmx asks for.
        others = [] if is_htmx(request) else _latest(task.runs.exclude(pk__in=own.values("pk")))
        story = Story(access, runs + others)
        context = {
            "title": gettext("Task on “%(record)s”") % {"record": record},
            "task": task,
            "record": record,
            "record_url": access.url(record),
            "is_requester": task.requester_id == request.user.pk,
            "form": form or ContinueForm(),
            "runs": runs,
            "is_cut": len(runs) == RUNS_SHOWN,
            "entries": list(story.tell(runs)),
            "other_tasks": _other_tasks(others, story),
            "cards": [
                (run, may_approve(Gate(access, story.policy), run, record))
                for run in runs
                if run.status == Status.WAITING
            ],
            **(_progress(task, runs, story.policy) if runs else {}),
        }
        template = "progress" if is_htmx(request) else "task"
        response = self.render(request, f"editor_actions/tasks/{template}.html", context)
        patch_vary_headers(response, ["HX-Request"])
        return response

    def carry_on(self, request: HttpRequest, task_id: str) -> HttpResponse:
        task, _, access = self._own_task(request, task_id)
        form = ContinueForm(request.POST)
        if form.is_valid():
            try:
                scope = _chosen_scope(request, task)
                continue_task(access, task, **form.cleaned_data, scope=scope, background=True)
            except Declined as declined:
                form.add_error(None, str(declined))
            else:
                return self._back_to(task.pk)
        return self.follow(request, task_id, form)

    def reset(self, request: HttpRequest, task_id: str) -> HttpResponse:
        task, _, _ = self._own_task(request, task_id)
        reset_root(task)
        messages.success(request, gettext("The budget is reset. The next run counts from zero."))
        return self._back_to(task.pk, request.GET.urlencode())

    def cancel(self, request: HttpRequest, task_id: str) -> HttpResponse:
        task, _, access = self._own_task(request, task_id)
        count = cancel_tasks(access.user, task, scope=_chosen_scope(request, task))
        message = ngettext("%(count)d run was cancelled.", "%(count)d runs were cancelled.", count)
        messages.info(request, message % {"count": count})
        return self._back_to(task.pk, request.GET.urlencode())

    def _task(self, request: HttpRequest, task_id: str) -> tuple[Task, Model, Access]:
        task = Task.objects.filter(pk__in=_keys(Task, task_id)).first()
        is_open = task and is_own_or_superuser(request.user, task.requester_id)
        if task and is_open and (model := task.subject_model):
            access = self.access(request).at(task)
            if record := access.record(model, task.subject_id):
                return task, record, access
        raise Http404(unseen_record())

    def _own_task(self, request: HttpRequest, task_id: str) -> tuple[Task, Model, Access]:
        task, record, access = self._task(request, task_id)
        if task.requester_id != request.user.pk:
            raise PermissionDenied
        return task, record, access

    def _named_record(self, request: HttpRequest, access: Access) -> Model:
        model = access.subject_models().get(request.GET.get("model", "").lower())
        if model:
            for record in access.records(model, _keys(model, request.GET.get("id", ""))).values():
                return record
        raise Http404(unseen_record())

    def _back_to(self, task_id: int | None, query: str = "") -> HttpResponse:
        url = self.url("editor_actions_task_change", task_id)
        return HttpResponseRedirect(f"{url}?{query}" if query else url)


def _chosen_scope(request: HttpRequest, task: Task) -> str:
    """`?run=` names one of the conversation's tasks by any of its runs."""
    if "run" not in request.GET:
        return latest_scope(task)
    return scope_of(
        get_object_or_404(task.runs.only("job", "state"), pk__in=_keys(Run, request.GET["run"]))
    )


def _latest(runs: QuerySet[Run]) -> list[Run]:
    return list(runs.defer("transcript").order_by("-pk")[:RUNS_SHOWN])[::-1]


def _row(first: Run, last: Run, record: Model, writes: int) -> dict[str, Any]:
    is_told = last.termination_reason == Termination.FINISHED and last.written
    return {
        "first": first,
        "record": record,
        "outcome": task_outcome(last),
        "has_untold_writes": writes and not is_told,
    }


def _other_tasks(runs: list[Run], story: Story) -> list[dict[str, Any]]:
    """The newest first."""
    by_scope = defaultdict(list)
    for run in runs:
        by_scope[scope_of(run)].append(run)
    return [
        {"first": own[0], "outcome": task_outcome(own[-1]), "entries": list(story.tell(own))}
        for own in reversed(by_scope.values())
    ]


def _progress(task: Task, runs: list[Run], policy: Policy) -> dict[str, Any]:
    last, job = runs[-1], task_job(runs[-1])
    is_working = any(run.status in WORKING for run in runs) or job.is_handing_over(policy)
    is_due = job.calls_for_executor(policy)
    is_known = last.provider in settings.PROVIDERS
    return {
        "last": last,
        "jobs": [(run, task_job(run)) for run in runs],
        "spent": RootSpend.of(kept_root(task, scope_of(last), last), Limits(**last.limits)),
        "is_working": is_working,
        "poll_interval": poll_interval(last.created_at),
        "is_rate_limited": last.status == Status.QUEUED and pace_of(last.provider).is_rate_limited,
        "is_live": is_working or any(run.is_live for run in runs),
        "may_continue": not (last.is_live or is_working),
        "is_stalled": is_due and not is_working,
        "lacks_approved_plan": job.was_to_hand_over and not is_due,
        "is_offline": is_known and not get_alias(last.provider).backend.is_language_model,
    }


def _keys(model: type[Model], text: str) -> list[Any]:
    return parse_ids([text], model, 1).keys


suspended.connect(announce_card)
