"""What the lists of runs and verdicts share: filters, and paging that counts nothing."""

from datetime import date, datetime, time
from itertools import islice
from typing import Any

from django import forms
from django.conf import settings
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db.models import QuerySet
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from agent_runtime.hosts import Access
from approvals.audit.history import Row, visible_rows

ROWS_PER_PAGE = 50
ALL = [("", _("All"))]


def moment(day: date, at: time = time.min, zone: Any = None) -> datetime:
    naive = datetime.combine(day, at)
    return timezone.make_aware(naive, zone) if settings.USE_TZ else naive


def _day(label: Any) -> forms.DateField:
    return forms.DateField(
        label=label,
        required=False,
        widget=forms.DateInput({"type": "date"}),
        # At the calendar's very ends, a change of time zone overflows.
        validators=[MinValueValidator(date(1970, 1, 1)), MaxValueValidator(date(9998, 12, 31))],
    )


class ListFilter(forms.Form):
    since = _day(_("From"))
    until = _day(_("To"))
    before = forms.IntegerField(required=False, widget=forms.HiddenInput)

    # The lookup behind each field that a subclass adds.
    lookups: dict[str, str] = {}

    def narrow(self, rows: QuerySet[Row]) -> QuerySet[Row]:
        """A filter with a mistake matches nothing, rather than more than was asked for."""
        if not self.is_valid():
            return rows.none()
        given = {name: value for name, value in self.cleaned_data.items() if value}
        if "since" in given:
            rows = rows.filter(created_at__gte=moment(given["since"]))
        if "until" in given:
            rows = rows.filter(created_at__lte=moment(given["until"], time.max))
        lookups = {"before": "pk__lt", **self.lookups}
        return rows.filter(**{lookups[name]: given[name] for name in given.keys() & lookups})

    def page(self, access: Access, rows: QuerySet[Row]) -> tuple[list[int], int | None]:
        """The keys on this page, and the `before` of the next one if there is one."""
        keys = list(islice(visible_rows(access, self.narrow(rows)), ROWS_PER_PAGE + 1))
        return keys[:ROWS_PER_PAGE], keys[-2] if len(keys) > ROWS_PER_PAGE else None
