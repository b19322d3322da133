"""The usage page: one month's spend against its budget, and what each action achieved."""

from calendar import monthrange
from collections.abc import Iterator
from datetime import date, timedelta
from decimal import Decimal
from itertools import accumulate
from typing import Any

from django import forms
from django.contrib.auth import get_user_model
from django.core.exceptions import PermissionDenied
from django.db.models import Sum
from django.http import HttpRequest, HttpResponse
from django.urls import URLPattern
from django.utils import timezone
from django.utils.formats import date_format
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from agent_runtime.admin.pages import PageAdmin
from agent_runtime.budgets import PERIODS, allowances_of, today
from agent_runtime.conf import settings
from agent_runtime.fields import installed_model
from agent_runtime.hosts import Access
from agent_runtime.jobs import job_of
from agent_runtime.models import Budget, Configuration, Meter, Run, Termination, Written
from agent_runtime.tools import Policy, WriteTool
from agent_runtime.users import display_name, is_superuser
from approvals.admin.charts import Point, SpendChart, stacked
from approvals.admin.listing import moment
from approvals.audit.history import LONG_COLUMNS
from approvals.audit.usage import usage_by_action

MONTHS = 13
UNIT_LABELS = {"cost": _("Cost"), "tokens": _("Tokens"), "requests": _("Requests")}
SHARE_LABELS: dict[Written | Termination, Any] = {
    Written.APPLIED: _("Approved"),
    Written.EDITED: _("Edited"),
    Termination.DENIED: _("Denied"),
    Written.UNDONE: _("Undone"),
}


def _months() -> Iterator[date]:
    month = today().replace(day=1)
    for _step in range(MONTHS):
        yield month
        month = (month - timedelta(days=1)).replace(day=1)


def _month_choices() -> list[tuple[str, str]]:
    return [(str(month), date_format(month, "YEAR_MONTH_FORMAT")) for month in _months()]


def _holder_choices() -> list[tuple[str, Any]]:
    model = get_user_model()
    spenders = model._default_manager.filter(pk__in=Meter.objects.values("user"))
    users = [(f"user:{user.pk}", display_name(user)) for user in spenders]
    names = Configuration.objects.order_by("name").values_list("pk", "name")
    return [
        ("", gettext("Everyone")),
        (gettext("Users"), sorted(users, key=lambda choice: choice[1].casefold())),
        (gettext("Configurations"), [(f"configuration:{key}", name) for key, name in names]),
    ]


class UsageFilter(forms.Form):
    holder = forms.ChoiceField(label=_("Spent by"), required=False, choices=_holder_choices)
    unit = forms.ChoiceField(label=_("Measure"), required=False, choices=UNIT_LABELS)
    month = forms.ChoiceField(label=_("Month"), required=False, choices=_month_choices)


class UsageAdmin(PageAdmin):
    def get_urls(self) -> list[URLPattern]:
        return [self.page("", self.changelist_view, "changelist")]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        form = UsageFilter(request.GET)
        context: dict[str, Any] = {"title": gettext("Usage"), "form": form}
        if form.is_valid():
            holder, unit, month = (form.cleaned_data[name] for name in ("holder", "unit", "month"))
            first = date.fromisoformat(month) if month else next(_months())
            days = [first + timedelta(n) for n in range(monthrange(first.year, first.month)[1])]
            context |= _spend(holder, unit or "cost", days)
            context |= {"actions": _actions(self.access(request), days), "shares": SHARE_LABELS}
        return self.render(request, "approvals/audit/usage.html", context)


def _spend(holder: str, unit: str, days: list[date]) -> dict[str, Any]:
    kind, _colon, key = holder.partition(":")
    meters = Meter.objects.filter(day__range=(days[0], days[-1]), **{kind: key} if holder else {})
    sums = meters.values_list("day").annotate(Sum(unit), Sum("unpriced_requests"))
    spent = {day: Point(day, amount, n if unit == "cost" else 0) for day, amount, n in sums}
    daily = [spent.get(day, Point(day, Decimal(0), 0)) for day in days if day <= today()]
    to_date = list(
        accumulate(daily, lambda a, b: Point(b.day, a.amount + b.amount, a.unpriced + b.unpriced))
    )
    limits = _limits(kind, key, unit)
    return {
        "has_holder": bool(holder),
        "is_cost": unit == "cost",
        "unit_label": settings.CURRENCY if unit == "cost" else UNIT_LABELS[unit],
        "total": to_date[-1],
        "days": list(zip(daily, to_date, strict=True)),
        "charts": [
            SpendChart(gettext("Per day"), daily, len(days), limits.get("daily")),
            SpendChart(gettext("Month to date"), to_date, len(days), limits.get("monthly")),
        ],
    }


def _limits(kind: str, key: str, unit: str) -> dict[str, Decimal | int | None]:
    if kind == "user":
        return {each.period: each.limit for each in allowances_of(key, None) if each.unit == unit}
    budget = Budget.objects.filter(configuration=int(key)).first() if kind else None
    return {period: getattr(budget, f"{period}_{unit}", None) for period in PERIODS}


def _actions(access: Access, days: list[date]) -> list[dict[str, Any]]:
    policy, zone = Policy(), timezone.get_default_timezone()
    start, end = moment(days[0], zone=zone), moment(days[-1] + timedelta(1), zone=zone)
    rows: list[dict[str, Any]] = []
    usages = usage_by_action(start, end)
    last_runs = Run.objects.filter(pk__in=[usage.last_run for usage in usages.values()])
    labels = {run.action: job_of(run).title(policy) for run in last_runs.defer(*LONG_COLUMNS)}
    for action, usage in usages.items():
        if _may_count(access, policy, action):
            parts = [(str(share), usage.decided[share]) for share in SHARE_LABELS]
            shares = list(stacked(parts, usage.decided.total()))
            rows.append({"label": labels[action], "usage": usage, "shares": shares})
    return sorted(rows, key=lambda row: -row["usage"].runs)


def _may_count(access: Access, policy: Policy, action: str) -> bool:
    """The figures cover all of an action's records, so the user must see all of those."""
    if is_superuser(access.user):
        return True
    tool = policy.tool(action)
    return isinstance(tool, WriteTool) and all(
        (model := installed_model(label)) and access.sees_all(model) for label in tool.binds
    )
