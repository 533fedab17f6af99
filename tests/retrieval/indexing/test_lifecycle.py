"""Restarts, damage and changes of model, with a provider whose vectors a test can predict."""

import asyncio
import random
import shutil

import numpy as np
import pytest

from sembus import Unavailable
from sembus_core.protocol.search import CONTEXT, ContextRequest
from tests.support.cli import sembus
from tests.support.stack import eventually

WORDS = ["amber", "birch", "cedar", "delta", "ember", "fjord"]


async def ids(bus, query, mode="lexical", top_k=100, **options):
    return [hit.artifact.id for hit in (await bus.search(query, mode, top_k, **options)).hits]


async def test_publish_replace_forget_and_restart_agree_with_brute_force(own, server, bus, provider):
    own.stop("retrieval")
    server.start("retrieval", env={"SEMBUS_NAMESPACE": own.namespace})  # Only a process can be killed.
    rng, model = random.Random(7), {}
    for step in range(6):
        for _ in range(25):
            id = f"id{rng.randrange(20)}"
            if rng.random() < 0.25:
                await bus.forget(id)
                model.pop(id, None)
            else:
                model[id] = {
                    "text": f"{' '.join(rng.sample(WORDS, 2))} {rng.random()}",
                    "n": rng.randrange(3),
                }
                await bus.publish(model[id], type="T", id=id)
        if step == 1:
            server.kill("retrieval")
            own.start("retrieval", data_dir=server.data_dir)
        elif step % 2:
            own.stop("retrieval")
            own.start("retrieval", data_dir=server.data_dir)
        await bus.settle()
        for word in WORDS:
            kept = {id: each["text"] for id, each in model.items() if each["n"] != step % 3}
            where = {"n": {"$ne": step % 3}}
            assert set(await ids(bus, word, where=where)) == {id for id in kept if word in kept[id]}
            hits = (await bus.search(word, "semantic", 100, where=where, min_similarity=0)).hits
            cosines = {id: max(provider.vector(text) @ provider.vector(word), 0) for id, text in kept.items()}
            assert {hit.artifact.id: hit.similarity for hit in hits} == pytest.approx(cosines, abs=0.002)


async def test_a_forgotten_artifact_stays_away_however_the_index_comes_back(own, bus):
    for id in "AB":
        await bus.publish(f"text {id}", type="T", id=id)
    await bus.settle()
    await bus.forget("A")
    folder = own.data_dir / "retrieval"

    def corrupt():
        for path in folder.rglob("*"):
            if path.is_file():
                path.write_bytes(b"garbage" * 999)

    for damage in (None, lambda: None, corrupt, lambda: shutil.rmtree(folder)):
        if damage:
            own.stop("retrieval")
            damage()
            own.start("retrieval")
            await bus.settle()
        assert await ids(bus, "text A", "semantic", 1, min_similarity=0) == ["B"] == await ids(bus, "text A")


async def test_the_index_of_another_bus_is_not_trusted(own, bus):
    await bus.publish("amber", type="T", id="old")
    await bus.settle()
    own.stop("router", "retrieval")
    own.namespace += "other"
    own.start("router", "retrieval", embedder="none")
    async with own.bus() as other:
        await other.publish("amber", type="T", id="new")
        assert await ids(other, "amber") == ["new"]


async def test_an_index_that_cannot_be_written_is_reported_and_loses_nothing(own, bus):
    own.stop("retrieval")
    index = own.data_dir / "retrieval" / "index"
    shutil.rmtree(index)
    index.write_text("a file in the folder's place, which stops root too")
    own.start("retrieval", wait=False)
    await bus.publish("amber", type="T", id="a")
    await eventually(
        lambda: str(index) in sembus("status", "--namespace", own.namespace, url=own.url, status=1).out
    )
    index.unlink()
    own.wait_ready("retrieval")
    assert await ids(bus, "amber") == ["a"]


async def test_a_failing_embedder_leaves_documents_searchable_by_word_and_names_them(bus, provider):
    report = await bus.ingest([{"id": "good", "text": "amber"}, {"id": "bad", "text": "forbidden text"}])
    assert [each.id for each in report.failed] == ["bad"] and await ids(bus, "forbidden") == ["bad"]
    status = await bus.index_status()
    assert (status.artifacts, status.vectors, status.failed, status.failures[0].id) == (2, 1, 1, "bad")
    subscription = await bus.subscribe("s", "T", semantic_match="amber", semantic_threshold=0.99)
    await bus.publish_many(["forbidden text", "amber"], type="T")
    assert (await subscription.fetch(1, timeout=60))[0].passage.text == "amber"


async def test_a_vector_of_a_replaced_revision_is_listed_as_stale_and_is_no_hit(bus, provider):
    await bus.publish("amber", type="T", id="a")
    await bus.settle()
    provider.open.clear()
    await bus.publish("slow to embed", type="T", id="a")
    result = await bus.search("amber", "semantic", min_similarity=0.99)
    provider.open.set()
    assert result.hits == [] and [each.id for each in result.stale] == ["a"]


async def test_no_answer_mixes_two_models(own, bus, provider, monkeypatch):
    texts = {f"id{n}": f"slow text {n}" for n in range(20)}
    for id, text in texts.items():
        await bus.publish(text, type="T", id=id)
    await bus.settle()
    monkeypatch.setattr("sembus_retrieval.indexing.progress._VECTOR_WAIT_SECONDS", 0.1)
    own.stop("embedder")
    provider.dimension = 16
    provider.open.clear()
    monkeypatch.setenv("SEMBUS_EMBEDDING_MODEL", "large")
    own.start("embedder")
    during = await bus.search("text", min_similarity=0)
    assert during.degraded and [hit.similarity for hit in during.hits] == [None] * 5
    provider.open.set()
    await bus.settle()
    status = await bus.index_status()
    assert (status.dimension, status.vectors) == (16, 20) and "large" in status.model
    for hit in (await bus.search("text", "semantic", 20, min_similarity=0)).hits:
        cosine = provider.vector(texts[hit.artifact.id]) @ provider.vector("text")
        assert hit.similarity == pytest.approx(np.clip(cosine, 0, 1), abs=0.002)


async def test_a_service_that_is_down_is_named(own, bus):
    own.stop("retrieval")
    with pytest.raises(Unavailable, match="retrieval service is not running"):
        await bus.search("amber")


async def test_context_waits_for_vectors_that_are_rebuilt_or_says_so(own, bus, provider, monkeypatch):
    await bus.publish_many([f"slow text {n}" for n in range(5)], type="T")
    await bus.settle()
    own.stop("retrieval", "embedder")
    shutil.rmtree(own.data_dir / "retrieval")
    provider.open.clear()
    own.start("embedder", "retrieval")
    request = ContextRequest(query="text", min_similarity=0)
    with monkeypatch.context() as patch:
        patch.setattr("sembus_retrieval.indexing.progress._FIELD_WAIT_SECONDS", 0.05)
        assert (await bus._session.call(CONTEXT, request)).degraded
    waiting = asyncio.ensure_future(bus._session.call(CONTEXT, request))
    await bus.index_status()
    provider.open.set()
    page = await waiting
    assert len(page.artifacts) == 5 and not page.degraded
