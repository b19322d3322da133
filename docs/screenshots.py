"""Regenerate the manual's screenshots by using a new ready site as its three users would."""

import argparse
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright

ACTIONS = "/admin/editor_actions"


@contextmanager
def ready_site():
    """Yields the site's address and its users' passwords."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        environment = {"PATH": os.environ["PATH"], "PORT": str(port), "EDITOR_SITE_DATA": folder}
        command = [sys.executable, "-m", "editor_site"]
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as site:
            try:
                passwords = {}
                while not (line := site.stdout.readline()).startswith("Serving"):
                    assert line, "the site did not start"
                    passwords.update(re.findall(r"^  (\w+) +(\S+)$", line))
                yield f"http://127.0.0.1:{port}", passwords
            finally:
                site.terminate()


def wait_for_runner(page):
    page.wait_for_selector("[data-live]", state="detached")


def tour(sign_in, shoot):
    editor = sign_in("editor")
    editor.goto("/admin/content/page/")
    for box in editor.locator(".action-select").all()[:8]:
        box.check()
    editor.select_option("[name=action]", "editor_action_update_page_metadata")
    editor.click("[name=index]")
    shoot(editor, "confirm")
    editor.click("#ea-start")
    editor.wait_for_url("**/batch/**")
    wait_for_runner(editor)
    batch = editor.url

    approver = sign_in("approver")
    approver.goto("/admin/approvals/proposal/")
    for decided, key in enumerate("aad", 1):
        approver.wait_for_selector("#desk:not([data-held])")
        if decided == 1:
            approver.keyboard.press("j")
        approver.wait_for_timeout(600)
        approver.keyboard.press(key)
        approver.locator(".ea-result").nth(decided - 1).wait_for()
    approver.wait_for_selector("#desk:not([data-held])")
    shoot(approver, "inbox")
    editor.goto(batch)
    shoot(editor, "batch")

    editor.goto(f"{ACTIONS}/task/add/?model=content.page&id=12")
    editor.fill("#content textarea", "Get this page ready for launch.")
    editor.check("[value=update_page_metadata]")
    editor.click("#content .ea-primary")
    editor.wait_for_url(re.compile(r"/task/\d+/"))
    wait_for_runner(editor)
    approver.goto(editor.locator("#content a[href*='/proposal/']").get_attribute("href"))
    with approver.expect_response(lambda response: response.request.method == "POST"):
        approver.locator("button[value=approve]").first.click(delay=600)
    editor.reload()
    wait_for_runner(editor)
    shoot(editor, "task")

    admin = sign_in("admin")
    admin.goto(f"{ACTIONS}/tool/")
    shoot(admin, "tools")
    admin.goto("/admin/agent_runtime/meter/?unit=requests")
    shoot(admin, "usage")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "images")
    parser.add_argument("--scheme", choices=["light", "dark"], default="light")
    parser.add_argument("--language", default="en")
    parser.add_argument("--width", type=int, default=1280)
    options = parser.parse_args()
    with ready_site() as (address, passwords), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))

        def sign_in(name):
            page = browser.new_page(
                base_url=address,
                color_scheme=options.scheme,
                locale=options.language,
                viewport={"width": options.width, "height": 960},
            )
            page.goto("/admin/")
            page.fill("[name=username]", name)
            page.fill("[name=password]", passwords[name])
            page.click("[type=submit]")
            page.wait_for_url("**/admin/")
            return page

        def shoot(page, name):
            page.wait_for_load_state("networkidle")
            page.evaluate("scrollTo(0, 0)")
            page.screenshot(path=options.out / f"{name}.png")

        tour(sign_in, shoot)


if __name__ == "__main__":
    main()
