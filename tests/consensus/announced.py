import json

from sembus_core.nats import StreamReader


async def announced(bus, type):
    """The payloads of that type in the log itself, before any reader drops repeats."""
    link = bus._link
    await link.ensure_stream(link.streams.log)
    async with StreamReader(link, link.streams.log, subject=link.subjects.publish("consensus", type)) as log:
        return [json.loads(message.body) async for messages in log.drain() for message in messages]
