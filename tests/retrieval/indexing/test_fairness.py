"""What one agent asks for never has to end before another is served."""

import asyncio
import threading

import numpy as np

from sembus_core.log.entries import Published
from sembus_retrieval.indexing import embedding_jobs
from sembus_retrieval.indexing.indexer import Indexer
from sembus_retrieval.search import query
from sembus_retrieval.storage.backlog import Backlog
from sembus_retrieval.storage.index import change_of
from tests.support.stack import eventually


def test_producers_take_turns_and_a_busy_one_is_passed_over():
    waiting = np.ones(1_003, bool)
    backlog = Backlog(waiting.__getitem__)
    backlog.add(np.arange(1_003), np.array([7] * 1_000 + [8, 9, 8]))
    taken = []
    for busy in ((), (), (), (7,), ()):
        rows = backlog.next(3, busy)
        waiting[rows] = False
        taken.append(rows.tolist())
    assert taken == [[0, 1, 2], [1_000, 1_002], [1_001], [], [3, 4, 5]]


async def test_a_short_text_gets_its_vector_while_the_backlog_of_another_waits(own, bus, monkeypatch):
    embed, asked, release = embedding_jobs.embed, [], threading.Event()

    async def held(connection, texts, *args, agent=None, **options):
        asked.append(agent)
        await eventually(lambda: agent != "heavy" or release.is_set())
        return await embed(connection, texts, *args, agent=agent, **options)

    monkeypatch.setattr(embedding_jobs, "embed", held)
    async with own.bus("heavy") as heavy:
        await heavy.publish_many([f"text {n}" for n in range(1_000)], type="T")
        assert not (await bus.ingest([{"id": "light", "text": "amber"}])).failed
        [hit] = (await bus.search("amber", "semantic", min_similarity=0.99)).hits
        assert hit.artifact.id == "light" and sorted(asked) == ["heavy", "heavy", bus.agent]
        release.set()


async def test_a_slow_filter_holds_up_no_other_agent(own, bus, monkeypatch):
    passing, begun, release = query.passing, threading.Event(), threading.Event()

    def slow(where, bodies):
        if "slow" in repr(where.tree):
            begun.set()
            release.wait(60)
        return passing(where, bodies)

    monkeypatch.setattr(query, "passing", slow)
    await bus.publish("slow amber", type="T")
    async with own.bus("heavy") as heavy:
        search = heavy.search("amber", where={"text": {"$regex": "slow"}})
        running = asyncio.ensure_future(search)
        await eventually(begun.is_set)
        await bus.publish("quick amber", type="T", id="quick")
        [hit] = (await bus.search("amber", where={"text": {"$regex": "^q"}})).hits
        assert hit.artifact.id == "quick" and not running.done()
        release.set()
        assert len((await running).hits) == 1


async def test_a_filter_that_must_read_every_payload_finds_the_last_one(bus, monkeypatch):
    monkeypatch.setattr("sembus_retrieval.api.filtering._LAZY_READS", 10)
    monkeypatch.setattr(query, "_READ_BYTES", 2_000)
    await bus.publish_many([{"text": "amber", "code": f"x{n}y"} for n in range(300)], type="T")
    [hit] = (await bus.search("amber", "lexical", where={"code": {"$regex": "x0y"}})).hits
    assert hit.artifact.payload["code"] == "x0y"


async def test_a_lone_artifact_is_indexed_ahead_of_a_burst_and_once(own, bus, monkeypatch):
    apply, order, release = Indexer._apply, [], threading.Event()

    async def held(self, entries, position):
        await eventually(release.is_set)
        await apply(self, entries, position)

    def noted(entry, left_out):
        order.append(entry.artifact.id if isinstance(entry, Published) else None)
        return change_of(entry, left_out)

    monkeypatch.setattr(Indexer, "_apply", held)
    monkeypatch.setattr("sembus_retrieval.indexing.indexer.change_of", noted)
    async with own.bus("heavy") as heavy:
        await heavy.publish_many([f"text {n}" for n in range(1_000)], type="T")
    await bus.publish("amber", type="T", id="light")
    release.set()
    await bus.settle()
    status = await bus.index_status()
    assert order.index("light") < 900 and (status.artifacts, status.vectors) == (1_001, 1_001)
