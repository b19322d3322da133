"""Rate limits and overloaded servers, with times scaled down."""

import threading
import time
from datetime import timedelta

import pytest
from django.utils import timezone

from agent_runtime.admin.connection import NotConnected, try_connection
from agent_runtime.api import Access
from agent_runtime.engine import pacing, scheduling
from agent_runtime.engine.retries import MOST_RETRIES
from agent_runtime.models import LanguageModel, Meter, Pace, Run
from approvals.api import ask_for_changes
from editor_actions.api import start_batch
from editor_actions.models import Batch
from tests.apps.shop.models import Product
from tests.conftest import fresh, make_products
from tests.fake_provider import call, error, hang
from tests.limited_provider import FixedWindow
from tests.support.pages import start
from tests.support.queue import let_pauses_pass, stall_after_reserving


def refusal(seconds=None):
    return error(429, headers=None if seconds is None else {"Retry-After": seconds})


@pytest.fixture
def finished_batch(thread_runner, fake, editor, client):
    def finish(count, through_pages):
        products = make_products(count)
        if through_pages:
            client.force_login(editor)
            start(client, products)
        else:
            start_batch(fresh(editor), "write_teaser", Product, products)
        thread_runner.join()
        return Batch.objects.latest("created_at")

    return finish


@pytest.fixture
def timeout(fake, concurrency):
    return lambda seconds: concurrency(100, OPTIONS={"base_url": fake.url, "timeout": seconds})


either_way = pytest.mark.parametrize("through_pages", [False, True], ids=["synchronous", "pages"])


@either_way
@pytest.mark.parametrize("retry_after", ["0.01", None])
def test_a_rate_limit_never_fails_a_record(
    finished_batch, fake, monkeypatch, through_pages, retry_after
):
    monkeypatch.setattr(pacing, "LONGEST_OWN_PAUSE", 0.01)
    refusals = 2 * MOST_RETRIES[True]
    fake.script(*[refusal(retry_after)] * refusals)
    assert finished_batch(1, through_pages).counts() == {"waiting": 1}
    assert (fake.count, Meter.objects.get().requests) == (refusals + 1, 1)


@either_way
def test_four_batches_in_a_row_get_through_a_limit(finished_batch, fake, through_pages):
    fake.answer = limit = FixedWindow(30, period=1)
    assert [finished_batch(20, through_pages).counts() for _ in range(4)] == [{"waiting": 20}] * 4
    assert limit.served == Meter.objects.get().requests == 80


def test_one_refusal_pauses_all_runs_and_they_ramp_up_again(broker, new_batch, enqueue, fake):
    fake.script(refusal(60))
    enqueue()
    broker.deliver_next()
    batch = new_batch(40)
    for message in list(broker.messages):
        message.deliver()
    assert (batch.counts(), fake.count, Pace.objects.get().slots) == ({"queued": 40}, 1, 10)
    assert 50 < Pace.objects.get().wait <= 61
    broker.drain()
    assert (batch.counts(), Pace.objects.get().slots) == ({"waiting": 40}, 10 + 41)


def test_nothing_is_sent_during_the_pause(finished_batch, concurrency, fake):
    concurrency(1)
    arrivals = []

    def refuse_the_first(body):
        arrivals.append(time.monotonic())
        return refusal(1) if len(arrivals) == 1 else call()

    fake.answer = refuse_the_first
    assert finished_batch(3, True).counts() == {"waiting": 3}
    assert arrivals[1] - arrivals[0] >= 1


def test_a_pause_of_a_day_is_tried_again_much_sooner(broker, enqueue, fake):
    fake.script(refusal(86400))
    enqueue()
    broker.deliver_next()
    assert 500 < Pace.objects.get().wait <= 601


def test_timeouts_lower_the_number_in_flight(finished_batch, fake, timeout):
    timeout(0.5)
    fake.script(*[hang()] * 6)
    assert finished_batch(6, False).counts() == {"waiting": 6}
    # Down to one slot, and then up by one with each answer.
    assert Pace.objects.get().slots <= 1 + 6


@either_way
def test_a_server_that_answers_one_at_a_time_is_asked_once_for_each(
    finished_batch, fake, timeout, through_pages
):
    timeout(1)
    turn = threading.Lock()

    def answer(body):
        with turn:
            time.sleep(0.12)
        return call()

    fake.answer = answer
    assert (finished_batch(20, through_pages).counts(), fake.count) == ({"waiting": 20}, 20)
    assert Pace.objects.get().slots < 20


class TestASynchronousCallerHandsOverToTheQueue:
    def test_after_a_long_pause(self, broker, new_batch, fake, approver, mailoutbox):
        approver.email = "approver@example.org"
        approver.save()
        fake.script(refusal(300))
        batch = new_batch(1)
        assert (batch.counts(), len(broker.messages)) == ({"queued": 1}, 1)
        let_pauses_pass()
        broker.drain()
        assert (batch.counts(), fake.count) == ({"waiting": 1}, 2)
        assert [mail.subject for mail in mailoutbox] == ["1 proposal waits for approval"]

    def test_after_many_short_ones(self, broker, new_batch, fake, monkeypatch):
        monkeypatch.setattr(scheduling, "MOST_PAUSES_IN_A_ROW", 3)
        fake.answer = refusal(0)
        assert new_batch(1).counts() == {"queued": 1}

    def test_if_no_slot_falls_free(self, enqueue, new_batch, concurrency, monkeypatch):
        monkeypatch.setattr(scheduling, "LONGEST_STANDSTILL", 0.2)
        concurrency(1)
        stall_after_reserving(enqueue().pk)
        assert new_batch(1).counts() == {"queued": 1}


@pytest.mark.usefixtures("broker")
class TestAPersonIsNotKeptWaiting:
    @pytest.fixture(params=["a long pause", "no free slot", "refusals"])
    def obstruct(self, request, fake, enqueue, concurrency, monkeypatch):
        def obstruct():
            if request.param == "a long pause":
                pacing.ensure_pace("default")
                Pace.objects.update(next_send_at=timezone.now() + timedelta(minutes=5))
            elif request.param == "no free slot":
                monkeypatch.setattr(scheduling, "LONGEST_IMPATIENT_WAIT", 0.2)
                concurrency(1)
                stall_after_reserving(enqueue().pk)
            else:
                fake.answer = refusal(0)

        return obstruct

    def test_by_the_connection_test(self, obstruct, superuser):
        obstruct()
        with pytest.raises(NotConnected, match="busy"):
            try_connection(Access.for_user(superuser, None), LanguageModel.objects.get())

    def test_by_asking_for_changes(self, card, obstruct, approver, settings):
        obstruct()
        settings.AGENT_USE_CELERY = False
        ask_for_changes(approver, card.pk, card.digest, "Shorter.")
        self.assert_restored(card)

    @pytest.mark.parametrize("obstruct", ["a long pause", "refusals"], indirect=True)
    def test_by_asking_for_changes_through_the_queue(self, card, obstruct, approver, broker):
        obstruct()
        ask_for_changes(approver, card.pk, card.digest, "Shorter.")
        broker.drain()
        self.assert_restored(card)

    def assert_restored(self, card):
        run = Run.objects.get(pk=card.pk)
        assert (run.status, run.changes[0].after) == ("waiting", "Solid oak.")
        assert "busy" in run.setback
