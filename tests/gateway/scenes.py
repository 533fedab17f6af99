"""States of a bus that the console's tests start from."""

import asyncio
from contextlib import asynccontextmanager, suppress

from selenium.webdriver import Keys

from sembus import Artifact
from tests.support.stack import eventually

MARKUP = "<img src=x onerror=\"document.title='changed'\"> the espresso machine leaks"
TEAMS = {
    "billing": ["a wrong charge on my card", "I want a refund", "a question about my invoice or fee"],
    "security": ["my account was broken into", "a leaked password or key", "a suspicious login"],
    "shipping": ["where is my parcel", "the delivery came damaged", "change the delivery address"],
    "bugs": ["the app crashes", "a page shows an error", "a button does not work"],
}
DISHES = ("lasagne", "risotto", "goulash", "paella", "ramen", "curry", "moussaka", "chili")
RECIPES = [f"How do I cook {dish}? I need a recipe for dinner" for dish in DISHES]


async def publish(bus, kind, *texts):
    receipts = await bus.publish_many(Artifact(type=kind, payload=text) for text in texts)
    await bus.settle(120)
    return receipts


async def teams(bus, kind):
    group = f"{kind}-desk"
    return {name: await bus.subscribe(name, kind, examples=each, group=group) for name, each in TEAMS.items()}


async def fail_all(bus, name, count, reason="no plumber"):
    """Let a handler give up on a subscription's deliveries, until the agent has so many dead ones."""

    @bus.handles(name, max_attempts=1)
    async def handler(artifact):
        raise OSError(reason)

    async def all_dead():
        return sum(entry.agent == bus.agent for entry in await bus.queue("dead", limit=1000)) >= count

    async with working(bus):
        await eventually(all_dead)


async def taught(bus):
    return {info.name: info.taught for info in await bus.subscriptions() if info.taught}


@asynccontextmanager
async def working(bus):
    """The agent's handlers run meanwhile."""
    running = asyncio.create_task(bus.run())
    try:
        yield
    finally:
        running.cancel()
        with suppress(asyncio.CancelledError):
            await running


def sign_in(page, origin, agent, address=""):
    page.open(address, origin)
    page.type("Token", token_of(agent), Keys.ENTER)
    page.shows(f"Signed in as {agent}")


def token_of(agent):
    return agent.ljust(16, "x")


def tokens(*agents):
    return {"SEMBUS_HTTP_TOKENS": ",".join(f"{agent}:{token_of(agent)}" for agent in agents)}
