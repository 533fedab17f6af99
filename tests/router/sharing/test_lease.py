import asyncio
import json
import time
from types import SimpleNamespace

import pytest

from sembus_core.nats import Outgoing
from sembus_router.sharing import lease as module
from sembus_router.sharing.checkpoint import Checkpoint, Cursor, Winner
from sembus_router.sharing.lease import Lease, SharesMoved
from sembus_router.subscriptions.shares import SHARES

ALL = set(range(SHARES))


@pytest.fixture
def lease(own_log, monkeypatch):
    monkeypatch.setattr(module, "_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(module, "_HEARTBEAT_SECONDS", 0.02)
    return lambda name, reads_all=True: Lease(*own_log, name, lambda: reads_all)


async def moved(lease):
    with pytest.raises(SharesMoved):
        await asyncio.wait_for(lease.keep(lambda: None), 60)
    await lease.acquire()


async def write(own_log, count):
    connection, log = own_log
    subject = connection.subjects.publish("a", "T")
    stored = await connection.store_many(
        [Outgoing(connection.streams.log, subject, b"x") for _ in range(count)]
    )
    await log.progress.reach(stored[-1])


async def test_shares_are_handed_over_with_their_progress_and_never_held_twice(lease, own_log):
    await write(own_log, 7)
    a, b = lease("a"), lease("b")
    await a.acquire()
    await b.acquire()
    assert (set(a.held), set(b.held)) == (ALL, set())
    a.held[1].after = 7
    await moved(a)
    await moved(b)
    assert len(a.held) == len(b.held) and set(a.held) | set(b.held) == ALL and b.held[1].after == 7
    await b.release()
    await moved(a)
    assert set(a.held) == ALL


async def test_a_replaced_router_cannot_save_a_winner(lease, monkeypatch):
    monkeypatch.setattr(module, "_TAKEOVER_SECONDS", 0.05)
    a, b = lease("a"), lease("b")
    await a.acquire()
    await b.acquire()
    await moved(b)
    assert set(b.held) == ALL
    a.held[0].winners.append(Winner(1, 1, "desk", 1))
    with pytest.raises(SharesMoved):
        await a.save()
    await b.refresh()
    assert b.checkpoint.shares[0].winners == [] and set(b.checkpoint.routers) == {"b"}


async def test_a_time_in_which_nobody_could_write_makes_no_router_replace_another(lease):
    a, b = lease("a"), lease("b")
    await a.acquire()
    await b.acquire()
    with pytest.MonkeyPatch.context() as later:
        later.setattr(module, "time", SimpleNamespace(monotonic=lambda: time.monotonic() + 60))
        await b.acquire()
    assert set(b.checkpoint.routers) == {"a", "b"} and not b.held


async def test_between_beats_a_router_looks_only_to_save_or_for_a_waiter(lease, own_log, monkeypatch):
    monkeypatch.setattr(module, "_HEARTBEAT_SECONDS", 3600)
    await write(own_log, 1)
    a, b, ticks = lease("a"), lease("b", reads_all=False), []
    await a.acquire()
    await b.acquire()
    keeping = asyncio.create_task(a.keep(lambda: ticks.append(None)))
    await a.position.until(lambda: len(ticks) > 5, 60)
    assert set(a.checkpoint.routers) == {"a"}
    with a.watching():
        assert await a.position.until(lambda: "b" in a.checkpoint.routers, 60)
    await b.release()
    a.held[0].after = 1
    assert await a.position.until(lambda: "b" not in a.checkpoint.routers, 60)
    keeping.cancel()


async def test_a_router_that_cannot_read_everything_leaves_the_shares_to_one_that_can(lease):
    old, new = lease("a", reads_all=False), lease("b")
    await old.acquire()
    assert set(old.held) == ALL
    await new.acquire()
    await moved(old)
    await moved(new)
    assert (set(old.held), set(new.held)) == (set(), ALL)


async def test_progress_goes_back_to_where_a_log_lost_its_end(lease, own_log):
    connection, log = own_log
    await write(own_log, 5)
    lost = log.progress.mark.time_ns + 1000
    await write(own_log, 5)  # these take the places of others, which were stored at the time `lost`
    checkpoint = Checkpoint.empty(log.epoch)
    checkpoint.mark, checkpoint.shares[3].after = (8, lost), 8
    subject = connection.subjects.checkpoint("router")
    await connection.store(Outgoing(connection.streams.checkpoints, subject, checkpoint.encode()))
    a = lease("a")
    await a.acquire()
    assert a.held[3].after == 5


def test_a_checkpoint_of_version_1_goes_on_from_its_slowest_lane():
    lanes = {"plain": [9, 0], "degradable": [9, 0], "semantic": [4, 2], "taught": [6, 0], "unmatched": [3, 0]}
    stored = {
        "version": 1,
        "epoch": "e",
        "holder": None,
        "lanes": lanes,
        "winners": [[7, 7, "g", 2]],
        "replays": {},
    }
    checkpoint = Checkpoint.decode(json.dumps(stored).encode())
    assert (checkpoint.routed, checkpoint.history_from, checkpoint.delivered["semantic"]) == (
        3,
        9,
        Cursor(4, 2),
    )
    assert Checkpoint.decode(checkpoint.encode()).shares[5].winners == [Winner(7, 7, "g", 2)]
