"""Freezes the bucket, the only region server and etcd in turn, under a page that is never reloaded.

Usage: outages.py CHROMIUM URL MINIO_PID ETCD_PID SERVER_PID
"""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import expect

from browser import Console, browse

# Longer than a search may go on, and shorter than one read may take.
SLOW_READ_SECONDS = 4


@contextmanager
def frozen(pid: str) -> Iterator[None]:
    os.kill(int(pid), signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(int(pid), signal.SIGCONT)


def main(chromium: str, url: str, minio: str, etcd: str, server: str) -> None:
    with browse(chromium, url) as page:
        console, verdict, outcome = Console(page, url), page.locator("h1"), page.locator("#outcome")
        console.open("/actions/flush?table=t")
        with frozen(minio):
            page.get_by_role("button", name="Flush").click()
            expect(outcome).to_contain_text("Flush of table t has been running for")
            console.look("action-running")
        expect(outcome).to_have_text("Flush of table t is done.")

        # A busy machine can miss the time between the two limits.
        for _ in range(10):
            with page.expect_navigation(), frozen(minio):
                page.evaluate("location.assign('/tables/cold/rows')")
                time.sleep(SLOW_READ_SECONDS)
            if page.locator("#paused").count():
                break
        expect(page.locator("#paused")).to_contain_text("after 3 s. Next goes on from there.")
        console.look("rows-paused")
        page.get_by_role("link", name="Next").click()
        expect(page.locator("#rows tbody th")).to_have_text(["z"])

        console.open("/")
        expect(verdict).to_contain_text("Healthy")
        with frozen(minio):
            expect(page.locator("main")).to_contain_text("The master cannot use the bucket")
            console.look("outage-bucket")
        expect(verdict).to_contain_text("Healthy")
        with frozen(etcd):
            expect(page.locator("main")).to_contain_text("The master cannot use etcd")
            # Every lease ends meanwhile.
            page.wait_for_timeout(10_000)
            expect(page.locator("main")).to_contain_text("The master cannot use etcd")
            console.look("outage-etcd")
        expect(verdict).to_contain_text("Healthy")
        with frozen(server):
            expect(verdict).to_contain_text("No region server is answering")
            expect(page.locator(".figures dd").nth(1)).to_have_text("Not known")
            console.look("outage-server")


if __name__ == "__main__":
    main(*sys.argv[1:])
