import sys
import time
from datetime import timedelta
from io import StringIO

import pytest
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection
from django.utils import timezone

from agent_runtime import tasks
from agent_runtime.engine import steps, transitions
from agent_runtime.engine.retries import MOST_RETRIES
from agent_runtime.engine.sweep import sweep
from agent_runtime.models import Meter, Pace, Run
from approvals.api import pending
from editor_actions.api import start_batch
from tests.apps.shop.models import Product
from tests.conftest import fresh
from tests.fake_provider import call
from tests.support.queue import claim, let_deadlines_pass, stall_after_reserving


def test_a_slow_request_renews_its_lease(broker, enqueue, fake, settings):
    run = enqueue()
    settings.AGENT_LEASE = timedelta(seconds=0.3)
    leases = set()

    def answer_after_two_renewals(body):
        give_up = time.monotonic() + 60
        while len(leases) < 3 and time.monotonic() < give_up:
            leases.add(fresh(run).lease_ends_at)
            time.sleep(0.02)
        connection.close()
        return call()

    fake.script(answer_after_two_renewals)
    broker.drain()
    assert (len(leases), fresh(run).outcome) == (3, "waiting")


def test_leases_are_renewed_while_records_are_read(broker, new_batch, settings, monkeypatch):
    batch, prepare, recovered = new_batch(), steps.prepare, []
    settings.AGENT_LEASE = timedelta(seconds=1.5)

    def read_slowly(job):
        time.sleep(0.1)
        recovered.append(sweep())
        return prepare(job)

    monkeypatch.setattr(steps, "prepare", read_slowly)
    broker.drain()
    assert (batch.counts(), sum(recovered)) == ({"waiting": 21}, 0)


def test_a_worker_takes_over_the_slots_of_a_dead_one(broker, enqueue, concurrency):
    concurrency(1)
    runs = enqueue(), enqueue()
    stall_after_reserving(runs[0].pk)
    Run.objects.filter(status="running").update(lease_ends_at=timezone.now())
    broker.drain()
    assert [fresh(run).outcome for run in runs] == ["waiting", "waiting"]


def test_the_sweep_leaves_alone_what_is_on_time(broker, enqueue):
    running, queued = enqueue(), enqueue()
    stall_after_reserving(running.pk)
    assert (sweep(), len(broker.messages)) == (0, 1)
    assert (fresh(running).status, fresh(queued).status) == ("running", "queued")


def test_a_dead_worker_s_run_is_charged_its_reservation_once_and_goes_on(broker, enqueue):
    run = enqueue()
    broker.messages.clear()
    held = stall_after_reserving(run.pk).reservation
    reserved = held.input_tokens + held.output_tokens
    let_deadlines_pass()
    assert (sweep(), sweep()) == (1, 0)
    assert (fresh(run).reservations.count(), fresh(run).estimated) == (0, True)
    assert Meter.objects.values_list("requests", "tokens").get() == (1, reserved)
    broker.drain()
    assert fresh(run).outcome == "waiting"


def test_a_worker_that_died_before_reserving_costs_nothing(enqueue):
    run = enqueue()
    claim(run.pk)
    let_deadlines_pass()
    tasks.sweep()
    assert (fresh(run).status, Meter.objects.count()) == ("queued", 0)


def test_a_record_that_kills_every_worker_is_given_up(enqueue):
    run = enqueue()
    for _ in range(MOST_RETRIES[True] + 1):
        assert claim(run.pk)
        let_deadlines_pass()
        sweep()
    assert fresh(run).outcome == "interrupted"


@pytest.mark.parametrize("by", ["command", "inbox"])
def test_lost_messages_are_sent_again(broker, new_batch, concurrency, approver, by):
    concurrency(3)
    batch = new_batch()
    broker.messages.clear()
    let_deadlines_pass()
    if by == "command":
        call_command("sweep_runs", stdout=(output := StringIO()))
        assert output.getvalue() == "Overdue runs moved on: 0\n"
    else:
        pending(approver)
    broker.drain()
    assert batch.counts() == {"waiting": 21}


def test_runs_that_were_stored_but_never_sent_are_sent(broker, enqueue):
    run = enqueue()
    broker.messages.clear()
    Pace.objects.all().delete()
    sweep()
    broker.drain()
    assert fresh(run).outcome == "waiting"


def test_an_old_proposal_expires(card):
    Run.objects.update(expires_at=timezone.now())
    assert sweep() == 1
    assert (fresh(card).outcome, fresh(card).open_key) == ("expired", None)


@pytest.mark.parametrize("successor", ["none", "running", "done"])
def test_a_late_worker_can_neither_settle_nor_charge_nor_renew(broker, enqueue, successor):
    run = enqueue()
    late = stall_after_reserving(run.pk)
    let_deadlines_pass()
    sweep()
    if successor == "running":
        stall_after_reserving(run.pk)
    elif successor == "done":
        broker.drain()
    before = (Run.objects.values().get(), Meter.objects.values().get(), run.events.count())
    transitions.renew([late.run])
    assert steps.conclude([steps.send(late)]) == []
    assert (Run.objects.values().get(), Meter.objects.values().get(), run.events.count()) == before


def test_a_worker_that_stalls_while_claiming_gets_nothing(broker, enqueue):
    run = enqueue()
    stalls = [True]

    def stall_before_reading(execute, sql, *args):
        if sql.startswith("SELECT") and stalls and stalls.pop():
            let_deadlines_pass()
            sweep()
            broker.drain()
        return execute(sql, *args)

    with connection.execute_wrapper(stall_before_reading):
        assert claim(run.pk) is None
    assert fresh(run).outcome == "waiting"


def test_a_batch_that_the_sweep_ends_is_announced(broker, new_batch, approver, mailoutbox):
    User.objects.filter(pk=approver.pk).update(email="approver@example.org")
    new_batch()
    claim(Run.objects.earliest("pk").pk)
    broker.drain()
    Run.objects.filter(status="running").update(failed_attempts=MOST_RETRIES[True])
    let_deadlines_pass()
    sweep()
    assert [mail.subject for mail in mailoutbox] == ["20 proposals wait for approval"]


def test_a_batch_killed_in_its_request_is_interrupted_without_a_scheduled_sweep(
    fake, editor, approver, product, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(steps, "conclude", lambda *args: sys.exit())
        with pytest.raises(SystemExit):
            start_batch(editor, "write_teaser", Product, [product.pk])
    let_deadlines_pass()
    pending(approver)
    run = Run.objects.get()
    assert (run.outcome, run.reservations.count()) == ("interrupted", 0)
    assert "Try again" in run.explanation
    assert start_batch(editor, "write_teaser", Product, [product.pk]).counts() == {"waiting": 1}
