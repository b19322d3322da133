"""Answers for the fake provider that enforce a rate limit, in the three usual ways."""

import math
import threading
import time
from collections import deque

from tests.fake_provider import default_answer, error


class RateLimit:
    """`requests` in each `period`, with an honest Retry-After in whole seconds."""

    def __init__(self, requests, period, latency=0, answer=default_answer):
        self.requests, self.period, self.latency, self.answer = requests, period, latency, answer
        self.served = self.refused = 0
        self.started = None
        self._lock = threading.Lock()

    def __call__(self, body):
        with self._lock:
            self.started = self.started or time.monotonic()
            if wait := self.take(time.monotonic() - self.started):
                self.refused += 1
                return error(429, "Rate limit reached.", {"Retry-After": math.ceil(wait)})
            self.served += 1
        time.sleep(self.latency)
        return self.answer(body)

    def take(self, now):
        """Count a request, or return the seconds until one is allowed."""
        raise NotImplementedError

    def shortest_time(self, count):
        """For that many requests, of which the first period's can all leave at once."""
        return (math.ceil(count / self.requests) - 1) * self.period + self.latency


class FixedWindow(RateLimit):
    window = used = 0

    def take(self, now):
        if now // self.period > self.window:
            self.window, self.used = now // self.period, 0
        if self.used == self.requests:
            return self.period - now % self.period
        self.used += 1
        return 0


class SlidingWindow(RateLimit):
    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.times = deque(maxlen=self.requests)

    def take(self, now):
        if len(self.times) == self.requests and now < self.times[0] + self.period:
            return self.times[0] + self.period - now
        self.times.append(now)
        return 0


class TokenBucket(RateLimit):
    full_at = 0

    def take(self, now):
        full_at = max(self.full_at, now) + self.period / self.requests
        if full_at - now > self.period + 1e-9:
            return full_at - now - self.period
        self.full_at = full_at
        return 0

    def shortest_time(self, count):
        return max(count - self.requests, 0) * self.period / self.requests + self.latency
