import shutil

import pytest

from tests.evaluation.conftest import train, trained, trained_once  # noqa: F401

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not installed")
    # No name resolves, so neither Chromium nor a page can reach beyond this machine.
    closed = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*QUIET, closed])


@pytest.fixture
def page(browser):
    with browser.new_context(viewport={"width": 1700, "height": 900}) as context:
        context.set_default_timeout(240_000)
        yield context.new_page()
