"""Queued runs, with the test in the place of a worker."""

import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from queue import Empty

import pytest
from celery import Celery
from celery.contrib.testing.app import setup_default_app
from django.db import transaction
from django.utils import timezone

from agent_runtime import api, tasks
from agent_runtime.engine import steps, transitions
from agent_runtime.engine.admission import admit
from agent_runtime.engine.job import job_for
from agent_runtime.engine.runner import get_runner
from agent_runtime.engine.worker import Worker
from agent_runtime.models import Pace, Run
from agent_runtime.models.states import WORKING
from editor_actions.api import start_batch
from tests.apps.shop.models import Product
from tests.conftest import fresh, make_products


@dataclass
class Message:
    task: str
    args: list
    kwargs: dict
    eta: str | None
    time_limits: list

    def deliver(self):
        getattr(tasks, self.task.removeprefix("agent_runtime."))(*self.args, **self.kwargs)


class Broker:
    """Celery's in-memory transport, with the test in the place of a worker."""

    def __init__(self, app):
        self.app = app
        self._queue = app.connection().SimpleQueue(app.amqp.queues["celery"], no_ack=True)
        self._queue.clear()
        self._messages = []

    @property
    def messages(self):
        with suppress(Empty):
            while message := self._queue.get_nowait():
                args, kwargs, _ = message.payload
                headers = message.headers
                timing = headers["eta"], headers["timelimit"]
                self._messages.append(Message(headers["task"], args, kwargs, *timing))
        return self._messages

    def deliver_next(self):
        """One shift of a worker, which may take many runs. A delayed message arrives at once."""
        message = self.messages.pop(0)
        if message.eta:
            let_pauses_pass()
        message.deliver()

    def drain(self):
        for _ in range(200):
            if not self.messages:
                return
            self.deliver_next()
        pytest.fail("The workers keep sending messages.")


@contextmanager
def celery_runner(settings):
    settings.AGENT_USE_CELERY = True
    settings.AGENT_RUNNER = "agent_runtime.runners.Celery"
    app = Celery(broker="memory://", set_as_current=False)
    with setup_default_app(app):
        app.set_current()
        app.set_default()
        yield Broker(app)


@pytest.fixture
def broker(transactional_db, settings):
    with celery_runner(settings) as broker:
        yield broker


@pytest.fixture
def thread_runner(transactional_db, settings):
    """The runner of a site without Celery. `join()` waits until the queue is empty."""
    settings.AGENT_RUNNER = "agent_runtime.runners.Thread"
    runner = get_runner()
    yield runner
    runner.stop()


@pytest.fixture
def concurrency(fake, settings):
    def limit(count, **entries):
        provider = settings.AGENT_PROVIDERS["default"]
        settings.AGENT_PROVIDERS = {"default": {**provider, "CONCURRENCY": count, **entries}}

    return limit


@pytest.fixture
def new_batch(broker, fake, editor):
    """Start a batch on new products. Above 20 it is queued."""

    def batch_of(count=21):
        keys = [product.pk for product in make_products(count)]
        return start_batch(fresh(editor), "write_teaser", Product, keys)

    return batch_of


@pytest.fixture
def enqueue(broker, fake, editor, product):
    return lambda: api.enqueue(editor, "Write a teaser.", tools=["write_teaser"], subject=product)


def work_on(count=1):
    """One step of the next few runs in the queue. The broker's messages stay where they are."""
    worker = Worker("default")
    with transaction.atomic():
        runs = transitions.claim_next("default", count)
    worker.driver.add(map(job_for, runs))
    worker.driver.send_due()
    worker.land()


def let_pauses_pass():
    """Those of single runs after an error, and those of a provider after a rate limit."""
    Run.objects.filter(status="queued").update(not_before=None)
    Pace.objects.update(next_send_at=timezone.now(), paused_until=None)


def let_deadlines_pass():
    """Leases end, and messages that have not arrived count as lost."""
    past = timezone.now() - timedelta(days=1)
    Run.objects.filter(status__in=WORKING, lease_ends_at__isnull=False).update(lease_ends_at=past)
    Pace.objects.exclude(message_due_at=None).update(message_due_at=past)


def claim(run_id):
    """Take one run off the queue, as a worker does. None if it is not there."""
    return transitions._claim(run_id, status="queued")


def stall_after_reserving(run_id):
    """Do what a worker does before it sends. Returns its step."""
    (step,) = admit([steps.prepare(job_for(claim(run_id)))]).admitted
    return step


def wait_until(condition, seconds=60):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "It did not happen in time."
        time.sleep(0.02)
