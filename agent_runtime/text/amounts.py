"""Costs and counts as people read them."""

from decimal import Decimal

from django.utils.formats import number_format
from django.utils.translation import gettext

from agent_runtime.conf import settings


def money(amount: Decimal | None) -> str:
    """Two significant digits at least, so that a small cost never reads as free."""
    if amount is None:
        return gettext("unknown")
    places = max(2, 1 - amount.adjusted()) if amount else 2
    digits = number_format(round(amount, places), places, force_grouping=True)
    return f"{digits}\N{NO-BREAK SPACE}{settings.CURRENCY}"


def count(number: int) -> str:
    return number_format(number, force_grouping=True)
