from django.db import models
from django.utils import timezone

from agent_runtime.conf import settings

# Seconds after a pause until the pace has doubled. It rises slowly at first.
DOUBLING_TIME = 90


class Pace(models.Model):
    """How fast one provider takes requests. All processes share it; `engine.pacing` adjusts it."""

    provider = models.CharField(primary_key=True, max_length=100)
    # How many requests may be in flight.
    slots = models.PositiveIntegerField()
    next_send_at = models.DateTimeField(default=timezone.now)

    # Pauses for a rate limit: the end of the last, their number, and those with no success between.
    paused_until = models.DateTimeField(null=True)
    pauses = models.PositiveIntegerField(default=0)
    pauses_in_a_row = models.PositiveIntegerField(default=0)
    # Seconds between two requests: as they resumed after that pause, and as they ran into it.
    resumed_interval = models.FloatField(default=0)
    refused_interval = models.FloatField(default=0)
    # The provider has lately accepted that many requests in that time.
    accepted_since_pause = models.IntegerField(default=0)
    accepted = models.FloatField(default=0)
    accepted_seconds = models.FloatField(default=0)

    # Set while a Celery message is on its way or at work, so that no second one is sent.
    message_due_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.provider

    @staticmethod
    def has_lost_message() -> models.Q:
        return models.Q(message_due_at__lt=timezone.now() - 2 * settings.LEASE)

    @property
    def wait(self) -> float:
        """Seconds until the next request may be sent."""
        return max((self.next_send_at - timezone.now()).total_seconds(), 0)

    @property
    def interval(self) -> float:
        """Seconds between two requests. It shrinks, in case the rate limit has been lifted."""
        if self.paused_until is None or self.is_idle:
            return 0
        since = max((timezone.now() - self.paused_until).total_seconds(), 0)
        return float(self.resumed_interval / (1 + (since / DOUBLING_TIME) ** 3))

    @property
    def is_rate_limited(self) -> bool:
        """Whether requests are paused, or noticeably spaced out."""
        return max(self.wait, self.interval) > 0.2

    @property
    def is_idle(self) -> bool:
        """Rate limits are mostly per minute, so after one without requests we start afresh."""
        return (timezone.now() - self.next_send_at).total_seconds() > 60

    def seconds_for(self, requests: int) -> float:
        """The least time that the rate limit leaves for that many requests."""
        return self.wait + requests * self.interval
