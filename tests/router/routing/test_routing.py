import json

import nats
import pytest

from sembus import InvalidInput, NotFound
from tests.support.messages import drain, own_entries, texts

BREACH = "Hackers exploited a security hole in our login page"
REFUND = "Please refund the invoice that was charged twice"
FILLER = (
    "The committee met on Tuesday to go through the minutes of the previous meeting in some detail. " * 12
)


async def test_a_message_reaches_those_that_mean_it_and_no_other(bus, kind):
    security = await bus.subscribe("security", kind, semantic_match="security vulnerability")
    billing = await bus.subscribe("billing", kind, semantic_match="refund of a payment")
    await bus.publish_many([BREACH, REFUND], type=kind)
    [delivery] = await drain(bus, security)
    assert delivery.passage.text == BREACH and not delivery.degraded
    assert delivery.score == pytest.approx(await bus.similarity(BREACH, "security vulnerability"), abs=1e-5)
    assert await texts(bus, billing) == [REFUND]


async def test_eight_subscriptions_with_one_query_get_eight_deliveries(bus, kind):
    subscriptions = [await bus.subscribe(f"s{n}", kind, semantic_match="security") for n in range(8)]
    await bus.publish(BREACH, type=kind)
    found = [await drain(bus, subscription) for subscription in subscriptions]
    assert len({delivery.id for [delivery] in found}) == 8


async def test_only_what_follows_a_declaration_is_matched_by_it(bus, kind):
    await bus.publish("before", type=kind)
    subscription = await bus.subscribe("s", kind)
    await bus.publish("first", type=kind)
    await bus.subscribe("s", kind, tags=["x"])
    await bus.publish("untagged", type=kind)
    await bus.publish("tagged", type=kind, tags=["x", "y"])
    assert await texts(bus, subscription) == ["first", "tagged"]


async def test_each_cheap_check_decides(stack, bus, kind, unique):
    async with stack.bus(unique()) as other:
        subscription = await bus.subscribe("s", kind, from_agents=[other.agent], where={"n": {"$gt": 1}})
        await bus.publish({"text": "producer", "n": 2}, type=kind)
        await other.publish({"text": "type", "n": 2}, type=unique())
        await other.publish({"text": "where", "n": 1}, type=kind)
        await other.publish({"text": "hidden", "n": 2}, type=kind, visible_to=["somebody"])
        await other.publish({"text": "shown", "n": 2}, type=kind, visible_to=[bus.agent])
    assert await texts(bus, subscription) == ["shown"]


async def test_all_queries_must_match_and_the_lowest_is_the_score(bus, kind):
    queries = ["security", {"query": "login page", "threshold": 0.2}]
    subscription = await bus.subscribe("s", kind, semantic_match=queries, semantic_threshold=0.3)
    await bus.publish_many([BREACH, "The page is blue"], type=kind)
    [delivery] = await drain(bus, subscription)
    assert [each.threshold for each in delivery.scores] == [0.3, 0.2]
    assert delivery.score == min(each.score for each in delivery.scores)


async def test_an_exclusion_vetoes_and_missing_text_does_not(bus, kind):
    subscription = await bus.subscribe("s", kind, semantic_exclude={"query": "refund", "field": "note"})
    await bus.publish_many([{"text": "a", "note": REFUND}, {"text": "b", "note": BREACH}, "c"], type=kind)
    assert await texts(bus, subscription) == ["b", "c"]


async def test_missing_null_and_blank_text_never_match_even_at_threshold_zero(bus, kind):
    wanted = {"query": "null", "field": "a.note"}
    subscription = await bus.subscribe("s", kind, semantic_match=wanted, semantic_threshold=0)
    payloads = [{"a": {"note": note}, "text": repr(note)} for note in (None, " ", 5, "lasagne recipe")]
    await bus.publish_many([*payloads, "null"], type=kind)
    assert await texts(bus, subscription) == ["'lasagne recipe'"]


async def test_zero_stays_zero_and_one_can_be_reached(bus, kind):
    everything = await bus.subscribe("all", kind, semantic_match="tax law", semantic_threshold=0)
    same = await bus.subscribe("same", kind, semantic_match=BREACH, semantic_threshold=1)
    await bus.publish_many(["yummy!", BREACH], type=kind, confidence=0)
    assert [delivery.artifact.confidence for delivery in await drain(bus, everything)] == [0, 0]
    assert await texts(bus, same) == [BREACH]


async def test_one_sentence_in_a_long_text_is_found_and_cited(bus, kind):
    subscription = await bus.subscribe("s", kind, semantic_match="security vulnerability")
    payload = {"title": "Résumé 📎", "body": f"{FILLER}{BREACH}."}
    await bus.publish(payload, type=kind)
    [delivery] = await drain(bus, subscription)
    [span] = delivery.passage.spans
    assert BREACH in delivery.passage.text == payload[span.field][span.start : span.end]


async def test_text_fields_choose_what_carries_meaning(bus, kind):
    subscription = await bus.subscribe("s", kind, semantic_match="security vulnerability")
    await bus.publish({"text": REFUND, "footer": BREACH}, type=kind, text_fields=["text"])
    assert await drain(bus, subscription) == []


async def test_a_replacement_is_routed_and_a_repeated_key_is_not(bus, kind):
    subscription = await bus.subscribe("s", kind)
    for text, key in [("one", "a"), ("one again", "a"), ("two", "b"), ("one once more", "a")]:
        await bus.publish(text, type=kind, id="same id, any text ✓", idempotency_key=key)
    assert await texts(bus, subscription) == ["one", "two", "one once more"]


async def test_what_nobody_matches_is_kept_with_its_near_misses(bus, kind, unique):
    await bus.subscribe("far", kind, semantic_match="gardening")
    await bus.subscribe("near", kind, semantic_match="security", semantic_threshold=0.9)
    await bus.subscribe("plain", kind, where={"text": "taken"})
    await bus.publish_many([BREACH, "taken"], type=kind)
    await bus.publish(BREACH, type=unique("Unsubscribed"))
    [entry] = await own_entries(bus, "unmatched")
    assert entry.artifact.payload == {"text": BREACH}
    assert {miss.subscription for miss in entry.near_misses} == {"near", "far"}


async def test_a_bare_nats_client_publishes_and_a_bad_message_blocks_nothing(stack, bus, kind):
    subscription = await bus.subscribe("s", kind, semantic_match="security")
    subject = f"sembus.publish.{bus.agent}.{kind}"
    client = await nats.connect(stack.url)
    for body, headers in [
        (b'{"text": ', None),
        (b"\xff\xfe", None),
        (b"x" * 1_100_000, None),
        (b"{}", {"Sembus-Version": "2"}),
        (b"{}", {"Sembus-Visibel-To": '["a"]'}),
        (json.dumps({"message": BREACH}).encode(), {"Sembus-Id": "caf%C3%A9", "Status": "404"}),
    ]:
        await client.request(subject, body, headers=headers, timeout=30)
    await client.close()
    assert [delivery.artifact.id for delivery in await drain(bus, subscription)] == ["café"]
    reasons = [entry.reason for entry in await own_entries(bus, "rejected")]
    causes = ["not valid JSON", "not UTF-8", "1,100,000 bytes", "newer", "Sembus-Visible-To"]
    assert all(cause in reason for cause, reason in zip(causes, reasons, strict=True))


async def test_text_past_the_passage_limit_is_refused_openly_and_still_reaches_plain_subscribers(bus, kind):
    plain = await bus.subscribe("plain", kind)
    await bus.subscribe("semantic", kind, semantic_match={"query": "anything", "field": "noise"})
    await bus.publish({"text": "y", "noise": "!" * 600_000}, type=kind, text_fields=["text"])
    assert await texts(bus, plain) == ["y"]
    assert "passages" in (await own_entries(bus, "rejected"))[0].reason


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"semantic_match": []}, "empty"),
        ({"semantic_match": {"query": "a", "treshold": 0.5}}, "did you mean 'threshold'"),
        ({"semantic_match": "a", "semantic_threshold": 1.5}, "semantic_threshold"),
        ({"semantic_mach": "a"}, "did you mean 'semantic_match'"),
        ({"where": {"a": {"$gtt": 1}}}, r"\$gt"),
        ({"examples": ["a"], "counter_examples": ["a"]}, "both an example and a counter-example"),
        ({"group": "g"}, "needs a description"),
        ({"group": "g", "examples": ["a"], "on_degraded": "deliver"}, "on_degraded"),
        ({"group": "g", "examples": ["a"], "where": lambda _: True}, "callable"),
    ],
)
async def test_a_mistake_is_refused_when_subscribing(bus, kind, conditions, message):
    with pytest.raises(InvalidInput, match=message):
        await bus.subscribe("s", kind, **conditions)
    assert await bus.subscriptions() == []


async def test_a_name_starts_afresh_after_unsubscribing(bus, kind):
    await bus.subscribe("s", kind)
    await bus.publish("old", type=kind)
    await bus.unsubscribe("s")
    with pytest.raises(NotFound):
        await bus.unsubscribe("s")
    subscription = await bus.subscribe("s", kind, ack_wait=5)
    await bus.publish("new", type=kind)
    assert await texts(bus, subscription) == ["new"]
