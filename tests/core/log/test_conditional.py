from sembus_core.log import Event, ranges
from sembus_core.protocol.base import Empty
from tests.support.log import log_server, own  # noqa: F401

# ruff: noqa: F811


async def test_a_revision_is_void_if_its_artifact_changed_since_it_was_read(own):
    seen = await own.publish("first", "x")
    await own.publish("of another id", "y")
    await own.publish("winner", "x", Seen=str(seen))
    await own.publish("loser", "x", Seen=str(seen))
    for log in (await own.reader(), await own.resumed()):
        assert await own.texts(log) == ["first", "of another id", "winner"]


async def test_a_void_revision_brings_nothing_back_and_is_erased_before_all_else(own):
    seen = await own.publish("first", "x")
    await own.forget("x")
    void = await own.publish("late", "x", Seen=str(seen))
    log = await own.reader()
    assert await own.texts(log) == []
    removed, _, _ = ranges.removals(log.revisions, 0, 100)
    assert [(each.sequence, each.forgotten) for each in removed] == [(void, True), (seen, True)]


async def test_an_event_that_was_overtaken_is_decided_again_and_counts_once(own):
    log, decisions = await own.reader(), []
    store = own.connection.store

    async def overtaken(message):
        own.connection.store = store
        await own.write("event.topic.rival", b"{}")
        return await store(message)

    own.connection.store = overtaken
    written = await log.conditional.event("topic", "ann", lambda: decisions.append(log.position) or Empty())
    assert (decisions, written) == ([0, 2], 3)
    for reader in (log, await own.resumed()):
        assert [event.sequence async for event in reader.events("topic", until=written)] == [1, 3]
        assert [entry.sequence for entry in await own.entries(reader) if isinstance(entry, Event)] == [1, 3]
