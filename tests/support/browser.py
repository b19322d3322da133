"""One Chromium for the tests of a module."""

import shutil

import pytest

from tests.conftest import require

UNWANTED_FEATURES = [
    # These would contact other hosts.
    *("AimEnabled", "HttpsUpgrades", "MediaRouter", "NetworkTimeServiceQuerying"),
    "OptimizationHints",
    # Playwright relies on these being off, and this list replaces its own.
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "LensOverlay"),
    "PaintHolding",
    # These double the processor time of each new window.
    *("RenderDocument", "SpareRendererForSitePerProcess"),
    *("WebUIOmniboxAimPopup", "WebUIOmniboxPopup"),
]
OPTIONS = [
    "--disable-background-networking",
    f"--disable-features={','.join(UNWANTED_FEATURES)}",
    "--disable-gpu",
    "--disable-software-rasterizer",
]


@pytest.fixture(scope="module")
def module_browser():
    from playwright.sync_api import sync_playwright

    path = require(shutil.which("chromium") or shutil.which("chrome"), "Chromium is not installed")
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        # Playwright runs an event loop on this thread, which Django takes for async code.
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        browser = playwright.chromium.launch(executable_path=path, args=OPTIONS)
        yield browser
        browser.close()


@pytest.fixture
def chromium(module_browser, transactional_db):
    """A Playwright browser with no page open. Use it with `live_server`."""
    yield module_browser
    for context in module_browser.contexts:
        context.close()
