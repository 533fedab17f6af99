"""Share texts among the embedders by their hash, so that each text meets one cache whoever is asked."""

import asyncio
import dataclasses
import secrets
import time
import zlib
from contextlib import suppress
from typing import NoReturn

import nats.errors
import numpy as np
from nats.aio.msg import Msg

from sembus_core.errors import InvalidInput, Overloaded, TooLarge, Unavailable
from sembus_core.nats import Connection
from sembus_core.protocol.base import Endpoint, Message
from sembus_core.protocol.embedding import EMBED, EmbedRequest, Vectors
from sembus_embedder.model_loader import ModelLoader

_HEARTBEAT = 1.0
# Longer than two signs of life, and shorter than a client waits for one.
_SILENCE = 3.0


class _Heartbeat(Message):
    id: str
    model: str


def _endpoint(id: str) -> Endpoint[EmbedRequest, Vectors]:
    return dataclasses.replace(EMBED, name=f"embed-{id}")


class Replicas:
    """Replicas need not agree on who is there: at worst a text is embedded twice."""

    def __init__(self, connection: Connection, loader: ModelLoader) -> None:
        self._connection = connection
        self._loader = loader
        self._id = secrets.token_hex(6)
        self._heard: dict[str, float] = {}
        self.endpoint = _endpoint(self._id)

    async def embed(self, request: EmbedRequest, agent: str) -> Vectors:
        ids = sorted([self._id, *self._heard])
        if len(ids) == 1 or not request.texts:
            return await self._loader.embed(request, agent)
        shares: dict[str, list[int]] = {}
        for row, text in enumerate(request.texts):
            shares.setdefault(ids[zlib.crc32(text.encode()) % len(ids)], []).append(row)
        answers = await asyncio.gather(
            *(
                self._ask(id, request, [request.texts[row] for row in rows], agent)
                for id, rows in shares.items()
            )
        )
        order = np.argsort([row for rows in shares.values() for row in rows])
        matrix = np.concatenate([answer.matrix for answer in answers])[order]
        return answers[0].model_copy(update={"data": matrix.tobytes()})

    async def run(self) -> NoReturn:
        subject = f"{self._connection.subjects.namespace}.embedders"
        subscription = await self._connection.nc.subscribe(subject, cb=self._hear)
        try:
            while True:
                await asyncio.sleep(_HEARTBEAT)
                self._heard = {id: at for id, at in self._heard.items() if time.monotonic() - at < _SILENCE}
                model = self._loader.model
                if model and not self._loader.problem and self._connection.nc.is_connected:
                    await self._connection.send(subject, _Heartbeat(id=self._id, model=model.name).encode())
        finally:
            with suppress(nats.errors.Error):
                await subscription.unsubscribe()

    async def _hear(self, message: Msg) -> None:
        with suppress(InvalidInput):
            other = _Heartbeat.decode(message.data)
            model = self._loader.model
            if other.id != self._id and model and other.model == model.name:
                self._heard[other.id] = time.monotonic()

    async def _ask(self, id: str, whole: EmbedRequest, texts: list[str], agent: str) -> Vectors:
        """What another replica does not answer is done here."""
        request = whole.model_copy(update={"texts": texts, "agent": agent})
        if id != self._id:
            try:
                return await self._connection.call(_endpoint(id), request, silence=_SILENCE)
            except (Overloaded, TooLarge):
                pass
            except Unavailable:
                self._heard.pop(id, None)
        return await self._loader.embed(request, agent)
