"""Reading back what the bus did, and correcting it, through the running services."""

import asyncio
from datetime import timedelta

import pytest

from sembus import Artifact, Delivery, Forbidden, InvalidInput, NotFound
from tests.client.running import running
from tests.support.messages import drain, own_entries, take
from tests.support.stack import eventually

TEAMS = {
    "billing": ["I was charged twice", "I want a refund", "my invoice is wrong"],
    "access": ["I cannot log in", "reset my password", "my account is locked"],
}


async def states(bus, artifact):
    return {each.subscription: each.state for each in (await bus.trace(artifact)).deliveries}


async def reaches(bus, artifact, **expected):
    async def reached():
        return await states(bus, artifact) == expected

    await eventually(reached, timeout=20)


@pytest.fixture
async def teams(bus, kind, unique):
    group = unique("desk")
    return [await bus.subscribe(name, kind, group=group, examples=each) for name, each in TEAMS.items()]


async def test_a_trace_follows_a_delivery_from_waiting_to_acked_and_peek_takes_nothing(bus, kind, teams):
    receipt = await bus.publish("You charged me twice", type=kind, id="T-1")
    await bus.settle()
    [peeked] = await bus.peek("billing")
    assert await states(bus, "T-1") == {"billing": "waiting"}
    [first] = await teams[0].fetch(timeout=60)
    assert (first.id, first.attempt) == (peeked.id, 1)
    assert await states(bus, receipt) == {"billing": "working"}
    await first.nak()
    await take(teams[0], 1)
    await reaches(bus, receipt, billing="acked")
    trace = await bus.trace(receipt)
    [traced] = trace.deliveries
    assert (traced.id, traced.agent, traced.attempts) == (first.id, bus.agent, 1)
    assert traced.score == pytest.approx(first.score, abs=1e-3) and traced.threshold is not None
    assert traced.delivered_at <= traced.finished_at and trace.complete and await bus.peek("billing") == []


async def test_a_handlers_outputs_name_their_cause_and_the_trace_names_them(bus, kind):
    caused = await bus.subscribe("caused", kind + "Out", where={"@caused_by": "T-1"})

    @bus.consumes(kind)
    async def work(payload: dict):
        await bus.publish("on the side", type=kind + "Out")
        return Artifact(type=kind + "Out", payload="returned")

    async with running(bus):
        await bus.publish("other", type=kind, id="T-0")
        receipt = await bus.publish("work", type=kind, id="T-1")
        outputs = [each.artifact for each in await take(caused, 2)]
    assert [each.caused_by for each in outputs] == [[receipt], [receipt]]
    await bus.settle()
    assert [each.id for each in (await bus.trace(receipt)).caused] == [each.id for each in outputs]


async def test_the_receipt_of_a_repeat_is_traced_as_the_first(bus, kind):
    first, again = [await bus.publish("once", type=kind, idempotency_key="k") for _ in range(2)]
    assert (await bus.trace(again)).artifact.revision == first.revision


async def test_assign_delivers_once_withdraws_from_the_group_and_teaches(bus, kind, teams):
    receipt = await bus.publish("I was charged twice, and now I am locked out of the refund page", type=kind)
    await bus.settle()
    done, again = await bus.assign("access", receipt), await bus.assign("access", receipt)
    assert (done.delivered, done.withdrawn, again.delivered) == (True, ["billing"], False)
    assert await teams[0].fetch(timeout=0) == [] and len(await drain(bus, teams[1])) == 1
    await reaches(bus, receipt, billing="rerouted", access="acked")
    assert (await bus.explain(receipt))[0].subscription == "access"


async def test_assign_resolves_an_unmatched_entry(bus, kind):
    refunds = await bus.subscribe("refunds", kind, semantic_match="refund")
    lost, _ = await bus.publish_many(["the weather in Lisbon", "a recipe for lasagne"], type=kind)
    await bus.settle()
    trace = await bus.trace(lost)
    assert trace.status == "unmatched" and [miss.subscription for miss in trace.near_misses] == ["refunds"]
    await bus.assign("refunds", lost, teach=False)
    assert [each.artifact.id for each in await drain(bus, refunds)] == [lost.id]
    entries = await bus.queue("unmatched", type=kind, newest_first=True)
    assert [entry.resolved for entry in entries] == [False, True] and await bus.taught("refunds") == []
    assert await bus.count_queue("unmatched", type=kind, unresolved=True) == 1


async def test_a_handler_reroutes_to_another_agent_of_its_group(stack, bus, kind, unique):
    group = unique("desk")
    await bus.subscribe("billing", kind, group=group, examples=TEAMS["billing"])

    @bus.handles("billing")
    async def billing(payload: dict, delivery: Delivery):
        await delivery.reroute("access")

    async with stack.bus(unique("it")) as other:
        await bus.admit(group, other.agent)
        access = await other.subscribe("access", kind, group=group, examples=TEAMS["access"])
        async with running(bus):
            receipt = await bus.publish("I want a refund of the double charge", type=kind)
            await take(access, 1)
            await reaches(bus, receipt, billing="rerouted", access="acked")


async def test_a_mistake_names_its_cause_and_changes_nothing(stack, bus, kind, unique):
    mine = await bus.subscribe("mine", kind, semantic_match="refund")
    other_type = await bus.publish("refund", type=kind + "Other")
    with pytest.raises(NotFound, match="no-such-id"):
        await bus.trace("no-such-id")
    with pytest.raises(NotFound, match="no-such-id"):
        await bus.assign("mine", "no-such-id")
    with pytest.raises(InvalidInput, match="type"):
        await bus.assign("mine", other_type)
    for call in (
        bus.pause,
        bus.peek,
        lambda name: bus.update(name, ack_wait=1),
        lambda name: bus.assign(name, other_type),
    ):
        with pytest.raises(NotFound, match="nobody"):
            await call("nobody")
    for changes, cause in [
        ({"ack_wiat": 1}, "did you mean 'ack_wait'"),
        ({"ack_wait": "soon"}, "not a duration"),
        ({"where": {"n": {"$gtt": 1}}}, "did you mean .gt"),
        ({"semantic_match": None, "group": "g"}, "needs a description"),
        ({}, "nothing to change"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            await bus.update("mine", **changes)
    async with stack.bus(unique("hr")) as hr:
        secret = await hr.publish("a refund of salary", type=kind, visible_to=[])
        with pytest.raises((Forbidden, InvalidInput), match="may not see"):
            await hr.assign("mine", secret, owner=bus.agent)
    assert (await bus.subscriptions())[0].spec == mine.spec
    assert await drain(bus, mine) == [] and await bus.taught("mine") == []


async def test_update_changes_only_what_it_names_and_declaring_again_warns(bus, kind, teams):
    await bus.update("billing", where={"n": 1}, ack_wait=timedelta(minutes=2))
    info = await bus.update("billing", where=None)
    assert info.spec == teams[0].spec.model_copy(update={"ack_wait": 120})
    with pytest.warns(UserWarning, match="group=.*`update`.*`handles`") as caught:
        await bus.subscribe("billing", kind)
    assert caught[0].filename == __file__


async def test_a_paused_subscription_collects_and_hands_out_nothing(bus, kind):
    subscription = await bus.subscribe("s", kind)
    waiting = asyncio.create_task(eventually(lambda: subscription.fetch(timeout=0.5), interval=0))
    await bus.settle()  # by now its pull is with the server
    await bus.pause("s")
    await bus.publish("held", type=kind)
    await bus.settle()
    async with bus.acting_as(bus.agent) as second:
        assert await (await second.subscription("s")).fetch(timeout=0.2) == []
    [info] = await bus.subscriptions()
    assert (info.paused, info.pending, waiting.done()) == (True, 1, False)
    await bus.resume("s")
    assert [each.attempt for each in await waiting] == [1]


async def test_handles_declares_nothing_and_a_handler_defined_again_replaces_the_first(bus, kind, teams):
    seen = []
    with pytest.raises(NotFound, match="nobody"):
        async with bus.acting_as(bus.agent) as second:
            second.handles("nobody")(lambda artifact: None)
            await second.run()
    bus.handles("billing")(lambda artifact: seen.append("old"))
    async with running(bus):
        await bus.publish("I want a refund", type=kind)
        await eventually(lambda: seen)
        bus.handles("billing")(lambda artifact: seen.append("new"))
        await bus.settle()
        await bus.publish("I was charged twice", type=kind)
        await eventually(lambda: len(seen) == 2)
    assert seen == ["old", "new"] and (await bus.subscription("billing")).spec == teams[0].spec


async def test_dead_entries_are_counted_paged_retried_and_discarded(stack, bus, kind, unique):
    subscription = await bus.subscribe("s", kind)
    receipts = await bus.publish_many([{"n": n} for n in range(5)], type=kind)
    async with stack.bus(unique("other")) as other:
        for each, count in ((subscription, 5), (await other.subscribe("s", kind, start="beginning"), 1)):
            for _ in range(count):
                await (await each.fetch(timeout=60))[0].fail(KeyError("boom"), final=True)
        newest = await bus.queue("dead", agent=bus.agent, newest_first=True, limit=2)
        older = await bus.queue("dead", agent=bus.agent, newest_first=True, before=newest[-1].sequence)
        assert [entry.artifact.payload["n"] for entry in newest + older] == [4, 3, 2, 1, 0]
        assert (await bus.retry(entries=[]), await bus.discard("dead", [])) == (0, 0)
        assert await bus.retry(entries=newest) == 2 and await bus.count_queue("dead", agent=bus.agent) == 3
        assert await bus.discard("dead") == 3 and len(await own_entries(other, "dead")) == 1
    assert sorted(each.artifact.payload["n"] for each in await drain(bus, subscription)) == [3, 4]
    own = [each.state for each in (await bus.trace(receipts[1])).deliveries if each.agent == bus.agent]
    assert own == ["discarded"]


async def test_only_an_operator_sees_a_whole_trace_and_changes_what_is_anothers(nats_stack):
    nats_stack.start("router", env={"SEMBUS_EMBEDDER": "none", "SEMBUS_OPERATORS": "boss"})
    async with nats_stack.bus("boss") as boss:
        jira, ann, bob, eve = map(boss.acting_as, ("jira", "ann", "bob", "eve"))
        for agent in (ann, bob):
            await agent.subscribe("s", "Ticket")
        await eve.subscribe("picky", "Ticket", where={"text": "never"})
        public = await jira.publish("public", type="Ticket")
        secret = await jira.publish("secret", type="Ticket", visible_to=["ann"])
        await bob.publish("bob's own", type="Memo", caused_by=public, visible_to=[])

        async def takers(agent):
            return sorted(each.agent for each in (await agent.trace(public)).deliveries)

        assert [await takers(each) for each in (boss, jira, ann, eve)] == [["ann", "bob"]] * 2 + [["ann"], []]
        assert [len((await each.trace(public)).caused) for each in (bob, jira)] == [1, 0]
        for hidden in (eve.trace(secret), eve.assign("picky", secret)):
            with pytest.raises(NotFound):
                await hidden
        for forbidden in (
            ann.assign("picky", public, owner="eve"),
            ann.peek("s", owner="bob"),
            ann.pause("s", owner="bob"),
            ann.update("s", owner="bob", ack_wait=1),
            ann.unsubscribe("s", owner="bob"),
            ann.discard("unmatched", agent="jira"),
        ):
            with pytest.raises(Forbidden):
                await forbidden
        assert (await boss.assign("picky", public, owner="eve", teach=False)).delivered
        assert [each.artifact.id for each in await eve.peek("picky")] == [public.id]
