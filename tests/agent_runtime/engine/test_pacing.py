"""The pace against each kind of rate limit, on a simulated clock."""

import heapq
import itertools
import math
import random
from datetime import UTC, datetime, timedelta

import pytest
from django.utils import timezone

from agent_runtime.engine import pacing
from agent_runtime.models import Pace
from tests.limited_provider import FixedWindow, SlidingWindow, TokenBucket

START = datetime(2027, 1, 1, tzinfo=UTC)
REFUSAL_TAKES = 0.05


@pytest.fixture
def simulate(monkeypatch):
    def simulate(limit, count):
        """Returns the seconds until `count` requests are served, and how many were refused."""
        random.seed(1)
        now, unsent, served, refused, answers, numbers = 0.0, count, 0, 0, [], itertools.count()
        monkeypatch.setattr(timezone, "now", lambda: START + timedelta(seconds=now))
        pace = Pace(provider="default", slots=20, next_send_at=START)
        while served < count:
            if leaving := min(pacing.sendable(pace, len(answers)), unsent):
                pacing.note_sent(pace, leaving)
                unsent -= leaving
            for _ in range(leaving):
                wait = limit.take(now)
                takes = REFUSAL_TAKES if wait else limit.latency * random.uniform(0.8, 1.2)
                heapq.heappush(answers, (now + takes, next(numbers), timezone.now(), wait))
            now += 0.02
            while answers and answers[0][0] <= now:
                _, _, sent_at, wait = heapq.heappop(answers)
                if wait:
                    pacing.note_refused(pace, sent_at, math.ceil(wait))
                    unsent, refused = unsent + 1, refused + 1
                else:
                    pacing.note_served(pace, limit.latency)
                    served += 1
        return now, refused

    return simulate


@pytest.mark.parametrize("kind", [FixedWindow, SlidingWindow, TokenBucket])
@pytest.mark.parametrize(
    ("requests", "period", "latency", "count"),
    [(60, 60, 0.5, 500), (60, 60, 5, 500), (60, 60, 20, 500), (15, 60, 2, 150), (20, 1, 0.05, 500)],
)
def test_the_limit_is_used_and_seldom_hit(simulate, kind, requests, period, latency, count):
    limit = kind(requests, period, latency)
    seconds, refused = simulate(limit, count)
    assert seconds < 1.15 * limit.shortest_time(count)
    assert refused < 0.1 * (count + refused)
