from threading import Event

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from agent_runtime.api import start_task
from tests.conftest import fresh, make_pages, signed_in_page
from tests.fake_provider import call, text
from tests.support.tasks import PLAN, TOOLS, approve_latest

TASKS = "/admin/editor_actions/task/"


def test_from_task_to_plan_card_to_two_approved_writes(
    chromium, live_server, configuration, approver
):
    (record,) = make_pages(1)
    page = signed_in_page(chromium, live_server, approver)
    page.goto(f"{TASKS}add/?model=content.page&id={record.pk}")
    page.get_by_label("What should be done?").fill("Get this page ready for launch.")
    page.get_by_label("Write SEO title and description").check()
    page.get_by_label("Draft a content element").check()
    page.get_by_role("button", name="Start task").click()
    expect(page.get_by_text("The plan waits for a verdict.")).to_be_visible()
    task_url = page.url

    for _ in range(3):
        page.get_by_role("link", name="Open the card").click()
        with page.expect_response(lambda response: response.request.method == "POST"):
            page.get_by_role("button", name="Approve").first.click()
        page.goto(task_url)

    expect(page.get_by_text("Change applied")).to_have_count(2)
    expect(page.get_by_role("button", name="Continue")).to_be_visible()
    assert fresh(record).description.startswith("The glasshouse")
    assert record.elements.count() == 2


def test_the_page_follows_the_work(chromium, live_server, fake, editor, start):
    answered = Event()
    fake.answer = lambda body: answered.wait(60) and text(PLAN)
    planner = start(background=True)
    page = signed_in_page(chromium, live_server, editor)
    page.goto(f"{TASKS}{planner.conversation_id}/")
    expect(page.get_by_role("status")).to_contain_text("Working")
    answered.set()
    expect(page.get_by_role("link", name="Open the card")).to_be_visible()
    expect(page.locator("[hx-trigger]")).to_have_count(0)
    page.get_by_role("button", name="Cancel task").click()
    expect(page.get_by_text("Planner: Cancelled")).to_be_visible()


def test_an_earlier_task_is_opened_and_continued(chromium, live_server, fake, editor, start):
    fake.answer = text("Done.")
    older = start("Write the teaser.", plan=False)
    start("Check the title.", plan=False)
    page = signed_in_page(chromium, live_server, editor)
    page.goto(f"{TASKS}{older.conversation_id}/")
    expect(page.locator("#task")).not_to_contain_text("Write the teaser.")
    page.locator("summary", has_text="Write the teaser.").click()
    page.get_by_role("link", name="Open this task").click()
    page.get_by_label("Anything to add?").fill("Keep it short.")
    page.get_by_role("button", name="Continue").click()
    expect(page.locator("#task .ea-story-request .ea-text").last).to_have_text("Keep it short.")
    expect(page.locator("#task")).to_contain_text("240 of 300,000 tokens")
    expect(page.locator("#task")).not_to_contain_text("Check the title.")


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 1280), ("light", 375)])
def test_the_pages_are_accessible_and_fit(
    scheme, width, chromium, live_server, fake, approver, product, look
):
    fake.script(call("look"), text(PLAN, usage=None), call("write_teaser", teaser="Oak" * 26))
    fake.script(text("The teaser is written."))
    plan = start_task(approver, product, "Get this ready for launch.", TOOLS)
    approve_latest(approver)
    viewport = {"width": width, "height": 800}
    page = signed_in_page(chromium, live_server, approver, color_scheme=scheme, viewport=viewport)
    complaints = []
    page.on("console", lambda line: "Policy" in line.text and complaints.append(line.text))

    def check(path):
        page.goto(TASKS + path)
        results = Axe().run(page, context="#content")
        assert results.violations_count == 0, results.generate_report()
        assert page.evaluate("document.documentElement.scrollWidth") <= width

    check(f"{plan.conversation_id}/")
    approve_latest(approver)
    start_task(approver, plan.conversation, "Check the title.", [], plan_only=True)
    for path in ("", f"{plan.conversation_id}/", f"add/?conversation={plan.conversation_id}"):
        check(path)
    assert complaints == []
