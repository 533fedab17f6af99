"""How long the console's pages take on a large bus: python -m benchmarks.console [ARTIFACTS] [SUBSCRIPTIONS]

Half of the artifacts go by filters to the subscriptions, and half by meaning to a group of four. A tenth of
each half is unmatched. The synthetic texts repeat, so that filling the bus takes the model little time.
"""

import asyncio
import statistics
import sys
import tempfile
import time

from tests.gateway.scenes import RECIPES, TEAMS
from tests.support.browser import Page, chromium
from tests.support.stack import Stack

_RUNS = 3
_TYPES = 100
_TURNS = 50
_LONG_TASKS = """
    new PerformanceObserver((tasks) => {
        window.longest = Math.max(window.longest ?? 0, ...tasks.getEntries().map((task) => task.duration));
    }).observe({type: "longtask"});
"""
# In the page, so that the driver's own round trips do not count.
_TIME_UNTIL_SHOWN = """
    const [texts, done] = arguments;
    const look = () => texts.every((text) => document.body.textContent.includes(text))
        ? done([performance.now(), window.longest ?? 0])
        : setTimeout(look, 10);
    look();
"""


async def fill(stack: Stack, artifacts: int, subscriptions: int) -> None:
    half = artifacts // 2
    known = [f"Hello, {text}" for examples in TEAMS.values() for text in examples]
    async with stack.bus("desk") as bus:
        for name, examples in TEAMS.items():
            await bus.subscribe(name, "Chat", examples=examples, group="desk")
        for number in range(subscriptions - len(TEAMS)):
            await bus.subscribe(f"team{number}", f"Ticket{number % _TYPES}", where={"team": number})
        for turn in range(_TURNS):
            await bus.publish(known[turn % len(known)], type="Chat", thread="long")
        chats = [
            known[n % len(known)] if n % 10 else RECIPES[n // 10 % len(RECIPES)] for n in range(half - _TURNS)
        ]
        await bus.publish_many(chats, type="Chat")
        for kind in range(_TYPES):
            numbers = range(kind, half, _TYPES)
            teams = [n % (subscriptions - _TYPES) if n // _TYPES % 10 else -1 for n in numbers]
            tickets = [{"team": team, "text": "An order was charged twice"} for team in teams]
            await bus.publish_many(tickets, type=f"Ticket{kind}")
        await bus.publish({"team": 1, "text": "The last one"}, type="Ticket1", id="last")
        await bus.settle(1200)


def pages_of(artifacts: int, subscriptions: int) -> dict[str, tuple[str, ...]]:
    """Each page's address, and what it shows once it is open."""
    return {
        "": ("The last one", f"{artifacts + 1:,}", f"{subscriptions:,}"),
        "artifacts": ("The last one", f"{artifacts + 1:,} messages"),
        "artifacts?q=charged": ("desk/",),
        "artifacts?type=Ticket7": ("desk/team",),
        "artifacts?from=2020-01-01": ("The last one",),
        "artifacts?team=team7": ("desk/team7",),
        "artifacts?team=billing&state=waiting": ("desk/billing",),
        "artifacts?state=unmatched": ("charged",),
        "artifacts?state=dead": ("No message passes",),
        "artifacts/desk/last": ("desk/team1", "(shown)"),
        "conversations": ("Hello",),
        "conversations/desk/long": ("Correct",),
        "groups": ("4 members",),
        "groups/desk": ("billing", "Thread idle"),
        "review": ("Who has it now",),
        "review?group=desk&sample=yes": ("Who has it now",),
        "groups/desk?quality": ("refused", "Confused pairs"),
        "groups/desk?clusters": ("New member",),
        "subscriptions": ("team0",),
        "subscriptions/desk/team1": ("charged",),
        "subscriptions/desk/billing": ("unfinished", "Hello", "declared"),
        "subscriptions/desk/billing/edit": ("Counter-examples",),
        "queues/unmatched": ("Select this page", "entries", "Other"),
        "schedules": ("No subscription has a join",),
        "agents": ("No agent is registered",),
        "votes": ("Nothing is up for a vote",),
        "health": ("Passages", "NATS"),
    }


def main(artifacts: int = 100_000, subscriptions: int = 1_000) -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Stack(folder, sync_seconds=120) as stack,
        chromium() as browser,
    ):
        started = time.perf_counter()
        asyncio.run(fill(stack, artifacts, subscriptions))
        print(f"filled in {time.perf_counter() - started:.0f} s", flush=True)
        page = Page(browser, stack.http_url())
        browser.set_script_timeout(60)
        browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": _LONG_TASKS})
        for address, texts in pages_of(artifacts, subscriptions).items():
            runs = []
            for _ in range(_RUNS):
                page.open(address)
                runs.append(browser.execute_async_script(_TIME_UNTIL_SHOWN, texts))
            seconds = [milliseconds / 1000 for milliseconds, _ in runs]
            longest = max(blocked for _, blocked in runs)
            figures = f"{statistics.median(seconds):5.2f} s, first {seconds[0]:5.2f} s"
            print(f"/#/{address:38} {figures}, longest task {longest:.0f} ms", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
