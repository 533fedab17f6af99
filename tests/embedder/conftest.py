import asyncio
from contextlib import asynccontextmanager, suppress

import pytest

from sembus_core.protocol.embedding import EmbedRequest
from sembus_embedder.model_loader import ModelLoader
from sembus_embedder.settings import EmbedderSettings


class Asking(ModelLoader):
    async def vectors(self, *texts, priority="bulk", agent="caller", kind=None):
        return (await self.embed(EmbedRequest(texts=texts, priority=priority, kind=kind), agent)).matrix


@pytest.fixture
def hosted(provider):
    """`async with hosted(**settings) as host`: the embedder less NATS, in front of the provider."""

    @asynccontextmanager
    async def start(wait=True, **settings):
        host = Asking(
            EmbedderSettings(embedding_url=provider.url, **{"embedding_model": "remote"} | settings)
        )
        running = asyncio.create_task(host.run())
        try:
            if wait:
                await host.loaded.wait()
            yield host
        finally:
            running.cancel()
            with suppress(asyncio.CancelledError):
                await running

    return start
