"""Joins, batches, deadlines, delays, schedules and questions, through the running services."""

import asyncio
import runpy
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from pydantic import create_model

from sembus import Artifact, Batch, Delivery, InvalidInput, Join, NoAnswer, NoMatch, NotFound
from tests.client.running import running
from tests.support.messages import drain, own_entries, take
from tests.support.stack import eventually


@pytest.fixture
def pair(kind):
    return [create_model(kind + suffix, key=object, note=(str, "")) for suffix in "AB"]


def notes(delivery):
    return [artifact.payload["note"] for artifact in delivery.artifacts]


async def test_a_join_hands_each_model_to_its_parameter_for_those_who_may_see_both(
    stack, bus, kind, pair, unique
):
    A, B = pair
    merged = await bus.subscribe("merged", kind)

    @bus.consumes(pair, join=Join(by="key", within=timedelta(hours=1)))
    async def merge(b: B, a: A):
        return Artifact(type=kind, payload={"a": a.note, "b": b.note})

    await bus.settle()
    async with running(bus), stack.bus(unique("other")) as other:
        first = await other.publish(A(key=1, note="a"), visible_to=[bus.agent, "x", "y"])
        await bus.settle()
        assert (await bus.trace(first)).deliveries[0].waits_for == [B.__name__]
        assert [info.open for info in await bus.subscriptions() if info.name == "merge"] == [1]
        second = await bus.publish(B(key=1, note="b"), visible_to=["y", "z"])
        [made] = [each.artifact for each in await take(merged, 1)]
    assert (made.payload, made.caused_by) == ({"a": "a", "b": "b"}, [first, second])
    assert made.visible_to == [bus.agent, "y"]


async def test_a_join_takes_the_oldest_once_and_heeds_revisions_and_forget(bus, pair):
    A, B = pair
    joined = await bus.subscribe("joined", pair, join=Join(by="key"))
    await bus.publish(A(key=1, note="forgotten"), id="gone")
    await bus.publish(A(key=1, note="old"), id="revised")
    await bus.publish(A(key=1, note="new"), id="revised")
    await bus.publish(A(key=1, note="later"))
    await bus.forget("gone")
    await bus.publish_many([B(key=2, note="other"), *(B(key=1, note=str(n)) for n in range(3))])
    assert list(map(notes, await drain(bus, joined))) == [["new", "0"], ["later", "1"]]


async def test_large_members_arrive_and_a_repeat_has_the_same_id_and_members(bus, pair):
    joined = await bus.subscribe("joined", pair, join=Join(by="@correlation_id"))
    await bus.publish_many([model(key=0, note=" " * 900_000) for model in pair], correlation_id="c")
    [first] = await joined.fetch(timeout=60)
    await first.nak()
    [again] = await take(joined, 1)
    assert (again.id, again.artifacts) == (first.id, first.artifacts) and len(notes(again)[1]) == 900_000
    with pytest.raises(InvalidInput, match="a join or a batch"):
        await again.reroute("elsewhere")


async def test_a_bad_key_and_a_late_join_go_to_dead_or_the_handler_gets_what_there_is(bus, pair):
    A, B = pair
    partial = []
    await bus.subscribe("strict", pair, join=Join(by="key", within=0.2))

    @bus.consumes(pair, join=Join(by="key", within=0.2, on_timeout="deliver"))
    async def lenient(a: A | None, b: B | None, delivery: Delivery):
        partial.append((a, b, delivery.partial))

    async def all_dead():
        entries = await bus.queue("dead", agent=bus.agent, subscription="strict")
        return len(entries) == 4 and [entry.reason for entry in entries]

    async with running(bus):
        await bus.publish_many([A(key=[1]), A(key={"a": 1}), Artifact(type=A.__name__, payload={}), B(key=1)])
        reasons = await eventually(all_dead)
        await eventually(lambda: partial)
    assert all("key" in reason for reason in reasons[:3]) and A.__name__ in reasons[3]
    assert partial == [(None, B(key=1), True)]


async def test_a_batch_closes_at_its_size_or_its_wait_for_each_value(bus, pair):
    A, _ = pair
    seen = []

    @bus.consumes(A, batch=Batch(size=3, wait=1, by="key"))
    async def digest(items: list[A]):
        seen.append([(item.key, item.note) for item in items])

    async with running(bus):
        await bus.publish_many([A(key=key, note=str(n)) for n, key in enumerate("xyxx")])
        await eventually(lambda: len(seen) == 2)
    assert seen == [[("x", "0"), ("x", "2"), ("x", "3")], [("y", "1")]]


async def test_a_failed_batch_goes_to_dead_and_comes_back_whole(bus, kind):
    seen = []

    @bus.consumes(kind, batch=Batch(size=2), max_attempts=1)
    async def digest(items: list[dict]):
        seen.append(items)
        assert len(seen) > 1

    async with running(bus):
        await bus.publish_many(["one", "two"], type=kind)
        await eventually(lambda: own_entries(bus, "dead"))
        assert await bus.retry("digest") == 1
        await eventually(lambda: len(seen) == 2)
    assert seen == [[{"text": "one"}, {"text": "two"}]] * 2


async def test_what_misses_its_deadline_is_escalated_once_or_goes_to_dead(bus, kind):
    leads = await bus.subscribe("leads", kind + "Never")
    first = await bus.subscribe("first", kind, deadline=1, escalate_to="leads")
    await bus.subscribe("alone", kind, where={"text": "late"}, deadline=0.2)
    await bus.publish("in time", type=kind)
    await take(first, 1)
    late = await bus.publish("late", type=kind)
    assert [each.artifact.id for each in await take(leads, 1)] == [late.id]
    [entry] = await eventually(lambda: own_entries(bus, "dead"))
    assert entry.subscription == "alone" and "within 0.2s" in entry.reason
    traced = {each.subscription: each for each in (await bus.trace(late)).deliveries}
    assert (traced["first"].state, traced["alone"].state, traced["leads"].via) == (
        "rerouted",
        "dead",
        "escalation",
    )
    assert "deadline" in traced["leads"].reason
    assert await first.fetch(timeout=0) == [] and await drain(bus, leads) == []
    with pytest.raises(InvalidInput, match="circle"):
        await bus.update("leads", deadline=1, escalate_to="first")


async def test_a_delayed_artifact_is_stored_now_and_routed_when_due_unless_cancelled(bus, kind):
    subscription = await bus.subscribe("s", kind)
    for id in ("replaced", "forgotten"):
        await bus.publish(id, type=kind, id=id, delay=0.8)
    due = datetime.now(UTC) + timedelta(seconds=1)
    await bus.publish("due", type=kind, id="due", deliver_at=due)
    await bus.publish("at once", type=kind, id="replaced")
    await bus.forget("forgotten")
    assert (await bus.get("due")).deliver_at == due
    assert [each.artifact.payload["text"] for each in await take(subscription, 2)] == ["at once", "due"]
    assert datetime.now(UTC) >= due and await drain(bus, subscription) == []


async def test_a_schedule_ticks_until_it_is_ended(bus, kind):
    ticks = await bus.subscribe("ticks", kind)
    await bus.schedule("often", {"job": "sweep"}, type=kind, every=timedelta(seconds=0.2), tags=["auto"])
    first, second = [each.artifact for each in await take(ticks, 2)]
    assert (first.producer, first.payload, first.tags) == (bus.agent, {"job": "sweep"}, ["auto"])
    assert first.id != second.id
    info = await bus.schedule("often", "later", type=kind, cron="0 3 * * *", timezone="Asia/Tokyo")
    assert (info.next_tick.hour, [each.spec for each in await bus.schedules()]) == (18, [info.spec])
    await bus.unschedule("often")
    for timing, cause in [
        ({"cron": "0 25 * * *"}, "cron"),
        ({"cron": "0 3 * * *", "timezone": "Europe/Atlantis"}, "time zone"),
        ({"cron": "0 3 * * *", "every": 5}, "give one"),
        ({"every": 0}, "every"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            await bus.schedule("bad", "tick", type=kind, **timing)
    with pytest.raises(NotFound, match="often"):
        await bus.unschedule("often")
    assert await bus.schedules() == []


async def test_ask_returns_the_answer_of_whoever_knows_and_stores_it(stack, bus, kind, unique):
    runs = []

    @bus.consumes(kind, semantic_match="S3 connector")
    async def storage(question: dict):
        runs.append(question)
        return "the storage team"

    await bus.settle()
    async with running(bus), stack.bus(unique("asker")) as asker:
        answers = [
            await asker.ask("Who owns the S3 connector?", type=kind, id="q", visible_to=[bus.agent])
            for _ in range(2)
        ]
        with pytest.raises(NoMatch, match="storage") as raised:
            await asker.ask("What is for lunch?", type=kind, id="lunch")
        assert [miss.subscription for miss in raised.value.near_misses] == ["storage"]
        await bus.teach("storage", text="What is for lunch?")
        await asker.ask("What is for lunch?", type=kind, id="lunch")
        assert await asker.subscriptions() == []
    answer = answers[0]
    assert answers[1] == answer and len(runs) == 2
    assert (answer.type, answer.payload, answer.reply_to.id) == ("Answer", {"text": "the storage team"}, "q")
    assert answer.visible_to == sorted([bus.agent, asker.agent])


async def test_one_stored_artifact_answers_many_questions_and_stays_as_it_is(bus, kind):
    page = await bus.publish("the storage team", type=kind + "Page", id="page", idempotency_key="v1")
    bus.consumes(kind, name="look-up")(lambda question: bus.get("page"))
    async with running(bus):
        answers = [await bus.ask("who?", type=kind) for _ in range(2)]
    assert [answer.payload["text"] for answer in answers] == ["the storage team"] * 2
    assert (await bus.get("page")).revision == page.revision


async def test_a_handler_of_one_artifact_never_acknowledges_a_whole_batch(bus, kind):
    seen = []
    bus.consumes(kind, name="single")(lambda artifact: seen.append(artifact))
    await bus.update("single", batch=Batch(size=2))
    async with running(bus):
        await bus.publish_many(["one", "two"], type=kind)
        [entry] = await eventually(lambda: own_entries(bus, "dead"))
    assert seen == [] and "takes one artifact" in entry.reason


async def test_a_batch_outwaits_the_router_at_no_cost_in_attempts(nats_stack, kind):
    nats_stack.start("router", env={"SEMBUS_EMBEDDER": "none"})
    async with nats_stack.bus() as bus:
        batches = await bus.subscribe("s", kind, batch=Batch(size=2), ack_wait=5)
        await bus.publish_many(["one", "two"], type=kind)
        await eventually(lambda: bus.peek("s"))
        nats_stack.stop("router")
        assert await batches.fetch(timeout=0.1) == []
        fetching = asyncio.create_task(batches.fetch(timeout=60))
        await asyncio.to_thread(nats_stack.start, "router")
        [delivery] = await fetching
    assert (delivery.attempt, len(delivery.artifacts)) == (1, 2)


async def test_no_answer_comes_when_every_taker_is_done_or_the_time_is_up(bus, kind):
    @bus.consumes(kind, max_attempts=1)
    async def failing(question: dict):
        raise KeyError("boom")

    @bus.consumes(kind)
    async def silent(question: dict): ...

    async with running(bus):
        with pytest.raises(NoAnswer) as raised:
            await bus.ask("anybody?", type=kind, timeout=100)
    assert "100 s" not in str(raised.value)
    slow = await bus.subscribe("slow", kind + "Slow")
    with pytest.raises(NoAnswer, match="ask again with id='q'"):
        await bus.ask("anybody?", type=kind + "Slow", id="q", timeout=0.1)
    [delivery] = await slow.fetch(timeout=60)
    await delivery.reply({"n": 1}, type="Late")
    await delivery.reply({"n": 2}, type="Late")
    assert (await bus.ask("anybody?", type=kind + "Slow", id="q")).payload == {"n": 1}


async def test_many_questions_at_once_each_get_their_own_answer(bus, kind):
    bus.consumes(kind, name="echo", concurrency=8)(lambda question: question.payload)
    async with running(bus):
        answers = await asyncio.gather(*(bus.ask({"n": n}, type=kind, timeout=120) for n in range(150)))
    assert [answer.payload["n"] for answer in answers] == list(range(150))


def test_the_triage_example_runs(stack, monkeypatch, capsys):
    monkeypatch.setenv("SEMBUS_URL", stack.url)
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "triage.py"), run_name="__main__")
    assert sorted(capsys.readouterr().out.splitlines()) == [
        "digest: B-1 (storage) goes to the storage team; B-2 (storage) goes to the storage team; "
        "B-3 (interface) goes to nobody yet",
        "escalated: nobody on call took B-2 in time",
    ]
