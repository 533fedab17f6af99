import asyncio
import runpy
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from sembus import InvalidInput, NotFound, StateVectorPacket, TransferType
from sembus_core.nats import Connection, Outgoing
from sembus_core.protocol.embedding import EMBED
from sembus_core.settings import Settings
from tests.retrieval.inprocess import InProcess
from tests.support.cli import sembus

WORK = {
    "dba": ["the database is slow", "add an index to the orders table", "Postgres replication lags"],
    "cook": ["simmer the onion soup", "bake the bread for an hour", "season the stew"],
}


@pytest.fixture(scope="module")
def own(stack, server, tmp_path_factory):
    """There is one cortex to a bus, so this is a bus of its own. It borrows the shared one's model."""

    async def borrow(service):
        lender = await Connection.connect(Settings(url=stack.url))
        service.resources.push_async_callback(lender.close)
        service.handle(EMBED, lambda request, _: lender.call(EMBED, request))

    with InProcess(server.url, tmp_path_factory.mktemp("cortex")) as own:
        own.namespace = "sembus"
        own.start("embedder", wire=borrow)
        own.start("router", "retrieval", "consensus")
        yield own


@pytest.fixture
async def team(own):
    async with own.bus("dba") as dba, own.bus("cook") as cook:
        await dba.cortex.configure()
        for bus in (dba, cook):
            await bus.cortex.remove(bus.agent)
            assert await bus.cortex.register(bus.agent) and not await bus.cortex.register(bus.agent)
            for number, text in enumerate(WORK[bus.agent]):
                await bus.publish(text, type="Work", id=str(number))
        yield dba, cook


async def test_a_state_follows_what_is_published_and_never_what_is_restricted(team):
    dba, _ = team
    before = await dba.cortex.state()
    await dba.publish("a secret about soup", type="Work", visible_to=["cook"])
    assert await dba.cortex.state() == before
    assert (before.active_instances, before.update_count) == (2, 6)
    assert before.agents["dba"].state_vector @ await dba.embed("slow database") > 0.5
    assert (await dba.cortex.state(at=datetime.now(UTC) + timedelta(days=1))).active_instances == 0
    assert (
        "secret" not in (text := await dba.cortex.context()) and "2 of 2 agents" in text and "(dba)" in text
    )


async def test_who_knows_ranks_agents_and_shows_why(team):
    first, second = await team[0].cortex.who_knows("how long do I bake a loaf?")
    assert (first.agent, first.artifact.payload["text"], second.agent) == ("cook", WORK["cook"][1], "dba")


async def test_replicas_and_a_rebuilt_one_agree_also_after_a_forget(own, team):
    dba, _ = team
    await dba.cortex.configure(enable_feedback=True)
    await dba.cortex.observe("vacuum the tables", await dba.cortex.feedback("dba"))
    await dba.cortex.fit()
    own.start("retrieval-2")
    await asyncio.gather(*(dba.cortex.state() for _ in range(10)))
    await dba.forget("1")
    states = await asyncio.gather(*(dba.cortex.state() for _ in range(10)))
    own.stop("retrieval", "retrieval-2")
    shutil.rmtree(own.data_dir / "retrieval")
    own.start("retrieval")
    rebuilt = await dba.cortex.state()
    await dba.cortex.load(None)
    assert rebuilt.fitted and rebuilt.agents["dba"].interaction_count == 3
    assert all(state == rebuilt for state in states)


async def test_a_packet_waits_for_its_target_and_applies_once(team):
    dba, cook = team
    vector = (await dba.cortex.state()).agents["dba"].state_vector
    packet = StateVectorPacket("p1", "dba", "cook", TransferType.FULL_STATE, vector)
    await dba.cortex.send(packet)
    assert await dba.cortex.receive() is None
    assert await cook.cortex.receive() == packet and await cook.cortex.receive() is None
    first = await cook.cortex.apply(packet)
    assert np.allclose(first.state_vector, vector) and await cook.cortex.apply(packet) == first


async def test_a_packet_that_the_first_release_stored_arrives_before_a_new_one(team):
    dba, cook = team
    old, new = (StateVectorPacket(id, "dba", "cook", "full_state", np.ones(384)) for id in ("old", "new"))
    await dba.cortex.send(new)
    connection = dba._session.connection
    headers = {"Nats-Msg-Id": f"{'0' * 32}-0-packet"}
    await connection.store(
        Outgoing(connection.streams.queues, "sembus.queue.packets.cook", old.serialize(), headers)
    )
    assert [await cook.cortex.receive() for _ in range(3)] == [old, new, None]


async def test_bad_input_changes_nothing(team):
    dba, _ = team
    before = await dba.cortex.state()
    corrupt = StateVectorPacket("p", "dba", "dba", "full_state", np.ones(384))
    corrupt.packet_id = "changed"
    foreign = StateVectorPacket("p", "dba", "dba", "full_state", np.ones(384), "another model")
    await dba.cortex.configure(max_instances=2)
    for call, message in [
        (dba.cortex.observe(vector=[1, 2]), "2 dimensions"),
        (dba.cortex.observe(vector=[np.nan] * 384), "not finite"),
        (dba.cortex.apply(corrupt), "corrupt"),
        (dba.cortex.apply(foreign), "another model"),
        (dba.cortex.set_influence("dba", 0), "positive"),
        (dba.cortex.state("median"), "weighted"),
        (dba.cortex.register("third"), "full"),
    ]:
        with pytest.raises(InvalidInput, match=message):
            await call
    with pytest.raises(NotFound, match="register"):
        await dba.cortex.feedback("stranger")
    assert await dba.cortex.state() == before


async def test_a_change_that_cannot_be_read_is_passed_over_and_reported(own, team):
    dba, _ = team
    before, connection = await dba.cortex.state(), dba._session.connection
    for body in (b'{"version":2,"change":"remove","agent":"dba"}', b'{"change":"project","data":"AA=="}'):
        await connection.store(Outgoing(connection.streams.log, "sembus.event.cortex.dba", body))
    assert await dba.cortex.state() == before
    assert "the cortex's change at" in own.status("retrieval").model_dump_json()


async def test_influence_weighs_a_vote_and_coherence_sets_a_bar(team):
    dba, _ = team
    for agent in WORK:
        await dba.consensus.register(agent)
    await dba.cortex.set_influence("dba", 3)
    weighted = await dba.consensus.propose("migrate", level="weighted_vote")
    adaptive = await dba.consensus.propose("migrate", level="adaptive_threshold")
    await dba.consensus.vote(weighted.id, True)
    assert (await dba.consensus.get(weighted.id)).ratio == 0.75
    assert adaptive.threshold == pytest.approx(0.75 - (await dba.cortex.state()).global_coherence / 4)
    for agent in WORK:
        await dba.consensus.remove(agent)


async def test_the_command_and_its_verbs(own, team, tmp_path):
    def run(*args, agent="dba", **options):
        return sembus("cortex", *args, url=own.url, agent=agent, **options)

    assert run("configure", "--feedback-strength", 0.5, "--json").records[0]["feedback_strength"] == 0.5
    assert run("observe", "tune the query planner", "--json").records[0]["interaction_count"] == 4
    assert "cook" in run("state").out and "are active" in run("context").out
    assert run("who-knows", "soup", "--json").records[0]["agent"] == "cook"
    assert np.linalg.norm(run("feedback", "dba").records[0]) == pytest.approx(0.5)
    run("fit", "--save", tmp_path / "p.npz")
    run("load", tmp_path / "p.npz")
    run("load")
    run("send", "cook")
    packet = run("receive", agent="cook").out
    assert run("apply", "-", "--json", agent="cook", stdin=packet).records[0]["interaction_count"] == 4


def test_the_example_team_sees_an_incident_looks_back_and_votes(own, monkeypatch, capsys):
    monkeypatch.setenv("SEMBUS_URL", own.url)
    runpy.run_path(str(Path(__file__).parents[3] / "examples" / "incident_team.py"), run_name="__main__")
    assert "accepted: raise the connection pool limit" in capsys.readouterr().out
