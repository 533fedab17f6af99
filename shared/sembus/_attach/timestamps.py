"""Taking agents whose status has a time with no zone, as Pydantic AI's has.

The SDK refuses the whole response for that, though `attach` never reads the time.
"""

import re
from collections.abc import AsyncIterator

import httpx

from sembus._attach.calling import Caller

# Quotes in a JSON string are escaped, so no text can match.
_ZONELESS = re.compile(rb'("state": ?"TASK_STATE_\w+", ?"timestamp": ?"[\d-]{10}T[\d:.]+)"')


class LenientCaller(Caller):
    def wrapped(self, stream: httpx.AsyncByteStream) -> httpx.AsyncByteStream:
        return _Zoned(super().wrapped(stream))


class _Zoned(httpx.AsyncByteStream):
    def __init__(self, stream: httpx.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        unfinished = bytearray()  # of the last line; an event is whole only at a line's end
        async for chunk in self._stream:
            end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
            unfinished += chunk[:end]
            if end:
                yield _ZONELESS.sub(rb'\1Z"', unfinished)
                unfinished.clear()
            unfinished += chunk[end:]
        yield _ZONELESS.sub(rb'\1Z"', unfinished)

    async def aclose(self) -> None:
        await self._stream.aclose()
