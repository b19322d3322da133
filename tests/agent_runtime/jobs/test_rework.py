"""A card survives whatever happens after an approver has asked for changes."""

import json
from datetime import timedelta

import pytest
from django.core.management import call_command
from django.utils import timezone

from agent_runtime.api import run as run_agent
from agent_runtime.models import Budget, Run
from approvals.api import approve, ask_for_changes, pending
from tests.apps.shop.models import Product
from tests.conftest import fresh
from tests.fake_provider import call, cut_connection, error, text

AT_ONCE = {"Retry-After": "0"}


@pytest.mark.parametrize(
    ("answer", "told"),
    [
        (error(500, headers=AT_ONCE), "HTTP 500"),
        (error(429, headers=AT_ONCE), "HTTP 429"),
        (error(401), "API key"),
        (cut_connection(), "broke"),
        (text("Shorter in which way?"), "The model replied: Shorter in which way?"),
        (call(teaser="x" * 99), "still not valid"),
    ],
    ids=["500", "429", "401", "cut", "question", "invalid"],
)
def test_the_earlier_card_is_back_and_can_be_approved(card, fake, approver, product, answer, told):
    fake.answer = lambda body: answer
    ask_for_changes(approver, card.run_id, card.digest, "Shorter.")
    (back,) = pending(approver)
    assert told in back.setback
    assert back.changes == card.changes
    approve(approver, back.run_id, back.digest)
    assert fresh(product).teaser == "Solid oak."


def test_the_card_is_back_when_the_budget_is_spent(card, approver):
    Budget.objects.create(daily_requests=1)
    ask_for_changes(approver, card.run_id, card.digest, "Shorter.")
    assert "0 of 1" in pending(approver)[0].setback


def test_the_card_is_back_when_the_process_dies(card, approver, monkeypatch):
    monkeypatch.setattr("approvals.verdicts.cases.resume", lambda *args: None)
    ask_for_changes(approver, card.run_id, card.digest, "Shorter.")
    assert fresh(card).is_being_reworked
    Run.objects.update(lease_ends_at=timezone.now() - timedelta(seconds=1))
    call_command("sweep_runs")
    assert "stopped" in pending(approver)[0].setback


def test_the_answer_to_a_question_reaches_the_model_with_the_question(card, fake, approver):
    fake.script(text("In which way?"), call(teaser="Oak."))
    ask_for_changes(approver, card.run_id, card.digest, "Shorter.")
    ask_for_changes(approver, card.run_id, fresh(card).digest, "One word.")
    sent = fake.requests[-1]["messages"][-1]["content"]
    assert all(words in sent for words in ("Shorter.", "In which way?", "One word."))
    (new,) = pending(approver)
    assert (new.changes[0].after, new.setback) == ("Oak.", "")


def test_the_model_reworks_from_the_source_as_it_is_now(card, fake, approver):
    Product.objects.update(body="A pine bench.")
    fake.script(call(teaser="Pine."))
    ask_for_changes(approver, card.run_id, card.digest, "Again.")
    sent = json.dumps(fake.requests[-1])
    assert "pine bench" in sent
    assert "sturdy oak" not in sent


def test_a_credential_in_the_changed_source_is_neither_sent_nor_stored(card, fake, approver):
    Product.objects.update(body="password: hunter2-Xy9")
    ask_for_changes(approver, card.run_id, card.digest, "Again.")
    assert "credential" in pending(approver)[0].setback
    assert len(fake.requests) == 1
    assert "hunter2" not in json.dumps(Run.objects.get().transcript)


def test_a_tasks_reply_stays_private(fake, editor, approver, product):
    fake.script(call(teaser="Oak."), text("The secret list says no."))
    run = run_agent(editor, "Write.", tools=["write_teaser"], subject=product)
    ask_for_changes(approver, run.pk, run.digest, "Again.")
    assert pending(approver)[0].setback == "The model made no new proposal."
