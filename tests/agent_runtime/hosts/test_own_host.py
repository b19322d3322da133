"""A host that is no admin, added from outside."""

from copy import copy

import pytest
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.core.exceptions import PermissionDenied

from agent_runtime.hosts import registry
from agent_runtime.hosts.base import Edit, Host, HostModel, Problem
from approvals.api import Refused, Why, approve, pending, undo
from editor_actions.api import plan_batch, start_batch
from tests.apps.newsroom.models import Topic
from tests.conftest import fresh
from tests.fake_provider import call
from tests.support.inbox import INBOX, words


class WikiEdit(Edit):
    def __init__(self, topics, record, changes):
        self.topics, self.record, self.changes = topics, copy(record), list(changes)
        for change in changes:
            change.kind.write(self.record, change.after)
        is_loud = self.record.summary.isupper()
        self.problems = {Problem("summary", "Do not shout.")} if is_loud else set()

    def save(self, comment):
        wiki = self.topics.wiki
        if wiki.is_frozen:
            raise PermissionDenied("The wiki is frozen.")
        self.record.save()
        wiki.revisions.append((self.topics.user.username, self.record.summary))
        return self.record


class WikiTopics(HostModel):
    judges_records, filters_records, prepares_records = False, True, False

    def __init__(self, wiki, user):
        self.wiki, self.user = wiki, user

    def queryset(self):
        return Topic.objects.exclude(title="Secret")

    def may(self, verb, record=None):
        return verb in ("view", "change")

    def readable_fields(self, record):
        return ["title", "summary"]

    def writable_fields(self, record):
        return ["summary"]

    def edit(self, record, changes, *, is_undo=False):
        return WikiEdit(self, record, changes)

    def delete(self, record):
        raise PermissionDenied


class Wiki(Host):
    name = "wiki"

    def __init__(self):
        self.members, self.revisions, self.is_frozen = {"editor", "approver"}, [], False

    def admits(self, request):
        return request.user.username in self.members

    def subject_models(self):
        return [Topic]

    def model(self, request, model):
        return WikiTopics(self, request.user) if model is Topic else None

    def url(self, target):
        return f"/wiki/{target.pk}/" if isinstance(target, Topic) else "/wiki/"


@pytest.fixture
def wiki(monkeypatch, fake, add_action):
    assert not admin.site.is_registered(Topic)
    monkeypatch.setattr(registry, "hosts", dict(registry.hosts))
    registry.register_host(wiki := Wiki())
    add_action(model=Topic, reads=["title"], writes=["summary"])
    fake.answer = call(summary="They nest in sand.")
    return wiki


@pytest.fixture
def topic(db):
    return Topic.objects.create(title="Bees")


@pytest.fixture
def card(wiki, topic, editor, approver):
    start_batch(editor, "job", Topic, [topic.pk])
    (card,) = pending(approver)
    return card


def test_a_run_is_approved_and_undone_through_it(wiki, topic, card, approver):
    assert (card.host, wiki.revisions) == ("wiki", [])
    approve(approver, card.run_id, card.digest)
    assert fresh(topic).summary == "They nest in sand."
    undo(approver, card.run_id)
    assert fresh(topic).summary == ""
    assert wiki.revisions == [("editor", "They nest in sand."), ("approver", "")]
    assert not LogEntry.objects.exists()


def test_the_inbox_shows_its_cards_and_links_to_it(topic, card, desk):
    response = desk.get(INBOX)
    assert "They nest in sand." in words(response)
    assert f'href="/wiki/{topic.pk}/"' in response.text


def test_it_decides_which_records_are_seen(wiki, topic, editor):
    secret = Topic.objects.create(title="Secret")
    assert list(plan_batch(editor, "job", Topic, [topic.pk, secret.pk]).records) == [topic]


def test_it_decides_who_is_admitted(wiki, card, approver):
    wiki.members.remove("approver")
    assert pending(approver) == []
    with pytest.raises(Refused) as refusal:
        approve(approver, card.run_id, card.digest)
    assert (refusal.value.why, wiki.revisions) == (Why.NOT_PERMITTED, [])


def test_its_objections_go_to_the_model(wiki, topic, fake, editor):
    fake.script(call(summary="BEES!"))
    (run,) = start_batch(editor, "job", Topic, [topic.pk]).runs
    assert fake.requests[1]["messages"][-1]["content"] == "summary: Do not shout."
    assert run.changes[0].after == "They nest in sand."


def test_its_refusal_to_save_leaves_the_card_waiting(wiki, card, approver):
    wiki.is_frozen = True
    with pytest.raises(Refused, match="The wiki is frozen"):
        approve(approver, card.run_id, card.digest)
    assert pending(approver) == [card]
