"""Reading back what the bus did with messages."""

import asyncio
import os
import re
from contextlib import suppress
from pathlib import Path

from tests.support.stack import http_get


async def drain(bus, subscription):
    """Every delivery so far, acknowledged."""
    await bus.settle(timeout=120)
    [info] = [each for each in await bus.subscriptions() if each.name == subscription.name]
    return await take(subscription, info.pending)


async def take(subscription, count):
    found = []
    while len(found) < count:
        deliveries = await subscription.fetch(min(count - len(found), 1000), timeout=60)
        assert deliveries, f"{len(found)} of {count} deliveries came"
        for delivery in deliveries:
            await delivery.ack()
        found += deliveries
    return found


async def texts(bus, subscription):
    return [delivery.artifact.payload["text"] for delivery in await drain(bus, subscription)]


async def own_entries(bus, queue):
    """Without passwords everyone is an operator and sees all, so this keeps the agent's own."""
    await bus.settle(timeout=120)
    entries, after = [], 0
    while page := await bus.queue(queue, after=after, limit=1000):
        entries += [entry for entry in page if entry.agent == bus.agent]
        after = page[-1].sequence
    return entries


async def delivery_streams(bus):
    subject = f"{bus._session.connection.subjects.namespace}.delivery.{bus.agent}.>"
    return (await bus._session.connection.jetstream.request("STREAM.LIST", {"subject": subject}))["streams"]


async def copies_of(bus):
    """How many copies of deliveries the store has for this agent."""
    return sum(stream["state"]["messages"] for stream in await delivery_streams(bus))


async def outlast_the_duplicate_window(bus):
    """The server forgets the message ids that it holds, as it does after two minutes."""
    for stream in await delivery_streams(bus):
        config = stream["config"] | {"duplicate_window": 10**8}
        await bus._session.connection.jetstream.request(f"STREAM.UPDATE.{config['name']}", config)
    await asyncio.sleep(0.5)


def metric(stack, service, name):
    page = http_get(f"{stack.http_url(service)}/metrics")
    return float(re.search(rf"^{re.escape(name)} (\S+)", page, re.MULTILINE)[1])


def files_under(folder):
    """Unlike `rglob`, it outlasts a folder that is deleted meanwhile."""
    return (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)


def files_holding(folder, marker):
    found = []
    for path in files_under(folder):
        with suppress(FileNotFoundError):
            if marker.encode() in path.read_bytes():
                found.append(path.relative_to(folder))
    return found
