"""How long the rest of a batch will take, where that can be told."""

from math import ceil

from django.db.models import Avg, Count, Max, Min, Q, QuerySet
from django.utils import timezone
from django.utils.translation import ngettext

from agent_runtime.models import WORKING, Pace, Run, Status

# The most seconds that a slot stands empty between two answers.
OVERHEAD = 1


def seconds_left(working: QuerySet[Run], pace: Pace) -> float | None:
    """Until these runs are done, together with the provider's runs that go before them."""
    last = working.filter(status=Status.QUEUED).aggregate(last=Max("position"))["last"]
    if last is None or (pace.is_rate_limited and not pace.interval):
        # Nobody knows how long an answer on its way takes, or what rate a first pause stands for.
        return None
    at_work = Run.objects.filter(provider=pace.provider, status__in=WORKING).order_by()
    others = at_work.aggregate(
        # The queue takes runs by their positions in their own batches.
        ahead=Count("pk", filter=Q(position__lte=last)),
        in_flight=Count("pk", filter=Q(status=Status.RUNNING)),
    )
    under_way = Run.objects.filter(batch_id__in=at_work.filter(proposal={}).values("batch_id"))
    is_served = Q(rounds__gt=0) & ~Q(status__in=WORKING)
    so_far = under_way.aggregate(
        since=Min("created_at"),
        served=Count("pk", filter=is_served),
        seconds=Avg("seconds", filter=is_served),
    )
    # Answers come in waves, so the first few say nothing about the speed.
    if so_far["served"] < max(others["in_flight"], 1):
        return None
    elapsed: float = (timezone.now() - so_far["since"]).total_seconds()
    # The time so far may include hours in which no runner was at work.
    slowest: float = (so_far["seconds"] + OVERHEAD) / max(others["in_flight"], 1)
    ahead: int = others["ahead"]
    return max(ahead * min(elapsed / int(so_far["served"]), slowest), pace.seconds_for(ahead))


def roughly(seconds: float) -> str:
    if seconds < 90:
        count = ceil(seconds)
        message = ngettext("about %(count)d second", "about %(count)d seconds", count)
    elif seconds < 120 * 60:
        count = round(seconds / 60)
        message = ngettext("about %(count)d minute", "about %(count)d minutes", count)
    else:
        count = round(seconds / 3600)
        message = ngettext("about %(count)d hour", "about %(count)d hours", count)
    return message % {"count": count}
