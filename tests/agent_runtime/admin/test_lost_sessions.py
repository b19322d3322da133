import pytest
from django.contrib import admin

from editor_actions.models import Tool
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
