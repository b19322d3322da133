"""How much of each budget is left."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import Count, F, Q, Sum
from django.utils import timezone
from django.utils.translation import gettext

from agent_runtime.models import Budget, Meter, Reservation, Status
from agent_runtime.text.amounts import count, money

UNITS = ("requests", "tokens", "cost")
PERIODS = ("daily", "monthly")


class Spend(NamedTuple):
    requests: int
    tokens: int
    cost: Decimal | None


class Held(NamedTuple):
    """The open reservations of runs that share a requester, configuration, provider and root."""

    requester_id: Any
    configuration_id: int
    provider: str
    root_id: int | None
    requests: int
    tokens: int
    cost: Decimal | None


class Metered(NamedTuple):
    user_id: Any
    configuration_id: int
    day: date
    requests: int
    tokens: int
    cost: Decimal


@dataclass(slots=True, kw_only=True)
class Allowance:
    """One limit of one budget."""

    period: str
    unit: str
    is_personal: bool
    limit: Decimal | int
    spent: Decimal | int = 0
    held: Decimal | int = 0

    @property
    def left(self) -> Decimal | int:
        return self.limit - self.spent

    def refusal(self, needed: Decimal | int) -> str:
        message = (
            gettext("Your budget for %(name)s has too little left: %(left)s of %(limit)s.")
            if self.is_personal
            else gettext(
                "This configuration's budget for %(name)s has too little left: "
                "%(left)s of %(limit)s."
            )
        )
        field: Any = Budget._meta.get_field(f"{self.period}_{self.unit}")
        left, limit = self._amount(max(self.left, 0)), self._amount(self.limit)
        refusal = message % {"name": field.verbose_name, "left": left, "limit": limit}
        if self.unit == "requests" or self.left <= 0:
            return refusal
        reason = gettext("With its whole output ceiling, the next request needs %(needed)s.")
        return f"{refusal} {reason % {'needed': self._amount(needed)}}"

    def _amount(self, amount: Decimal | int) -> str:
        return money(Decimal(amount)) if self.unit == "cost" else count(int(amount))


def today() -> date:
    """In the site's time zone, so that a user's own zone cannot open a second day."""
    if not settings.USE_TZ:
        return timezone.now().date()
    return timezone.localdate(timezone=timezone.get_default_timezone())


def open_reservations() -> list[Held]:
    # Only running runs have any, and saying so keeps the database from reading all runs.
    alike = Reservation.objects.filter(run__status=Status.RUNNING).values_list(
        "run__requester", "run__configuration", "provider", "run__root"
    )
    tokens = Sum(F("input_tokens") + F("output_tokens"))
    return [Held(*row) for row in alike.annotate(Count("pk"), tokens=tokens, total=Sum("cost"))]


def allowances_of(
    user_id: Any, configuration_id: int | None, held: Iterable[Held] = ()
) -> list[Allowance]:
    """Read `held` first: a request that ends in between is then counted twice, not missed."""
    found = list(_limits(user_id, configuration_id))
    if not found:
        return found
    day = today()
    # Other users' rows matter only to a configuration's budget.
    shared = None if all(allowance.is_personal for allowance in found) else configuration_id
    month = Meter.objects.filter(_of_either(user_id, shared), day__gte=day.replace(day=1))
    meters = [Metered(*row) for row in month.values_list(*Metered._fields)]
    for allowance in found:
        # Rows of spend and of reservations both start with (user, configuration).
        column, holder = (0, user_id) if allowance.is_personal else (1, configuration_id)
        allowance.held = _total(allowance.unit, (row for row in held if row[column] == holder))
        allowance.spent = _total(
            allowance.unit,
            (
                row
                for row in meters
                if row[column] == holder and (allowance.period == "monthly" or row.day == day)
            ),
        )
    return found


def _of_either(user_id: Any, configuration_id: int | None) -> Q:
    return (
        Q(user=user_id) | Q(configuration=configuration_id) if configuration_id else Q(user=user_id)
    )


def _total(unit: str, rows: Iterable[Any]) -> Decimal | int:
    return sum(getattr(row, unit) or 0 for row in rows)


def _limits(user_id: Any, configuration_id: int | None) -> Iterator[Allowance]:
    is_default = Q(user=None, configuration=None)
    budgets = Budget.objects.filter(_of_either(user_id, configuration_id) | is_default)
    personal = sorted(
        (budget for budget in budgets if budget.configuration_id is None),
        key=lambda budget: budget.user_id is None,
    )
    shared = [budget for budget in budgets if budget.configuration_id is not None]
    for is_personal, candidates in ((True, personal), (False, shared)):
        for period in PERIODS:
            for unit in UNITS:
                values = (getattr(budget, f"{period}_{unit}") for budget in candidates)
                limit = next((value for value in values if value is not None), None)
                if limit is not None:
                    yield Allowance(period=period, unit=unit, is_personal=is_personal, limit=limit)
