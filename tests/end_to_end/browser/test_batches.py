from threading import Event

import pytest
from axe_playwright_python.sync_playwright import Axe
from django.db import connection
from playwright.sync_api import expect

from agent_runtime.models import Budget, Run, ToolSetting
from editor_actions.models import Batch, CustomAction, Tool
from editor_site.content.models import Page
from tests.apps.shop.models import Category, Product
from tests.conftest import make_pages, make_products, signed_in_page
from tests.fake_provider import call
from tests.support.pages import url_of

PHONE = {"width": 375, "height": 740}


def select_all(page, model, action):
    page.goto(url_of(model, "changelist"))
    for box in page.locator(".action-select").all():
        box.check()
    page.select_option("[name=action]", f"editor_action_{action}")
    page.click("[name=index]")
    page.wait_for_url("**/confirm/**")


@pytest.mark.parametrize("atomic_requests", [False, True])
def test_twenty_pages_are_proposed_and_exactly_one_changes(
    chromium, live_server, fake, editor, approver, monkeypatch, atomic_requests
):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", atomic_requests)
    make_pages(20)
    fake.answer = lambda body: call(seo_title="Glasshouse", description="Open every day.")
    page = signed_in_page(chromium, live_server, editor)
    select_all(page, Page, "update_page_metadata")
    page.get_by_role("button", name="Start 20 runs").click()
    expect(page.get_by_role("link", name="Waiting for approval: 20")).to_be_visible()
    assert not Page.objects.exclude(description="").exists()

    inbox = signed_in_page(chromium, live_server, approver)
    inbox.goto(page.get_by_role("link", name="Open in the inbox").get_attribute("href"))
    approved, denied = Run.objects.order_by("pk")[:2]
    for run, verdict, outcome in ((approved, "Approve", "Applied"), (denied, "Deny", "Denied")):
        card = inbox.locator(f"#card-{run.pk}")
        card.scroll_into_view_if_needed()
        card.get_by_role("button", name=verdict, exact=True).click(delay=500)
        expect(card).to_contain_text(f"{outcome}:")
    assert [str(each.pk) for each in Page.objects.exclude(description="")] == [approved.subject_id]
    assert len(fake.requests) == 20


def test_the_editors_work_needs_no_javascript(
    chromium, live_server, fake, superuser, thread_runner
):
    answered = Event()
    fake.answer = lambda body: answered.wait(60) and call()
    make_products(2)
    page = signed_in_page(chromium, live_server, superuser, java_script_enabled=False)
    page.goto(url_of(CustomAction, "add"))
    page.select_option("[name=subject_type]", "shop.product")
    page.get_by_role("button", name="Choose the fields").click()
    page.fill("[name=label]", "Own teaser")
    page.fill("[name=instruction]", "Write a teaser.")
    page.check("[name=reads][value=body]")
    page.check("[name=writes][value=teaser]")
    page.click("[name=_save]")
    page.goto(url_of(Tool, "changelist"))
    page.get_by_role("switch", name="Own teaser").click()
    expect(page.get_by_role("switch", name="Own teaser")).to_be_checked()

    select_all(page, Product, CustomAction.objects.get().wire_name)
    page.fill("[name=note]", "Mention the oak.")
    page.click("#ea-start")
    expect(page.get_by_role("alert").filter(has_text="the estimate has changed")).to_be_visible()
    page.click("#ea-start")
    expect(page.locator("#ea-cancel")).to_be_visible()
    answered.set()
    thread_runner.join()
    page.get_by_role("link", name="Refresh").click()
    page.get_by_role("button", name="Withdraw").first.click()
    expect(page.get_by_role("link", name="Withdrawn: 1")).to_be_visible()


def test_the_estimate_follows_the_form(chromium, live_server, fake, editor, with_choice, product):
    Category.objects.bulk_create(Category(code=f"c{n:03}", name=f"Kind {n}") for n in range(300))
    page = signed_in_page(chromium, live_server, editor)
    select_all(page, Product, "job")
    page.fill("[name=find-category]", "c299")
    expect(page.locator("[name=choice-category] option")).to_have_count(2)
    page.select_option("[name=choice-category]", "c299")
    expect(page.locator("#ea-start")).to_be_visible()
    page.fill("[name=note]", "x" * 1001)
    expect(page.locator("#id_note_problems")).to_contain_text("up to 1000 characters")
    page.fill("[name=note]", "Mention the oak.")
    page.click("#ea-start")
    page.wait_for_url("**/batch/**")
    assert Run.objects.values_list("note", "state__choices").get() == (
        "Mention the oak.",
        {"category": "c299"},
    )


def test_progress_and_switches_need_no_page_load(
    chromium, live_server, fake, superuser, no_workers
):
    make_products(21)
    page = signed_in_page(chromium, live_server, superuser)
    select_all(page, Product, "write_teaser")
    page.click("#ea-start")
    expect(page.locator("progress")).to_be_visible()
    Run.objects.update(
        status="completed", termination_reason="nothing-proposed", lease_ends_at=None
    )
    expect(page.locator("#ea-progress")).to_contain_text("21 of 21", timeout=15_000)
    assert page.locator("[hx-trigger]").count() == 0

    page.goto(url_of(Tool, "changelist"))
    switch = page.get_by_role("switch", name="Write teaser")
    switch.press("Space")
    expect(switch).not_to_be_checked()
    expect(switch).to_be_focused()
    assert not ToolSetting.objects.get(name="write_teaser").enabled


@pytest.mark.parametrize(
    "context",
    [{"color_scheme": "light"}, {"color_scheme": "dark"}, {"viewport": PHONE}],
    ids=["light", "dark", "phone"],
)
def test_the_pages_are_accessible_and_fit(chromium, live_server, fake, superuser, context):
    product, *_ = make_products(4) + make_products(1, teaser="Mine.")
    Budget.objects.create(daily_requests=2)
    page = signed_in_page(chromium, live_server, superuser, **context)
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))

    def check(scope="#content"):
        assert not [each for each in complaints if "Content Security Policy" in each], page.url
        found = Axe().run(page, context=scope)
        assert not found.violations_count, f"{page.url}\n{found.generate_report()}"
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), page.url
        # The policy also blocks a style that axe itself injects.
        complaints.clear()

    select_all(page, Product, "write_teaser")
    check()
    page.click("#ea-start")
    page.wait_for_url("**/batch/**")
    check()
    for url in (
        "/admin/editor_actions/action/",
        url_of(Batch, "changelist"),
        url_of(Tool, "changelist"),
        url_of(Tool, "settings", "write_teaser"),
        url_of(CustomAction, "add"),
        url_of(CustomAction, "add") + "?subject_type=shop.product",
    ):
        page.goto(url)
        check()
    page.goto(url_of(Product, "change", product.pk))
    check(".ea-record-actions")
