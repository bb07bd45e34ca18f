import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

OFFLINE = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
PATIENCE_MS = 90_000


@pytest.fixture(scope="module")
def browser():
    """Playwright runs a loop in this thread, so it must not outlast the module."""
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


@pytest.fixture
def page(browser):
    """It fails the test after an exception, an alert, or a load that its policy forbids."""
    size, problems = {"width": 1280, "height": 900}, []
    with browser.new_context(viewport=size, permissions=["clipboard-read", "clipboard-write"]) as c:
        c.set_default_timeout(PATIENCE_MS)
        page = c.new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda x: "Content Security" in x.text and problems.append(x.text))
        yield page
    assert problems == []
