import socket
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from celery import Celery
from django.core.exceptions import ImproperlyConfigured
from django.db import connection, transaction

from agent_runtime.engine.dispatch import dispatch
from agent_runtime.engine.sweep import sweep
from agent_runtime.models import Meter, Run
from editor_actions.api import cancel_batch
from tests.conftest import fresh
from tests.fake_provider import call
from tests.support.queue import let_deadlines_pass, stall_after_reserving


def test_a_message_holds_only_the_run_id_and_leaves_on_commit(broker, enqueue, fake):
    with transaction.atomic():
        run = enqueue()
        assert broker.messages == []
    (message,) = broker.messages
    assert (message.args, message.kwargs, fake.count) == ([run.pk], {}, 0)
    broker.drain()
    assert fresh(run).outcome == "waiting"


def test_a_rollback_sends_nothing(broker, enqueue):
    with transaction.atomic():
        enqueue()
        transaction.set_rollback(True)
    assert (broker.messages, Run.objects.count()) == ([], 0)


def test_enqueue_needs_celery(enqueue, settings):
    settings.AGENT_USE_CELERY = False
    with pytest.raises(ImproperlyConfigured, match="AGENT_USE_CELERY"):
        enqueue()


def test_a_second_delivery_does_nothing_during_or_after_the_first(broker, enqueue, fake):
    run = enqueue()
    (message,) = broker.messages

    def deliver_meanwhile(body):
        message.deliver()
        connection.close()
        return call()

    fake.script(deliver_meanwhile)
    message.deliver()
    message.deliver()
    assert (fresh(run).outcome, fake.count, Meter.objects.get().requests) == ("waiting", 1, 1)


def test_a_message_for_a_deleted_run_does_nothing(broker, enqueue, fake):
    enqueue().delete()
    broker.drain()
    assert fake.count == 0


def test_twenty_run_in_the_request_and_more_are_queued(broker, new_batch):
    assert (new_batch(20).counts(), broker.messages) == ({"waiting": 20}, [])
    assert (new_batch(21).counts(), len(broker.messages)) == ({"queued": 21}, 21)


def test_the_broker_holds_no_more_messages_than_the_provider_takes(broker, new_batch, concurrency):
    concurrency(3)
    batch = new_batch()
    lengths = []
    while broker.messages:
        lengths.append(len(broker.messages))
        broker.deliver_next()
    assert (lengths, batch.counts()) == ([3] * 19 + [2, 1], {"waiting": 21})


def test_workers_that_dispatch_together_fill_the_window_once(broker, new_batch, concurrency):
    concurrency(1)
    new_batch()
    concurrency(6)
    together = Barrier(4)

    def worker(_):
        connection.ensure_connection()
        together.wait(60)
        dispatch("default")
        connection.close()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(worker, range(4)))
    sent = [message.args[0] for message in broker.messages]
    assert len(sent) == len(set(sent)) == 6


def test_a_run_without_a_free_slot_goes_back_to_the_broker(broker, enqueue, concurrency, fake):
    first, second = enqueue(), enqueue()
    stall_after_reserving(first.pk)
    concurrency(1)
    broker.messages.pop().deliver()
    assert (fresh(second).status, fake.count) == ("queued", 0)
    assert broker.messages[-1].eta


def test_a_small_queued_batch_overtakes_a_large_one(broker, new_batch, concurrency):
    concurrency(2)
    large = new_batch(60)
    for _ in range(25):
        broker.deliver_next()
    small = new_batch(21)
    for _ in range(2 + 21):
        broker.deliver_next()
    assert (small.counts(), large.counts()["waiting"]) == ({"waiting": 21}, 27)


def test_nothing_more_is_sent_while_a_request_needs_the_slots(broker, new_batch, concurrency, fake):
    concurrency(1)
    large = new_batch()
    broker.messages.clear()
    large.all_runs.update(lease_ends_at=None)
    sent = []

    def dispatch_meanwhile(body):
        dispatch("default")
        sent.extend(broker.messages)
        connection.close()
        return call()

    fake.script(dispatch_meanwhile)
    assert new_batch(1).counts() == {"waiting": 1}
    assert (sent, len(broker.messages)) == ([], 1)


def test_cancelling_one_batch_hands_its_places_to_the_next(broker, new_batch, concurrency, editor):
    concurrency(2)
    first, second = new_batch(), new_batch()
    cancel_batch(editor, first)
    broker.drain()
    assert (first.counts(), second.counts()) == ({"cancelled": 21}, {"waiting": 21})


def test_a_batch_starts_while_the_broker_is_down(broker, new_batch, caplog):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        Celery(broker=f"redis://127.0.0.1:{unheard.getsockname()[1]}").set_current()
        batch = new_batch()
    assert batch.counts() == {"queued": 21}
    assert caplog.text.count("The broker is not reachable") == 1
    broker.app.set_current()
    let_deadlines_pass()
    sweep()
    broker.drain()
    assert batch.counts() == {"waiting": 21}


def test_each_provider_has_its_own_window(broker, new_batch, concurrency):
    concurrency(2)
    new_batch().all_runs.update(provider="other")
    new_batch()
    assert len(broker.messages) == 4
