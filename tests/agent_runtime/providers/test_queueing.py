"""The timeout, at a server that makes requests wait for each other."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_runtime.providers import OpenAIChat
from agent_runtime.providers.errors import TimedOut
from tests.agent_runtime.providers.samples import ask
from tests.fake_provider import call, hang


def serve_one_at_a_time(fake, seconds):
    turn = threading.Lock()

    def answer(body):
        with turn:
            time.sleep(seconds)
        return call()

    fake.answer = answer


def test_waiting_in_the_queue_is_no_timeout(fake):
    serve_one_at_a_time(fake, 0.12)
    provider = OpenAIChat(base_url=fake.url, timeout=0.72)
    with ThreadPoolExecutor(20) as pool:
        assert all(reply.message.calls for reply in pool.map(provider.send, [ask()] * 20))
    assert fake.count == 20


def test_the_time_left_holds_in_the_queue_too(fake):
    serve_one_at_a_time(fake, 0.1)
    provider = OpenAIChat(base_url=fake.url, timeout=0.5)
    with ThreadPoolExecutor(15) as pool:
        sent = [pool.submit(provider.send, ask(timeout=0.7)) for _ in range(15)]
    assert sum(isinstance(each.exception(), TimedOut) for each in sent) >= 8


def test_a_request_that_hangs_among_flowing_ones_times_out(fake):
    provider, give_up = OpenAIChat(base_url=fake.url, timeout=0.4), time.monotonic() + 10
    fake.script(hang())
    with ThreadPoolExecutor(1) as pool:
        hanging = pool.submit(provider.send, ask())
        while not hanging.done():
            assert time.monotonic() < give_up
            time.sleep(0.02)
            if fake.count:
                provider.send(ask())
    with pytest.raises(TimedOut):
        hanging.result()
