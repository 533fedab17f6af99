import asyncio
import re

import numpy as np
import pytest

from sembus import NotFound
from sembus_core.embedder_client import embed
from sembus_embedder.settings import DEFAULT_MODEL
from tests.support.stack import eventually, http_get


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


def remote(provider, **more):
    return {"SEMBUS_EMBEDDING_URL": provider.url, "SEMBUS_EMBEDDING_MODEL": "remote", **more}


async def test_two_embedders_embed_a_text_once_and_one_carries_on_alone(nats_stack, provider):
    nats_stack.start("embedder", wait=False, env=remote(provider))
    names = ["embedder", nats_stack.add_replica("embedder", env=remote(provider))]
    async with nats_stack.bus() as bus:

        async def they_know_each_other():
            await bus.embed_batch(map(str, range(20)))
            return all('endpoint="embed-' in http_get(nats_stack.http_url(n) + "/metrics") for n in names)

        await eventually(they_know_each_other)
        texts = [f"text {number}" for number in range(40)]
        for matrix in await asyncio.gather(*(bus.embed_batch(texts) for _ in range(8))):
            np.testing.assert_allclose(matrix, [*map(provider.vector, texts)], atol=1e-6)
        assert sorted(text for text in provider.inputs if text in texts) == sorted(texts)
        nats_stack.stop(names[1])
        assert len(await bus.embed_batch([f"later {number}" for number in range(20)])) == 20


async def test_the_teacher_is_loaded_on_demand_and_its_failure_harms_nothing(nats_stack, provider, bus):
    with pytest.raises(NotFound, match="SEMBUS_TEACHER_MODEL"):
        await embed(bus._session.connection, ["cat"], role="teacher")
    async with nats_stack.bus() as own:
        connection = own._session.connection
        nats_stack.start("embedder", env=remote(provider, SEMBUS_TEACHER_MODEL="./absent"))
        for _ in range(2):
            with pytest.raises(NotFound, match="does not exist; correct SEMBUS_TEACHER_MODEL"):
                await embed(connection, ["cat"], role="teacher")
        assert await own.semantic_available()

        nats_stack.restart("embedder", env={"SEMBUS_TEACHER_MODEL": DEFAULT_MODEL})
        assert (await embed(connection, ["cat"])).teacher == DEFAULT_MODEL
        assert "teacher_loaded" not in nats_stack.logs("embedder")
        taught = await embed(connection, ["cat"], "bulk", role="teacher")
    assert taught.model == DEFAULT_MODEL
    np.testing.assert_allclose(taught.matrix[0], await bus.embed("cat"), atol=0.02)
