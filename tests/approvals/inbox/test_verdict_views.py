import re

import pytest
from django.test import Client

from approvals.api import approve, ask_for_changes, deny
from approvals.inbox.drafts import text_mark
from approvals.models import Verdict
from tests.apps.shop.models import Product
from tests.conftest import fresh, make_pages
from tests.fake_provider import call, error, text
from tests.support.inbox import HTMX, INBOX, TEASER, buttons, client_of, send, shown, url, words

both_ways = pytest.mark.parametrize("headers", [HTMX, {}], ids=["htmx", "plain"])


def typed(teaser):
    return {f"text:{TEASER}": teaser, f"mark:{TEASER}": text_mark("Solid oak.")}


def test_approval_collapses_to_a_result_with_undo(desk, card, product):
    response = send(desk, card, "approve", **typed("Solid oak.\r\n"))
    assert words(response) == "Applied: Table 0 (decided by approver) Undo"
    assert fresh(product).teaser == "Solid oak."
    response = desk.post(url("undo", card.pk), headers=HTMX)
    assert (buttons(response), fresh(product).teaser) == ([], "")
    assert "no write left to undo" in words(desk.post(url("undo", card.pk), headers=HTMX))


def test_without_htmx_the_same_page_returns_with_the_result(desk, card):
    target = send(desk, card, "approve", {}, "?action=write_teaser").url
    assert target == f"{INBOX}?action=write_teaser&decided={card.pk}"
    assert buttons(desk.get(target)) == ["Undo"]


def test_denial_keeps_its_reason(desk, card, product):
    assert "Denied" in words(send(desk, card, "deny", comment="Too dull."))
    assert (Verdict.objects.get().comment, fresh(product).teaser) == ("Too dull.", "")


def test_an_edit_is_written(desk, card, product):
    assert "Edited and applied" in words(send(desk, card, "approve", **typed("Fine oak.")))
    assert fresh(product).teaser == "Fine oak."


@both_ways
def test_a_refused_edit_comes_back(desk, card, headers):
    response = send(desk, card, "approve", headers, comment="Hm.", **typed("x" * 81))
    assert "at most 80" in response.text.partition("ea-bad")[2].partition("</p>")[0]
    assert f"\n{'x' * 81}</textarea>" in response.text
    assert "\nHm.</textarea>" in response.text
    assert shown(response) == [card.pk]


@both_ways
def test_a_conflict_renews_the_card_and_keeps_the_edit(desk, card, product, headers):
    Product.objects.update(teaser="Mine.")
    response = send(desk, card, "approve", headers, **typed("Fine oak."))
    assert "Someone has changed “Teaser”. Nothing was written" in words(response)
    assert "Mine</del>" in response.text
    assert "\nFine oak.</textarea>" in response.text
    assert fresh(card).digest in response.text
    assert fresh(product).teaser == "Mine."


@both_ways
def test_a_card_decided_elsewhere_says_by_whom_and_keeps_the_edit(desk, card, superuser, headers):
    deny(superuser, card.pk, card.digest)
    page = words(send(desk, card, "approve", headers, **typed("Fine oak.")))
    assert "Already decided by admin" in page
    assert "not saved Fine oak." in page


def test_an_edit_survives_the_loss_of_rights(desk, card, approver):
    approver.user_permissions.clear()
    page = words(send(desk, card, "approve", **typed("Fine oak.")))
    assert "Fine oak." in page
    assert "Table 0" not in page


def test_the_untouched_text_of_a_replaced_card_is_no_edit(desk, card, fake, superuser):
    fake.script(call(teaser="Oak for six."))
    ask_for_changes(superuser, card.pk, card.digest, "Name the seats.")
    response = send(desk, card, "approve", **typed("Solid oak."))
    assert "The card has changed" in words(response)
    assert "Solid oak." not in response.text


@both_ways
def test_asking_for_changes_shows_the_new_card(desk, card, fake, headers):
    assert "Say what should change" in words(send(desk, card, "ask", headers))
    fake.script(call(teaser="Oak for six."), text("I cannot."))
    page = words(send(desk, card, "ask", headers, comment="Name the seats."))
    assert "This is the new proposal." in page
    assert "Oak for six." in page
    page = words(send(desk, fresh(card), "ask", headers, comment="Rhyme."))
    assert "the earlier one is back. The model replied: I cannot." in page
    assert "Oak for six." in page


@both_ways
def test_a_failed_rework_brings_the_card_back_and_is_not_green(desk, card, fake, headers):
    fake.script(error(401, "Bad key."))
    response = send(desk, card, "ask", headers, comment="Rhyme.")
    assert fresh(card).setback in words(response)
    assert (shown(response), "ea-good" in response.text) == ([card.pk], False)


@pytest.mark.parametrize("has_card", [False, True])
def test_a_reply_about_a_deleted_record_is_hidden(fake, propose, product, superuser, has_card):
    desk = client_of(superuser)
    fake.answer = text("Is it oak?")
    fake.script(*[call()] * has_card)
    run = propose(product)
    if has_card:
        send(desk, run, "ask", comment="Rhyme.")
    assert "Is it oak?" in words(desk.get(url("card", run.pk)))
    product.delete()
    assert "Is it oak?" not in words(desk.get(url("card", run.pk)))


@pytest.mark.parametrize("by_colleague", [False, True])
def test_an_edit_never_goes_into_another_proposal(desk, card, fake, superuser, by_colleague):
    fake.script(call(teaser="Oak for six."))
    if by_colleague:
        ask_for_changes(superuser, card.pk, card.digest, "Name the seats.")
    response = send(desk, card, "ask", comment="Name the seats.", **typed("Half typ"))
    assert "not saved Half typ" in words(response)
    assert "\nOak for six.</textarea>" in response.text


def test_a_comment_is_stored_with_an_approval(desk, card):
    assert "up to 2000" in words(send(desk, card, "approve", comment="x" * 2001))
    send(desk, card, "approve", comment=" Checked with sales. ")
    assert Verdict.objects.get().comment == "Checked with sales."


@pytest.mark.parametrize("is_changed_again", [False, True])
def test_a_card_shows_and_replaces_the_value_of_now(desk, card, product, is_changed_again):
    Product.objects.update(teaser="Mine.")
    page = desk.get(INBOX).text
    assert "Mine</del>" in page
    if is_changed_again:
        Product.objects.update(teaser="Mine, really.")
    send(desk, card, "approve", seen=re.findall(r'name="seen" value="(\w+)"', page))
    assert fresh(product).teaser == ("Mine, really." if is_changed_again else "Solid oak.")
    befores = [verdict.proposed_changes[0].before for verdict in Verdict.objects.all()]
    assert befores == ([] if is_changed_again else ["Mine."])


def test_a_moved_target_is_named_and_nobody_is_blamed(desk, fake, propose):
    (page,) = make_pages(1)
    fake.script(call(title="Seite"), call(header="Willkommen", text="<p>Offen.</p>"))
    parent, child = (
        propose(record, "create_translation_draft", choices={"language": "de"})
        for record in (page, page.elements.get())
    )
    send(desk, parent, "approve")
    said = words(send(desk, child, "approve"))
    assert "“Page” would now get another value" in said
    assert "Someone" not in said


def test_a_colleagues_approval_has_no_undo(desk, card, superuser):
    approve(superuser, card.pk, card.digest)
    response = send(desk, card, "deny")
    assert "Applied: Table 0 (decided by admin)" in words(response)
    assert buttons(response) == []


@pytest.mark.parametrize(
    ("target", "is_followed"),
    [("/admin/shop/", True), ("//elsewhere.example/", False), ("/a\nb", False), ("", False)],
)
def test_undo_returns_only_to_this_site(desk, card, approver, target, is_followed):
    approve(approver, card.pk, card.digest)
    response = desk.post(url("undo", card.pk), {"next": target})
    assert response.url == (target if is_followed else f"{INBOX}?decided={card.pk}")
    assert fresh(card).outcome == "undone"


def test_only_a_post_with_a_token_a_digest_and_a_verdict_decides(desk, card, approver):
    strict = Client(enforce_csrf_checks=True)
    strict.force_login(approver)
    assert send(strict, card, "approve").status_code == 403
    assert send(desk, card, "approve-all").status_code == 400
    assert "The card has changed" in words(send(desk, card, "approve", digest=""))
    desk.get(url("card", card.pk), {"verdict": "approve", "digest": card.digest})
    assert {desk.get(url(name, card.pk)).status_code for name in ("undo", "withdraw")} == {405}
    assert desk.post(INBOX, {"action": "approve"}).status_code == 405
    assert fresh(card).status == "waiting"
