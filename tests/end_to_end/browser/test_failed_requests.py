from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from editor_actions.models import Tool
from tests.conftest import signed_in_page
from tests.support.pages import url_of


def test_failures_are_reported_and_logging_in_leads_back(chromium, live_server, superuser):
    page = signed_in_page(chromium, live_server, superuser)
    page.goto(url_of(Tool, "changelist"))
    switch, alert = page.get_by_role("switch", name="Write teaser"), page.locator("#ea-failure")
    for fail, text in (
        (lambda route: route.abort(), "did not answer"),
        (lambda route: route.fulfill(status=502), "reported an error"),
    ):
        page.route("**/toggle/", fail, times=1)
        switch.click()
        expect(alert).to_contain_text(text)
        expect(alert).to_be_in_viewport()
    switch.click()
    expect(switch).to_be_checked()
    expect(alert).to_be_empty()

    Session.objects.all().delete()
    switch.click()
    page.fill("[name=username]", "admin")
    page.fill("[name=password]", "admin")
    page.click("[type=submit]")
    expect(switch).to_be_checked()
