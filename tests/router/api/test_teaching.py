import asyncio
import itertools
import random
from datetime import UTC, datetime

import pytest

from sembus import Artifact, Forbidden, InvalidInput, NotFound
from sembus._client.teaching import teach_many
from sembus_core.log import LogReader
from sembus_core.protocol.changes import TOPIC
from sembus_core.protocol.teaching import TeachRequest
from sembus_router.api.teach import TeachApi
from sembus_router.subscriptions.follower import SubscriptionFollower
from tests.support.cli import sembus
from tests.support.messages import drain, metric, texts
from tests.support.tickets import EXAMPLES, FEE, PARCEL, SOUP


@pytest.fixture
async def desk(bus, kind):
    return {
        name: await bus.subscribe(name, kind, examples=each, group=kind) for name, each in EXAMPLES.items()
    }


async def winners(bus, members):
    return {text: name for name, each in members.items() for text in await texts(bus, each)}


async def test_a_lone_subscription_works_from_examples_alone(bus, kind):
    subscription = await bus.subscribe("s", kind, examples=EXAMPLES["billing"])
    await bus.publish_many([FEE, PARCEL, SOUP], type=kind)
    [delivery] = await drain(bus, subscription)
    assert (delivery.passage.text, delivery.probability) == (FEE, None)


async def test_a_group_has_one_winner_or_none(bus, kind, desk):
    await bus.publish_many([FEE, PARCEL, SOUP], type=kind)
    assert await winners(bus, desk) == {FEE: "billing", PARCEL: "shipping"}


async def test_the_winner_is_the_best_of_those_that_pass_their_own_checks(bus, kind):
    first = await bus.subscribe("a", kind, examples=EXAMPLES["billing"], group=kind, tags=["vip"])
    second = await bus.subscribe("b", kind, examples=EXAMPLES["billing"], group=kind)
    await bus.publish(FEE, type=kind, id="tie", tags=["vip"])
    await bus.publish(FEE, type=kind, id="runner-up")
    assert [[each.artifact.id for each in await drain(bus, one)] for one in (first, second)] == [
        ["tie"],
        ["runner-up"],
    ]


async def test_a_correction_holds_for_whatever_is_published_next(bus, kind, desk):
    await bus.publish(FEE, type=kind)
    [delivery] = await drain(bus, desk["billing"])
    assert 0.5 < delivery.probability <= 1
    await delivery.feedback(correct=False)
    await bus.teach("access", delivery.artifact)
    await bus.publish(FEE, type=kind)
    assert await winners(bus, desk) == {FEE: "access"}
    await bus.forget(delivery.artifact)
    await bus.publish(FEE, type=kind)
    assert await winners(bus, desk) == {FEE: "billing"}


async def test_a_text_that_is_taught_as_it_is_routed_is_either_delivered_or_unmatched(bus, kind, desk):
    dishes = itertools.product(("soup", "stew", "curry", "pie"), ("leek", "lentil", "fish", "lamb", "bean"))
    published = [f"{main} {dish}" for dish, main in dishes]
    for text in published:
        await bus.teach("billing", await bus.publish(text, type=kind))
    delivered = await winners(bus, desk)
    unmatched = [entry.artifact.payload["text"] for entry in await bus.queue("unmatched", type=kind)]
    assert sorted([*delivered, *unmatched]) == sorted(published)


@pytest.mark.slow
async def test_among_more_than_50_000_examples_a_correction_refits_one_group(stack, bus, kind):
    rng, pool = random.Random(0), [f"order {number} is late" for number in range(1000)]
    for group, member in itertools.product(range(96), "ab"):
        name = f"{kind}-{group}"
        await bus.subscribe(name + member, kind, examples=rng.sample(pool, 270), group=name)

    async def fits_after_a_publish():
        await bus.publish(PARCEL, type=kind)
        await bus.settle(timeout=600)
        return metric(stack, "router", "sembus_fits_total")

    before = await fits_after_a_publish()
    await bus.teach(f"{kind}-0a", text=SOUP)
    assert await fits_after_a_publish() == before + 1


async def test_feedback_on_a_long_text_holds_for_that_text(bus, kind):
    subscription = await bus.subscribe("s", kind, semantic_match="billing charge")
    text = "The weather stayed dry and mild for the whole of that long week in early spring. " * 9 + FEE
    await bus.publish(text, type=kind)
    await (await drain(bus, subscription))[0].feedback(correct=False)
    assert [(each.matched, each.check) for each in await bus.explain(text)] == [(False, "counter_examples")]


async def test_a_burst_of_teaching_causes_one_fit(stack, bus, kind, desk):
    await bus.explain(FEE)
    before = metric(stack, "router", "sembus_fits_total")
    await asyncio.gather(*(bus.teach("billing", text=f"wrong charge number {n}") for n in range(30)))
    await bus.publish(FEE, type=kind)
    assert await winners(bus, desk) == {FEE: "billing"}
    assert (
        1 <= metric(stack, "router", "sembus_fits_total") - before <= 2
    )  # a slow machine may split the burst


async def test_another_agent_joins_a_group_once_it_is_admitted(stack, bus, kind, desk, unique):
    async with stack.bus(unique()) as other:
        with pytest.raises(Forbidden, match="sembus admit"):
            await other.subscribe("food", kind, examples=["how to cook soup"], group=kind)
        await bus.admit(kind, other.agent)
        food = await other.subscribe("food", kind, examples=["how to cook soup"], group=kind)
        await bus.publish_many([FEE, SOUP], type=kind)
        assert await texts(other, food) == [SOUP]
        assert [verdict.subscription for verdict in await other.explain(SOUP)] == ["food"]


async def test_a_near_miss_is_explained_by_score_threshold_and_check(bus, kind):
    score = await bus.similarity(FEE, "billing")
    await bus.subscribe("close", kind, semantic_match="billing", semantic_threshold=score + 0.01)
    await bus.subscribe("filtered", kind, semantic_match="billing", where={"vip": True})
    await bus.subscribe("vetoed", kind, semantic_exclude="extra charge")
    verdicts = {each.subscription: each for each in await bus.explain(await bus.publish(FEE, type=kind))}
    assert {name: each.check for name, each in verdicts.items() if not each.matched} == {
        "close": "semantic_match",
        "filtered": "where",
        "vetoed": "semantic_exclude",
    }
    close = verdicts["close"]
    assert (close.score, close.threshold) == pytest.approx((score, score + 0.01), abs=1e-5)
    assert close.passage.text == FEE and "under the threshold" in close.reason


async def test_a_restricted_artifact_cannot_be_explained_taught_or_backtested(stack, bus, kind, desk, unique):
    async with stack.bus(unique()) as other:
        secret = await other.publish(FEE, type=kind, visible_to=[])
    for call in (bus.explain(secret), bus.teach("billing", secret)):
        with pytest.raises(NotFound):
            await call
    assert (await bus.backtest(kind)).examined == 0


async def test_a_subscription_without_meaning_cannot_be_taught(bus, kind):
    await bus.subscribe("s", kind)
    with pytest.raises(InvalidInput, match="does not match by meaning"):
        await bus.teach("s", text=FEE)


async def test_replay_and_live_traffic_meet_with_no_gap_and_no_overlap(bus, kind):
    artifacts = [Artifact(type=kind, id=str(n), payload="same text") for n in range(900)]
    await bus.publish_many([*artifacts[:300], *artifacts[:10]])
    await bus.forget("0")
    subscribing = asyncio.create_task(bus.subscribe("s", kind, semantic_match="text", start="beginning"))
    for start in range(300, 900, 20):
        await bus.publish_many(artifacts[start : start + 20])
    deliveries = await drain(bus, await subscribing)
    assert sorted(int(delivery.artifact.id) for delivery in deliveries) == list(range(1, 900))


async def test_replay_starts_at_a_time_and_only_once(bus, kind):
    await bus.publish("old", type=kind, created_at="2020-01-01")
    await bus.publish("new", type=kind, created_at="2024-01-01")
    subscription = await bus.subscribe("s", kind, start=datetime(2023, 1, 1, tzinfo=UTC))
    assert await texts(bus, subscription) == ["new"]
    assert await texts(bus, await bus.subscribe("s", kind, start="beginning")) == []


async def test_a_late_member_replays_only_what_its_group_gave_to_nobody(bus, kind, desk):
    await bus.publish_many([FEE, SOUP], type=kind)
    late = await bus.subscribe("late", kind, examples=[FEE, SOUP], group=kind, start="beginning")
    assert await winners(bus, desk | {"late": late}) == {FEE: "billing", SOUP: "late"}


async def test_the_commands_backtest_review_explain_and_teach(stack, bus, kind, desk):
    def run(*args, **options):
        return sembus(*args, url=stack.url, agent=bus.agent, **options)

    await bus.publish_many([FEE, SOUP], type=kind)
    await bus.settle()
    [result] = run("backtest", "--type", kind, "--match", "soup", "--json").records
    assert (result["examined"], result["matched"], sum(result["histogram"])) == (2, 1, 2)
    assert "1 of 2 artifacts would have matched" in run("backtest", "billing").out
    assert SOUP in run("review", "--limit", 1, stdin="x\n1\n").out
    assert run("explain", SOUP, "--json").records[0]["matched"]
    run("teach", "billing", FEE, "--not")
    assert "closer to a counter-example" in run("explain", FEE).out


async def test_calibrate_reports_and_applies(stack, bus, kind, tmp_path):
    rows = [(text, label) for label, each in EXAMPLES.items() for text in each] + [(SOUP, "food")]
    file = tmp_path / f"{kind}.csv"
    file.write_text("Text;Label\r\n" + "".join(f"{text};{label}\r\n" for text, label in rows), "utf-8-sig")
    options = {"url": stack.url, "agent": bus.agent}
    assert "team" in sembus("calibrate", file, "--label", "team", status=1, **options).err
    ran = sembus("calibrate", file, "--type", kind, "--json", **options)
    assert "one row" in ran.err and ran.records[0]["accuracy"] > 0.5 and await bus.subscriptions() == []
    assert "Saved 4 subscriptions" in sembus("calibrate", file, "--type", kind, "--apply", **options).out
    await bus.publish(PARCEL, type=kind)
    assert await texts(bus, await bus.subscription("shipping")) == [PARCEL]


async def test_teachings_are_listed_and_taken_back(stack, bus, kind, desk):
    receipt = await bus.publish({"title": "Soup", "body": SOUP}, type=kind)
    await teach_many(bus._session, "billing", [(PARCEL, False), (FEE, False), (PARCEL, True)] * 2)
    await bus.teach("billing", receipt)
    assert [(each.text, each.belongs, each.from_artifact) for each in await bus.taught("billing")] == [
        (PARCEL, True, False),
        (FEE, False, False),
        (f"Soup\t{SOUP}", True, True),
    ]
    await bus.unteach("billing", receipt)
    options = {"url": stack.url, "agent": bus.agent}
    sembus("unteach", "billing", PARCEL, **options)
    assert [each["text"] for each in sembus("taught", "billing", "--json", **options).records] == [FEE]
    assert (await bus.explain(PARCEL))[0].subscription == "shipping"
    for text, remedy in ((PARCEL, "sembus taught"), (EXAMPLES["billing"][0], "update")):
        with pytest.raises(NotFound, match=remedy):
            await bus.unteach("billing", text)


async def test_the_current_revision_hides_an_earlier_one_from_teach_and_taught(
    stack, bus, kind, desk, unique
):
    async with stack.bus(unique()) as other:
        public = await other.publish(FEE, type=kind, id="1")
        await bus.teach("billing", public)
        await other.publish(FEE, type=kind, id="1", visible_to=[])
    with pytest.raises(NotFound):
        await bus.teach("access", public)
    assert [each.text for each in await bus.taught("billing")] == [None]


async def test_a_forget_that_overtakes_a_teaching_leaves_no_text(stack, bus, kind, desk, unique, tmp_path):
    secret, connection = unique("secret"), bus._session.connection
    receipt = await bus.publish(secret, type=kind)
    log = await LogReader.open(connection, tmp_path)
    follower, store = SubscriptionFollower(log, print), connection.store

    async def overtaken(message):
        connection.store = store
        await bus.forget(receipt)
        return await store(message)

    connection.store = overtaken
    tasks = [asyncio.create_task(log.follow())]
    await follower.load()
    tasks.append(asyncio.create_task(follower.follow()))
    request = TeachRequest(name="billing", artifact=bus._session.name_of(receipt))
    with pytest.raises(NotFound, match="forgotten meanwhile"):
        await TeachApi(connection, log, follower).teach(request, bus.agent)
    stored = [event.body async for event in log.events(TOPIC, until=await log.end())]
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
    log.close()
    assert await bus.taught("billing") == [] and not any(secret.encode() in body for body in stored)


async def test_an_expelled_agent_keeps_its_deliveries_and_takes_no_more(stack, bus, kind, desk, unique):
    async with stack.bus(unique()) as other:
        await bus.admit(kind, other.agent)
        await other.subscribe("fees", kind, examples=[FEE], group=kind)
        await bus.publish(FEE, type=kind)
        await bus.settle()
        assert await bus.expel(kind, other.agent) == ["fees"]
        [info] = await other.subscriptions()
        assert (info.spec.group, info.paused, info.pending) == (None, True, 1)
        with pytest.raises(Forbidden):
            await other.subscribe("fees", kind, examples=[FEE], group=kind)
    await bus.publish(FEE, type=kind)
    assert await winners(bus, desk) == {FEE: "billing"}
    with pytest.raises(InvalidInput, match="made the group"):
        await bus.expel(kind, bus.agent)
