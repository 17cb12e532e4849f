"""Walks the console in headless Chromium, on the cluster that e2e/tests/it/console_browser.rs is loading.

Usage: walk.py CHROMIUM ACTIVE_URL STANDBY_URL VICTIM_ADDRESS VICTIM_PID
"""

import os
import signal
import sys

from playwright.sync_api import FloatRect, expect

from browser import NARROW, SCREENSHOTS, WIDE, Console, browse

MARKUP = '<img src=x onerror="alert(1)">'
README: FloatRect = {"x": 0, "y": 0, "width": 1200, "height": 922}
# By then the load has run for as long as the heatmap is wide.
FILLING_MS = 110_000
UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20}


def size(text: str) -> float:
    number, unit = text.split()
    return float(number) * UNITS[unit]


class Walk(Console):
    def overview_by_keyboard(self) -> None:
        self.open("/")
        expect(self.page.locator("h1")).to_contain_text("Healthy: ")
        expect(self.page.locator("#servers .badge")).to_have_text(["Serving"] * 3)
        expect(self.page.locator("#moving tbody th")).to_have_text(["odd"])
        self.look("overview")
        for _ in range(30):
            self.page.keyboard.press("Tab")
            if self.page.evaluate("document.activeElement.textContent") == "orders":
                break
        # The focus outlasts a refresh.
        with self.page.expect_response(self.url + "/"):
            pass
        self.page.keyboard.press("Enter")
        expect(self.page.locator("h1")).to_contain_text("orders")

    def table_and_its_buttons(self) -> None:
        self.open("/tables/orders")
        expect(self.page.locator("#families tbody th")).to_have_text(["info", "items"])
        in_families = self.page.locator("#families tbody tr > :nth-last-child(2)").all_inner_texts()
        in_table = size(self.page.locator(".figures dd").nth(2).inner_text())
        assert abs(sum(map(size, in_families)) - in_table) < in_table / 20, (in_families, in_table)
        self.page.get_by_role("link", name="Flush table orders").click()
        self.look("confirmation")
        self.page.get_by_role("button", name="Flush").click()
        expect(self.page.locator("#outcome")).to_have_text("Flush of table orders is done.")
        expect(self.page.locator("#families tbody tr").first.locator(".number").nth(1)).not_to_have_text("0 B")
        regions = self.page.locator("#regions tbody tr")
        expect(regions).to_have_count(4)
        regions.nth(1).get_by_role("link", name="Split").click()
        # As a double click does, the form is sent twice.
        self.page.evaluate(
            "form => fetch(form.action, {method: 'POST', body: new URLSearchParams(new FormData(form))})",
            self.page.query_selector("form"),
        )
        self.page.get_by_role("button", name="Split").click()
        expect(self.page.locator("#outcome")).to_contain_text("of table orders is done.")
        expect(regions).to_have_count(5)
        self.look("table")

    def markup_stays_text(self) -> None:
        self.open("/tables/markup")
        expect(self.page.locator("#regions")).to_contain_text(MARKUP)
        self.page.locator("#families summary").click()
        expect(self.page.locator("#families details")).to_contain_text(MARKUP)
        self.look("markup-table")
        self.open("/tables/markup/heat")
        expect(self.page.locator("#hottest")).to_contain_text(MARKUP)
        self.look("markup-heat")
        self.page.locator("#hottest tbody th a").first.click()
        expect(self.page.get_by_label("Key prefix")).to_have_value(MARKUP)
        expect(self.page.locator("#rows tbody code")).to_have_text([MARKUP, f"<b>:{MARKUP}", MARKUP])
        self.page.get_by_label("Filter").fill(MARKUP)
        self.page.keyboard.press("Enter")
        expect(self.page.get_by_role("alert")).to_be_visible()
        self.look("markup-rows")

    def row_browser(self) -> None:
        self.open("/tables/orders/rows")
        keys = self.page.locator("#rows tbody th")
        expect(keys).to_have_text([f"user{number:04}" for number in range(20)])
        self.page.get_by_role("link", name="Next").click()
        self.page.get_by_role("link", name="Next").click()
        self.page.get_by_role("link", name="Previous").click()
        self.page.get_by_role("link", name="With numbers").click()
        expect(keys).to_have_text([f"user{number:04}" for number in range(20, 40)])
        self.open("/tables/orders/rows?filter=InclusiveStopFilter('user0040')&from=user0020")
        expect(self.page.locator("#rows .pager a")).to_have_text(["First", "Next"])
        self.open("/tables/orders/rows?display=number")
        self.page.get_by_label("Key prefix").fill("user007")
        self.page.get_by_label("Filter").fill("RowFilter(>, 'binary:user0075')")
        self.page.get_by_label("Versions").fill("2")
        self.page.get_by_role("button", name="Show").click()
        expect(keys).to_have_text(["user0076", "user0077", "user0078", "user0079"])
        expect(self.page.locator("#rows .value").first).to_have_text("Florence, Italy")
        expect(self.page.locator("#rows .value").nth(2)).to_contain_text("L as a number, 76")
        self.look("rows")

    def odd_values(self) -> None:
        self.open("/tables/odd/rows?display=number")
        keys, values = self.page.locator("#rows tbody th"), self.page.locator("#rows .value code")
        expect(keys).to_have_text([r"a \x20b", "a b", r"a b\x20"])
        expect(values).to_have_text([r"it's \xFF", "1950", "€" * 170 + "…"])
        self.page.set_viewport_size(NARROW)
        assert self.page.evaluate(
            "box => box.scrollWidth <= box.clientWidth", self.page.query_selector("#rows .scroll")
        )
        self.page.set_viewport_size(WIDE)
        self.look("odd-rows")
        self.page.get_by_label("Filter").fill(r"ValueFilter(=, 'binary:it\x27s \xFF')")
        self.page.keyboard.press("Enter")
        expect(values).to_have_text([r"it's \xFF"])
        self.open("/tables/odd")
        expect(self.page.locator("#families summary")).to_contain_text("kept for 2 days 23 h")
        expect(self.page.locator(".figures")).to_contain_text("History")

    def many_regions_come_in_pages(self) -> None:
        self.open("/tables/wide")
        expect(self.page.locator("#regions tbody tr")).to_have_count(50)
        self.page.get_by_role("link", name="Last").click()
        expect(self.page.locator("#regions .pager")).to_contain_text("1,951–2,000 of 2,000")
        expect(self.page.locator("#regions tbody th").last).to_contain_text("end")

    def heatmaps(self) -> None:
        self.open("/tables/events/heat")
        expect(self.page.locator("#sequential")).to_contain_text("lately near click-")
        self.look("heat-sequential")
        self.open("/tables/even/heat")
        shares = self.page.locator(".heatmap .share").all_inner_texts()
        assert len(shares) > 35 and sum(share not in ("2%", "3%") for share in shares) <= 4, shares
        expect(self.page.locator(".heatmap :is(.shade5, .shade6, .shade7)")).to_have_count(0)
        self.look("heat-even")
        self.open("/tables/orders/heat?metric=writes")
        expect(self.page.locator("#hot-row-reads")).to_contain_text("user4242")
        self.open("/tables/orders/heat?metric=reads")
        expect(self.page.locator("#hot-row-reads")).to_contain_text("user4242")
        expect(self.page.locator("#sequential")).to_have_count(0)
        self.look("heat-hot-row")
        if SCREENSHOTS:
            self.page.wait_for_timeout(FILLING_MS)
            self.page.screenshot(path=SCREENSHOTS / "readme.png", clip=README, full_page=True)
        self.page.locator(".heatmap a", has=self.page.locator(".share:not(.faint)")).click()
        start, stop = self.page.locator("tr:target code").all_inner_texts()[:2]
        assert start <= "user4242" < stop, (start, stop)
        for choice in ("Bytes", "2 hours", "24 hours"):
            self.open("/tables/orders/heat")
            self.page.get_by_role("link", name=choice).click()
            expect(self.page.locator(".heatmap rect").first).to_be_attached()

    def standby_relays(self) -> None:
        """The browser never leaves the standby's address, which is all that a forwarded port has."""
        self.open("/tables/odd")
        expect(self.page.locator("#relayed")).to_be_visible()
        self.page.locator("#regions tbody tr").last.get_by_role("link", name="Split").click()
        self.page.get_by_role("button", name="Split").click()
        expect(self.page.locator("#outcome")).to_contain_text("did nothing: the region has too few rows")
        assert self.page.url.startswith(self.url)
        self.look("standby")

    def killed_server_shows_as_dead(self, address: str, pid: int) -> None:
        self.open("/")
        self.page.locator("#servers").get_by_role("link", name=address).click()
        for title in ("WAL", "Memory and caches", "Flushes and compactions", "Bucket traffic", "Slow requests"):
            expect(self.page.get_by_role("heading", name=title, exact=True)).to_be_visible()
        self.look("server")
        self.open("/")
        os.kill(pid, signal.SIGKILL)
        assert "Healthy:" not in self.page.request.get(self.url).text()
        # With no reload.
        expect(self.page.locator("#servers tr", has_text=address).locator(".badge")).to_have_text("Dead")
        expect(self.page.locator("h1")).to_contain_text("Healthy after the loss of 1 server")
        expect(self.page.locator("#events")).to_contain_text(f"failed over from {address}")
        self.look("overview-after-failover")
        self.page.locator("#servers").get_by_role("link", name=address).click()
        expect(self.page.locator(".title .badge")).to_have_text("Dead")


def main(chromium: str, url: str, standby: str, victim: str, pid: str) -> None:
    with browse(chromium, url, standby) as page:
        walk = Walk(page, url)
        walk.overview_by_keyboard()
        walk.table_and_its_buttons()
        walk.markup_stays_text()
        walk.row_browser()
        walk.odd_values()
        walk.many_regions_come_in_pages()
        Walk(page, standby).standby_relays()
        walk.heatmaps()
        walk.killed_server_shows_as_dead(victim, int(pid))


if __name__ == "__main__":
    main(*sys.argv[1:])
