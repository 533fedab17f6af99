"""Server-sent events."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any

from fastapi.responses import StreamingResponse

from sembus_core.errors import SembusError
from sembus_core.protocol.base import Failure, Message

HEARTBEAT = b": idle\n\n"  # proxies cut a stream that stays quiet
HEARTBEAT_SECONDS = 5.0
# What a route that streams gives to its decorator.
EVENTS: dict[str, Any] = {
    "response_class": StreamingResponse,
    "responses": {200: {"content": {"text/event-stream": {}}}},
}

_UNBUFFERED = {"Cache-Control": "no-store", "X-Accel-Buffering": "no"}


def event(message: Message) -> bytes:
    return b"data: %s\n\n" % message.encode()


def event_stream(events: AsyncGenerator[bytes]) -> StreamingResponse:
    """The status has gone out by the time of an error, so that ends the stream as an event."""

    async def body() -> AsyncIterator[bytes]:
        try:
            async with aclosing(events):
                async for each in events:
                    yield each
        except SembusError as error:
            yield b"event: error\n" + event(Failure(code=error.code, message=str(error)))

    return StreamingResponse(body(), media_type="text/event-stream", headers=_UNBUFFERED)
