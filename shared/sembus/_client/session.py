"""One agent's connection, which every area of the client works through."""

import asyncio
from pathlib import Path
from typing import Self

from sembus_core.errors import InvalidInput, Unavailable
from sembus_core.limits import MAX_REQUESTS_IN_FLIGHT
from sembus_core.nats import Connection
from sembus_core.protocol.artifacts import Artifact, ArtifactName
from sembus_core.protocol.base import Endpoint, RequestT, ResponseT
from sembus_core.settings import Settings


class Session:
    def __init__(
        self,
        url: str | None = None,
        agent: str | None = None,
        *,
        namespace: str | None = None,
        user: str | None = None,
        password: str | None = None,
        token: str | None = None,
        credentials: str | Path | None = None,
        tls_ca: str | Path | None = None,
        tls_cert: str | Path | None = None,
        tls_key: str | Path | None = None,
    ) -> None:
        """Whatever is not given comes from the SEMBUS_* variable of the same name."""
        self._settings = Settings.load(
            url=url,
            agent=agent,
            namespace=namespace,
            user=user,
            password=password,
            token=token,
            credentials=credentials,
            tls_ca=tls_ca,
            tls_cert=tls_cert,
            tls_key=tls_key,
        )
        self._start(None)

    @classmethod
    def _over(cls, connection: Connection, agent: str) -> Self:
        """A client on a connection that is another's to close."""
        session = cls.__new__(cls)
        own = connection.acting_as(agent)
        session._settings = own.settings
        session._start(own)
        return session

    def _start(self, connection: Connection | None) -> None:
        self._opened = connection
        # Half the services' limit, so that a large `gather` waits here and is not refused there.
        self._turns = asyncio.Semaphore(MAX_REQUESTS_IN_FLIGHT // 2)
        self._written = 0  # the highest log sequence that this client wrote
        self._settled = 0  # and the highest that `settle` confirmed

    @property
    def agent(self) -> str:
        return self._settings.agent

    async def connect(self) -> Self:
        """Connect now or raise Unavailable. From then on the client reconnects by itself, without limit."""
        if self._opened is None:
            self._opened = await Connection.connect(self._settings)
        return self

    async def close(self) -> None:
        if connection := self._opened:
            self._opened = None
            await connection.close()

    async def __aenter__(self) -> Self:
        return await self.connect()

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def _connection(self) -> Connection:
        if self._opened is None:
            raise Unavailable(
                "the bus is not connected; use `async with Bus() as bus`, or `await bus.connect()`"
            )
        return self._opened

    async def _call(self, endpoint: Endpoint[RequestT, ResponseT], request: RequestT) -> ResponseT:
        async with self._turns:
            return await self._connection.call(endpoint, request)

    def _name_of(self, artifact: Artifact | ArtifactName | str, producer: str | None = None) -> ArtifactName:
        """What a call names: an artifact, its receipt, or an id and a producer (by default the caller)."""
        if not isinstance(artifact, Artifact | ArtifactName):
            return ArtifactName.checked(id=artifact, producer=producer or self.agent)
        if artifact.id is None:
            raise InvalidInput("the artifact has no id; pass the receipt that `publish` returned")
        return ArtifactName.checked(id=artifact.id, producer=producer or artifact.producer or self.agent)
