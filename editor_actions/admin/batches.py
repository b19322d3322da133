"""The list of batches and each batch's page."""

from typing import Any
from uuid import UUID

from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import URLPattern
from django.utils.cache import patch_vary_headers
from django.utils.translation import gettext, ngettext
from django.views.decorators.http import require_POST, require_safe

from agent_runtime.admin.pages import PageAdmin, is_htmx, poll_interval
from agent_runtime.engine import end_orphans, sweep_overdue, sweep_queue
from agent_runtime.fields import installed_model
from agent_runtime.hosts import Access
from agent_runtime.models import WORKING, Run
from agent_runtime.tools import Policy
from approvals.visibility import visible_runs
from editor_actions.admin.links import confirmation_url
from editor_actions.admin.progress import Progress, tallies
from editor_actions.batches.choices import describe_choices
from editor_actions.batches.ids import parse_ids
from editor_actions.batches.restarts import FAILURES, LEFT_OUT, LEFTOVERS, left_over
from editor_actions.batches.selections import SELECTION_LIMIT, keep_selection
from editor_actions.batches.starting import cancel_batch
from editor_actions.declarations import declaration_of
from editor_actions.models import Batch, count_outcomes

BATCHES_PER_PAGE = 25
# Under an admin's own rules, a list asks about the first records of others' newest batches only.
BATCHES_JUDGED = 250
RUNS_JUDGED = 10_000


class BatchAdmin(PageAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [
            self.page("", require_safe(self.batches), "changelist"),
            self.page("<uuid:batch_id>/", require_safe(self.batch), "change"),
            self.page("<uuid:batch_id>/cancel/", require_POST(self.cancel), "cancel"),
            self.page("<uuid:batch_id>/retry/", require_POST(self.retry), "retry"),
        ]

    def has_module_permission(self, request: HttpRequest) -> bool:
        return True

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Everyone has a list of their own batches."""
        return True

    def batches(self, request: HttpRequest) -> HttpResponse:
        sweep_overdue()
        access, policy = self.access(request), Policy()
        batches = _visible(access, Batch.objects.defer("skipped", "untaken", "note"))
        paginator = Paginator(batches.order_by("-created_at"), BATCHES_PER_PAGE)
        page = paginator.get_page(request.GET.get("page"))
        own = [batch.pk for batch in page if batch.requester_id == request.user.pk]
        others = [batch.pk for batch in page if batch.pk not in own]
        counts = count_outcomes(Run.objects.filter(batch_id__in=own))
        counts |= count_outcomes(visible_runs(access, Run.objects.filter(batch_id__in=others)))
        unfinished = _unfinished(own)
        rows = [
            (batch, batch.label(policy), tallies(counts[batch.pk]), batch.pk in unfinished)
            for batch in page
        ]
        context = {"title": gettext("Batches"), "rows": rows, "paged": page}
        return self.render(request, "editor_actions/batches.html", context)

    def batch(self, request: HttpRequest, batch_id: UUID) -> HttpResponse:
        batch = self._batch(request, batch_id)
        # Without this, a batch whose process died would look busy until a sweep is scheduled.
        if batch.all_runs.filter(status__in=WORKING, background=True).exists():
            sweep_queue()
        else:
            sweep_overdue()
            end_orphans(batch.all_runs)
        access, policy = self.access(request), Policy()
        progress = Progress(access, batch, request.GET)
        context = {
            "title": batch.label(policy),
            "batch": batch,
            "progress": progress,
            "poll_interval": poll_interval(batch.created_at),
        }
        if not is_htmx(request):
            tool = policy.tool(batch.action)
            action = declaration_of(tool) if tool else None
            context["choices"] = list(describe_choices(action, access, batch.choices))
            context["series"] = _place_in_series(access, batch)
        if progress.is_own and batch.selection_id and _with_rest([batch.pk]):
            context["next_url"] = confirmation_url(
                self.admin_site, batch.selection_id, batch.next_offset, batch
            )
        template = "progress" if is_htmx(request) else "batch"
        response = self.render(request, f"editor_actions/{template}.html", context)
        patch_vary_headers(response, ["HX-Request"])
        return response

    def cancel(self, request: HttpRequest, batch_id: UUID) -> HttpResponse:
        batch = self._batch(request, batch_id)
        if not Progress(self.access(request), batch).may_cancel:
            raise PermissionDenied
        count = cancel_batch(request.user, batch)
        message = ngettext("%(count)d run is cancelled.", "%(count)d runs are cancelled.", count)
        messages.success(request, message % {"count": count})
        return redirect(self.url("editor_actions_batch_change", batch.pk))

    def retry(self, request: HttpRequest, batch_id: UUID) -> HttpResponse:
        batch = self._batch(request, batch_id)
        if batch.requester_id != request.user.pk:
            raise PermissionDenied
        model = installed_model(batch.subject_type)
        leftover = LEFTOVERS.get(request.POST.get("which", ""))
        if not (model and leftover):
            raise Http404
        keys = left_over(batch.all_runs, leftover.reasons).values_list("subject_id", flat=True)
        ids = parse_ids(keys, model, SELECTION_LIMIT)
        if not ids.keys:
            messages.info(request, gettext("These records have been started already."))
            return redirect(self.url("editor_actions_batch_change", batch.pk))
        selection = keep_selection(request.user, batch.action, model, ids, source=batch)
        return redirect(confirmation_url(self.admin_site, selection.pk, like=batch))

    def _batch(self, request: HttpRequest, batch_id: UUID) -> Batch:
        return get_object_or_404(_visible(self.access(request), Batch.objects.filter(pk=batch_id)))


def _with_rest(keys: list[UUID]) -> set[UUID]:
    """The batches whose selection has records left that no later batch has started."""
    batches = Batch.objects.filter(pk__in=keys, selection__taken__lte=F("next_offset"))
    return set(batches.values_list("pk", flat=True))


def _unfinished(keys: list[UUID]) -> set[UUID | None]:
    stopped = left_over(Run.objects.filter(batch_id__in=keys), (*FAILURES, *LEFT_OUT))
    return {*_with_rest(keys), *stopped.values_list("batch_id", flat=True).distinct()}


def _place_in_series(access: Access, batch: Batch) -> dict[str, Any]:
    series = _visible(access, Batch.objects.filter(series=batch.series))
    keys = list(series.order_by("created_at").values_list("pk", flat=True))
    if batch.pk not in keys or len(keys) == 1:
        return {}
    place, padded = keys.index(batch.pk), [None, *keys, None]
    return {
        "number": place + 1,
        "total": len(keys),
        "previous": padded[place],
        "next": padded[place + 2],
    }


def _visible(access: Access, batches: QuerySet[Batch]) -> QuerySet[Batch]:
    """One's own, and with the permission those that have a record which the user may see."""
    batches = batches.filter(host=access.host_name)
    shown = Q(requester=access.user.pk)
    if not access.user.has_perm("editor_actions.view_batch"):
        return batches.filter(shown)
    others = batches.exclude(shown)
    for label in others.values_list("subject_type", flat=True).distinct():
        model = installed_model(label)
        if model and access.sees_all(model):
            shown |= Q(subject_type=label)
        elif model and access.might("view", model):
            newest = others.filter(subject_type=label).order_by("-created_at")[:BATCHES_JUDGED]
            keys = list(newest.values_list("pk", flat=True))
            runs = Run.objects.filter(batch_id__in=keys, position__lt=RUNS_JUDGED // len(keys))
            shown |= Q(Exists(visible_runs(access, runs).filter(batch_id=OuterRef("pk"))))
    return batches.filter(shown)
