import pytest
from django.contrib import admin
from django.contrib.sessions.models import Session
from playwright.sync_api import expect

from editor_actions.models import Tool
from tests.conftest import signed_in_page
from tests.support.pages import url_of

HTMX = {"HX-Request": "true", "HX-Current-URL": "http://testserver/admin/page/?a=1&b=2"}
LOGIN_REQUIRED = "django.contrib.auth.middleware.LoginRequiredMiddleware"


@pytest.mark.parametrize("middleware", [[], [LOGIN_REQUIRED]])
def test_htmx_without_a_session_is_sent_to_log_in(client, db, settings, middleware):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, *middleware]
    client.logout()
    response = client.post(url_of(Tool, "toggle"), headers=HTMX)
    assert response.status_code == 401
    assert response["HX-Redirect"] == "/admin/login/?next=/admin/page/%3Fa%3D1%26b%3D2"
    assert client.get(url_of(Tool, "changelist")).url.startswith("/admin/login/")


def test_a_page_that_keeps_typed_text_gets_only_the_status(client, db, monkeypatch):
    monkeypatch.setattr(admin.site.get_model_admin(Tool), "leaves_for_login", False)
    client.logout()
    response = client.post(url_of(Tool, "toggle"), headers=HTMX)
    assert (response.status_code, response.get("HX-Redirect")) == (401, None)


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
