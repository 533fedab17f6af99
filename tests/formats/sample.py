"""A small bus with one of everything that is stored. The texts are synthetic.

`python -m tests.formats.sample FOLDER` keeps one as a fixture; do that once for each new format version.
"""

import asyncio
import sys
import tarfile
import tempfile
from decimal import Decimal
from pathlib import Path

import pytest

from sembus import Artifact, Batch, Forbidden, Join
from sembus_core.log.codec import SEEN_HEADER
from sembus_core.nats import Outgoing
from sembus_core.protocol.changes import TOPIC, SubscriptionChange
from sembus_core.protocol.retention import INHERITED_TOPIC
from tests.support.messages import drain, take
from tests.support.stack import Stack, eventually

SERVICES = ("router", "embedder", "retrieval", "consensus")
FOR_A_CENTURY = {"SEMBUS_DELIVERY_MAX_AGE": "36500d", "SEMBUS_HISTORY_MAX_AGE": "36500d"}
TAUGHT = "I was billed for the postage"
YEARS = 9 * 365 * 86400
LIMITS = {"max_attempts": 2, "backoff": 3, "rate_limit": "60/min", "max_in_flight": 4}


async def fill(stack):
    await _fill_version_1(stack)
    await _fill_version_2(stack)
    await _fill_version_3(stack)


async def check(stack, version, *, deliveries):
    """What `fill` stored at that version is all there, and the bus goes on from it.

    An export has neither `deliveries` nor their history.
    """
    await _check_version_1(stack, deliveries)
    if version >= 2:
        async with stack.bus("cy") as cy:
            await _check_version_2(cy)
            if deliveries:
                await _check_work_in_hand(cy)
    if version >= 3:
        async with stack.bus("eve") as eve:
            await _check_version_3(eve, deliveries)


async def _fill_version_1(stack):
    async with stack.bus("ann") as ann, stack.bus("bob") as bob:
        await ann.cortex.configure(feedback_strength=0.5)
        await ann.cortex.register("ann")
        await ann.cortex.set_influence("ann", 2)
        await ann.subscribe("waiting", "Ticket", where={"n": 1})
        await ann.subscribe("billing", "Ticket", examples=["I was charged twice"], group="desk")
        await ann.admit("desk", "bob")
        await bob.subscribe("shipping", "Ticket", semantic_match="parcel", group="desk", start="beginning")
        await ann.publish("first wording", type="Ticket", id="007", created_at="2020-01-02T03:04:05Z")
        await ann.publish({"text": "refund é ✓", "n": 1}, type="Ticket", id="007", tags=["t"], confidence=0)
        await ann.publish(
            "refund in secret", type="Ticket", id="secret", visible_to=[], created_at="2021-01-01"
        )
        await bob.teach("shipping", await ann.publish(TAUGHT, type="Ticket", id="taught"))
        await ann.publish("refund to forget", type="Ticket", id="gone")
        await ann.forget("gone")
        await ann.ingest([{"id": "faq", "title": "Refund", "text": "A refund takes five days."}])
        await ann.cortex.observe("refunds")
        await ann.consensus.register("ann", 0.1)
        await ann.consensus.propose("policy", "refund at once", id="decided")
        await ann.consensus.vote("decided", True)
        await ann.consensus.propose("policy", "refund by post", timeout=3e8, id="open")
        await ann.settle()


async def _check_version_1(stack, deliveries):
    async with stack.bus("ann") as ann, stack.bus("bob") as bob:
        await ann.settle(timeout=120)
        found = {hit.artifact.id: hit.artifact for hit in (await ann.search("refund", "lexical", 20)).hits}
        assert set(found) == {"007", "secret", "faq", "Proposal-decided", "Decision-decided", "Proposal-open"}
        assert (found["007"].payload, found["007"].tags, found["007"].confidence) == (
            {"text": "refund é ✓", "n": 1},
            ["t"],
            0,
        )
        assert found["secret"].created_at.year == 2021 and (await bob.search("secret", "lexical")).hits == []
        assert [(each.id, each.status) for each in await ann.consensus.list() if each.id != "named"] == [
            ("open", "open"),
            ("decided", "accepted"),
        ]
        state = (await ann.cortex.state()).agents["ann"]
        assert (state.interaction_count, state.global_influence) == (5, 2)
        assert (await ann.cortex.settings()).feedback_strength == 0.5
        assert len(await drain(ann, await ann.subscription("waiting"))) == deliveries
        shipping = await bob.subscription("shipping")
        await drain(bob, shipping)
        await ann.publish(TAUGHT, type="Ticket")
        assert [each.score for each in await drain(bob, shipping)] == [pytest.approx(1, abs=0.02)]
        assert await ann.consensus.vote("open", True)


async def _fill_version_2(stack):
    async with stack.bus("cy") as cy:
        # Routes.
        await cy.subscribe("crash", "Bug", examples=["it crashes"], examples_field="title", group="bugs")
        await cy.subscribe(
            "docs", "Bug", examples=["a typo in the manual"], examples_field="title", group="bugs"
        )
        await cy.admit("bugs", "dee")
        await cy.expel("bugs", "dee")
        for text in ("the index is wrong", "taught by mistake"):
            await cy.teach("docs", text=text)
        await cy.unteach("docs", "taught by mistake")
        await cy.update("docs", ack_wait=120)
        await cy.subscribe("paused", "Bug", where={"total": {"$gt": Decimal("1.5")}})
        await cy.pause("paused")

        # History: one delivery in each state that is stored.
        bug = await cy.publish({"title": "it crashes", "total": Decimal("2.5")}, type="Bug", id="bug")
        await cy.settle()
        await cy.assign("docs", bug, teach=False)
        await take(await cy.subscription("docs"), 1)
        await cy.publish("mended", type="Fix", id="fix", caused_by=[bug], supersedes=[bug])

        # Coordination: one of each that is formed, and one that is still open.
        await cy.subscribe("join", ["Left", "Right"], join=Join(by="key", within=YEARS))
        await cy.subscribe("batch", "Left", batch=Batch(size=2, wait=YEARS))
        await cy.subscribe("leads", "Right", tags=["never"])
        await cy.subscribe("urgent", "Right", deadline=YEARS, escalate_to="leads")
        for type, key in [("Left", 1), ("Right", 1), ("Left", 2), ("Left", 3)]:
            await cy.publish({"key": key}, type=type, id=f"{type}-{key}")
        await cy.subscribe("reminders", "Reminder")
        await cy.publish("later", type="Reminder", id="later", delay=YEARS)
        await cy.schedule("leap", {"job": "sweep"}, type="Tick", cron="0 3 29 2 *", timezone="Europe/Berlin")

        @cy.consumes("Question")
        async def expert(artifact):
            return Artifact(type="Answer", payload={"owner": "dee"})

        @cy.consumes("Fix", max_attempts=1, start="beginning")
        async def failing(artifact):
            raise ValueError("failed on purpose")

        serving = asyncio.create_task(cy.run())
        await cy.ask("who owns it?", type="Question", id="question")
        await eventually(lambda: cy.queue("dead"))
        serving.cancel()

        await cy.retain("Log", max_age=YEARS, revisions=1)
        for text in ("an expired wording", "the last wording"):
            await cy.publish(text, type="Log", id="log")
        await cy.consensus.register("cy")
        await cy.consensus.propose("policy", "by name", voters=["cy"], id="named")
        await cy.consensus.vote("named", False, reason="too soon")
        await cy.settle()


async def _check_version_2(cy):
    listed = {each.name: each for each in await cy.subscriptions()}
    docs = listed["docs"]
    assert (docs.spec.ack_wait, docs.spec.examples_field, docs.taught) == (120, "title", 1)
    assert listed["paused"].paused and listed["paused"].spec.where == {
        "total": {"$gt": {"$numberDecimal": "1.5"}}
    }
    assert listed["join"].spec.join == Join(by="key", within=YEARS)
    assert listed["batch"].spec.batch == Batch(size=2, wait=YEARS)
    assert (listed["urgent"].spec.deadline, listed["urgent"].spec.escalate_to) == (YEARS, "leads")
    with pytest.raises(Forbidden):
        await cy.acting_as("dee").subscribe("intruder", "Bug", examples=["any"], group="bugs")

    fix = await cy.get("fix")
    assert [each.id for each in (*fix.caused_by, *fix.supersedes)] == ["bug", "bug"]
    assert await cy.count(type="Bug", where={"total": {"$gt": 2}}) == 1
    assert (await cy.trace("later")).status == "delayed"
    [schedule] = await cy.schedules()
    assert (schedule.spec.cron, schedule.spec.timezone) == ("0 3 29 2 *", "Europe/Berlin")
    rules = {rule.type: (rule.max_age, rule.revisions) for rule in await cy.retention()}
    assert rules["Log"] == (YEARS, 1)
    assert [each.payload async for each in cy.list(type="Log")] == [{"text": "the last wording"}]
    assert [each.reply_to.id async for each in cy.list(type="Answer")] == ["question"]
    named = await cy.consensus.get("named")
    assert (named.status, named.votes, named.reasons) == ("rejected", {"cy": False}, {"cy": "too soon"})


async def _check_work_in_hand(cy):
    async def states(id):
        trace = await cy.trace(id)
        assert trace.complete
        return {each.subscription: each.state for each in trace.deliveries}

    assert await states("bug") == {"crash": "rerouted", "docs": "acked", "paused": "waiting"}
    assert [each.id for each in (await cy.trace("bug")).caused] == ["fix"]
    assert await states("fix") == {"failing": "dead"}
    assert await states("Right-1") == {"join": "waiting", "urgent": "waiting"}
    assert (await cy.ask("who owns it?", type="Question", id="question")).payload == {"owner": "dee"}

    await cy.publish({"key": 2}, type="Right", id="Right-2")
    await cy.publish({"key": 4}, type="Left", id="Left-4")
    for name, expected in {
        "join": [["Left-1", "Right-1"], ["Left-2", "Right-2"]],
        "batch": [["Left-1", "Left-2"], ["Left-3", "Left-4"]],
    }.items():
        deliveries = await drain(cy, await cy.subscription(name))
        assert [[member.id for member in each.artifacts] for each in deliveries] == expected


async def _fill_version_3(stack):
    async with stack.bus("eve") as eve:
        await eve.subscribe("people", "Chat", tags=["never"])
        await eve.subscribe("money", "Chat", group="chat", description="Invoices and charges", **LIMITS)
        await eve.subscribe("parcels", "Chat", group="chat", description="Shipping and lost parcels")
        await eve.configure_group("chat", fallback="people", winners=2, thread_idle=YEARS)
        await eve.publish("hello", type="Chat", id="turn-1", thread="customer", to="parcels")
        withdrawn = await eve.publish("never mind", type="Chat", id="withdrawn", to="money")
        await eve.settle()
        await eve.cancel(withdrawn)

        await eve.retain("Gauge", searchable=False)
        first = await eve.publish("pressure low", type="Gauge", id="gauge", if_revision=0)
        await eve.publish("pressure high", type="Gauge", id="gauge", if_revision=first.revision)
        # What the loser of a race between two routers leaves in the log.
        connection = eve._session.connection
        void = SubscriptionChange(unsubscribe="money").encode()
        subject = connection.subjects.event(TOPIC, "eve")
        await connection.store(Outgoing(connection.streams.log, subject, void, {SEEN_HEADER: f"1 {TOPIC}"}))

        corrected = None
        for id in ("quota-1", "quota-2", "quota-3"):
            corrected = await eve.publish(f"the quota is {id[-1]}", type="Fact", id=id, supersedes=corrected)
        await eve.forget("quota-2")
        recorded = connection.subjects.event(INHERITED_TOPIC, "*")
        await eventually(lambda: connection.jetstream.last(connection.streams.log, recorded))
        await eve.settle()


async def _check_version_3(eve, deliveries):
    money = (await eve.subscription("money")).spec
    assert money.description == "Invoices and charges" and money.model_dump(include=set(LIMITS)) == LIMITS
    [group] = [each for each in await eve.groups() if each.name == "chat"]
    assert (group.fallback, group.winners, group.thread_idle) == ("people", 2, YEARS)
    turn = await eve.get("turn-1")
    assert (turn.thread, turn.to) == ("customer", "parcels")
    if deliveries:
        assert [each.artifact.id for each in await eve.peek("parcels")] == ["turn-1"]
        assert [each.state for each in (await eve.trace("withdrawn")).deliveries] == ["cancelled"]

    gauge = await eve.get("gauge")
    assert gauge.payload == {"text": "pressure high"} and (await eve.search("pressure", "lexical")).hits == []
    await eve.publish("pressure fine", type="Gauge", id="gauge", if_revision=gauge.revision)
    hits = (await eve.search("quota", "lexical")).hits
    assert [(hit.artifact.id, hit.superseded_by and hit.superseded_by.id) for hit in hits] == [
        ("quota-3", None),
        ("quota-1", "quota-3"),
    ]


def _anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    target = Path(sys.argv[1])
    target.mkdir()
    with tempfile.TemporaryDirectory() as folder, Stack(folder, SERVICES, FOR_A_CENTURY) as stack:
        asyncio.run(fill(stack))
        stack.cli("export", target.resolve() / "export.jsonl").check_returncode()
        stack.cli("backup", Path(folder, "backup")).check_returncode()
        with tarfile.open(target / "backup.tar.xz", "w:xz") as archive:
            archive.add(Path(folder, "backup"), "backup", filter=_anonymous)
        stack.stop(*SERVICES)
        stack.stop("nats")
        with tarfile.open(target / "data.tar.xz", "w:xz") as archive:
            for name in ("nats", "router", "retrieval"):
                archive.add(Path(folder, name), name, filter=_anonymous)
