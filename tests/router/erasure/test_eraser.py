"""Erasure and expiry, run in this process over a real stream."""

import shutil
import time

import pytest

from sembus_core.errors import NotFound, Unavailable
from sembus_core.log import Event, Forgotten, Published
from sembus_core.nats import MESSAGE_ID, Outgoing
from sembus_core.protocol import changes
from sembus_core.protocol.artifacts import ArtifactName, ref_of
from sembus_core.protocol.base import Empty
from sembus_router.erasure.eraser import Eraser
from tests.support.log import log_server, own  # noqa: F401
from tests.support.messages import files_holding
from tests.support.stack import eventually

# ruff: noqa: F811

AT_ONCE = 1e-6


@pytest.fixture
async def log(own):
    return await own.reader()


@pytest.fixture
def run(own, log):
    """Expire and erase all that is due, as if routing had come to `routed`, by default the end."""
    position = 0
    eraser = Eraser(own.connection, log, lambda: position)

    async def run(routed=None):
        nonlocal position
        for _ in range(2):  # old revisions wait a pass
            end = await own.caught_up(log)
            position = end if routed is None else routed
            more = True
            while more:
                more = await eraser.expire()
                await eraser.erase_removed()

    return run


async def agreed(own, log, *others):
    """The texts, on which a new reader and those that were away agree."""
    texts = await own.texts(log)
    for other in (await own.reader(), await own.resumed(), *others):
        assert await own.texts(other) == texts
    return texts


async def copy(own, stream, subject, id, revision, body=b"{}"):
    headers = {MESSAGE_ID: f"{ref_of('ann', id)}-{revision}-{subject}"}
    return await own.connection.store(Outgoing(stream, subject, body, headers))


async def test_what_is_too_old_and_routed_expires_and_nothing_else(own, log, run, log_server, unique):
    marker = unique("marker")
    await own.publish("no rule", "a", type="U")
    await own.publish("young", "b", type="Long")
    await own.publish(marker, "c")
    await own.publish(b"\xff" + marker.encode(), "rejected")
    await own.publish("staged", "d", batch="b")
    await own.commit("b")
    routed = await own.publish("delayed", "e", Delay="3600")
    await own.publish("not routed", "f")
    await own.retain(max_age=AT_ONCE)
    before = await own.retain("Long", max_age=3600)
    await run(routed)
    assert await agreed(own, log) == ["no rule", "young", "delayed", "not routed"]
    ended = [(e.ref, e.expired) for e in await own.entries(log, before) if isinstance(e, Forgotten)]
    assert ended == [(ref_of("ann", id), True) for id in "cd"] and log.horizon > before
    with pytest.raises(NotFound):
        await log.get(ArtifactName(producer="ann", id="c"), "ann")
    await eventually(lambda: not files_holding(log_server.data_dir, marker))


async def test_an_expired_artifact_takes_its_earlier_revisions_and_repeats_along(own, log, run):
    await own.publish("of another type", "x", type="U")
    routed = await own.publish("current", "x", key="k")
    await own.publish("repeat", "x", key="k")
    await own.retain(max_age=AT_ONCE)
    await run(routed)
    assert await agreed(own, log) == []
    await own.publish("anew", "x", key="k")
    assert await agreed(own, log) == ["anew"]


async def test_only_the_last_revisions_are_kept(own, log, run):
    await own.publish_many(300, id="hot")
    await own.publish("lone", "lone", key="k")
    await own.publish("repeat", "lone", key="k")
    await own.retain(revisions=2)
    await run()
    assert await agreed(own, log) == ["298", "299", "lone"]
    await own.publish("300", "hot")
    await run()
    assert await agreed(own, log) == ["299", "lone", "300"]
    assert await own.stored() == 5  # with the rule and the last expiry record


@pytest.mark.parametrize("rule", [{"revisions": 1}, {"max_age": AT_ONCE}])
async def test_a_reader_that_was_away_takes_no_new_revision_for_a_repeat(own, log, run, rule):
    await own.retain(**rule)
    await own.publish("first", "x", key="a")
    await own.stop(await own.reader("away"))
    await own.publish("second", "x", key="b")
    await run()
    before = await own.publish("other", "y")
    last = await own.publish("third", "x", key="a")
    await run(before)
    away = await own.reader("away")
    assert away.current(ref_of("ann", "x")) == log.current(ref_of("ann", "x")) == last
    assert "third" in await agreed(own, log, away)


async def test_a_teaching_outlives_expiry_but_not_forgetting(own, log, run):
    await own.publish("text", "x")
    await log.append(changes.TOPIC, "bob", Empty(), about=ref_of("ann", "x"))
    await own.retain(max_age=AT_ONCE)
    await run()
    await run()

    async def teachings():
        return [e for e in await own.entries(await own.reader()) if isinstance(e, Event) and e.ref]

    assert len(await teachings()) == 1
    stored = await own.stored()
    await own.forget("x")
    await run()
    assert await teachings() == [] and await own.stored() == stored


async def test_the_stream_and_the_index_level_off(own, log, run):
    await own.retain(max_age=AT_ONCE)
    sizes = []
    for round in range(4):
        await own.publish_many(150, id=f"{round}-{{}}")
        await run()
        tables = ("records", "tombstones", "expiries")
        sizes.append(
            [await own.stored(), *(log.revisions.value(f"SELECT count(*) FROM {t}") for t in tables)]
        )
    assert sizes[1] == sizes[2] == sizes[3] and sizes[3][0] == 2


async def test_a_slow_reader_of_pages_still_hears_of_every_expiry(own, log, run):
    await own.retain(max_age=AT_ONCE)
    await own.publish("text", "x")
    await own.caught_up(log)
    pages = log.pages(0)
    assert isinstance((await anext(pages)).entries[-1], Published)
    for id in "yz":
        await run()
        await own.publish("text", id)
    await run()
    log._recent.__init__(log.position)
    assert ref_of("ann", "x") in [e.ref for e in (await anext(pages)).entries if isinstance(e, Forgotten)]
    await pages.aclose()


async def test_a_dead_entry_outlasts_its_artifact_and_an_unmatched_one_does_not(own, run):
    connection = own.connection
    queues = connection.streams.queues
    revision = await own.publish("text", "x")
    subjects = [connection.subjects.queue(queue, "ann") for queue in ("dead", "unmatched")]
    sequences = [await copy(own, queues, subject, "x", revision) for subject in subjects]
    await own.retain(max_age=AT_ONCE)
    await run()
    assert [await connection.jetstream.get(queues, each) is not None for each in sequences] == [True, False]


async def test_forgetting_copes_with_streams_that_end_and_messages_that_copy_nothing(
    own, run, log_server, unique
):
    connection, marker = own.connection, unique("marker")
    stream, subject = connection.streams.deliveries("bob", 0), connection.subjects.delivery("bob", 0, "s")
    for id in "xy":
        revision = await own.publish(marker, id)
        await connection.store(Outgoing(stream, subject, b"{}", {MESSAGE_ID: f"joined-{id}"}))
        await copy(own, stream, subject, id, revision, marker.encode())
        await own.forget(id)
        await run()
        assert await connection.jetstream.get(stream, 1) and not await connection.jetstream.get(stream, 2)
        await eventually(lambda: not files_holding(log_server.data_dir, marker))
        await connection.jetstream.request(f"STREAM.DELETE.{stream.name}")
    await own.forget("z")
    await run()
    assert await connection.jetstream.stream_names(subject) == []


async def test_an_erasure_that_fails_and_may_leave_its_bytes_is_logged(nats_stack, unique, caplog):
    async with nats_stack.bus("ann") as bus:
        connection, marker = bus._session.connection, unique("marker")
        jetstream, stream = connection.jetstream, connection.streams.queues
        await connection.ensure_stream(stream)
        subject = f"{connection.subjects.namespace}.queue.dead.ann"
        for body in (marker.encode(), b"stays"):
            await connection.store(Outgoing(stream, subject, body))
        (block,) = await eventually(lambda: files_holding(nats_stack.data_dir, marker))
        in_the_way = nats_stack.data_dir / f"{block}.tmp"
        (in_the_way / "full").mkdir(parents=True)  # the new block cannot be written, as on a full disk
        with pytest.raises(Unavailable):
            await jetstream.erase(stream, 1)
        assert f"erasing message 1 of {stream.name} was interrupted" in caplog.text

    nats_stack.kill("nats")  # on a full disk it cannot save its state either
    shutil.rmtree(in_the_way)
    nats_stack.start("nats")
    async with nats_stack.bus("ann") as bus:
        jetstream = bus._session.connection.jetstream
        await jetstream.erase(stream, 1)
        assert await jetstream.get(stream, 1) is None
    assert files_holding(nats_stack.data_dir, marker), "the server copes now; drop the warning and the limit"


async def test_only_a_batch_that_was_never_committed_is_dropped(own, log):
    await own.publish("abandoned", batch="a")
    await own.publish("kept", batch="b")
    await own.caught_up(log)
    await own.commit("b")
    await Eraser(own.connection, log).drop_batches(time.time_ns())
    await own.commit("a")
    assert await agreed(own, log) == ["kept"]
