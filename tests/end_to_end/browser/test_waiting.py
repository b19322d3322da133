"""The pages while a provider is slow or rate-limited."""

from threading import Event

from playwright.sync_api import expect

from agent_runtime.models import Run
from tests.apps.shop.models import Product
from tests.conftest import make_products, signed_in_page
from tests.end_to_end.browser.test_batches import select_all
from tests.fake_provider import call
from tests.limited_provider import FixedWindow


def test_a_batch_fills_in_and_keeps_focus_and_scroll(chromium, live_server, fake, editor):
    make_products(30)
    answered = Event()
    fake.answer = lambda body: answered.wait(60) and call()
    page = signed_in_page(chromium, live_server, editor)
    select_all(page, Product, "write_teaser")
    page.click("#ea-start")
    expect(page.locator("#ea-progress")).to_contain_text("0 of 30")
    page.evaluate("document.querySelector('#ea-progress tr:nth-child(15) a').focus()")
    link = page.locator("#ea-progress tr:nth-child(15) a")
    top = link.bounding_box()["y"]
    answered.set()
    expect(page.locator("#ea-progress")).to_contain_text("30 of 30", timeout=20_000)
    expect(link).to_be_focused()
    assert abs(link.bounding_box()["y"] - top) < 10


def test_a_slow_press_on_cancel_during_a_pause_is_not_lost(chromium, live_server, fake, editor):
    make_products(5)
    fake.answer = FixedWindow(2, 600)
    page = signed_in_page(chromium, live_server, editor)
    select_all(page, Product, "write_teaser")
    page.click("#ea-start")
    expect(page.get_by_text("Waiting for the provider's rate limit")).to_be_visible()
    expect(page.get_by_role("link", name="Queued: 3")).to_be_visible()
    page.click("#ea-cancel", delay=2500)
    expect(page.get_by_role("link", name="Cancelled: 3")).to_be_visible()
    expect(page.get_by_text("rate limit")).to_have_count(0)
    assert Run.objects.filter(status="waiting").count() == 2


def test_a_trial_then_back_then_the_rest(chromium, live_server, fake, editor):
    make_products(5)
    page = signed_in_page(chromium, live_server, editor)
    select_all(page, Product, "write_teaser")
    page.get_by_role("button", name="Try 3 first").dblclick()
    expect(page.get_by_role("link", name="Waiting for approval: 3")).to_be_visible()
    page.go_back()
    expect(page.get_by_text("started already")).to_be_visible()
    page.go_forward()
    page.get_by_role("link", name="Continue with the rest").click()
    tokens = page.locator("[name=seen-tokens]")
    for note in ("Mention the oak.", "Mention the oak, and the six seats."):
        before = tokens.input_value()
        page.fill("[name=note]", note)
        expect(tokens).not_to_have_value(before)
    page.get_by_role("button", name="Start 2 runs").click()
    expect(page.get_by_role("link", name="Waiting for approval: 2")).to_be_visible()
    assert fake.count == 5
