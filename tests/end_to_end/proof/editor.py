"""An editor who uses the real pages over HTTP, without JavaScript."""

import re
from contextlib import suppress

import httpx

from tests.end_to_end.proof.cluster import PATIENCE, until

CATALOGUE = "/admin/editor_actions/action/"


def visit(port, path, **options):
    return httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False, **options)


def wait_for_site(port):
    def is_up():
        with suppress(httpx.TransportError):
            return visit(port, "/health/").is_success

    until(is_up)


def start_through_the_pages(port, keys):
    """Log in, paste the keys, confirm once, and arrive at the batch's page."""
    wait_for_site(port)
    site = f"http://127.0.0.1:{port}"
    with httpx.Client(
        base_url=site, trust_env=False, follow_redirects=True, timeout=PATIENCE
    ) as browser:

        def submit(url, **form):
            form["csrfmiddlewaretoken"] = browser.cookies["csrftoken"]
            return browser.post(url, data=form).raise_for_status()

        browser.get("/admin/login/")
        submit("/admin/login/", username="editor", password="editor")
        ids = " ".join(map(str, keys))
        page = submit(CATALOGUE, model="shop.product", action="write_teaser", ids=ids)
        hidden = dict(re.findall(r'type="hidden" name="([\w-]+)" value="([^"]*)"', page.text))
        batch_page = submit(page.url, **hidden, start="")
    assert hidden["batch_id"] in batch_page.url.path
