"""An engine of the embedder with no bus around it."""

import asyncio

import numpy as np

from sembus_embedder.backlog import Backlog
from sembus_embedder.engines.loading import open_engine
from sembus_embedder.settings import DEFAULT_MODEL, EmbedderSettings
from sembus_embedder.windows import pool, split, unit


async def open_model(engine="auto"):
    return await open_engine(EmbedderSettings.load(model=DEFAULT_MODEL, engine=engine))


async def encode(engine, texts):
    """Unit vectors at the engine's best: all texts sorted by length, and a batch on every core."""
    limits = engine.limits
    windows = split(texts, engine.tokenize, limits.window)
    backlog = Backlog(limits.batch_tokens, limits.batch_size, limits.width)
    places = [(row, number) for row, each in enumerate(windows) for number in range(len(each))]
    backlog.add((((row, number), len(windows[row][number].tokens)) for row, number in places))
    vectors = {}

    async def work():
        while batch := backlog.take():
            rows = unit(await engine.embed([windows[row][number] for row, number in batch]))
            vectors.update(zip(batch, rows, strict=True))

    await asyncio.gather(*(work() for _ in range(limits.calls)))
    return np.stack(
        [pool([vectors[row, n] for n in range(len(each))], each) for row, each in enumerate(windows)]
    )
