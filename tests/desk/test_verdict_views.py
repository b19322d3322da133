import pytest
from django.test import Client

from approvals.api import approve, ask_for_changes, deny
from approvals.inbox.drafts import text_mark
from approvals.models import Verdict
from tests.conftest import fresh
from tests.desk.conftest import HTMX, INBOX, TEASER, buttons, send, shown, url, words
from tests.fake_provider import call, text
from tests.shop.models import Product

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
    assert "Someone has changed the record" in words(response)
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
    assert "Nothing proposed. I cannot." in page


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
