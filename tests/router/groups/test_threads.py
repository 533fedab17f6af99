"""A thread stays with its member until a message clearly belongs to another."""

import pytest

from sembus import Artifact
from sembus_core.protocol.threads import THREAD, ThreadRequest
from tests.support.messages import drain
from tests.support.tickets import FEE, PARCEL, SOUP

YES = "yes, the second one"
DESCRIPTIONS = {
    "billing": "Handles refunds, invoices and charges.",
    "shipping": "Tracks parcels, and deals with late or damaged deliveries.",
    "access": "Helps with passwords, logins and locked accounts.",
}


async def said(bus, kind, text, thread="t", **envelope):
    """Who got a message, and the trace's reason."""
    receipt = await bus.publish(text, type=kind, thread=thread, **envelope)
    await bus.settle()
    deliveries = [each for each in (await bus.trace(receipt)).deliveries if each.group]
    return (deliveries[0].subscription, deliveries[0].reason) if deliveries else (None, None)


async def takers(bus, kind, texts, **envelope):
    return [(await said(bus, kind, text, **envelope))[0] for text in texts]


async def read(bus, **request):
    thread = await bus._session.call(THREAD, ThreadRequest(thread="t", **request))
    return [each.payload["text"] for each in thread.artifacts]


@pytest.fixture
async def customer(stack, unique):
    async with stack.bus(unique("customer")) as bus:
        yield bus


async def test_a_follow_up_stays_and_a_new_topic_moves_and_the_trace_says_so(customer, kind, desk):
    turns = [await said(customer, kind, text) for text in (FEE, YES, SOUP, PARCEL, YES)]
    assert [name for name, _ in turns] == ["billing"] * 3 + ["shipping"] * 2
    assert "stayed" in turns[1][1] and "moved here from billing" in turns[3][1]
    assert await takers(customer, kind, [YES], thread=None) == [None]


async def test_descriptions_are_enough(bus, kind):
    for name, description in DESCRIPTIONS.items():
        await bus.subscribe(name, kind, description=description, group=kind)
    turns = [
        "I was charged twice",
        YES,
        "forget the refund, where is my parcel?",
        "thanks",
        "I cannot log in",
    ]
    assert await takers(bus, kind, turns) == ["billing", "billing", "shipping", "shipping", "access"]


async def test_a_short_request_with_a_number_still_moves(bus, kind, desk):
    turns = [FEE, "it was on March 3", "where is parcel 4471?", "no", "reset my password"]
    assert await takers(bus, kind, turns) == ["billing", "billing", "shipping", "shipping", "access"]


async def test_threads_in_one_batch_are_routed_as_one_by_one(bus, kind, desk):
    turns = [("a", FEE), ("b", PARCEL), ("a", YES), ("b", YES), ("a", PARCEL), ("c", YES), ("a", YES)]
    await bus.publish_many([Artifact(type=kind, payload=text, thread=thread) for thread, text in turns])
    got = {name: [each.artifact.thread for each in await drain(bus, one)] for name, one in desk.items()}
    assert {name: sorted(each) for name, each in got.items()} == {
        "billing": ["a", "a"],
        "access": [],
        "shipping": ["a", "a", "b", "b"],
    }


async def test_two_agents_threads_of_one_name_are_apart(bus, customer, kind, desk):
    await said(customer, kind, FEE)
    assert await takers(bus, kind, [YES, PARCEL]) == [None, "shipping"]
    assert await takers(customer, kind, [YES]) == ["billing"]


async def test_hold_keeps_the_next_message_and_only_that(bus, customer, kind, desk):
    await said(customer, kind, FEE)
    [delivery] = await drain(bus, desk["billing"])
    await delivery.reply("Which order do you mean?", hold=True)
    name, reason = await said(customer, kind, PARCEL)
    assert name == "billing" and "hold" in reason
    assert await takers(customer, kind, [PARCEL]) == ["shipping"]


async def test_to_moves_the_thread(customer, kind, desk):
    await said(customer, kind, FEE)
    await said(customer, kind, "hello", to="access")
    assert await takers(customer, kind, [YES]) == ["access"]


async def test_assign_reroute_and_decline_move_the_thread(bus, customer, kind, desk):
    await bus.assign("access", await customer.publish(FEE, type=kind, thread="t"), teach=False)
    assert await takers(customer, kind, [YES]) == ["access"]
    [delivery] = await desk["access"].fetch(1, timeout=60)
    await delivery.reroute("shipping")
    assert await takers(customer, kind, [YES]) == ["shipping"]
    await bus.subscribe("people", kind)
    await bus.configure_group(kind, fallback="people")
    await said(customer, kind, "I was charged for a late delivery", thread="other", to="billing")
    [delivery] = await desk["billing"].fetch(1, timeout=60)
    await delivery.decline("not about money")
    assert await takers(customer, kind, [YES], thread="other") == ["shipping"]


async def test_a_group_of_one_keeps_its_follow_ups(bus, kind):
    await bus.subscribe("billing", kind, semantic_match="bills and charges", group=kind)
    assert await takers(bus, kind, [YES, FEE, YES]) == [None, "billing", "billing"]


async def test_the_fallback_keeps_a_thread_only_by_hold(bus, kind, desk):
    people = await bus.subscribe("people", kind)
    await bus.configure_group(kind, fallback="people")
    await said(bus, kind, SOUP)
    [delivery] = await drain(bus, people)
    await delivery.reply("What is it about?", hold=True)
    assert await takers(bus, kind, [FEE, FEE]) == [None, "billing"]
    assert len(await drain(bus, people)) == 1


async def test_an_idle_thread_starts_afresh(bus, customer, kind, desk):
    await said(customer, kind, FEE)
    await bus.configure_group(kind, thread_idle="1ms")
    assert await takers(customer, kind, [YES]) == [None]


async def test_a_message_that_the_holder_may_not_see_does_not_reach_it(bus, customer, kind, desk):
    await said(customer, kind, FEE)
    assert await takers(customer, kind, [YES], visible_to=[]) == [None]
    assert await takers(customer, kind, [YES]) == ["billing"]


async def test_a_false_claim_neither_joins_nor_holds_nor_moves(stack, bus, customer, kind, desk, unique):
    first = await customer.publish(FEE, type=kind, thread="t")
    await bus.settle()
    claim = {"thread": "t", "thread_owner": customer.agent, "caused_by": first}
    async with stack.bus(unique("stranger")) as stranger:
        own = await stranger.subscribe("own", unique("Step"))
        step = await stranger.publish(Artifact(type=own.spec.type[0], payload="a step", **claim))
        await stranger.settle()
        await stranger.publish(Artifact(type="Answer", payload="stay", reply_to=first, hold=True, **claim))
        await stranger.publish(Artifact(type=kind, payload=PARCEL, **claim | {"caused_by": step}))
    [forged] = await drain(bus, desk["shipping"])
    assert (forged.artifact.thread, forged.artifact.thread_owner) == (None, None)
    assert await takers(customer, kind, [YES, "I cannot log in"]) == ["billing", "access"]
    assert await read(customer) == [FEE, YES, "I cannot log in"]


async def test_a_thread_is_read_in_the_order_of_the_conversation(bus, customer, kind, desk):
    await customer.publish_many([FEE, YES, "thanks"], type=kind, thread="t")
    first, second, _ = await drain(bus, desk["billing"])
    await first.reply("Which one?")
    await first.reply("a note to myself", visible_to=[])
    await second.reply("Refunded.")
    assert await read(customer) == [FEE, "Which one?", YES, "Refunded.", "thanks"]
    assert await read(customer, limit=2) == ["Refunded.", "thanks"]
    earlier = await read(bus, owner=customer.agent, before=second.artifact.revision)
    assert earlier == [FEE, "Which one?", "a note to myself"]
    await customer.forget(first.artifact)
    assert await read(customer) == ["Which one?", YES, "Refunded.", "thanks"]
