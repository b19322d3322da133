"""Slow answers under real web servers, with no broker."""

import signal
import time

import pytest

from tests.end_to_end.proof.cluster import free_port, until
from tests.end_to_end.proof.conftest import (
    assert_one_answer_and_card_each,
    at_once,
    new_keys,
    outcomes,
    stop_with_answers_in_flight,
)
from tests.end_to_end.proof.editor import start_through_the_pages, visit, wait_for_site


def gunicorn(cluster, port, *options, **settings):
    address = f"--bind=127.0.0.1:{port}"
    return cluster.program("gunicorn", address, *options, "editor_site.wsgi", **settings)


def test_gunicorn_s_default_worker_outlasts_answers_longer_than_its_timeout(cluster, fake, held):
    gunicorn(cluster, port := free_port(), "--preload", "--timeout=5")
    start_through_the_pages(port, new_keys(20))
    until(lambda: fake.in_flight == 20)
    time.sleep(7)
    held.set()
    assert_one_answer_and_card_each(fake, 20)


def test_gunicorn_s_graceful_stop_lets_answers_land(cluster, fake, held):
    cluster.configure(LLM_CONCURRENCY=4)
    server = gunicorn(cluster, port := free_port())
    start_through_the_pages(port, new_keys(10))
    stop_with_answers_in_flight(server, signal.SIGTERM, fake, held, 4)
    gunicorn(cluster, port)
    # The first request wakes the new worker.
    wait_for_site(port)
    assert_one_answer_and_card_each(fake, 10)


def test_gunicorn_s_max_requests_loses_no_answer(cluster, fake):
    fake.latency = 1
    cluster.configure(LLM_CONCURRENCY=4)
    gunicorn(cluster, port := free_port(), "--preload", "--max-requests=3")
    start_through_the_pages(port, new_keys(12))
    until(lambda: wait_for_site(port) or outcomes()["waiting"] == 12)
    assert_one_answer_and_card_each(fake, 12)


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_the_ready_site_stays_up_for_many_editors_and_resumes_after_a_stop(
    cluster, fake, held, stop
):
    cluster.configure(PORT=(port := free_port()), WEB_THREADS=2, LLM_CONCURRENCY=4)
    site = cluster.program("editor_site")
    at_once(*(lambda key=key: start_through_the_pages(port, [key]) for key in new_keys(6)))
    until(lambda: fake.in_flight == 4)
    assert all(visit(port, path).is_success for path in ("/health/", "/"))
    stop_with_answers_in_flight(site, stop, fake, held, 4)
    # No request is needed.
    cluster.program("editor_site")
    assert_one_answer_and_card_each(fake, 6)


def test_200_records_take_one_confirmation(cluster, fake):
    fake.latency = 0.1
    start_through_the_pages(cluster.web().port, new_keys(200))
    assert_one_answer_and_card_each(fake, 200)


def test_work_runs_takes_over_from_a_web_process_without_threads(cluster, fake, held):
    cluster.configure(LLM_CONCURRENCY=4)
    web = cluster.web(AGENT_RUNNER="agent_runtime.runners.Command")
    start_through_the_pages(web.port, new_keys(10))
    assert fake.count == 0
    command = cluster.program("django", "work_runs", "--forever")
    stop_with_answers_in_flight(command, signal.SIGTERM, fake, held, 4)
    assert cluster.program("django", "work_runs").wait() == 0
    assert_one_answer_and_card_each(fake, 10)
