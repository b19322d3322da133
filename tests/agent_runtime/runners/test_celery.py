import socket
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

from celery import Celery
from django.db import connection, transaction

from agent_runtime import tasks
from agent_runtime.engine import wake
from agent_runtime.engine.sweep import sweep, sweep_overdue
from agent_runtime.models import Meter, Run
from agent_runtime.runners import celery as runner
from tests.conftest import fresh
from tests.fake_provider import call, error
from tests.support.queue import let_deadlines_pass, stall_after_reserving


def test_a_message_holds_nothing_of_the_run_and_leaves_on_commit(broker, enqueue, fake):
    with transaction.atomic():
        run = enqueue()
        assert broker.messages == []
    (message,) = broker.messages
    provider, _due_at = message.args
    assert (provider, message.kwargs, fake.count) == ("default", {}, 0)
    broker.drain()
    assert fresh(run).outcome == "waiting"


def test_a_rollback_sends_nothing(broker, enqueue):
    with transaction.atomic():
        enqueue()
        transaction.set_rollback(True)
    assert (broker.messages, Run.objects.count()) == ([], 0)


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


def test_twenty_run_in_the_caller_and_more_are_queued(broker, new_batch):
    assert (new_batch(20).counts(), broker.messages) == ({"waiting": 20}, [])
    assert (new_batch(21).counts(), len(broker.messages)) == ({"queued": 21}, 1)


def test_one_message_serves_many_batches(broker, new_batch, monkeypatch):
    monkeypatch.setattr(runner, "SHIFT", 60)
    batches = new_batch(50), new_batch(50)
    broker.deliver_next()
    assert [batch.counts() for batch in batches] == [{"waiting": 50}] * 2
    assert broker.messages == []


def test_processes_that_wake_the_runner_together_send_one_message(broker):
    together = Barrier(4)

    def process(_):
        broker.app.set_current()
        together.wait(60)
        wake("default")
        connection.close()

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(process, range(4)))
    assert len(broker.messages) == 1


def test_messages_do_not_multiply_while_a_page_watches_an_outage(broker, enqueue, fake):
    fake.answer = error(503, headers={"Retry-After": "300"})
    enqueue()
    for _ in range(5):
        sweep()
        for _ in list(broker.messages):
            broker.messages.pop(0).deliver()
    assert (len(broker.messages), fake.count) == (1, 1)


def test_a_task_makes_way_after_its_shift(broker, new_batch, concurrency, fake, monkeypatch):
    concurrency(2)
    batch, fake.latency = new_batch(), 0.6
    with monkeypatch.context() as patch:
        patch.setattr(runner, "SHIFT", 0.5)
        broker.deliver_next()
    assert (batch.counts(), len(broker.messages)) == ({"waiting": 2, "queued": 19}, 1)
    fake.latency = 0
    broker.drain()
    assert (batch.counts(), fake.count) == ({"waiting": 21}, 21)


def test_without_a_free_slot_the_message_is_put_off(broker, enqueue, concurrency, fake):
    first, second = enqueue(), enqueue()
    stall_after_reserving(first.pk)
    concurrency(1)
    broker.deliver_next()
    assert (fresh(second).status, fake.count) == ("queued", 0)
    assert broker.messages[-1].eta


def test_each_provider_has_its_own_message(broker):
    for provider in ("default", "other", "default"):
        wake(provider)
    assert [message.args[0] for message in broker.messages] == ["default", "other"]


def test_messages_go_to_the_named_queue(broker, enqueue, settings):
    settings.AGENT_CELERY_QUEUE = "models"
    enqueue()
    assert broker.messages == []
    with broker.app.connection() as link:
        queue = link.SimpleQueue(broker.app.amqp.queues["models"], no_ack=True)
        assert queue.get_nowait().headers["task"] == tasks.work.name


def test_the_project_s_time_limits_do_not_cut_an_answer_off(broker, enqueue):
    broker.app.conf.update(task_soft_time_limit=60, task_time_limit=90)
    enqueue()
    assert min(broker.messages[0].time_limits) > 24 * 60 * 60


def test_a_lost_message_is_sent_again_once(broker, enqueue):
    run = enqueue()
    broker.messages.clear()
    sweep()
    assert broker.messages == []
    let_deadlines_pass()
    sweep_overdue()
    sweep_overdue()
    assert len(broker.messages) == 1
    broker.drain()
    assert fresh(run).outcome == "waiting"


def test_a_batch_starts_while_the_broker_is_down(broker, new_batch, caplog):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        Celery(broker=f"redis://127.0.0.1:{unheard.getsockname()[1]}").set_current()
        batch = new_batch()
    assert batch.counts() == {"queued": 21}
    assert caplog.text.count("The broker is not reachable") == 1
    broker.app.set_current()
    sweep_overdue()
    broker.drain()
    assert batch.counts() == {"waiting": 21}
