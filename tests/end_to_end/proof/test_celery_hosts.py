"""Slow and limited providers on a host's own Celery."""

import signal
import time

import pytest
from celery import Celery

from agent_runtime.runners.celery import SHIFT
from tests.end_to_end.proof.cluster import until
from tests.end_to_end.proof.conftest import (
    assert_one_answer_and_card_each,
    new_keys,
    outcomes,
    sized,
    stop_with_answers_in_flight,
)
from tests.end_to_end.proof.editor import start_through_the_pages
from tests.limited_provider import SlidingWindow


@pytest.fixture
def redis(cluster):
    return cluster.redis()


def host_worker(cluster, *options, **settings):
    app = "--app=tests.end_to_end.proof.host_celery"
    quick_start = "--without-mingle", "--concurrency=1"
    return cluster.program("celery", "--quiet", app, "worker", *quick_start, *options, **settings)


def send_own_task(redis, seconds):
    with Celery(broker=redis.url, set_as_current=False) as host:
        host.send_task("host.own", [seconds])


def started(redis, task):
    return int(redis.client.get(f"started:{task}") or 0)


def test_two_workers_keep_to_a_rate_limit(cluster, redis, fake, report):
    size = sized(150, 500)
    fake.answer = limit = SlidingWindow(30, period=2, latency=0.1)
    cluster.worker(), cluster.worker()
    start_through_the_pages(cluster.web().port, new_keys(size))
    until(lambda: limit.served >= size)
    seconds = time.monotonic() - limit.started
    assert_one_answer_and_card_each(fake, size, refused=limit.refused)
    assert 0 < limit.refused < size * sized(0.25, 0.1)
    report(refused=limit.refused, seconds=seconds, shortest=limit.shortest_time(size))


def test_a_host_s_task_gets_its_turn_on_a_stock_prefork_worker(cluster, redis, fake, report):
    size, fake.latency = 60, 2
    cluster.configure(LLM_CONCURRENCY=10)
    host_worker(cluster)
    start_through_the_pages(cluster.web().port, new_keys(size))
    until(lambda: fake.count)
    send_own_task(redis, seconds=0)
    sent_at = time.monotonic()
    until(lambda: started(redis, "host.own"))
    waited = time.monotonic() - sent_at
    # Counted in answers, since a busy machine stretches seconds: two rounds fit into a shift.
    assert outcomes()["waiting"] <= 20
    assert_one_answer_and_card_each(fake, size)
    assert fake.peak == 10
    messages = started(redis, "agent_runtime.work")
    assert messages <= 8
    report(waited=waited, messages=messages)


def test_a_host_s_time_limits_do_not_cut_an_answer_off(cluster, redis, fake):
    fake.latency = 4
    host_worker(cluster, HOST_CELERY_TASK_SOFT_TIME_LIMIT=1, HOST_CELERY_TASK_TIME_LIMIT=3)
    send_own_task(redis, seconds=fake.latency)
    until(lambda: redis.client.get("failed:host.own"))
    start_through_the_pages(cluster.web().port, new_keys(3))
    assert_one_answer_and_card_each(fake, 3)


@pytest.mark.parametrize("pool", ["prefork", "solo", "threads"])
def test_each_pool_overlaps_requests_and_lands_them_in_a_warm_shutdown(
    cluster, redis, fake, held, pool
):
    cluster.configure(LLM_CONCURRENCY=4)
    worker = host_worker(cluster, f"--pool={pool}")
    start_through_the_pages(cluster.web().port, new_keys(10))
    # A task does not hear of the shutdown, so it sends until its shift is over.
    stop_with_answers_in_flight(worker, signal.SIGTERM, fake, held, 4, seconds=SHIFT + 1)
    host_worker(cluster, f"--pool={pool}")
    assert_one_answer_and_card_each(fake, 10)


def test_runs_can_have_a_queue_of_their_own(cluster, redis, fake):
    start_through_the_pages(cluster.web(AGENT_CELERY_QUEUE="agent").port, new_keys(3))
    assert (redis.client.llen("agent"), redis.client.llen("celery")) == (1, 0)
    host_worker(cluster, "--queues=agent", AGENT_CELERY_QUEUE="agent")
    assert_one_answer_and_card_each(fake, 3)
