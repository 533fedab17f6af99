"""Reading back and retention, through the services."""

import json
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field, create_model

from sembus import Artifact, InvalidInput, NotFound
from tests.support.cli import sembus
from tests.support.messages import drain
from tests.support.stack import eventually


async def test_an_artifact_is_got_by_id_or_receipt_and_only_by_those_who_may_see_it(stack, bus, kind, unique):
    first = await bus.publish({"n": 1}, type=kind, id="T-1")
    async with stack.bus(unique("reader")) as reader:
        assert (await reader.get("T-1", producer=bus.agent)).payload == {"n": 1}
        await bus.publish({"n": 2}, type=kind, id="T-1", visible_to=[])
        with pytest.raises(NotFound):
            await reader.get(first, revision=first.revision)
        assert await reader.count(kind) == 0
    assert (await bus.get(first)).payload == {"n": 2}
    assert (await bus.get("T-1", revision=first.revision)).payload == {"n": 1}
    await bus.forget(first)
    with pytest.raises(NotFound, match="T-1"):
        await bus.get("T-1")


async def test_a_list_has_no_cap_and_filters_by_value(bus, kind):
    order = create_model(kind, __base__=BaseModel, total=(Decimal, Field(alias="Total")), at=(datetime, ...))
    start = datetime(2030, 1, 1, tzinfo=UTC)
    await bus.publish_many([order(Total=n, at=start + timedelta(hours=n)) for n in range(150)])
    assert [int(each.payload["Total"]) async for each in bus.list(order, newest_first=True)] == [*range(150)][
        ::-1
    ]
    assert await bus.count(order, {"total": {"$gt": 99}, "at": {"$lt": start + timedelta(days=5)}}) == 20
    with pytest.raises(InvalidInput, match=r"\$gt"):
        await bus.count(kind, {"total": {"$gtt": 1}})


async def test_what_expires_leaves_every_read_but_a_waiting_delivery_and_a_teaching_stay(bus, kind):
    waiting = await bus.subscribe("waiting", kind)
    await bus.subscribe("taught", kind, examples=["a refund"])
    receipt = await bus.publish("The cellar is flooded", type=kind)
    await bus.ingest([Artifact(type=kind, payload="The roof leaks")])
    await bus.teach("taught", receipt)
    assert len((await bus.search("cellar roof", type=kind)).hits) == 2
    rule = await bus.retain(kind, max_age=timedelta(seconds=1))
    assert rule in await bus.retention()

    async def gone():
        return not await bus.count(kind) and not (await bus.search("cellar roof", type=kind)).hits

    await eventually(gone, interval=0.3)
    assert len(await drain(bus, waiting)) == 2
    assert await drain(bus, await bus.subscribe("replay", kind, start="beginning")) == []
    assert {info.name: info.taught for info in await bus.subscriptions()}["taught"] == 1


def test_the_commands_get_list_count_and_forget_in_bulk(stack, kind, unique):
    agent = unique("agent")

    def run(*args, **options):
        return sembus(*args, url=stack.url, agent=agent, **options)

    long = "long " * 100
    for id, team in (("a", "red"), ("b", "blue"), ("b", "red"), ("c", "blue")):
        row = json.dumps({"id": id, "team": team, "text": f"\x1b[31m{long}"})
        run("publish", "-", "--type", kind, "--id", "id", stdin=row)
    shown = run("get", "b").out
    assert long in shown and '"team": "red"' in shown and "\x1b" not in shown
    older = run("get", "b", "--revisions", "--json").records[-1]["revision"]
    assert run("get", "b", "--revision", older, "--json").records[0]["payload"]["team"] == "blue"
    assert "no artifact" in run("get", "z", status=1).err
    listed = run("list", "--type", kind, "--newest-first", "--limit", 2, "--json").records
    assert [each["id"] for each in listed] == ["c", "b"] and agent in run("list", "--type", kind).out

    red = ("--type", kind, "--where", "team=red")
    assert "2 artifacts" in run("forget", *red, stdin="n\n", status=1).err
    assert run("count", *red).out == "2\n"
    assert "Forgot 2" in run("forget", *red, stdin="y\n").out
    assert [each["id"] for each in run("list", "--type", kind, "--json").records] == ["c"]

    assert "for 30d, with the last 2" in run("retain", kind, "--max-age", "30d", "--revisions", 2).out
    assert "duration" in run("retain", kind, "--max-age", "soon", status=1).err
    assert "for ever" in run("retain", kind, "--max-age", "none", "--revisions", "none").out
    assert kind not in run("retention").out
