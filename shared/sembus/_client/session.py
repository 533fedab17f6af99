"""One agent's connection, which every part of the client works through."""

import asyncio
from collections.abc import Awaitable, Callable

from sembus_core.errors import InvalidInput, Unavailable
from sembus_core.limits import MAX_REQUESTS_IN_FLIGHT
from sembus_core.nats import Connection
from sembus_core.protocol.artifacts import Artifact, ArtifactName
from sembus_core.protocol.base import Endpoint, RequestT, ResponseT
from sembus_core.settings import Settings

# Half the services' limit, so that a large `gather` waits here and is not refused there.
_REQUESTS_AT_ONCE = MAX_REQUESTS_IN_FLIGHT // 2


class Session:
    def __init__(self, settings: Settings, borrowed: Connection | None = None) -> None:
        self.settings = settings
        self.agent = settings.agent
        self.opened = self._borrowed = borrowed
        self.on_close: set[Callable[[], Awaitable[None]]] = set()  # hand back unacknowledged deliveries
        self.turns = asyncio.Semaphore(_REQUESTS_AT_ONCE)
        self.written = 0  # the highest log sequence that this client wrote
        self.settled = 0  # and the highest that `settle` confirmed

    async def connect(self) -> None:
        self.opened = self.opened or await Connection.connect(self.settings)

    async def close(self) -> None:
        for close in list(self.on_close):
            await close()
        connection = self.opened
        self.opened = None
        if connection and connection is not self._borrowed:
            await connection.close()

    def leave_to_parent(self) -> list[object]:
        """In a forked child: let go of the connection and of what receives on it, and return them."""
        inherited = [self.opened, *(getattr(close, "__self__", close) for close in self.on_close)]
        self.opened = None
        self.on_close = set()
        self.turns = asyncio.Semaphore(_REQUESTS_AT_ONCE)
        return inherited

    def wrote(self, sequence: int) -> None:
        self.written = max(self.written, sequence)

    @property
    def connection(self) -> Connection:
        if self.opened is None:
            raise Unavailable(
                "the bus is not connected; use `async with Bus() as bus`, or `await bus.connect()`"
            )
        return self.opened

    async def call(self, endpoint: Endpoint[RequestT, ResponseT], request: RequestT) -> ResponseT:
        async with self.turns:
            return await self.connection.call(endpoint, request)

    def name_of(self, artifact: Artifact | ArtifactName | str, producer: str | None = None) -> ArtifactName:
        """What a call names: an artifact, its receipt, or an id and a producer (by default the caller)."""
        artifact = getattr(artifact, "artifact", artifact)  # of a delivery, a hit or a queue's entry
        if not isinstance(artifact, Artifact | ArtifactName):
            return ArtifactName.checked(id=artifact, producer=producer or self.agent)
        if artifact.id is None:
            raise InvalidInput("the artifact has no id; pass the receipt that `publish` returned")
        return ArtifactName.checked(id=artifact.id, producer=producer or artifact.producer or self.agent)
