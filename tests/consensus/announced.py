import json

from sembus_core.nats import StreamReader


async def announced(bus, type):
    """The payloads of that type in the log itself, before any reader drops repeats."""
    connection = bus._session.connection
    await connection.ensure_stream(connection.streams.log)
    async with StreamReader(
        connection, connection.streams.log, subject=connection.subjects.publish("consensus", type)
    ) as log:
        return [json.loads(message.body) async for messages in log.drain() for message in messages]
