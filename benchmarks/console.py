"""How long the console's pages take on a large bus: python -m benchmarks.console [ARTIFACTS] [SUBSCRIPTIONS]

Half of the artifacts go by filters to the subscriptions, and half by meaning to a group of four. A tenth of
each half is unmatched. The synthetic texts repeat, so that filling the bus takes the model little time.
"""

import asyncio
import math
import os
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
_NO_PAGE = "none"
# In the page, so that the driver's own round trips do not count. Without an address it counts from the load.
_SECONDS_UNTIL_SHOWN = """
    const [texts, address, done] = arguments;
    const start = address === null ? 0 : performance.now();
    if (address !== null) location.hash = `#/${address}`;
    const look = () => {
        const seconds = (performance.now() - start) / 1000;
        if (texts.every((text) => document.querySelector("main")?.textContent.includes(text))) done(seconds);
        else if (seconds > 20) done(null);
        else setTimeout(look, 10);
    };
    look();
"""


async def fill(stack: Stack, artifacts: int, subscriptions: int) -> None:
    half = artifacts // 2
    with_traffic = (subscriptions - len(TEAMS)) // _TYPES * _TYPES  # so that a team's number tells its type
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
            teams = [n % with_traffic if n // _TYPES % 10 else -1 for n in numbers]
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


def seconds_until_shown(page: Page, texts: tuple[str, ...], address: str | None) -> float:
    return page.browser.execute_async_script(_SECONDS_UNTIL_SHOWN, texts, address) or math.inf


def seconds_to_go(page: Page, address: str, texts: tuple[str, ...]) -> float:
    """As by a link, from a page that asks the bus nothing."""
    seconds_until_shown(page, ("No such page",), _NO_PAGE)
    return seconds_until_shown(page, texts, address)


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
        page.open(_NO_PAGE)
        for address, texts in pages_of(artifacts, subscriptions).items():
            first, *again = (seconds_to_go(page, address, texts) for _ in range(1 + _RUNS))
            page.open(address)
            loaded = seconds_until_shown(page, texts, None)
            figures = (
                f"first {first:5.2f} s, then {statistics.median(again):5.2f} s, loaded anew {loaded:5.2f} s"
            )
            print(f"/#/{address:38} {figures}  (load {os.getloadavg()[0]:.1f})", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
