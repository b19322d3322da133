import pytest
from axe_playwright_python.sync_playwright import Axe

from agent_runtime.models import Budget
from tests.conftest import fresh, signed_in_page


@pytest.mark.parametrize(("scheme", "width"), [("light", 1280), ("dark", 1280), ("light", 375)])
def test_pages_are_accessible_and_fit(
    chromium, live_server, superuser, editor, edited, drafted, configuration, scheme, width
):
    Budget.objects.create(daily_cost="0.001", monthly_cost="0.01")
    viewport = {"width": width, "height": 800}
    page = signed_in_page(chromium, live_server, superuser, color_scheme=scheme, viewport=viewport)
    complaints = []
    page.on("console", lambda message: complaints.append(message.text))
    for path, scope in [
        ("agent_runtime/run/", "#content"),
        (f"agent_runtime/run/{edited.run_id}/change/", "#content"),
        (f"agent_runtime/run/{drafted.run_id}/change/", "#content"),
        ("approvals/verdict/", "#content"),
        (f"agent_runtime/meter/?holder=user:{editor.pk}", "#content"),
        # The form around our part is Django's own.
        (f"agent_runtime/languagemodel/{configuration.model_id}/change/", ".ea-page"),
    ]:
        page.goto(f"/admin/{path}", wait_until="networkidle")
        # Before axe runs, which adds inline styles of its own.
        assert [text for text in complaints if "Content Security Policy" in text] == [], path
        results = Axe().run(page, context=scope)
        assert results.violations_count == 0, f"{path}: {results.generate_report()}"
        assert page.evaluate("document.documentElement.scrollWidth") <= width, path


def test_export_uses_the_filter_as_typed(chromium, live_server, superuser, edited):
    page = signed_in_page(chromium, live_server, superuser, java_script_enabled=False)
    page.goto("/admin/approvals/verdict/")
    for kind, is_included in (("denied", False), ("edited", True)):
        page.select_option("[name=kind]", kind)
        with page.expect_download() as download:
            page.get_by_role("button", name="Export as CSV").click()
        assert ("Solid ash." in download.value.path().read_text("utf-8")) == is_included
    page.fill("[name=since]", "1900-01-01")
    page.get_by_role("button", name="Export as CSV").click()
    assert "From: " in page.inner_text(".ea-notice")


def test_connection_test_and_undo_without_javascript(
    chromium, live_server, superuser, edited, configuration, product
):
    page = signed_in_page(chromium, live_server, superuser, java_script_enabled=False)
    page.goto(f"/admin/agent_runtime/languagemodel/{configuration.model_id}/change/")
    page.get_by_role("button", name="Test connection").click()
    assert "“fake” answered" in page.inner_text(".messagelist")
    page.goto("/admin/approvals/verdict/")
    page.get_by_role("button", name="Undo").click()
    page.get_by_role("cell", name="Undone").first.wait_for()
    assert fresh(product).teaser == ""
