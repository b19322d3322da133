import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Barrier, Event

import pytest
from django.db import connection
from django.db.models import Sum

from agent_runtime.models import Meter, Reservation, Run
from agent_runtime.models.states import WORKING
from editor_actions.api import start_batch
from tests.apps.shop.models import Product
from tests.conftest import make_products
from tests.end_to_end.proof.cluster import PATIENCE, Cluster, until
from tests.fake_provider import call

IS_FULL = bool(os.environ.get("FULL_PROOF"))


def sized(quick, full):
    return full if IS_FULL else quick


@pytest.fixture
def cluster(transactional_db, fake, editor, approver, tmp_path):
    with connection.cursor() as cursor:
        cursor.execute("CREATE TABLE proof_writes (product varchar(36), teaser varchar(80))")
    with closing(Cluster(tmp_path, fake.url)) as started:
        yield started
    with connection.cursor() as cursor:
        cursor.execute("DROP TABLE proof_writes")


@pytest.fixture(params=["celery", "thread"])
def runner(request, cluster):
    """Decides what `cluster.worker()` starts."""
    if request.param == "celery":
        cluster.redis()
    return request.param


@pytest.fixture
def held(fake):
    """The provider answers nothing until this event is set."""
    event = Event()
    fake.answer = lambda body: event.wait(PATIENCE) and call()
    yield event
    event.set()


@pytest.fixture
def report(request, capsys):
    """Print what a full run has measured."""

    def show(**measured):
        if IS_FULL:
            with capsys.disabled():
                print(f"\n{request.node.name} on {connection.vendor}: {measured}")

    return show


@pytest.fixture
def new_card(editor):
    return lambda: start_batch(editor, "write_teaser", Product, new_keys(1)).runs.get()


def new_keys(count):
    return [product.pk for product in make_products(count)]


def writes():
    """How often each (product key, teaser) was saved by a process of the cluster."""
    with connection.cursor() as cursor:
        cursor.execute("SELECT product, teaser FROM proof_writes")
        return Counter(map(tuple, cursor.fetchall()))


def outcomes():
    return Counter(run.outcome.value for run in Run.objects.defer("transcript"))


def at_once(*jobs):
    together = Barrier(len(jobs))

    def run(job):
        together.wait(PATIENCE)
        return job()

    with ThreadPoolExecutor(len(jobs)) as threads:
        return list(threads.map(run, jobs))


def wait_for_rest():
    until(lambda: not Run.objects.filter(status__in=WORKING).exists())


def assert_books_balance(fake, refused=0):
    """No reservation is left, nothing is charged twice, and no served request went uncharged."""
    assert not Reservation.objects.exists()
    metered = Meter.objects.aggregate(n=Sum("requests", default=0), t=Sum("tokens", default=0))
    runs = Run.objects.defer("transcript")
    assert metered["n"] == sum(run.requests for run in runs) >= fake.count - refused
    assert metered["t"] == sum(run.tokens for run in runs)


def assert_one_answer_and_card_each(fake, records, refused=0):
    wait_for_rest()
    assert (outcomes(), fake.count - refused) == ({"waiting": records}, records)
    assert_books_balance(fake, refused)


def stop_with_answers_in_flight(program, stop, fake, held, in_flight, seconds=2):
    """The answers come some seconds after the signal. They must land, and no more be requested."""
    until(lambda: fake.in_flight == in_flight)
    program.signal(stop)
    time.sleep(seconds)
    held.set()
    assert program.wait() == 0
    assert outcomes()["waiting"] == fake.count == in_flight
    assert not Run.objects.filter(status="running").exists()
