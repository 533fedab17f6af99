"""Where replies wait. Unlike a future, an inbox takes many, and hears of a reconnect or a denial."""

import asyncio
from dataclasses import dataclass, field

from nats.aio.msg import Msg

from sembus_core.errors import SembusError


@dataclass(slots=True, eq=False)
class Inbox:
    address: str
    asked: str = ""  # the subject of the request, by which a denial finds its inbox
    messages: list[Msg] = field(default_factory=list)
    _error: SembusError | None = None
    _interrupted: bool = False
    _waiter: asyncio.Future[None] | None = None

    def put(self, message: Msg) -> None:
        self.messages.append(message)
        self._wake()

    def interrupt(self, error: SembusError | None = None) -> None:
        """What was asked so far may never be answered."""
        self._interrupted = True
        self._error = error
        self._wake()

    async def take(self, timeout: float) -> list[Msg]:
        """All that has arrived; nothing after `timeout` seconds of silence or an interruption."""
        if not self.messages and not self._interrupted:
            await self._sleep(timeout)
            if not self.messages and not self._interrupted:
                # If this process was the one held up, the answer is waiting in the socket.
                await self._sleep(0.02)
        if self.messages:
            taken, self.messages = self.messages, []
            return taken
        error, self._error, self._interrupted = self._error, None, False
        if error:
            raise error
        return []

    async def _sleep(self, seconds: float) -> None:
        loop = asyncio.get_running_loop()
        self._waiter = loop.create_future()
        timer = loop.call_later(seconds, self._wake)
        try:
            await self._waiter
        finally:
            timer.cancel()

    def _wake(self) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(None)


def status_of(message: Msg) -> str | None:
    """The code of a status message from the server, such as "503" when nobody listens."""
    return message.headers.get("Status") if message.headers and not message.data else None
