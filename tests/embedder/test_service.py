import asyncio
import re

import numpy as np

from sembus_core.embedder_client import embed
from sembus_embedder.settings import DEFAULT_MODEL
from tests.support.stack import http_get


def model_inputs(stack):
    page = http_get(stack.http_url("embedder") + "/metrics")
    return float(re.search(r"^sembus_embedder_model_inputs_total (\S+)", page, re.MULTILINE)[1])


async def test_the_client_gets_unit_vectors_in_the_order_of_its_texts(bus):
    texts = ["a long sentence about the weather in the mountains", "", "cat", "退款 \x00 😀", "cat"]
    matrix = await bus.embed_batch(texts)
    assert (matrix.shape, matrix.dtype) == ((5, 384), np.float32)
    np.testing.assert_allclose(np.linalg.norm(matrix, axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(matrix, [await bus.embed(text) for text in texts])
    assert (await bus.embed_batch([])).shape == (0, 384)


async def test_similarity_follows_meaning(bus):
    assert await bus.similarity("a kitten", "a cat") > 0.6 > 0.2 > await bus.similarity("a kitten", "tax law")


async def test_vectors_name_their_model_and_engine(bus):
    vectors = await embed(bus._session.connection, ["named"])
    assert (vectors.model, vectors.dimension) == (DEFAULT_MODEL, 384)
    assert vectors.engine in ("ctranslate2", "sentence-transformers")


async def test_the_metric_counts_a_text_once_however_many_ask(nats_stack):
    nats_stack.start("embedder")
    texts = [f"the parcel with the number {number} is late" for number in range(60)]
    async with nats_stack.bus() as bus:
        await asyncio.gather(*(bus.embed_batch(texts) for _ in range(3)), bus.embed(texts[-1]))
    assert model_inputs(nats_stack) == 60
