import shlex
import shutil
import subprocess
from datetime import timedelta
from glob import glob
from threading import Event

import pytest
from dj_database_url import parse
from django.contrib.contenttypes.models import ContentType
from django.core.management import call_command
from django.db import connection, connections
from django.db.models import F
from django.db.utils import ConnectionHandler

from agent_runtime.models import Pace
from tests.conftest import require
from tests.end_to_end.proof.cluster import PATIENCE, until
from tests.end_to_end.proof.conftest import (
    assert_books_balance,
    new_keys,
    outcomes,
    sized,
    wait_for_rest,
)
from tests.fake_provider import call

SIZE = sized(24, 500)


@pytest.fixture
def private_postgresql(transactional_db, monkeypatch, pytestconfig):
    """Stands in for the suite's database, which other tests are using. Yields its `crash()`."""
    installed = glob("/usr/lib/postgresql/*/bin/initdb") or shutil.which("initdb")
    require(installed and shutil.which("redis-server"), "PostgreSQL or Redis is not installed")

    def services(command):
        script = pytestconfig.rootpath / ".ci/services"
        return subprocess.check_output([script, command], text=True)

    exports = dict(word.split("=", 1) for word in shlex.split(services("start")) if "=" in word)
    monkeypatch.setenv("TEST_SERVICES", exports["TEST_SERVICES"])
    monkeypatch.setenv("DATABASE_URL", url := exports["TEST_DATABASE_URL"])
    suite = connections["default"]

    def crash():
        services("crash-database")
        connection.close()

    try:
        connections["default"] = ConnectionHandler({"default": parse(url)})["default"]
        call_command("migrate", run_syncdb=True, verbosity=0)
        yield crash
    finally:
        connection.close()
        connections["default"] = suite
        ContentType.objects.clear_cache()
        services("stop")


def finish_a_batch_despite(fault, cluster, fake):
    """The fault strikes a third of the way in, with requests in flight and runs waiting."""
    reached, over = Event(), Event()

    def answer(body):
        if fake.count > SIZE // 3:
            reached.set()
            over.wait(PATIENCE)
        return call()

    fake.answer = answer
    cluster.configure(PROOF_LEASE=2, LLM_CONCURRENCY=8)
    web, worker, beat = cluster.web(), cluster.worker(), cluster.beat()
    web.call("start", new_keys(SIZE))
    until(reached.is_set)
    fault(over.set)
    wait_for_rest()
    assert outcomes() == {"waiting": SIZE}
    assert_books_balance(fake)
    assert web.call("inbox") == SIZE
    assert not any(process.exit_code for process in (worker, beat) if process)


def test_a_batch_outlives_a_restart_of_the_broker(cluster, fake, report):
    broker = cluster.redis()

    def restart(let_answers_through):
        broker.kill()
        before = outcomes()["waiting"]
        let_answers_through()
        until(lambda: outcomes()["waiting"] > before)
        broker.start()

    finish_a_batch_despite(restart, cluster, fake)
    report(runs=SIZE, requests=fake.count)


def test_a_batch_outlives_an_emptied_broker(cluster, fake, report):
    broker = cluster.redis()

    def empty(let_answers_through):
        broker.client.flushall()
        let_answers_through()

    finish_a_batch_despite(empty, cluster, fake)
    report(runs=SIZE, requests=fake.count)


def test_a_batch_outlives_the_loss_of_its_only_message(cluster, fake):
    broker = cluster.redis()
    cluster.web().call("start", new_keys(SIZE))
    assert broker.client.llen("celery") == 1
    broker.client.flushall()
    # As if it had been overdue for long enough to count as lost.
    Pace.objects.update(message_due_at=F("message_due_at") - timedelta(minutes=2))
    cluster.worker(), cluster.beat()
    wait_for_rest()
    assert (outcomes(), fake.count) == ({"waiting": SIZE}, SIZE)


def test_a_batch_outlives_a_crash_of_the_database(
    private_postgresql, cluster, runner, fake, report
):
    def crash(let_answers_through):
        private_postgresql()
        let_answers_through()

    finish_a_batch_despite(crash, cluster, fake)
    report(runs=SIZE, requests=fake.count)
