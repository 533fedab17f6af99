"""Convert the default model ahead of the tests, so that their workers do not each do it."""

import asyncio

from sembus_embedder.engines.loading import open_engine
from sembus_embedder.settings import EmbedderSettings

if __name__ == "__main__":
    asyncio.run(open_engine(EmbedderSettings.load()))
