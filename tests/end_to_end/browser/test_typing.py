"""In the browser: typed text never decides and is never lost, and cards change by themselves."""

from threading import Event

import pytest
from playwright.sync_api import expect

from approvals.api import approve, ask_for_changes, pending
from approvals.models import Verdict
from tests.apps.shop.models import Product
from tests.conftest import fresh
from tests.fake_provider import call, error
from tests.support.inbox import press, ready


@pytest.fixture
def slowly():
    """Wraps an answer so that the model gives it only after `slowly.finish()`."""
    may_answer = Event()

    def wrap(answer):
        return lambda body: may_answer.wait(30) and answer

    wrap.finish = may_answer.set
    yield wrap
    may_answer.set()


def write(page, key, run, words):
    press(page, key, run)
    page.keyboard.press("Control+a")
    page.keyboard.type(words)


def kinds():
    return [verdict.kind for verdict in Verdict.objects.order_by("pk")]


@pytest.mark.parametrize(
    ("key", "refused", "said"), [("e", "x" * 81, "at most 80"), ("c", "", "Say what should")]
)
def test_after_a_refusal_typing_goes_on_in_the_box(open_inbox, make_cards, key, refused, said):
    first, _ = make_cards(2)
    page = open_inbox()
    page.keyboard.press("j")
    write(page, key, first, refused)
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("status")).to_contain_text(said)
    ready(page)
    page.keyboard.press("Backspace")
    page.keyboard.type("add today")
    expect(page.locator("textarea[name]:focus")).to_have_value(f"{refused[:-1]}add today")
    assert kinds() == []


def test_typing_after_a_lost_race_decides_nothing(open_inbox, make_cards, superuser):
    first, second = make_cards(2)
    page = open_inbox()
    approve(superuser, first.pk, first.digest)
    page.keyboard.press("j")
    press(page, "d", first)
    expect(page.get_by_role("status")).to_contain_text("Already decided by admin")
    press(page, "u", first)
    expect(page.locator("#desk [role=alert]")).to_have_text(
        "There is no approval of yours to undo here."
    )
    page.keyboard.type("too vague, jad")
    expect(page.locator("#desk [role=alert]")).to_contain_text("shortcuts are paused")
    for key in ("Escape", "j"):
        press(page, key, first)
    press(page, "d", second)
    expect(page.locator(".ea-result")).to_have_count(2)
    assert kinds() == ["approved", "denied"]


def test_typing_while_a_verdict_is_out_stays_text(open_inbox, make_cards):
    first, _ = make_cards(2)
    page = open_inbox()
    held = []
    page.route(f"**/proposal/{first.pk}/*", lambda route: held.append(route))
    page.keyboard.press("j")
    press(page, "a", first)
    page.keyboard.type("eOld ")
    held[0].continue_()
    expect(page.locator(".ea-result")).to_be_visible()
    ready(page)
    page.keyboard.type("and dark. ")
    expect(page.get_by_label("not saved")).to_have_value("Old and dark. Solid oak.")
    assert kinds() == ["approved"]


def test_text_survives_a_look_at_the_record(open_inbox, make_cards):
    (run,) = make_cards(1)
    page = open_inbox()
    page.keyboard.press("j")
    for key, words in [("e", "Fine oak."), ("c", "Checked.")]:
        write(page, key, run, words)
        page.keyboard.press("Escape")
    page.get_by_role("link", name="Table 0").click()
    page.go_back()
    page.get_by_role("button", name="Approve my text").click()
    expect(page.locator(".ea-result")).to_be_visible()
    assert (Product.objects.get().teaser, Verdict.objects.get().comment) == (
        "Fine oak.",
        "Checked.",
    )
    assert "Fine oak" not in page.evaluate("JSON.stringify(sessionStorage)")


def test_discarded_text_stays_away(open_inbox, make_cards):
    (run,) = make_cards(1)
    page = open_inbox()
    page.keyboard.press("j")
    write(page, "e", run, "Fine oak.")
    page.get_by_role("link", name="Discard my text").click()
    expect(page.locator("details[open]")).to_have_count(0)
    page.reload()
    expect(page.get_by_label("Teaser", exact=True)).to_have_value("Solid oak.")


def test_a_slow_rework_holds_no_other_card(open_inbox, make_cards, fake, slowly, superuser):
    first, second = make_cards(2)
    page, colleague = open_inbox(), open_inbox(superuser)
    fake.script(slowly(call(teaser="Oak for six.")))
    page.keyboard.press("j")
    write(page, "e", first, "Half typ")
    page.keyboard.press("Escape")
    write(page, "c", first, "Name the seats.")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("status")).to_contain_text("is reworking")
    assert [each.pk for each in pending(superuser)] == [second.pk]
    press(page, "j", first)
    press(page, "d", second)
    expect(page.locator(".ea-result")).to_contain_text("Denied")
    expect(colleague.get_by_text("is reworking").first).to_be_visible(timeout=10_000)
    slowly.finish()
    for each in (page, colleague):
        expect(each.locator(f"#values-{first.pk}")).to_contain_text("Oak for six.")
    expect(page.get_by_label("not saved")).to_have_value("Half typ")
    page.get_by_role("button", name="Approve", exact=True).click()
    expect(page.locator("#desk-count")).to_have_text("0")
    assert Product.objects.get(pk=first.subject_id).teaser == "Oak for six."


def test_a_restored_card_appears_by_itself(open_inbox, make_cards, fake, slowly):
    (run,) = make_cards(1)
    page = open_inbox()
    fake.script(slowly(error(401)))
    page.keyboard.press("j")
    write(page, "c", run, "Rhyme.")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("status")).to_contain_text("is reworking")
    slowly.finish()
    expect(page.get_by_role("status")).to_contain_text("the earlier one is back")
    press(page, "a", run)
    expect(page.locator(".ea-result")).to_contain_text("Applied")


def test_a_stored_comment_is_never_called_unsaved(open_inbox, make_cards, fake, superuser):
    (run,) = make_cards(1)
    fake.script(call(teaser="Oak for folk."))
    page = open_inbox(superuser)
    page.keyboard.press("j")
    write(page, "c", run, "Rhyme.")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("status")).to_contain_text("This is the new proposal.")
    # The card of a deleted record quotes no comments.
    Product.objects.all().delete()
    page.reload()
    expect(page.locator(f"#card-{run.pk}")).to_contain_text("can no longer be written")
    expect(page.locator(".ea-card .ea-leftover")).to_have_count(0)


def test_a_card_replaced_unasked_takes_no_key_at_once(open_inbox, make_cards, fake, superuser):
    (run,) = make_cards(1)
    page = open_inbox()
    page.keyboard.press("j")
    fake.script(call(teaser="Oak for six."))
    ask_for_changes(superuser, run.pk, run.digest, "Name the seats.")
    page.get_by_text("Oak for six.").first.wait_for()
    page.wait_for_timeout(500)
    page.keyboard.press("a")
    ready(page, run)
    assert kinds() == ["changes-asked"]


def test_a_tasks_card_follows_its_plan_however_late(open_inbox, start_plan, slowly):
    plan = start_plan(slowly(call("write_teaser", teaser="Solid oak.")))
    page = open_inbox(query=f"?run={plan.pk}")
    page.keyboard.press("j")
    press(page, "a", plan)
    expect(page.get_by_role("status")).to_contain_text("The model is at work")
    slowly.finish()
    expect(page.locator(".ea-card")).to_contain_text("Solid oak.")
    expect(page.locator("#desk-count")).to_have_text("1")
    ready(page, fresh(plan).executor)
