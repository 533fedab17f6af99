import asyncio
import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from sembus import Forbidden, Unavailable
from sembus_core.nats import Outgoing, Stream
from sembus_core.protocol import consensus_records as stored
from sembus_core.protocol.base import Empty
from sembus_core.protocol.progress import STATUS
from tests.consensus.announced import announced
from tests.support.stack import eventually


async def insisting(call):
    """Ask again until a replica answers. A killed one leaves silence."""
    while True:
        try:
            return await asyncio.wait_for(call(), 2)
        except (Unavailable, TimeoutError):
            await asyncio.sleep(0.05)


async def append(bus, *records):
    connection = bus._session.connection
    stream = Stream(connection.subjects.stream("consensus"), ("sembus.consensus.record",))
    await connection.ensure_stream(stream)
    await connection.store_many([Outgoing(stream, stream.subjects[0], record.encode()) for record in records])


@pytest.mark.parametrize(
    ("proposals", "kills"),
    [(50, {15: [0]}), pytest.param(200, {30: [0], 80: [1], 140: [0, 1]}, marks=pytest.mark.slow)],
)
async def test_replicas_killed_amid_concurrent_votes_lose_none_and_decide_once(
    nats_stack, voters_of, proposals, kills
):
    nats_stack.start("consensus", wait=False)
    replicas = ["consensus", nats_stack.add_replica("consensus")]
    nats_stack.wait_ready()
    voters = await voters_of(nats_stack, a=1, b=1, c=1, d=1, e=1)
    rng = random.Random(4)
    choices = {f"p{n}": [rng.random() < 0.6 for _ in voters] for n in range(proposals)}
    acknowledged = {}
    turns = asyncio.Semaphore(8)

    async def decide(id):
        async with turns:
            await insisting(lambda: voters[0].consensus.propose("test", level="simple_majority", id=id))
            casts = list(zip(voters, choices[id], strict=True))
            counted = await asyncio.gather(
                *(
                    insisting(lambda v=v, approve=approve: v.consensus.vote(id, approve))
                    for v, approve in casts
                )
            )
            acknowledged[id] = {
                v.agent: approve for (v, approve), ok in zip(casts, counted, strict=True) if ok
            }

    async def kill_in_turn():
        for count, victims in kills.items():
            names = [replicas[number] for number in victims]
            await eventually(lambda count=count: len(acknowledged) >= count, interval=0.002)
            assert len(acknowledged) < len(choices)
            nats_stack.kill(*names)
            nats_stack.start(*names)  # blocks the voters too, so that every kill falls amid them

    await asyncio.gather(kill_in_turn(), *map(decide, choices))

    proposals = await voters[0].consensus.list()
    assert {p.id: p.votes for p in proposals} == acknowledged
    assert {p.id: p.status for p in proposals} == {
        id: "accepted" if sum(approvals) >= 3 else "rejected" for id, approvals in choices.items()
    }
    decisions = await announced(voters[0], "Decision")
    assert sorted(decisions, key=lambda d: d["id"]) == [
        p.model_dump(mode="json") for p in sorted(proposals, key=lambda p: p.id)
    ]
    assert Counter(p["id"] for p in await announced(voters[0], "Proposal")) == Counter(choices.keys())


async def test_a_deadline_that_passes_while_the_service_is_down_gives_expired(nats_stack, voters_of):
    nats_stack.start("consensus")
    a, _ = await voters_of(nats_stack, a=1, b=1)
    made = await a.consensus.propose("restart", timeout=1)
    nats_stack.kill("consensus")
    waiting = asyncio.create_task(a.consensus.wait(made.id))
    await eventually(lambda: datetime.now(UTC) > made.deadline)
    nats_stack.start("consensus", env={"SEMBUS_OPERATORS": "root"})
    assert (await waiting).status == "expired"
    assert [decision["status"] for decision in await announced(a, "Decision")] == ["expired"]

    with pytest.raises(Forbidden, match="operator"):
        await a.consensus.register("a", 100)
    async with nats_stack.bus("root") as root:
        assert await root.consensus.remove("b")


async def test_artifacts_owed_since_long_ago_are_published_only_if_the_log_lacks_them(nats_stack):
    at = datetime.now(UTC) - timedelta(days=1)
    records = [stored.VoterRecord(agent="a", weight="1", at=at)]
    for id in ("published", "lost"):
        request = stored.Question(id=id, kind="restart")
        records.append(stored.ProposalRecord(proposer="a", request=request, secret=id, at=at))
        records.append(stored.VoteRecord(id=id, voter="a", approve=True, at=at))
    async with nats_stack.bus("consensus") as bus:
        for type in ("Proposal", "Decision"):
            await bus.publish({"id": "published"}, type=type, id=f"{type}-published")
        await append(bus, *records, stored.ResumeRecord())
        nats_stack.start("consensus")

        async def lost_one_is_decided():
            return len(await announced(bus, "Decision")) > 1

        await eventually(lost_one_is_decided)
        assert [p.status for p in await bus.consensus.list()] == ["accepted", "accepted"]
        for type in ("Proposal", "Decision"):
            assert [payload["id"] for payload in await announced(bus, type)] == ["published", "lost"]


async def test_a_record_that_cannot_be_read_is_reported_and_changes_no_outcome(nats_stack, voters_of):
    nats_stack.start("consensus")
    (a,) = await voters_of(nats_stack, a=1)
    for id in ("amended", "other"):
        await a.consensus.propose("restart", id=id)
    await append(
        a,
        "{damaged",
        '{"version": 99, "record": "veto", "id": "amended"}',
        '{"version": 99, "record": "proposal", "request": {"id": "newer"}}',
    )
    assert await a.consensus.vote("other", True)
    for call in (
        a.consensus.vote("amended", True),
        a.consensus.get("newer"),
        a.consensus.propose("x", id="newer"),
    ):
        with pytest.raises(Unavailable, match="upgrade"):
            await call
    assert [(p.id, p.status) for p in await a.consensus.list()] == [("other", "accepted")]
    assert [decision["id"] for decision in await announced(a, "Decision")] == ["other"]

    await append(a, '{"version": 99, "record": "delegation", "agent": "a"}')
    for call in (a.consensus.propose("restart"), a.consensus.voters(), a.consensus.get("other")):
        with pytest.raises(Unavailable, match="upgrade"):
            await call
    status = await a._session.call(STATUS["consensus"], Empty())
    assert ["upgrade" in line for line in status.unreadable] == [False, True, True, True]
