"""Serving a subscription with calls to the other side, and reporting to the bus what became of each."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from sembus import Bus, Delivery, InvalidInput, RetryAfter, Unavailable
from sembus._attach.calling import Failed

_OUTAGE_PAUSE_SECONDS = 0.5


async def serve(
    bus: Bus,
    name: str,
    pass_on: Callable[[Delivery], Awaitable[None]],
    concurrency: int,
    report: Callable[[str], None],
) -> None:
    """Run until the process is told to stop. `report` gets a line for each failure and outage."""
    is_down = False

    @bus.handles(name, concurrency=concurrency)
    async def handle(delivery: Delivery) -> None:
        nonlocal is_down
        try:
            await pass_on(delivery)
        except Unavailable as error:  # the other side is down, or the bus's router
            if not is_down:
                report(f"Deliveries wait: {error}")
            is_down = True
            # The pause holds this slot, so a long backlog is not tried over and over.
            await asyncio.sleep(_OUTAGE_PAUSE_SECONDS)
            raise RetryAfter(_OUTAGE_PAUSE_SECONDS) from None
        except (Failed, InvalidInput) as error:
            report(f"Attempt {delivery.attempt} at {delivery.artifact.id} failed: {error}")
            with suppress(Unavailable):  # then `fail` has handed it back
                await delivery.fail(str(error))
        if is_down:
            report("Deliveries go on.")
        is_down = False

    await bus.run()
