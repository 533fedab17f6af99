"""The demo's first scene: two agents with a description each, and a conversation that changes topic."""

import asyncio
from collections.abc import AsyncIterator

from sembus import Bus, Delivery, NoMatch
from sembus._cli import output

# For each agent: its description, and what it says first and next.
_AGENTS = {
    "refunds": (
        "Refunds, invoices, payments and double charges.",
        ["I see two charges. Which one is wrong?", "That one is refunded."],
    ),
    "parcels": (
        "Where a parcel is, late deliveries and returns.",
        ["It is at the depot. Shall I send it to your office?", "It will be there tomorrow."],
    ),
}
_CUSTOMER = ["I was charged twice", "the second one", "Thanks. And where is my parcel?", "yes please"]


async def converse(url: str) -> None:
    async with Bus(url, agent="front-desk") as bus:
        for name, (description, _) in _AGENTS.items():
            bus.consumes("Chat", name=name, group="front", description=description)(_speak)
        serving = asyncio.create_task(bus.run())
        for line in _CUSTOMER:
            output.write(f"you: {line}")
            try:
                parts = [
                    part async for part in bus.stream(line, type="Chat", thread="customer-17", timeout=120)
                ]
            except NoMatch as error:
                output.write(f"nobody: {error}")
            else:
                output.write(f"{parts[-1].subscription}: {''.join(part.text for part in parts)}")
    await serving


async def _speak(delivery: Delivery) -> AsyncIterator[str]:
    _, lines = _AGENTS[delivery.subscription]
    said = sum(each.origin == delivery.subscription for each in await delivery.history())
    yield lines[min(said, len(lines) - 1)]
