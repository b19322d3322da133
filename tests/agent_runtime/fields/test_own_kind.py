"""A field kind, added from outside."""

from datetime import timedelta

import pytest
from django.db import models

from agent_runtime.fields import base
from approvals.api import Refused, Why, approve, undo
from tests.apps.shop.models import Notice
from tests.conftest import fresh
from tests.fake_provider import call, offered_tools
from tests.support.inbox import INBOX, words

MINUTE = timedelta(minutes=1)


class Minutes(base.FieldKind):
    argument_type = int

    @classmethod
    def handles(cls, field, *, html):
        return isinstance(field, models.DurationField)

    def argument_options(self):
        return {"description": "In minutes."}

    def to_json(self, value):
        return value // MINUTE if isinstance(value, timedelta) else value

    def to_python(self, value):
        return None if value is None else value * MINUTE

    def show(self, value):
        return f"{value} min"


@pytest.fixture
def minutes(monkeypatch):
    monkeypatch.setattr(base, "_kinds", list(base._kinds))
    monkeypatch.setattr(base, "_known", {})
    base.register_kind(Minutes)


@pytest.fixture
def notice(db):
    return Notice.objects.create(title="Opening hours", reading_time=2 * MINUTE)


@pytest.fixture
def run(minutes, notice, fake, add_action, propose):
    add_action(model=Notice, reads=["title", "reading_time"], writes=["reading_time"])
    fake.script(call(reading_time=7))
    return propose(notice, "job", only_empty=False)


def test_the_model_is_shown_and_asked_in_its_terms(run, fake):
    (request,) = fake.requests
    argument = offered_tools(request)["job"]["properties"]["reading_time"]
    assert argument == {"type": "integer", "description": "In minutes."}
    assert '"reading_time":2' in request["messages"][-1]["content"]


def test_a_run_is_shown_approved_and_undone(run, notice, approver, desk):
    card = words(desk.get(INBOX))
    assert ("2 min" in card, "7 min" in card) == (True, True)
    approve(approver, run.pk, run.digest)
    assert fresh(notice).reading_time == 7 * MINUTE
    undo(approver, run.pk)
    assert fresh(notice).reading_time == 2 * MINUTE


def test_an_edit_by_hand_is_not_overwritten(run, notice, approver):
    Notice.objects.update(reading_time=3 * MINUTE)
    with pytest.raises(Refused) as refusal:
        approve(approver, run.pk, run.digest)
    assert (refusal.value.why, fresh(notice).reading_time) == (Why.OUTDATED, 3 * MINUTE)
