"""Who gets a provider's slots, and in which order."""

import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
from django.contrib.auth.models import User
from django.db import OperationalError, connection

from agent_runtime.engine import transitions
from agent_runtime.engine.driver import Driver
from agent_runtime.engine.job import job_for
from agent_runtime.engine.sweep import sweep_overdue
from agent_runtime.engine.worker import Worker
from agent_runtime.models import LanguageModel, Meter, Pace, Run
from approvals.api import ask_for_changes
from editor_actions.api import cancel_batch, start_batch
from tests.apps.shop.models import Product
from tests.conftest import fresh, make_products, make_user
from tests.fake_provider import FakeProvider, call, error
from tests.support.queue import claim, stall_after_reserving, wait_until, work_on


def queue_batch(user, count):
    keys = [product.pk for product in make_products(count)]
    return start_batch(fresh(user), "write_teaser", Product, keys, background=True)


def work_on_a_thread(number=0):
    try:
        Worker("default").work()
    finally:
        connection.close()


def test_workers_share_the_slots_and_send_each_run_once(new_batch, concurrency, fake, approver):
    concurrency(6)
    fake.latency = 0.1
    batches = new_batch(), queue_batch(approver, 21)
    with ThreadPoolExecutor(3) as threads:
        list(threads.map(work_on_a_thread, range(3)))
    assert [batch.counts() for batch in batches] == [{"waiting": 21}] * 2
    assert (fake.count, sum(meter.requests for meter in Meter.objects.all())) == (42, 42)
    assert 1 < fake.peak <= 6


def test_slots_rise_with_quick_answers(broker, new_batch, concurrency, fake):
    concurrency(8, INITIAL_CONCURRENCY=1)
    fake.latency = 0.3
    new_batch()
    broker.drain()
    assert (Pace.objects.get().slots, fake.peak > 2) == (8, True)


def test_a_small_batch_overtakes_another_editor_s_large_one(broker, new_batch):
    large = new_batch(30)
    work_on(10)
    small = queue_batch(make_user("other", "view", "change"), 5)
    work_on(5)
    assert (small.counts(), large.counts()["waiting"]) == ({"waiting": 5}, 10)


def test_batches_that_start_together_take_turns(broker, new_batch):
    batches = new_batch(), new_batch()
    work_on(10)
    assert [batch.counts()["waiting"] for batch in batches] == [5, 5]


def test_a_card_to_rework_goes_before_a_newer_batch(broker, new_batch, approver):
    batch = new_batch()
    broker.drain()
    last = batch.all_runs.latest("position")
    new_batch()
    ask_for_changes(approver, last.pk, last.digest, "Shorter.")
    work_on(1)
    assert (fresh(last).status, fresh(last).requests) == ("waiting", 2)


def test_cancelling_one_batch_hands_its_slots_to_the_next(broker, new_batch, concurrency, editor):
    concurrency(2)
    first, second = new_batch(), new_batch()
    cancel_batch(editor, first)
    broker.drain()
    assert (first.counts(), second.counts()) == ({"cancelled": 21}, {"waiting": 21})


def test_a_synchronous_caller_does_not_wait_for_the_queue(new_batch, concurrency, fake):
    concurrency(4)
    fake.latency = 0.3
    large = new_batch(60)
    with ThreadPoolExecutor(1) as threads:
        threads.submit(work_on_a_thread)
        wait_until(lambda: fake.count >= 4)
        assert new_batch(1).counts() == {"waiting": 1}
        assert fake.count < 30
        fake.latency = 0
    assert fake.peak == 4
    assert large.counts()["waiting"] > 0


def test_a_full_provider_does_not_hold_up_another(broker, enqueue, concurrency):
    concurrency(1)
    stall_after_reserving(enqueue().pk).run.reservations.update(provider="other")
    Run.objects.update(provider="other")
    run = enqueue()
    broker.drain()
    assert fresh(run).outcome == "waiting"


def test_queued_runs_follow_their_model_to_another_provider(broker, new_batch, fake, settings):
    batch = new_batch()
    with FakeProvider(latency=0.02) as other:
        default = settings.AGENT_PROVIDERS["default"]
        moved = {**default, "OPTIONS": {"base_url": other.url}, "CONCURRENCY": 2}
        settings.AGENT_PROVIDERS = {"default": default, "other": moved}
        LanguageModel.objects.update(provider="other")
        broker.deliver_next()
        assert [message.args[0] for message in broker.messages] == ["other"]
        broker.drain()
    assert (batch.counts(), fake.count, other.peak) == ({"waiting": 21}, 0, 2)


def test_answers_in_flight_land_although_the_worker_fails(enqueue, fake, monkeypatch):
    run, has_failed, claim_next = enqueue(), threading.Event(), transitions.claim_next

    def fail_while_the_request_is_out(*arguments):
        if fake.count:
            has_failed.set()
            raise OperationalError("The database has gone away.")
        return claim_next(*arguments)

    monkeypatch.setattr(transitions, "claim_next", fail_while_the_request_is_out)
    fake.answer = lambda body: has_failed.wait(60) and call()
    with pytest.raises(OperationalError):
        Worker("default").work()
    assert (fresh(run).outcome, fake.count) == ("waiting", 1)


def test_a_batch_is_announced_if_its_last_run_is_cancelled_unsent(
    broker, new_batch, editor, approver, mailoutbox
):
    User.objects.filter(pk=approver.pk).update(email="approver@example.org")
    batch, worker = new_batch(), Worker("default")
    work_on(20)
    worker.driver.add([job_for(claim(batch.all_runs.get(status="queued").pk))])
    cancel_batch(editor, batch)
    worker.land()
    assert [mail.subject for mail in mailoutbox] == ["20 proposals wait for approval"]


def test_a_busy_process_sends_nothing_past_a_refusal_it_has_yet_to_read(enqueue, fake):
    fake.script(error(429, headers={"Retry-After": "30"}))
    first, second = (job_for(claim(enqueue().pk)) for _ in range(2))
    driver = Driver()
    driver.add([first])
    driver.send_due()
    wait_until(lambda: driver.in_flight.refused)
    driver.add([second])
    driver.send_due()
    assert len(driver.in_flight) == 1
    driver.take_answers(1)
    assert (driver.pace.wait > 20, fake.count) == (True, 1)


def test_the_sending_threads_end_with_their_worker(new_batch):
    def sending_threads():
        return {thread for thread in threading.enumerate() if thread.name == "agent-send"}

    new_batch()
    earlier, worker = sending_threads(), Worker("default")
    worker.work()
    own = sending_threads() - earlier
    del worker
    wait_until(lambda: not own & sending_threads(), seconds=10)
    assert own


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("statement", ["UPDATE .agent_runtime_run", "INTO .agent_runtime_event"])
def test_an_answer_outlasts_a_database_outage(broker, fake, editor, product, statement, background):
    failures = []

    def fail_twice(execute, sql, *arguments):
        if fake.count and re.search(statement, sql) and len(failures) < 2:
            failures.append(sql)
            raise OperationalError("The database has gone away.")
        return execute(sql, *arguments)

    with connection.execute_wrapper(fail_twice), suppress(OperationalError):
        start_batch(editor, "write_teaser", Product, [product.pk], background=background)
        Worker("default").work()
    run = Run.objects.get()
    assert (run.outcome, run.requests, len(run.transcript), len(failures)) == ("waiting", 1, 2, 2)
    assert (fake.count, Meter.objects.get().requests, run.events.count()) == (1, 1, 2)


def test_a_stalled_mail_server_costs_no_other_run_its_lease(
    broker, fake, editor, approver, settings, monkeypatch
):
    settings.AGENT_LEASE = timedelta(seconds=0.9)
    User.objects.filter(pk=approver.pk).update(email="approver@example.org")
    has_stalled, recovered = threading.Event(), []

    def stall(*arguments):
        if not has_stalled.is_set():
            time.sleep(1.2)
            recovered.append(sweep_overdue())
            has_stalled.set()

    monkeypatch.setattr("approvals.mail.send_mail", stall)
    fake.script(call(), lambda body: has_stalled.wait(60) and call())
    batches = queue_batch(editor, 1), queue_batch(editor, 1)
    Worker("default").work()
    assert ([batch.counts() for batch in batches], recovered) == ([{"waiting": 1}] * 2, [0])
