import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import IncompleteRead
from itertools import count

from agent_runtime.models import Run
from approvals.models import Verdict
from tests.apps.shop.models import Product
from tests.conftest import fresh
from tests.end_to_end.proof.cluster import until
from tests.end_to_end.proof.conftest import (
    assert_books_balance,
    new_keys,
    outcomes,
    sized,
    wait_for_rest,
    writes,
)


def points(quick_stride=6):
    return count(sized(4, 1), sized(quick_stride, 1))


def is_killed(web, *call, point):
    try:
        web.call(*call, point=point)
    except ConnectionError:
        assert until(lambda: web.exit_code) == -signal.SIGKILL
        web.restart()
        return True
    return False


def assert_each_written_once():
    keys = [str(key) for key in Product.objects.values_list("pk", flat=True)]
    assert writes() == {(key, "Proposed"): 1 for key in keys}
    assert Product.objects.filter(teaser="Proposed").count() == Verdict.objects.count() == len(keys)


def approve_all(web):
    for run in Run.objects.filter(status="waiting"):
        assert web.call("approve", run.pk, run.digest) == "approved"


def test_a_web_process_killed_at_each_point_of_an_approval(cluster, new_card, report):
    web, committed = cluster.web(), []
    for point in points():
        run = new_card()
        if not is_killed(web, "approve", run.pk, run.digest, point=point):
            break
        committed.append(writes()[run.subject_id, "Proposed"])
        assert fresh(run).outcome == ("applied" if committed[-1] else "waiting")
    assert committed
    for run in Run.objects.all():
        expected = "approved" if run.outcome == "waiting" else "gone"
        assert web.call("approve", run.pk, run.digest) == expected
    assert_each_written_once()
    report(kills=len(committed), after_the_commit=sum(committed))


def test_a_web_process_killed_at_each_point_of_a_batch(cluster, fake, report):
    cluster.configure(PROOF_LEASE=2)
    web, kills = cluster.web(), 0
    for point in points():
        if not is_killed(web, "start", new_keys(2), point=point):
            break
        kills += 1
    # No sweep is scheduled. Opening the inbox is enough.
    until(lambda: web.call("inbox") == outcomes().total() - outcomes()["interrupted"])
    assert set(outcomes()) == {"waiting", "interrupted"}
    assert_books_balance(fake)
    report(kills=kills, outcomes=dict(outcomes()))
    for key in Product.objects.values_list("pk", flat=True):
        web.call("start", [key])
    approve_all(web)
    assert_each_written_once()


def test_a_worker_killed_at_each_point_of_a_run(cluster, runner, fake, report):
    cluster.configure(PROOF_LEASE=1)
    queues_only = {"AGENT_RUNNER": "agent_runtime.runners.Command"} if runner == "thread" else {}
    web, kills = cluster.web(**queues_only), 0
    cluster.beat()
    for point in points(quick_stride=15):
        run = Run.objects.get(pk=web.call("enqueue", *new_keys(1)))
        worker = cluster.worker(die_at=point)
        until(lambda w=worker, run=run: w.exit_code or fresh(run).status == "waiting")
        if fresh(run).status == "waiting":
            break
        assert worker.exit_code == -signal.SIGKILL
        kills += 1
        successor = cluster.worker()
        wait_for_rest()
        successor.kill()
    assert kills
    assert outcomes() == {"waiting": kills + 1}
    assert_books_balance(fake)
    approve_all(web)
    assert_each_written_once()
    report(kills=kills, requests=fake.count)


def test_random_kills_while_a_batch_is_proposed_and_approved(cluster, runner, fake, report):
    chance, kills = random.Random(0), sized(4, 100)
    fake.latency = 0.05
    cluster.configure(PROOF_LEASE=2, LLM_CONCURRENCY=8)
    web = cluster.web()
    workers = [cluster.worker(), cluster.worker()]
    cluster.beat()

    def approve(runs):
        with suppress(ConnectionError, IncompleteRead):
            for run in runs:
                web.call("approve", run.pk, run.digest)

    with ThreadPoolExecutor(1) as thread:
        for _ in range(kills // 2):
            requests = fake.count
            web.call("start", new_keys(21))
            until(lambda requests=requests: fake.count > requests)
            time.sleep(chance.uniform(0, 0.2))
            # A thread works in the process that has queued the runs.
            (web if runner == "thread" else chance.choice(workers)).restart()
            approving = thread.submit(
                approve, until(lambda: [*Run.objects.filter(status="waiting")])
            )
            time.sleep(chance.uniform(0, 0.2))
            web.restart()
            approving.result()
    wait_for_rest()
    assert set(outcomes()) <= {"waiting", "applied"}
    approve_all(web)
    assert_each_written_once()
    assert_books_balance(fake)
    recovered = Run.objects.filter(events__kind="recovered").count()
    report(kills=kills, runs=Run.objects.count(), recovered=recovered, requests=fake.count)
