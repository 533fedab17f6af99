import asyncio

import numpy as np
import pytest

from sembus import ConsensusLevel, Forbidden, InvalidInput, NotFound, TooLarge, Unavailable
from sembus_core.nats import MESSAGE_ID, Outgoing
from tests.consensus.announced import announced
from tests.support.cli import sembus


@pytest.mark.parametrize("weight", [1, 0.1])
async def test_yes_no_yes_is_a_qualified_majority(alone, voters_of, weight):
    a, b, c = await voters_of(alone, a=weight, b=weight, c=weight)
    made = await a.consensus.propose("state_update", rationale="move to Postgres 16")
    assert (made.status, made.level, made.ratio) == ("open", ConsensusLevel.QUALIFIED_MAJORITY, 0)
    for voter, approve in [(a, True), (b, False), (c, True)]:
        assert await voter.consensus.vote(made.id, approve)
    ended = await b.consensus.get(made.id)
    assert (ended.status, ended.ratio, ended.votes) == ("accepted", 2 / 3, {"a": True, "b": False, "c": True})


@pytest.mark.parametrize("weight", [1, 0.1])
async def test_the_second_yes_decides_a_simple_majority_and_the_third_vote_is_late(alone, voters_of, weight):
    voters = await voters_of(alone, a=weight, b=weight, c=weight)
    made = await voters[0].consensus.propose("restart", level="simple_majority")
    assert [await voter.consensus.vote(made.id, True) for voter in voters] == [True, True, False]
    assert (await voters[2].consensus.get(made.id)).votes == {"a": True, "b": True}


async def test_a_vote_can_be_repeated_but_not_changed(alone, voters_of):
    a, _ = await voters_of(alone, a=1, b=1)
    made = await a.consensus.propose("restart")
    assert [await a.consensus.vote(made.id, approve) for approve in (True, True, False)] == [
        True,
        True,
        False,
    ]
    assert (await a.consensus.get(made.id)).ratio == 0.5


async def test_waiting_ends_with_the_vote_that_puts_acceptance_out_of_reach(alone, voters_of):
    a, b, _ = await voters_of(alone, a=1, b=1, c=1)
    made = await a.consensus.propose("restart", level="unanimous")
    with pytest.raises(TimeoutError, match="still open"):
        await a.consensus.wait(made.id, timeout=0.05)
    waiting = asyncio.create_task(a.consensus.wait(made.id))
    await b.consensus.vote(made.id, False)
    assert (await waiting).status == "rejected"


async def test_a_proposal_expires_and_the_log_holds_each_artifact_once(alone, voters_of):
    (a,) = await voters_of(alone, a=1)
    made = await a.consensus.propose("tune", "lower the rate", np.array([0.5, 1]), timeout=0.1)
    ended = await a.consensus.wait(made.id)
    assert ended.status == "expired"
    assert not await a.consensus.vote(made.id, True)
    for type, expected in [("Proposal", made), ("Decision", ended)]:
        assert [p for p in await announced(a, type) if p["id"] == made.id] == [
            expected.model_dump(mode="json")
        ]
    assert ended.proposed_state == [0.5, 1]


async def test_an_agent_cannot_suppress_a_decision_by_taking_its_message_id(alone, voters_of):
    (a,) = await voters_of(alone, a=1)
    made = await a.consensus.propose("restart")
    connection = a._session.connection
    headers = {MESSAGE_ID: f"Decision-{made.id}", "Sembus-Id": f"Decision-{made.id}"}
    await connection.store(
        Outgoing(connection.streams.log, connection.subjects.publish("a", "Decision"), b"{}", headers)
    )
    await a.consensus.vote(made.id, True)
    assert made.id in [decision["id"] for decision in await announced(a, "Decision")]


async def test_proposing_again_with_an_id_returns_the_first(alone, voters_of, unique):
    a, b = await voters_of(alone, a=1, b=1)
    id = unique("fix")
    first, again = await asyncio.gather(*(a.consensus.propose("restart", id=id) for _ in range(2)))
    assert first == again
    for proposer, kind in [(b, "restart"), (a, "rollback")]:
        with pytest.raises(InvalidInput, match="another proposal"):
            await proposer.consensus.propose(kind, id=id)


async def test_history_is_listed_newest_first_past_one_page(alone, voters_of):
    (a,) = await voters_of(alone, a=1)
    ids = [(await a.consensus.propose("many")).id for _ in range(105)]
    await a.consensus.vote(ids[0], False)
    assert [p.id for p in await a.consensus.list() if p.kind == "many"] == ids[::-1]
    assert [p.id for p in await a.consensus.list(limit=101)] == ids[:3:-1]
    assert [p.id for p in await a.consensus.list("rejected", limit=1)] == ids[:1]


async def test_bad_input_gets_a_clear_error_and_changes_nothing(alone, voters_of):
    (a,) = await voters_of(alone, a=1)
    made = await a.consensus.propose("restart")
    before = await a.consensus.list()
    for fields, error, reason in [
        ({"level": "unanimus"}, InvalidInput, "did you mean 'unanimous'"),
        ({"timeout": 0}, InvalidInput, "timeout"),
        ({"timeout": 1e300}, InvalidInput, "timeout"),
        ({"proposed_state": {"x": float("nan")}}, InvalidInput, "NaN"),
        ({"proposed_state": object()}, InvalidInput, "JSON"),
        ({"proposed_state": "x" * 1_050_000}, TooLarge, "bytes"),
        ({"level": "weighted_vote"}, Unavailable, "needs the cortex"),
        ({"level": "adaptive_threshold"}, Unavailable, "needs the cortex"),
    ]:
        with pytest.raises(error, match=reason):
            await a.consensus.propose("restart", **fields)
    for call in [a.consensus.get("nothing"), a.consensus.wait("nothing"), a.consensus.vote("nothing", True)]:
        with pytest.raises(NotFound, match="no proposal"):
            await call
    with pytest.raises(InvalidInput):
        await a.consensus.vote(made.id, "no")
    await a.consensus.register("late")
    async with alone.bus("late") as late:
        with pytest.raises(Forbidden, match="was not a voter"):
            await late.consensus.vote(made.id, True)
    await voters_of(alone)
    with pytest.raises(InvalidInput, match="no voters"):
        await a.consensus.propose("restart")
    assert await a.consensus.list() == before


async def test_a_vote_from_the_command_line(alone, voters_of):
    await voters_of(alone)
    sembus("voters", "add", "sre", "--weight", "0.1", url=alone.url)
    assert sembus("voters", "--json", url=alone.url).records == [{"agent": "sre", "weight": "0.1"}]
    (made,) = sembus(
        "propose",
        "restart",
        "--rationale",
        "it leaks",
        "--voter",
        "sre",
        "--timeout",
        "4h",
        "--json",
        url=alone.url,
    ).records
    assert (
        "accepted"
        in sembus("vote", made["id"], "yes", "--reason", "seen twice", url=alone.url, agent="sre").out
    )
    assert "seen twice" in sembus("proposals", made["id"], url=alone.url).out
    assert "it leaks" in sembus("proposals", "--status", "accepted", url=alone.url).out


async def test_named_voters_decide_alone_and_their_first_reasons_are_kept(alone, voters_of, unique):
    a, b, c = await voters_of(alone, a=1, b=3, c=9)
    made = await c.consensus.propose("restart", voters=["b", "a"], level="unanimous", id=unique())
    assert made.pool == {"a": "1", "b": "3"}
    with pytest.raises(Forbidden, match="name it in `voters`"):
        await c.consensus.vote(made.id, True)
    for reason in ("it leaks", "a second thought"):
        assert await a.consensus.vote(made.id, True, reason=reason)
    await b.consensus.vote(made.id, True)
    ended = await c.consensus.get(made.id)
    assert (ended.status, ended.reasons) == ("accepted", {"a": "it leaks"})
    assert ended.model_dump(mode="json") in await announced(a, "Decision")
    for fields, reason in [
        ({"voters": ["a", "d"]}, "not registered as voters: d"),
        ({"voters": []}, "at least 1"),
        ({"voters": ["a"], "id": made.id, "level": "unanimous"}, "another proposal"),
    ]:
        with pytest.raises(InvalidInput, match=reason):
            await c.consensus.propose("restart", **fields)
    with pytest.raises(TooLarge):
        await a.consensus.vote(made.id, True, reason="x" * 2001)


async def test_a_decision_is_published_even_if_its_reasons_do_not_fit(alone, voters_of):
    (a,) = await voters_of(alone, a=1)
    made = await a.consensus.propose("large", proposed_state="x" * (2**20 - 1500))
    await a.consensus.vote(made.id, True, reason="y" * 2000)
    assert (await announced(a, "Decision"))[-1]["reasons_omitted"]
    assert (await a.consensus.get(made.id)).reasons == {"a": "y" * 2000}
