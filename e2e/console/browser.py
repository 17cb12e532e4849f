"""Headless Chromium on one console. SCREENSHOTS names a folder for pictures of the pages."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from playwright.sync_api import HttpCredentials, Page, ViewportSize, expect, sync_playwright

WIDE: ViewportSize = {"width": 1200, "height": 800}
NARROW: ViewportSize = {"width": 375, "height": 720}
# Only a hang reaches it.
PATIENCE_MS = 120_000
SCREENSHOTS = Path(os.environ["SCREENSHOTS"]) if "SCREENSHOTS" in os.environ else None


@dataclass
class Console:
    page: Page
    url: str

    def open(self, path: str) -> None:
        self.page.goto(self.url + path)

    def look(self, name: str) -> None:
        """Checks that the page fits both screens and holds no element of a user's, and keeps pictures of it."""
        expect(self.page.locator("main img, main script")).to_have_count(0)
        for size, scheme in ((NARROW, "dark"), (WIDE, "light")):
            self.page.set_viewport_size(size)
            self.page.emulate_media(color_scheme="dark" if scheme == "dark" else "light")
            assert self.page.evaluate("document.documentElement.scrollWidth") <= size["width"], f"{name} is too wide"
            if SCREENSHOTS:
                self.page.screenshot(path=SCREENSHOTS / f"{name}-{scheme}.png", full_page=True)


@contextmanager
def browse(chromium: str, *urls: str, token: str | None = None) -> Iterator[Page]:
    """Fails at its end if a script has failed, or the page has asked for anything but `urls`."""
    faults: list[str] = []
    expect.set_options(timeout=PATIENCE_MS)
    login: HttpCredentials | None = {"username": "", "password": token} if token else None
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=chromium, args=[only_loopback])
        page = browser.new_page(viewport=WIDE, http_credentials=login, ignore_https_errors=True)
        page.set_default_timeout(PATIENCE_MS)
        page.on("dialog", lambda dialog: faults.append(f"a script ran: {dialog.message}"))
        page.on("pageerror", lambda error: faults.append(error.message))
        page.on("console", lambda line: faults.append(line.text) if is_fault(line.type, line.text) else None)
        page.on("request", lambda sent: None if sent.url.startswith(urls) else faults.append(sent.url))
        yield page
    assert not faults, faults


def is_fault(level: str, line: str) -> bool:
    """The walks bring refusals and outages about on purpose."""
    return level == "error" and not any(f"status of {status}" in line for status in (401, 403, 503))
