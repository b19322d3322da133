"""The thread of a web process, and `work_runs`."""

import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO

import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.core.management import call_command
from django.db import OperationalError, connection, transaction

from agent_runtime.database import queue_sqlite_writers
from agent_runtime.engine.worker import Worker
from agent_runtime.models import Meter, Run
from agent_runtime.runners import local
from editor_actions.api import start_batch
from tests.apps.shop.models import Product
from tests.conftest import fresh, make_products
from tests.fake_provider import call
from tests.support.queue import let_deadlines_pass, stall_after_reserving, wait_until


@pytest.fixture
def queue_batch(transactional_db, fake, editor):
    def queue(count):
        with transaction.atomic():
            keys = [product.pk for product in make_products(count)]
        return start_batch(fresh(editor), "write_teaser", Product, keys, background=True)

    return queue


@pytest.fixture
def leave_batch(queue_batch, settings):
    """Queue a batch that no runner is woken for."""

    def leave(count):
        earlier, settings.AGENT_RUNNER = settings.AGENT_RUNNER, "agent_runtime.runners.Command"
        batch = queue_batch(count)
        settings.AGENT_RUNNER = earlier
        return batch

    return leave


@pytest.fixture
def stock_database(transactional_db, monkeypatch):
    """SQLite as `startproject` sets it up, rather than as the ready site does."""
    connection.close()
    if connection.vendor == "sqlite":
        options = {"init_command": "PRAGMA journal_mode=DELETE"}
        monkeypatch.setitem(connection.settings_dict, "OPTIONS", options)
        queue_sqlite_writers()
    yield
    connection.close()


class TestThread:
    def test_the_caller_does_not_wait_for_the_answers(self, thread_runner, queue_batch, fake):
        may_answer = threading.Event()
        fake.answer = lambda body: may_answer.wait(60) and call()
        batch = queue_batch(3)
        wait_until(lambda: fake.count == 3)
        assert batch.counts() == {"running": 3}
        may_answer.set()
        thread_runner.join()
        assert batch.counts() == {"waiting": 3}

    def test_the_host_saves_while_200_records_are_worked_through(
        self, stock_database, thread_runner, queue_batch, fake, product
    ):
        batch, saves = queue_batch(200), 0
        while fake.count < 200:
            # As the admin does it: read, then write, in one transaction.
            with transaction.atomic():
                fresh(product).save()
            saves += 1
            threading.Event().wait(0.02)
        thread_runner.join()
        assert (batch.counts(), fake.count) == ({"waiting": 200}, 200)
        assert (Meter.objects.get().requests, saves > 1) == (200, True)

    def test_stopping_lets_answers_land_and_the_rest_resumes(
        self, thread_runner, queue_batch, concurrency, fake
    ):
        concurrency(4)
        fake.latency = 1
        batch = queue_batch(10)
        wait_until(lambda: fake.count == 4)
        thread_runner.stop()
        assert batch.counts() == {"waiting": 4, "queued": 6}
        fake.latency = 0
        assert thread_runner.resume()
        thread_runner.join()
        assert (batch.counts(), fake.count) == ({"waiting": 10}, 10)

    def test_a_server_s_first_request_resumes_the_queue(
        self, thread_runner, leave_batch, client, monkeypatch
    ):
        monkeypatch.setattr(thread_runner, "_look_at", 0)
        batch = leave_batch(2)
        client.get("/admin/login/")
        assert thread_runner._look_at == 0, "A test client's request must start no thread."
        environ = {"REQUEST_METHOD": "GET", "PATH_INFO": "/admin/login/", "wsgi.input": BytesIO()}
        environ |= {"SERVER_NAME": "testserver", "SERVER_PORT": "80", "wsgi.url_scheme": "http"}
        WSGIHandler()(environ, lambda *args: None).close()
        wait_until(lambda: batch.counts() == {"waiting": 2})

    def test_it_takes_over_from_a_process_that_dies(self, thread_runner, leave_batch, monkeypatch):
        monkeypatch.setattr(local, "WATCH", 0.05)
        batch = leave_batch(2)
        stall_after_reserving(Run.objects.earliest("pk").pk)
        thread_runner.resume()
        wait_until(lambda: batch.counts() == {"running": 1, "waiting": 1})
        let_deadlines_pass()
        thread_runner.join()
        assert batch.counts() == {"waiting": 2}

    def test_it_tries_again_after_an_error(self, thread_runner, queue_batch, monkeypatch, caplog):
        work = Worker.work

        def fail_once(*arguments):
            monkeypatch.setattr(Worker, "work", work)
            raise OperationalError("The database has gone away.")

        monkeypatch.setattr(local, "WATCH", 0.05)
        monkeypatch.setattr(Worker, "work", fail_once)
        batch = queue_batch(1)
        thread_runner.join()
        assert batch.counts() == {"waiting": 1}
        assert "will try again" in caplog.text


class TestCommand:
    def test_it_ends_when_the_queue_is_empty(self, leave_batch, fake):
        batch = leave_batch(25)
        assert fake.count == 0
        call_command("work_runs")
        assert (batch.counts(), fake.count) == ({"waiting": 25}, 25)

    def test_forever_it_waits_for_more_until_it_is_told_to_stop(self, leave_batch, fake):
        first = leave_batch(1)

        def queue_another_and_stop():
            try:
                wait_until(lambda: first.counts() == {"waiting": 1})
                threading.Event().wait(1)
                fake.latency = 0.5
                second = leave_batch(1)
                wait_until(lambda: fake.count == 2)
                return second
            finally:
                connection.close()
                os.kill(os.getpid(), signal.SIGTERM)

        # Should the command end too early, the signal must not end the tests.
        earlier = signal.signal(signal.SIGTERM, signal.SIG_IGN)
        try:
            with ThreadPoolExecutor(1) as threads:
                second = threads.submit(queue_another_and_stop)
                with pytest.raises(SystemExit):
                    call_command("work_runs", "--forever")
        finally:
            signal.signal(signal.SIGTERM, earlier)
        assert second.result().counts() == {"waiting": 1}
