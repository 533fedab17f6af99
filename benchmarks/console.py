"""How long the console's pages take on a large bus: python -m benchmarks.console [ARTIFACTS] [SUBSCRIPTIONS]

The subscriptions go by filters and there is no embedder, so the figures are the console's and the reading
requests'. A tenth of the artifacts is unmatched.
"""

import asyncio
import statistics
import sys
import tempfile
import time

from tests.support.browser import Page, chromium
from tests.support.stack import Stack

_RUNS = 3
_LONG_TASKS = """
    new PerformanceObserver((tasks) => {
        window.longest = Math.max(window.longest ?? 0, ...tasks.getEntries().map((task) => task.duration));
    }).observe({type: "longtask"});
"""


async def fill(stack: Stack, artifacts: int, subscriptions: int) -> None:
    async with stack.bus("desk") as bus:
        for number in range(subscriptions):
            await bus.subscribe(f"team{number}", f"Ticket{number % 100}", where={"team": number})
        for kind in range(100):
            teams = [
                number % subscriptions if number // 100 % 10 else -1 for number in range(kind, artifacts, 100)
            ]
            tickets = [{"team": team, "text": f"Order {n} was charged twice"} for n, team in enumerate(teams)]
            await bus.publish_many(tickets, type=f"Ticket{kind}")
        await bus.publish({"team": 1, "text": "The last one"}, type="Ticket1", id="last")
        await bus.settle(1200)


def main(artifacts: int = 100_000, subscriptions: int = 1_000) -> None:
    unmatched = f"{artifacts // 10:,}"
    pages = {
        "": ("The last one", f"{artifacts + 1:,}", f"{subscriptions:,}", unmatched),
        "artifacts": ("The last one", f"{artifacts + 1:,} messages"),
        "artifacts?q=charged": ("desk/team",),
        "artifacts?type=Ticket7": ("desk/team",),
        "artifacts/desk/last": ("desk/team1", "(shown)"),
        "subscriptions": ("team0",),
        "subscriptions/desk/team101": ("charged",),
        "queues/unmatched": ("charged", f"{unmatched} entries"),
        "health": ("Passages",),
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        Stack(folder, env={"SEMBUS_EMBEDDER": "none"}) as stack,
        chromium() as browser,
    ):
        asyncio.run(fill(stack, artifacts, subscriptions))
        page = Page(browser, stack.http_url())
        browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": _LONG_TASKS})
        for address, texts in pages.items():
            seconds, blocked = [], 0
            for _ in range(_RUNS):
                started = time.perf_counter()
                page.open(address)
                page.shows(*texts)
                seconds.append(time.perf_counter() - started)
                blocked = max(blocked, page.run("return window.longest ?? 0"))
            print(
                f"/#/{address:28} {statistics.median(seconds):5.2f} s, longest task {blocked:.0f} ms",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
