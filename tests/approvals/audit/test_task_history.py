"""The history of a task that has written more than once."""

import re

import pytest

from agent_runtime.api import start_task
from approvals.api import approve, ask_for_changes
from editor_site.content.models import Page
from tests.conftest import fresh, make_pages
from tests.fake_provider import call, text
from tests.support.audit import AUDIT, page_of

DRAFT, METADATA = "create_page_draft", "update_page_metadata"


@pytest.fixture
def second_card(fake, editor, approver):
    """A task that has added the page "Wild bees", and whose reworked card for "Page 0" waits."""
    texts = {"seo_title": "Glasshouse", "description": "Open every day."}
    fake.script(
        call(DRAFT, title="Wild bees", description="They nest in sand."),
        call(METADATA, **texts),
        call(METADATA, **{**texts, "seo_title": "Tours"}),
        text("I added Wild bees."),
    )
    run = start_task(fresh(editor), make_pages(1)[0], "Go.", [DRAFT, METADATA], plan=False)
    approve(approver, run.pk, fresh(run).digest)
    ask_for_changes(approver, run.pk, fresh(run).digest, "Not like Wild bees.")
    return fresh(run)


@pytest.fixture
def finished(second_card, approver):
    approve(approver, second_card.pk, second_card.digest)
    return second_card


def undo_forms(client, address):
    forms = re.findall(r'action="([^"]+/undo/)">(.*?)</form>', client.get(address).text, re.DOTALL)
    return [(url, dict(re.findall(r'name="(\w+)" value="([^"]*)"', form))) for url, form in forms]


def written():
    """Whether the metadata stands, and whether the draft does."""
    return [
        Page.objects.filter(**each).exists() for each in ({"seo_title": "Tours"}, {"hidden": True})
    ]


@pytest.mark.parametrize("row", [0, 1])
def test_a_rows_undo_takes_back_only_its_own_write(boss, finished, row):
    boss.post(*undo_forms(boss, AUDIT)[row])
    assert written() == [row != 0, row != 1]
    (other,) = undo_forms(boss, AUDIT)
    assert undo_forms(boss, page_of(finished.pk))
    boss.post(*other)
    assert (written(), undo_forms(boss, AUDIT)) == ([False, False], [])


def test_the_runs_undo_takes_back_all(boss, finished):
    boss.post(*undo_forms(boss, page_of(finished.pk))[0])
    assert written() == [False, False]


def test_a_card_hides_comments_that_may_quote_a_deleted_record(boss, second_card):
    card = f"/admin/approvals/proposal/{second_card.pk}/"
    assert "Not like Wild bees." in boss.get(card).text
    Page.objects.filter(hidden=True).delete()
    page = boss.get(card).text
    assert "Tours" in page
    assert "Wild bees" not in page


def test_the_tasks_page_hides_remarks_that_may_quote_a_deleted_record(browse, editor, finished):
    client, task = browse(editor), f"/admin/editor_actions/task/{finished.conversation_id}/"
    assert all(each in client.get(task).text for each in ("Not like Wild", "I added Wild"))
    Page.objects.filter(hidden=True).delete()
    page = client.get(task).text
    assert "Tours" in page
    assert "Wild bees" not in page
