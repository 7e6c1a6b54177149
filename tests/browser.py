"""Headless Chromium. In a test module: `from tests.browser import browser, page`."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_FLAGS = ["--disable-gpu", "--disable-quic"]  # Playwright itself turns off background networking


def launch(playwright):
    """The Chromium on PATH. Without one the test is skipped, unless `CI` is set."""
    path = next(filter(None, map(shutil.which, _NAMES)), None)
    if path is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"this needs a browser on PATH: {', '.join(_NAMES)}")
    return playwright.chromium.launch(executable_path=path, args=_FLAGS)


@pytest.fixture(scope="module")
def browser():
    """Playwright holds the thread's event loop, so a module that uses it has no async tests."""
    with sync_playwright() as playwright, launch(playwright) as browser:
        yield browser


@pytest.fixture
def page(browser):
    """A tab. An uncaught error in a script fails the test."""
    with browser.new_context(viewport={"width": 1280, "height": 800}, timezone_id="UTC") as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        yield page
    assert not errors
