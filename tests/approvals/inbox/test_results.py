"""What takes a card's place: result lines, a task's next card, and the offer to run again."""

import html
import re

import pytest

from agent_runtime.engine import transitions
from agent_runtime.models import Run
from agent_runtime.tools.registry import registry
from approvals.api import approve
from tests.conftest import fresh, make_pages
from tests.fake_provider import call, text
from tests.support.inbox import HTMX, INBOX, buttons, client_of, send, shown, url, words

BOTH = call("write_teaser", teaser="Solid oak."), call("job", sku="OAK"), text("Private words.")


def can_start(client, confirmation):
    return bool(client.post(confirmation, {"choice-language": "de"}).context["page"].plan.records)


@pytest.fixture
def second_card(start_plan, approver):
    """A task whose first write is approved and whose second waits."""
    plan = start_plan(*BOTH)
    approve(approver, plan.pk, plan.digest)
    first = fresh(plan).executor
    approve(approver, first.pk, first.digest)
    return fresh(first)


@pytest.fixture
def misfit(desk, fake, propose):
    """A translation that lacks the fields which another card has filled since."""
    (page,) = make_pages(1)
    fake.script(call(title="Seite"), call())
    translation = propose(page, "create_translation_draft", choices={"language": "de"})
    send(desk, propose(page, "update_page_metadata"), "approve")
    return translation


def test_the_next_card_follows_the_line_of_a_plan(desk, start_plan):
    plan = start_plan(*BOTH)
    response = send(desk, plan, "approve", query=f"?run={plan.pk}")
    first = fresh(plan).executor
    assert words(response).startswith("Plan approved: Table 0")
    assert shown(response) == shown(desk.get(INBOX, {"run": plan.pk})) == [first.pk]
    response = desk.get(send(desk, first, "approve", {}, f"?run={plan.pk}").url)
    assert "Applied: Table 0" in words(response)
    assert shown(response) == [first.pk]


def test_denying_a_second_card_says_so_and_offers_no_undo(desk, second_card, product):
    response = send(desk, second_card, "deny")
    assert words(response) == "Denied: Table 0 (decided by approver)"
    assert fresh(product).teaser == "Solid oak."


def test_a_card_of_a_cancelled_task_is_not_called_applied(desk, second_card, editor):
    transitions.cancel(second_card.pk, editor)
    said = words(send(desk, second_card, "approve"))
    assert said == "Cancelled: Table 0 The proposal no longer waits: Cancelled."


def test_a_lines_undo_takes_back_only_its_own_write(desk, second_card, product):
    line = send(desk, second_card, "approve").text
    own = {"digest": re.search(r'name="digest" value="(\w+)"', line)[1]}
    assert "Undone: Table 0" in words(desk.post(url("undo", second_card.pk), own, headers=HTMX))
    assert (fresh(product).teaser, fresh(product).sku) == ("Solid oak.", None)
    assert "no write left" in words(desk.post(url("undo", second_card.pk), own, headers=HTMX))
    assert fresh(second_card).written == "applied"
    desk.post(url("undo", second_card.pk))
    assert (fresh(product).teaser, fresh(second_card).written) == ("", "undone")


def test_a_tasks_reply_is_not_shown_to_the_approver(desk, second_card, fake, editor):
    assert "Private" not in send(desk, second_card, "ask", comment="Why?").text
    fake.script(text("Private words."))
    send(desk, fresh(second_card), "approve")
    assert "Private" not in desk.get(url("card", second_card.pk)).text
    assert "Private" in client_of(editor).get(url("card", second_card.pk)).text


@pytest.mark.parametrize("by_requester", [False, True])
def test_a_card_that_no_longer_fits_says_why_and_runs_again(desk, editor, misfit, by_requester):
    client = client_of(editor) if by_requester else desk
    response = client.get(INBOX)
    assert "fields to write (SEO title, Description)" in words(response)
    assert "Approve" not in buttons(response)
    assert "Close and run again" in buttons(response)
    response = client.post(url("again", misfit.pk), {"digest": misfit.digest})
    assert can_start(client, response.url)


def test_running_again_closes_only_the_card_that_was_shown(desk, misfit):
    assert "The card has changed" in words(desk.post(url("again", misfit.pk), {"digest": "old"}))
    assert fresh(misfit).status == "waiting"


def test_approving_a_card_that_no_longer_fits_frees_its_record(desk, misfit):
    response = send(desk, misfit, "approve")
    assert "no longer fits" in words(response)
    again = html.unescape(re.search(r'href="([^"]+)">Run again', response.text)[1])
    assert can_start(desk, again)


@pytest.mark.parametrize(("writes", "named"), [(["sku", "teaser"], "Teaser"), (["size"], "Size")])
def test_a_card_does_not_fit_a_changed_action(
    desk, fake, add_action, propose, product, writes, named
):
    add_action(reads=["title"], writes=["sku"])
    run = propose(product, "job")
    del registry.tools["job"]
    add_action(reads=["title"], writes=writes)
    assert f"fields to write ({named}" in words(desk.get(INBOX))
    assert named in words(send(desk, run, "approve"))
    assert fresh(run).outcome == "not-available"


def test_a_proposal_that_now_fails_a_check_can_be_edited_or_run_again(desk, card, configure):
    configure(blocked_terms="oak")
    assert {"Approve my text", "Close and run again"} < set(buttons(send(desk, card, "approve")))


def test_a_tool_that_cannot_name_its_arguments_breaks_no_page(desk, card, monkeypatch):
    monkeypatch.setattr(registry.tools["write_teaser"], "writes", ["removed"])
    assert shown(desk.get(INBOX)) == [Run.objects.get().pk]
