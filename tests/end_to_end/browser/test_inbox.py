import pytest
from axe_playwright_python.sync_playwright import Axe
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from approvals.api import deny
from approvals.models import Verdict
from editor_site.content.models import ContentElement
from tests.apps.shop.models import Product
from tests.conftest import fresh, make_pages
from tests.fake_provider import call
from tests.support.inbox import make_image, press, ready


@pytest.fixture
def varied_cards(fake, make_cards, propose, add_action):
    make_cards(1)
    (product,) = Product.objects.all()
    same = "<p>The top is cut from one plank and oiled by hand.</p>\n" * 30
    product = Product.objects.create(
        title="Langer Tisch " + "x" * 80, body=f"{same}<p>Seats six.</p>"
    )
    add_action(label="Proofread", reads=["body"], writes=["body"], html=["body"])
    first, second = make_pages(2)
    element = ContentElement.objects.first()
    fake.script(
        call(body=f"{same}<p>Seats 8, see www.example.org/tables.</p>"),
        call(alt_text="A grey gradient."),
        call(header="Willkommen", text="<p>Das Glashaus öffnet täglich. Führungen ab Tor.</p>"),
    )
    image = make_image()
    runs = [
        propose(product, "job", note="British spelling."),
        propose(image, "set_file_alternative_text"),
        propose(element, "create_translation_draft", choices={"language": "de"}),
        propose(element, "move_content_element", choices={"page": second.pk}),
        propose(element, "attach_file_to_content_element", choices={"image": image.pk}),
        propose(first, "update_page_metadata"),
    ]
    assert {run.status for run in runs} == {"waiting"}
    Product.objects.filter(pk=make_cards(1)[0].subject_id).delete()


def test_the_keyboard_alone_decides_a_page_and_goes_on(open_inbox, make_cards):
    runs = make_cards(22)
    page = open_inbox()
    loads = []
    page.on("load", loads.append)
    page.keyboard.press("j")
    for number, run in enumerate(runs):
        press(page, "d" if number % 4 == 3 else "a", run)
    expect(page.get_by_role("status")).to_contain_text("Applied: Table")
    expect(page.locator("#desk-count")).to_have_text("0")
    verdicts = Verdict.objects.order_by("pk")
    assert [(v.run_id, v.digest) for v in verdicts] == [(run.pk, run.digest) for run in runs]
    assert Product.objects.filter(teaser="Solid oak.").count() == 17
    assert loads == []


def test_a_held_key_approves_one_card(open_inbox, make_cards):
    runs = make_cards(3)
    page = open_inbox()
    page.keyboard.press("j")
    ready(page, runs[0])
    page.keyboard.down("a")
    ready(page, runs[1])
    for _ in range(5):
        page.keyboard.down("a")
    page.keyboard.up("a")
    press(page, "d", runs[1])
    ready(page, runs[2])
    assert [fresh(run).outcome for run in runs] == ["applied", "denied", "waiting"]


def test_keys_during_and_just_after_a_verdict_do_nothing(open_inbox, make_cards):
    runs = make_cards(3)
    page = open_inbox()
    held = []
    page.route(f"**/proposal/{runs[0].pk}/*", lambda route: held.append(route))
    # A keystroke in the very moment that the first card has made way.
    page.evaluate(
        """document.addEventListener("htmx:afterRequest", () => document.activeElement
        .dispatchEvent(new KeyboardEvent("keydown", {key: "a", bubbles: true})), {once: true})"""
    )
    page.keyboard.press("j")
    press(page, "a", runs[0])
    for key in "aja":
        page.keyboard.press(key)
    expect(page.locator("[aria-busy]")).to_have_count(1)
    (route,) = held
    route.continue_()
    expect(page.locator(".ea-result")).to_have_count(1)
    ready(page, runs[1])
    assert Verdict.objects.count() == 1


def test_the_second_half_of_a_double_click_approves_nothing(open_inbox, make_cards):
    runs = make_cards(2)
    page = open_inbox()
    approve = page.get_by_role("button", name="Approve", exact=True).first
    approve.click()
    ready(page, runs[1])
    approve.hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    ready(page)
    assert Verdict.objects.count() == 1


def test_a_card_off_screen_is_shown_instead_of_approved(open_inbox, make_cards):
    runs = make_cards(12)
    page = open_inbox()
    page.keyboard.press("j")
    ready(page, runs[0])
    page.locator("#desk-more").scroll_into_view_if_needed()
    page.keyboard.press("a")
    expect(page.get_by_role("status")).to_contain_text("off screen")
    expect(page.locator(f"#card-{runs[0].pk}")).to_be_in_viewport()
    assert not Verdict.objects.exists()


def test_a_tall_card_scrolls_to_its_end_before_it_is_approved(
    open_inbox, fake, add_action, product, propose
):
    add_action(reads=["title"], writes=["body_de"])
    fake.script(call(body_de="Zeile\n" * 80))
    run = propose(product, "job")
    page = open_inbox()
    page.keyboard.press("j")
    presses = 0
    while not Verdict.objects.exists() and presses < 8:
        press(page, "a", run)
        ready(page)
        presses += 1
    assert 2 < presses < 8


def test_edit_count_refusal_and_undo_by_keyboard(open_inbox, make_cards):
    first, second = make_cards(2)
    page = open_inbox()
    page.keyboard.press("j")
    press(page, "e", first)
    box = page.locator(f"#text-{first.pk}-1")
    expect(box).to_be_focused()
    box.fill("a" * 81)
    expect(page.locator(".ea-over")).to_have_text("81 / 80")
    page.keyboard.press("Control+Enter")
    expect(page.get_by_role("status")).to_contain_text("at most 80 fit")
    expect(box).to_have_value("a" * 81)
    expect(box).to_be_focused()
    ready(page)
    box.fill("")
    page.keyboard.type("A dark oak.")
    page.keyboard.press("Control+Enter")
    ready(page, second)
    assert Product.objects.get(pk=first.subject_id).teaser == "A dark oak."
    page.keyboard.press("u")
    expect(page.get_by_role("status")).to_contain_text("undone")
    assert Product.objects.get(pk=first.subject_id).teaser == ""


def test_a_card_decided_elsewhere_keeps_the_focus(open_inbox, make_cards, superuser):
    first, _ = make_cards(2)
    page = open_inbox()
    deny(superuser, first.pk, first.digest)
    page.keyboard.press("j")
    press(page, "a", first)
    expect(page.get_by_role("status")).to_contain_text("Already decided by admin")
    ready(page, first)


def test_shortcuts_can_be_switched_off(open_inbox, make_cards):
    (run,) = make_cards(1)
    page = open_inbox()
    page.keyboard.press("?")
    page.get_by_label("Use single-key shortcuts").uncheck()
    page.reload()
    page.locator(f"#card-{run.pk}").focus()
    press(page, "a", run)
    ready(page)
    assert not Verdict.objects.exists()


def test_failures_are_told_and_lose_no_text(open_inbox, make_cards):
    (run,) = make_cards(1)
    page = open_inbox()
    page.locator("summary", has_text="Edit").click()
    page.get_by_label("Teaser", exact=True).fill("Fine oak.")
    button = page.get_by_role("button", name="Approve my text")
    for fail, told in [
        (lambda route: route.abort(), "did not answer"),
        (lambda route: route.fulfill(status=500, body="Oops"), "reported an error"),
    ]:
        page.route(f"**/proposal/{run.pk}/*", fail, times=1)
        button.click()
        expect(page.locator("#desk [role=alert]")).to_contain_text(told)
    Session.objects.all().delete()
    button.click()
    expect(page.locator("#desk [role=alert]")).to_contain_text("session has ended")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Log in again").click()
    other = opened.value
    other.fill("[name=username]", "approver")
    other.fill("[name=password]", "approver")
    other.click("[type=submit]")
    other.wait_for_url(lambda address: "login" not in address)
    button.click()
    expect(page.locator(".ea-result")).to_be_visible()
    assert Product.objects.get().teaser == "Fine oak."


def test_everything_works_without_javascript(open_inbox, make_cards):
    runs = make_cards(2)
    page = open_inbox(java_script_enabled=False)
    page.get_by_role("link", name="Source").first.click()
    expect(page.get_by_text("It seats six.")).to_be_visible()
    page.get_by_role("link", name="Back to the inbox").click()
    page.locator("summary", has_text="Edit").first.click()
    box = page.locator(f"#text-{runs[0].pk}-1")
    box.fill("x" * 81)
    page.get_by_role("button", name="Approve my text").click()
    expect(page.locator(".ea-bad")).to_be_visible()
    expect(box).to_have_value("x" * 81)
    box.fill("Fine oak.")
    page.get_by_role("button", name="Approve my text").click()
    page.get_by_role("button", name="Undo").click()
    page.get_by_role("button", name="Deny", exact=True).click()
    expect(page.get_by_text("Nothing is waiting.")).to_be_visible()
    assert [v.kind for v in Verdict.objects.order_by("pk")] == ["edited", "undone", "denied"]


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 1280), ("light", 375)])
def test_the_inbox_is_accessible_and_fits(open_inbox, varied_cards, scheme, width):
    page = open_inbox(color_scheme=scheme, viewport={"width": width, "height": 900})
    problems = []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.reload()
    page.get_by_role("button", name="Approve", exact=True).first.click()
    expect(page.locator(".ea-result")).to_be_visible()
    page.locator("summary", has_text="Edit").nth(1).click()
    page.locator("summary", has_text="Comment").nth(1).click()
    page.get_by_role("link", name="Source").nth(2).click()
    expect(page.locator(".ea-source dl")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert problems == []
    for key in ("Escape", "?"):
        page.keyboard.press(key)
        results = Axe().run(page, context="#content")
        assert results.violations_count == 0, results.generate_report()
    expect(page.get_by_role("dialog")).to_be_visible()
