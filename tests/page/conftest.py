import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from server import serve

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])


@pytest.fixture(scope="module")
def server(model_folder):
    with serve(model_folder) as running:
        yield running


@pytest.fixture
def page(browser):
    """A small laptop's page. It fails if it throws, breaks its security policy, leaves loopback or stores anything."""
    with browser.new_context(viewport={"width": 1366, "height": 650}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.on("request", lambda sent: "http://127.0.0.1:" in sent.url or faults.append(sent.url))
        yield page
        assert faults == []
        assert context.storage_state(indexed_db=True) == {"cookies": [], "origins": []}
        assert page.evaluate("sessionStorage.length") == 0
