"""What nobody takes: listeners do not hide it, and a fallback gets it."""

import pytest

from sembus import Artifact, InvalidInput
from sembus._client.drafts import encode, store
from tests.support.messages import drain, own_entries, texts
from tests.support.tickets import EXAMPLES, FEE, PARCEL, SOUP


async def unmatched(bus):
    return {entry.artifact.payload["text"]: entry.reason for entry in await own_entries(bus, "unmatched")}


async def test_a_listener_does_not_hide_what_no_query_takes(bus, kind):
    await bus.subscribe("billing", kind, semantic_match="invoices, bills and charges")
    audit = await bus.subscribe("audit", kind)
    _, soup = await bus.publish_many([FEE, SOUP], type=kind)
    assert list(await unmatched(bus)) == [SOUP]
    assert await texts(bus, audit) == [FEE, SOUP]
    assert (await bus.trace(soup)).status == "unmatched"


async def test_a_filter_that_takes_it_is_no_listener(bus, kind):
    await bus.subscribe("billing", kind, semantic_match="invoices")
    await bus.subscribe("on-call", kind, tags=["urgent"])
    await bus.publish(SOUP, type=kind, tags=["urgent"])
    assert await unmatched(bus) == {}


async def test_a_query_for_other_producers_leaves_a_listeners_artifact_matched(bus, kind):
    await bus.subscribe("billing", kind, semantic_match="invoices", from_agents=["somebody-else"])
    await bus.subscribe("audit", kind)
    await bus.publish(SOUP, type=kind)
    assert await unmatched(bus) == {}


async def test_the_fallback_gets_only_what_no_member_takes_and_it_is_still_offered(bus, kind, desk):
    people = await bus.subscribe("people", kind)
    await bus.publish(PARCEL, type=kind)
    await bus.configure_group(kind, fallback="people")
    _, soup = await bus.publish_many([FEE, SOUP], type=kind)
    assert await texts(bus, people) == [PARCEL, SOUP]  # before, it was a listener
    assert await unmatched(bus) == {SOUP: "no member took it, so it went to the fallback people"}
    trace = await bus.trace(soup)
    assert (trace.status, [each.via for each in trace.deliveries]) == ("routed", ["fallback"])


async def test_the_fallback_gets_nothing_that_it_may_not_see(stack, bus, kind, desk, unique):
    async with stack.bus(unique("people")) as other:
        people = await other.subscribe("people", "Elsewhere")
        await bus.configure_group(kind, fallback=f"{other.agent}/people")
        await bus.publish("a private soup", type=kind, visible_to=[])
        await bus.publish(SOUP, type=kind)
        assert await texts(other, people) == [SOUP]


async def test_to_gives_it_to_that_member_whatever_its_meaning(bus, kind, desk):
    await bus.update("access", tags=["never"])
    await bus.publish(FEE, type=kind, to="access")
    receipt = await bus.publish(SOUP, type=kind, to=f"{bus.agent}/access")
    assert [await texts(bus, each) for each in desk.values()] == [[], [FEE, SOUP], []]
    assert [each.via for each in (await bus.trace(receipt)).deliveries] == ["to"]
    assert await unmatched(bus) == {}


async def test_to_can_name_a_group_which_others_then_leave_it_to(bus, kind, desk, unique):
    rival = await bus.subscribe("rival", kind, examples=EXAMPLES["billing"], group=unique("other"))
    await bus.publish(FEE, type=kind, to=kind)
    assert (await texts(bus, desk["billing"]), await texts(bus, rival)) == ([FEE], [])


async def test_a_to_that_names_no_member_is_refused_or_else_recorded(bus, kind, desk):
    await bus.subscribe("audit", kind)
    with pytest.raises(InvalidInput, match="no member of a group has that name"):
        await bus.publish(FEE, type=kind, to="biling")
    await store(bus._session, *encode(bus._session, [Artifact(type=kind, payload=FEE, to="biling")]))
    assert "it is for biling" in (await unmatched(bus))[FEE]
    assert await drain(bus, desk["billing"]) == []


async def test_visibility_holds_against_to(stack, bus, kind, desk, unique):
    async with stack.bus(unique("customer")) as customer:
        await customer.publish(FEE, type=kind, to="billing", visible_to=[])
        assert list(await unmatched(customer)) == [FEE]
    assert await drain(bus, desk["billing"]) == []
