"""`list` and `count` take their candidates from the index, and give the same without it."""

import random

import pytest

from sembus import Artifact, Forbidden
from sembus_core.log import LogReader
from sembus_core.protocol.reading import CANDIDATES, LIST, CandidatesRequest, ListRequest
from sembus_retrieval.indexing.indexer import Indexer


@pytest.fixture
async def bus(own):
    async with own.bus() as bus:
        yield bus


@pytest.fixture
def decoded(monkeypatch):
    """The revisions that listings have read from the log."""
    revisions, artifact_of = [], LogReader.artifact_of

    def noting(self, row, message):
        revisions.append(row.sequence)
        return artifact_of(self, row, message)

    monkeypatch.setattr(LogReader, "artifact_of", noting)
    return revisions


async def pages(bus, where, **options):
    cursor = None
    while True:
        page = await bus._session.call(LIST, ListRequest(where=where, limit=3, cursor=cursor, **options))
        yield [artifact.id for artifact in page.artifacts]
        cursor = page.cursor
        if cursor is None:
            return


async def ids(bus, where, **options):
    return [id async for page in pages(bus, where, **options) for id in page]


async def test_a_selective_filter_decodes_only_what_it_finds(own, bus, decoded):
    [cause, *_] = await bus.publish_many([{"n": n, "order": {"team": "red"}} for n in range(300)], type="T")
    async with own.bus("other") as other:
        payload = {"n": -1, "order": {"team": "blue"}}
        await other.publish_many([Artifact(type="T", id="it", payload=payload, caused_by=cause, thread="c")])
    await bus.settle()
    filters = [{"@caused_by": cause.id}, {"@id": "it"}, {"@producer": "other"}, {"@thread": "c"}]
    filters += [{"order.team": "blue"}, {"n": {"$lt": 0}}]
    for where in filters:
        assert await bus.count(where=where) == 1 and not decoded, where
        assert await ids(bus, where) == ["it"] and len(decoded) == 1, where
        decoded.clear()
    assert await bus.count(where={"order.team": "red"}) == 300 and not decoded


async def change_at_random(bus, stored, chance):
    """`stored` follows the bus, in the order of the last changes."""
    for _ in range(12):
        ids = [f"id{number}" for number in chance.sample(range(30), 3)]
        types = [chance.choice(["T", "T", "Tick"]) for _ in ids]
        artifacts = [
            Artifact(type=type, id=id, payload={"n": chance.randrange(3), "tag": f"x{chance.random()}"})
            for id, type in zip(ids, types, strict=True)
        ]
        await (bus.ingest if chance.random() < 0.3 else bus.publish_many)(artifacts)
        for artifact in artifacts:
            stored.pop(artifact.id, None)
            stored[artifact.id] = artifact
        if chance.random() < 0.5:
            await bus.forget(stored.pop(chance.choice(sorted(stored))).id)


async def check(bus, stored):
    tests = [
        ({"n": 1}, lambda payload: payload["n"] == 1),
        ({"n": {"$ne": 1}}, lambda payload: payload["n"] != 1),
        ({"tag": {"$regex": "^x0.[0-4]"}}, lambda payload: payload["tag"] < "x0.5"),
    ]
    for where, passes in tests:
        for type in (None, "T", "Tick"):
            wanted = [id for id, each in stored.items() if passes(each.payload) and type in (None, each.type)]
            assert await ids(bus, where, type=type) == wanted
            assert await ids(bus, where, type=type, newest_first=True) == wanted[::-1]
            assert await bus.count(type, where) == len(wanted)


async def test_the_result_is_the_same_whatever_the_index_lacks(own, bus, monkeypatch):
    stored, chance = {}, random.Random(3)
    await change_at_random(bus, stored, chance)
    await bus.settle()
    await check(bus, stored)

    await bus.retain("Tick", searchable=False)
    await change_at_random(bus, stored, chance)
    await check(bus, stored)

    async def ignore(*_):
        pass

    await bus.settle()
    monkeypatch.setattr(Indexer, "_apply", ignore)  # From here on, the index lags.
    monkeypatch.setattr(bus, "ingest", bus.publish_many)
    await change_at_random(bus, stored, chance)
    await check(bus, stored)

    own.stop("retrieval")
    await check(bus, stored)


@pytest.mark.parametrize("newest_first", [False, True])
async def test_what_is_replaced_during_a_listing_still_comes_once(bus, newest_first):
    artifacts = [Artifact(type="T", id=f"id{n}", payload={"n": 1}) for n in range(10)]
    await bus.publish_many(artifacts)
    found = []
    async for page in pages(bus, {"n": 1}, newest_first=newest_first):
        found += page
        await bus.publish_many(artifacts)
        await bus.settle()
    assert found == sorted((artifact.id for artifact in artifacts), reverse=newest_first)


async def test_the_index_tells_nobody_of_a_restricted_artifact(own, bus):
    await bus.publish({"salary": 90}, type="T", visible_to=[])
    await bus.settle()
    async with own.bus("other") as other:
        assert await other.count(where={"salary": 90}) == 0
        with pytest.raises(Forbidden):
            request = CandidatesRequest(where={"salary": 90}, start=(0, 0), until=99, limit=1)
            await other._session.call(CANDIDATES, request)
    assert await bus.count(where={"salary": 90}) == 1
