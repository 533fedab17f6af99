"""`if_revision`, and declaring again, through each interface."""

import json
from decimal import Decimal

import httpx
import nats
import pytest

from sembus import Conflict, InvalidInput


async def test_a_publish_holds_only_at_the_revision_that_it_names(bus, kind):
    subscription = await bus.subscribe("all", kind, where={"total": {"$gt": 0}})
    with pytest.raises(Conflict, match="does not exist"):
        await bus.publish({"total": 1}, type=kind, id="x", if_revision=1)
    first = await bus.publish({"total": Decimal("2.50")}, type=kind, id="x", if_revision=0)
    with pytest.raises(Conflict, match=f"exists already, at revision {first.revision}"):
        await bus.publish({"total": 3}, type=kind, id="x", if_revision=0)
    second = await bus.publish({"total": 4}, type=kind, id="x", if_revision=first.revision)
    with pytest.raises(Conflict, match=f"at revision {second.revision}"):
        await bus.publish({"total": 5}, type=kind, id="x", if_revision=first.revision)
    await bus.settle()
    assert [each.artifact.payload["total"] for each in await subscription.fetch(10)] == ["2.50", 4]
    await bus.forget("x")
    with pytest.raises(Conflict):
        await bus.publish({"total": 6}, type=kind, id="x", if_revision=second.revision)
    await bus.publish({"total": 7}, type=kind, id="x", if_revision=0)


async def test_a_key_makes_a_conditional_publish_safe_to_repeat(bus, kind):
    first, again = [
        await bus.publish("a", type=kind, id="x", idempotency_key="k", if_revision=0) for _ in "12"
    ]
    assert first == again
    repeat = await bus.publish("a", type=kind, id="x", idempotency_key="k")
    await bus.publish("b", type=kind, id="x", if_revision=repeat.revision)


async def test_a_condition_that_cannot_hold_is_refused(bus, kind):
    with pytest.raises(InvalidInput, match="needs an `id`"):
        await bus.publish("a", type=kind, if_revision=0)
    with pytest.raises(InvalidInput, match="use `publish`"):
        await bus.publish_many(["a", "b"], type=kind, if_revision=0)


async def test_a_conflict_reaches_http_bare_nats_and_the_shell(stack, bus, kind):
    artifact = {"type": kind, "payload": {"id": "x"}, "id": "x", "if_revision": 0}
    async with httpx.AsyncClient(headers={"Sembus-Agent": bus.agent}, trust_env=False) as http:
        responses = [await http.post(f"{stack.http_url()}/v1/publish", json=artifact) for _ in "12"]
    assert [each.status_code for each in responses] == [200, 409]
    async with await nats.connect(stack.url) as bare:
        subject = f"sembus.api.router.publish_if.{bus.agent}"
        reply = await bare.request(subject, json.dumps(artifact).encode(), timeout=10)
    assert json.loads(reply.data)["code"] == "conflict"
    done = stack.cli(
        *("publish", "-", "--type", kind, "--id", "id", "--if-revision", 0),
        input='{"id": "x"}',
        agent=bus.agent,
    )
    assert done.returncode and "exists already" in done.stderr


async def test_a_subscription_changes_only_at_the_revision_that_is_named(bus, kind):
    await bus.subscribe("s", kind, if_revision=0)
    with pytest.raises(Conflict):
        await bus.subscribe("s", kind, if_revision=0)
    [read] = await bus.subscriptions()
    changed = await bus.update("s", ack_wait=5, if_revision=read.revision)
    assert changed.revision > read.revision
    with pytest.raises(Conflict):
        await bus.subscribe("s", kind, if_revision=read.revision)


async def test_declaring_again_keeps_the_examples_that_it_does_not_name(stack, bus, kind, unique, tmp_path):
    group = unique("desk")

    async def examples():
        [info] = await bus.subscriptions()
        return info.spec.examples, info.spec.counter_examples, info.taught

    await bus.subscribe(
        "s", kind, group=group, examples=["a refund", "a bill"], counter_examples=["a parcel"]
    )
    await bus.teach("s", text="an invoice")
    await bus.subscribe("s", kind, group=group, ack_wait=5)
    async with httpx.AsyncClient(headers={"Sembus-Agent": bus.agent}, trust_env=False) as http:
        declaration = {"name": "s", "type": kind, "group": group}
        assert (await http.post(f"{stack.http_url()}/v1/subscriptions", json=declaration)).is_success
    (tmp_path / "routes.yaml").write_text(json.dumps(declaration | {"max_attempts": 2}))
    assert stack.cli("apply", tmp_path / "routes.yaml", agent=bus.agent).returncode == 0
    options = ("--max-attempts", 3, "--backoff", "2s", "--rate-limit", "60/min", "--max-in-flight", 4)
    done = stack.cli("subscribe", "s", "--type", kind, "--group", group, *options, agent=bus.agent)
    assert (done.returncode, done.stderr) == (0, "")
    assert await examples() == (["a refund", "a bill"], ["a parcel"], 1)
    spec = (await bus.subscription("s")).spec
    assert (spec.max_attempts, spec.backoff, spec.rate_limit, spec.max_in_flight) == (3, 2, "60/min", 4)

    await bus.subscribe("s", kind, group=group, counter_examples=["a bill"])
    assert await examples() == (["a refund"], ["a bill"], 1)
    await bus.subscribe("s", kind, group=group, description="Money", examples=[])
    assert await examples() == ([], ["a bill"], 1)


async def test_a_new_member_with_nothing_to_route_by_is_refused(bus, kind, unique):
    with pytest.raises(InvalidInput, match="needs a description"):
        await bus.subscribe("s", kind, group=unique("desk"))


@pytest.mark.parametrize("field", ["deliver_at", "created_at"])
async def test_a_time_of_day_without_a_zone_is_refused(bus, kind, field):
    with pytest.raises(InvalidInput, match="has no time zone"):
        await bus.publish("a", type=kind, **{field: "2031-01-01T09:00"})
