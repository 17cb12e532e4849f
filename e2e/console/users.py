"""Walks a secured standalone server that has been restarted. ADA is a superuser's token, and BOB that of a reader of t.

Usage: users.py CHROMIUM URL DATA_FOLDER SHELL_COMMAND...
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from browser import Console, browse


def as_reader(console: Console, shell: list[str]) -> None:
    page = console.page
    console.open("/tables/t")
    expect(page.locator("#user")).to_have_text("Signed in as bob")
    expect(page.locator("#regions tbody tr")).to_have_count(1)
    expect(page.locator("main .button, main a[href^='/servers']")).to_have_count(0)
    console.look("reader")
    subprocess.run([*shell, "--token", os.environ["ADA"]], input=b"revoke_token 'bob'", check=True)
    expect(page.locator("#connection")).to_contain_text("You are no longer signed in")
    console.look("revoked")


def as_superuser(console: Console, data: Path) -> None:
    page = console.page
    console.open("/")
    expect(page.locator("#events")).to_contain_text("after a restart")
    expect(page.locator("#events")).not_to_contain_text("failed over")

    shutil.rmtree(data / "files")
    console.open("/actions/compact?table=t")
    page.get_by_role("button", name="Compact").click()
    expect(page.locator("#outcome")).to_contain_text("Compaction of table t failed.")
    console.open("/tables/t/rows")
    expect(page.get_by_role("alert")).to_be_visible()
    console.open("/")
    expect(page.locator("h1")).to_have_text("Requests have failed on a damaged or missing object.")
    console.look("damage")


def main(chromium: str, url: str, data: str, *shell: str) -> None:
    with browse(chromium, url, token=os.environ["BOB"]) as page:
        as_reader(Console(page, url), list(shell))
    with browse(chromium, url, token=os.environ["ADA"]) as page:
        as_superuser(Console(page, url), Path(data))


if __name__ == "__main__":
    main(*sys.argv[1:])
