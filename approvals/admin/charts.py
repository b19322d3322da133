"""The geometry of the usage charts, in percent, so that they stretch and their text does not."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any, NamedTuple

from django.utils.formats import number_format

LABELLED_DAYS = (1, 5, 10, 15, 20, 25, 30)


class Point(NamedTuple):
    day: date
    amount: Decimal | int
    # Requests that the amount leaves out, because their price is unknown.
    unpriced: int


@dataclass(frozen=True)
class SpendChart:
    title: str
    points: Sequence[Point]
    days: int
    limit: Decimal | int | None

    @property
    def top(self) -> Decimal:
        """A round number above every bar and the limit."""
        highest = Decimal(max([self.limit or 0, *(point.amount for point in self.points)]) or 1)
        steps = (Decimal(step).scaleb(highest.adjusted()) for step in (2, 4, 6, 8, 10))
        return next(step for step in steps if step > highest)

    @property
    def limit_y(self) -> str:
        return _percent(1 - (self.limit or 0) / self.top)

    def grid(self) -> Iterator[dict[str, str]]:
        for share in (Decimal(0), Decimal("0.5"), Decimal(1)):
            amount = f"{(self.top * share).normalize():f}"
            yield {"y": _percent(1 - share), "label": number_format(amount, force_grouping=True)}

    def ticks(self) -> Iterator[dict[str, Any]]:
        for day in LABELLED_DAYS:
            if day <= self.days:
                yield {"x": _percent((day - 0.5) / self.days), "label": day}

    def bars(self) -> Iterator[dict[str, Any]]:
        top = self.top
        for point in self.points:
            yield {
                "point": point,
                "x": _percent((point.day.day - 0.9) / self.days),
                "middle": _percent((point.day.day - 0.5) / self.days),
                "width": _percent(0.8 / self.days),
                "y": _percent(1 - point.amount / top),
                "height": _percent(point.amount / top),
            }


def stacked(parts: Iterable[tuple[str, int]], total: int) -> Iterator[dict[str, Any]]:
    """The segments of one bar that the named parts fill together."""
    start = 0.0
    for name, number in parts:
        share = number / total if total else 0
        yield {
            "name": name,
            "x": _percent(start),
            "width": _percent(share),
            "percent": round(share * 100),
        }
        start += share


def _percent(share: Decimal | float) -> str:
    # As text, because a template would write a number with the reader's decimal comma.
    return f"{share:.2%}"
