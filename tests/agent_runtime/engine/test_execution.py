from datetime import datetime, timedelta

import pytest
from django.contrib.auth.models import User
from django.db import connection
from django.utils import timezone

from agent_runtime.api import cancel
from agent_runtime.engine.retries import MOST_RETRIES
from agent_runtime.engine.sweep import sweep
from agent_runtime.models import Budget, Meter, Run, ToolSetting
from approvals.api import approve, ask_for_changes
from editor_actions.api import cancel_batch
from tests.apps.shop.models import Product
from tests.conftest import fresh
from tests.fake_provider import call, error
from tests.support.queue import let_deadlines_pass, stall_after_reserving, work_on


def reasons(batch):
    return set(batch.all_runs.exclude(status="waiting").values_list("explanation", flat=True))


@pytest.mark.parametrize(
    "change",
    [
        lambda: ToolSetting.objects.update(enabled=False),
        lambda: User.objects.update(is_active=False),
        lambda: User.objects.get().user_permissions.clear(),
        lambda: User.objects.all().delete(),
        lambda: Product.objects.all().delete(),
    ],
    ids=["tool off", "user inactive", "rights revoked", "user deleted", "records deleted"],
)
def test_rights_and_toggles_count_as_they_are_at_execution(broker, new_batch, fake, change):
    batch = new_batch()
    work_on(1)
    change()
    broker.drain()
    assert (batch.counts(), fake.count) == ({"waiting": 1, "not-available": 20}, 1)
    assert all(reasons(batch))


def test_runs_of_a_provider_that_has_left_the_settings_end_with_that_reason(
    broker, new_batch, concurrency, settings
):
    concurrency(1)
    batch = new_batch()
    settings.AGENT_PROVIDERS = {}
    broker.drain()
    assert reasons(batch) == {"The provider “default” is not in the site's settings."}


def test_a_budget_refusal_stops_the_rest(broker, new_batch, concurrency, fake):
    concurrency(3)
    Budget.objects.create(daily_requests=5)
    batch = new_batch()
    broker.drain()
    assert batch.counts() == {"waiting": 5, "budget-exhausted": 1, "never-started": 15}
    assert reasons(batch) == {"Your budget for requests per day has too little left: 0 of 5."}
    assert fake.count == 5


@pytest.mark.parametrize(("status", "words"), [(401, "API key"), (402, "quota")])
def test_an_account_error_stops_its_batch_with_one_reason(
    broker, new_batch, concurrency, fake, status, words
):
    concurrency(1)
    fake.script(error(status))
    batch, other = new_batch(), new_batch()
    broker.drain()
    assert (batch.counts(), other.counts()) == ({"failed": 1, "never-started": 20}, {"waiting": 21})
    (reason,) = reasons(batch)
    assert words in reason
    assert fake.count == 1 + 21


def test_the_reason_survives_a_cancel_of_the_run_that_met_it(
    broker, new_batch, concurrency, fake, editor
):
    concurrency(1)
    batch = new_batch()
    first = batch.runs[0]

    def cancel_meanwhile(body):
        cancel(first.pk, editor)
        connection.close()
        return error(401)

    fake.script(cancel_meanwhile)
    broker.drain()
    assert all("API key" in run.explanation for run in batch.never_started)
    assert batch.never_started.count() == 20


@pytest.mark.parametrize(("status", "away"), [(429, 200), (503, 2)])
def test_a_run_backs_off_at_the_broker_and_not_on_a_worker(broker, enqueue, fake, status, away):
    fake.script(error(status, headers={"Retry-After": "300"}))
    run = enqueue()
    first = broker.messages.pop()
    first.deliver()
    (delayed,) = broker.messages
    assert datetime.fromisoformat(delayed.eta) > timezone.now() + timedelta(seconds=away)
    assert (fresh(run).status, fresh(run).reservations.count(), sweep()) == ("queued", 0, 0)
    first.deliver()
    assert fake.count == 1
    broker.drain()
    assert (fresh(run).outcome, fake.count) == ("waiting", 2)


def test_an_outage_draws_no_further_runs_in(broker, new_batch, concurrency, fake):
    concurrency(2)
    fake.answer = error(503)
    batch = new_batch()
    for _ in range(5):
        broker.deliver_next()
    assert (batch.counts(), batch.all_runs.filter(failed_attempts__gt=0).count()) == (
        {"queued": 21},
        2,
    )


def test_an_outage_that_lasts_ends_the_run(broker, enqueue, fake):
    fake.answer = error(503)
    run = enqueue()
    broker.drain()
    assert (fresh(run).outcome, fake.count) == ("failed", MOST_RETRIES[True] + 1)
    assert "busy or unavailable" in fresh(run).explanation


@pytest.mark.parametrize("state", ["queued", "backing off", "waiting"])
def test_cancel_ends_an_idle_run_at_once(broker, enqueue, fake, editor, state):
    fake.script(error(503) if state == "backing off" else call())
    run = enqueue()
    if state != "queued":
        broker.deliver_next()
    requests = fake.count
    assert cancel(run.pk, editor)
    assert fresh(run).outcome == "cancelled"
    broker.drain()
    assert (fresh(run).digest, fake.count, cancel(run.pk, editor)) == ("", requests, False)


@pytest.mark.parametrize(
    ("answer", "served"), [(call(), 1), (error(429), 0)], ids=["proposal", "rate limit"]
)
def test_cancel_during_a_request_charges_what_was_served_and_goes_no_further(
    broker, enqueue, fake, editor, answer, served
):
    run = enqueue()

    def cancel_meanwhile(body):
        cancel(run.pk, editor)
        connection.close()
        return answer

    fake.script(cancel_meanwhile)
    broker.drain()
    assert (fresh(run).outcome, fresh(run).reservations.count()) == ("cancelled", 0)
    assert (sum(meter.requests for meter in Meter.objects.all()), fake.count) == (served, 1)


def test_cancel_outlives_the_worker_that_was_to_honour_it(enqueue, editor):
    run = enqueue()
    stall_after_reserving(run.pk)
    cancel(run.pk, editor)
    let_deadlines_pass()
    sweep()
    assert fresh(run).outcome == "cancelled"


def test_cancelling_a_batch_keeps_its_cards(broker, new_batch, editor, fake):
    batch = new_batch()
    work_on(1)
    assert cancel_batch(editor, batch) == 20
    broker.drain()
    assert (batch.counts(), fake.count) == ({"waiting": 1, "cancelled": 20}, 1)


def test_a_run_goes_on_on_a_worker_after_a_verdict(broker, card, approver, configure, fake):
    configure(closing_reply=True)
    fake.script(call(teaser="Shorter."))
    ask_for_changes(approver, card.pk, card.digest, "Shorter, please.")
    assert (fresh(card).status, fake.count) == ("queued", 1)
    broker.drain()
    approve(approver, card.pk, fresh(card).digest)
    assert (fresh(card).status, fresh(card).outcome) == ("queued", "applied")
    broker.drain()
    assert (Run.objects.get().status, Product.objects.get().teaser) == ("completed", "Shorter.")


def test_one_mail_goes_out_when_the_batch_is_done(broker, new_batch, approver, mailoutbox):
    User.objects.filter(pk=approver.pk).update(email="approver@example.org")
    new_batch()
    again = list(broker.messages)
    work_on(20)
    assert mailoutbox == []
    broker.messages.extend(again)
    broker.drain()
    assert [mail.subject for mail in mailoutbox] == ["21 proposals wait for approval"]
