"""Queued runs, with the test in the place of a worker."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from queue import Empty

import pytest
from celery import Celery
from celery.contrib.testing.app import setup_default_app
from django.utils import timezone

from agent_runtime import api, tasks
from agent_runtime.budgets.reservations import reservations
from agent_runtime.engine import steps, transitions
from agent_runtime.engine.job import job_for
from agent_runtime.models import Run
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

    def deliver(self):
        assert self.task == tasks.execute.name
        tasks.execute(*self.args, **self.kwargs)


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
                self._messages.append(Message(headers["task"], args, kwargs, headers["eta"]))
        return self._messages

    def deliver_next(self):
        message = self.messages.pop(0)
        if message.eta:
            Run.objects.filter(pk=message.args[0], status="queued").update(not_before=None)
        message.deliver()

    def drain(self):
        while self.messages:
            self.deliver_next()


@pytest.fixture
def broker(transactional_db, settings):
    settings.AGENT_USE_CELERY = True
    app = Celery(broker="memory://", set_as_current=False)
    with setup_default_app(app):
        app.set_current()
        app.set_default()
        yield Broker(app)


@pytest.fixture
def concurrency(fake, settings):
    def limit(count):
        provider = settings.AGENT_PROVIDERS["default"]
        settings.AGENT_PROVIDERS = {"default": {**provider, "CONCURRENCY": count}}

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


def let_deadlines_pass():
    past = timezone.now() - timedelta(seconds=1)
    Run.objects.filter(status__in=WORKING, lease_ends_at__isnull=False).update(lease_ends_at=past)


def stall_after_reserving(run_id):
    """Do what a worker does before it sends. Returns its step."""
    step = steps.prepare(job_for(transitions.claim(run_id)))
    with reservations(step.run, step.job.configuration) as room:
        step.request, step.reservation = room.reserve(step.run, step.request, step.input_tokens)
        step.reservation.save()
    return step
