import pytest

from sembus_core.errors import NotFound
from sembus_core.log import Event, Forgotten, Published, Rejected, fold
from sembus_core.nats import Connection
from sembus_core.protocol.artifacts import ArtifactName, ref_of
from sembus_core.protocol.base import Empty


@pytest.fixture(params=["reader", "resumed"])
def read(own, request):
    """Pages from memory and pages read again must agree."""
    return getattr(own, request.param)


async def test_a_repeat_of_the_current_key_does_not_count(own, read):
    for text, key in [("one", "a"), ("one again", "a"), ("two", "b"), ("one once more", "a")]:
        last = await own.publish(text, "x", key=key)
    await own.publish("another's", "x", key="a", agent="bob")
    log = await read()
    assert await own.texts(log) == ["one", "two", "one once more", "another's"]
    assert log.current(ref_of("ann", "x")) == last


async def test_a_batch_takes_effect_whole_at_its_first_commit(own, read):
    staged = [await own.publish(text, text, batch="b") for text in "ab"]
    await own.publish("never", "c", batch="open")
    between = await own.publish("between")
    commit = await own.commit("b")
    await own.publish("late", "d", batch="b")
    await own.commit("b")
    log = await read()
    places = [(entry.sequence, entry.artifact.revision) for entry in await own.entries(log)]
    assert places == [(between, between), *((commit, revision) for revision in staged)]
    assert log.current(ref_of("ann", "c")) is log.current(ref_of("ann", "d")) is None


async def test_the_higher_revision_is_current_whichever_takes_effect_last(own, read):
    await own.publish("staged", "x", batch="b")
    direct = await own.publish("direct", "x")
    await own.commit("b")
    assert (await read()).current(ref_of("ann", "x")) == direct


async def test_a_tombstone_covers_all_before_it_and_nothing_after(own, read):
    ref, writer = ref_of("ann", "x"), await own.reader()
    first = await own.publish("first", "x", key="k")
    await own.publish("staged", "x", batch="b")
    await own.publish('{"broken', "x")
    await writer.append("topic", "bob", Empty(), about=ref)
    tombstone = await own.forget("x")
    await own.commit("b")
    again = await own.publish("again", "x", key="k")
    log = await read()
    entries = await own.entries(log)
    assert [(type(each), each.sequence) for each in entries] == [(Forgotten, tombstone), (Published, again)]
    assert await log.artifact(first) is None and log.current(ref) == again


async def test_what_cannot_be_read_is_an_entry_and_blocks_nothing(own, read):
    await own.publish(b"\xff", "bad")
    await own.write("forget.ann", "no digest")
    await own.publish("fine")
    assert [type(entry) for entry in await own.entries(await read())] == [Rejected, Rejected, Published]


async def test_pages_keep_to_their_range_and_pass_over_erased_records(own, read):
    sequences = [await own.publish(str(number)) for number in range(6)]
    for erased in (sequences[2], sequences[5]):
        await own.connection.jetstream.erase(own.connection.streams.log, erased)
    log = await read()
    pages = [page async for page in log.pages(sequences[0], sequences[3])]
    assert [entry.sequence for page in pages for entry in page.entries] == [sequences[1], sequences[3]]
    assert pages[-1].position == sequences[3] and log.position == sequences[5]


async def test_events_are_read_by_topic(own):
    log = await own.reader()
    wanted = await log.append("mine", "ann", Empty())
    await own.publish("text")
    end = await log.append("other", "ann", Empty())
    [event] = [event async for event in log.events("mine", until=end)]
    assert isinstance(event, Event) and (event.sequence, event.agent) == (wanted, "ann")


async def test_a_reader_resumes_in_the_middle_of_a_batch(own):
    await own.publish("before", "a", batch="b")
    await own.stop(await own.reader("kept"))
    await own.publish("after", "b", batch="b")
    await own.commit("b")
    assert await own.texts(await own.reader("kept")) == ["before", "after"]


async def test_a_key_without_an_id_counts_once_for_its_producer_and_type(own, read):
    first = await own.publish("first", key="k")
    await own.publish("again", key="k")
    await own.publish("another key", key="l")
    await own.publish("another's", key="k", agent="bob")
    await own.publish("another type", key="k", type="U")
    log = await read()
    assert await own.texts(log) == ["first", "another key", "another's", "another type"]
    await own.forget(f"{log.epoch}-{first}")
    await own.publish("anew", key="k")
    assert (await own.texts(log))[-1] == "anew"


@pytest.mark.parametrize("limit", ["MAX_BATCH_DOCUMENTS", "MAX_BATCH_BYTES"])
async def test_a_batch_past_a_limit_is_rejected_whole(own, read, monkeypatch, limit):
    monkeypatch.setattr(fold, limit, 2)
    for batch, ids in (("large", "abc"), ("small", "de")):
        for id in ids:
            await own.publish(id, id, batch=batch)
        await own.commit(batch)
    rejected, *published = await own.entries(await read())
    assert "split it" in rejected.reason and [entry.artifact.id for entry in published] == ["d", "e"]


async def test_pages_of_some_types_have_their_batches_and_all_other_entries(own, read):
    wanted = []
    for round in "ab":
        wanted += await own.publish_many(40, "T", id=round + "{}")
        await own.publish_many(400, "Other", id=round + "{}")
    wanted += await own.publish_many(40, "T", batch="b")
    await own.publish("not wanted", type="Other", batch="b")
    await own.commit("b")
    others = [
        await own.forget("unknown"),
        await own.write("event.topic.ann"),
        await own.publish(b"", type="U"),
    ]
    log = await read()
    entries = await own.entries(log, types={"T"})
    assert [
        e.artifact.revision if isinstance(e, Published) else e.sequence for e in entries
    ] == wanted + others
    assert entries[:120] == [e for e in await own.entries(await own.reader()) if e in entries[:120]]


async def test_other_types_are_not_read_again(own):
    for round in "ab":
        await own.publish_many(40, "T", id=round + "{}")
        await own.publish_many(1000, "Other", id=round + "{}")
    log = await own.resumed()
    before = own.connection.nc.stats["in_msgs"]
    assert len(await own.entries(log, types={"T"})) == 80
    assert own.connection.nc.stats["in_msgs"] - before < 120


async def test_a_staged_artifact_has_the_time_of_its_commit(own, read):
    await own.publish("staged", batch="b")
    await own.publish("direct")
    await own.commit("b")
    direct, staged = await own.entries(await read())
    assert staged.time_ns > direct.time_ns > 0


async def test_the_current_revision_hides_earlier_ones_and_they_can_hide_themselves(own):
    name, log = ArtifactName(producer="ann", id="x"), await own.reader()
    public = await own.publish("public", "x")
    private = await own.publish("private", "x", Visible_To='["cy"]')
    await own.caught_up(log)
    assert (await log.get(name, "cy", public)).revision == public and not log.is_visible(name.ref, "bob")
    for agent, revision in (("bob", None), ("bob", public), ("c", None), ("ann", private + 1)):
        with pytest.raises(NotFound):
            await log.get(name, agent, revision)
    await own.publish("public again", "x")
    await own.caught_up(log)
    assert await log.get(name, "bob", public)
    with pytest.raises(NotFound):
        await log.get(name, "bob", private)


async def test_what_a_reader_has_not_come_to_is_not_gone(own):
    """A router that lagged took such members out of another's open batch."""
    forgotten = await own.publish("forgotten", "f")
    await own.forget("f")
    staged = await own.publish("its commit is still unread", "s", batch="b")
    log = await own.reader()
    assert log.is_gone(ref_of("ann", "f"), forgotten)
    assert not log.is_gone(ref_of("ann", "s"), staged)
    assert not log.is_gone(ref_of("ann", "later"), staged + 1)


async def test_in_a_cluster_a_missing_artifact_is_asked_for_again(own, monkeypatch):
    revision = await own.publish("stored by the new leader", "x")
    log = await own.reader()
    at, answers = log.messages.at, [{}]

    async def first_from_the_old_leader(sequences):
        return answers.pop() if answers else await at(sequences)

    monkeypatch.setattr(Connection, "clustered", True)
    monkeypatch.setattr(log.messages, "at", first_from_the_old_leader)
    assert (await log.artifact(revision)).id == "x"
