"""A conversation with three agents. It needs no language model: each agent follows a short script.

Start a bus with `sembus up`, then run this file. The customer and the orders are synthetic.
"""

import asyncio
import re
import secrets
from collections.abc import AsyncIterator

from sembus import Bus, Delivery

CUSTOMER = [
    "I was charged twice this month",
    "the second one",
    "Thanks. And where is my parcel?",
    "4711",
    "I also cannot log in, my password does not work",
]


async def typed(text: str) -> AsyncIterator[str]:
    """Word by word, as a model would write it."""
    for word in re.findall(r"\S+\s*", text):
        await asyncio.sleep(0.02)
        yield word


def open_desk(bus: Bus) -> None:
    @bus.consumes("Chat", group="front-desk", description="Refunds, invoices, payments and double charges.")
    async def billing(message: dict, delivery: Delivery) -> AsyncIterator[str]:
        has_spoken = any(each.origin == "billing" for each in await delivery.history())
        text = (
            f"I have refunded {message['text']}." if has_spoken else "I see two charges. Which one is wrong?"
        )
        async for word in typed(text):
            yield word

    @bus.consumes("Chat", group="front-desk", description="Where a parcel is, late deliveries and returns.")
    async def shipping(message: dict, delivery: Delivery) -> str | None:
        if number := re.search(r"\d+", message["text"]):
            return f"Order {number[0]} arrives tomorrow."
        # It has asked something, so it keeps the next message whatever that says.
        await delivery.reply("What is the order's number?", hold=True)
        return None

    @bus.consumes("Chat", group="front-desk", description="Logging in, passwords and locked accounts.")
    async def accounts(message: dict) -> str:
        return "I have sent you a link to choose a new password."


async def main() -> None:
    async with Bus(agent="desk") as desk, Bus(agent="website") as website:
        open_desk(desk)
        await desk.settle()
        serving = asyncio.create_task(desk.run())
        thread = f"customer-{secrets.token_hex(4)}"
        for line in CUSTOMER:
            print(f"you: {line}")
            speaker = None
            async for part in website.stream(line, type="Chat", thread=thread):
                if part.subscription != speaker:
                    speaker = part.subscription
                    print(f"{speaker}: ", end="")
                print(part.text, end="", flush=True)
            print()
    await serving


if __name__ == "__main__":
    asyncio.run(main())
