"""An operator applies several agents' routes from one file, and prunes what it no longer names."""

import json


async def test_one_file_declares_several_agents_routes_and_prunes_them(bus, kind, run, unique):
    money, parcels, bystander = (bus.acting_as(unique("agent")) for _ in range(3))
    await bystander.subscribe("audit", kind)
    await bus.subscribe("mine", kind)
    member = {"name": "desk", "type": kind, "group": kind, "examples": ["where is my parcel"]}
    routes = [
        member | {"agent": money.agent, "deadline": "1h", "escalate_to": f"{parcels.agent}/late"},
        member | {"agent": parcels.agent, "taught": [{"text": "a box"}]},
        {"name": "late", "agent": parcels.agent, "type": kind + "Late"},
    ]
    file = json.dumps({"subscriptions": routes, "groups": [{"name": kind, "winners": 2}]})
    assert f"+ subscription {money.agent}/desk" in run("apply", "-", "--dry-run", stdin=file).out
    assert run("apply", "-", stdin=file).out == "Applied 3 subscriptions, 1 teaching and 1 group.\n"
    [group] = await bus.groups(kind)
    assert {each.agent for each in group.members} == {money.agent, parcels.agent} and group.winners == 2
    assert "Nothing would change." in run("apply", "-", "--dry-run", "--prune", stdin=file).out

    less = json.dumps([{"name": "desk", "type": kind, "group": kind, "agent": parcels.agent}])
    planned = run("apply", "-", "--dry-run", "--prune", stdin=less).out.splitlines()[:-1]
    assert planned == [f"- subscription {money.agent}/desk", f"- subscription {parcels.agent}/late"]
    assert f"Ended the subscription {money.agent}/desk." in run("apply", "-", "--prune", stdin=less).out
    left = [[each.name for each in await agent.subscriptions()] for agent in (money, parcels, bystander, bus)]
    assert left == [[], ["desk"], ["audit"], ["mine"]]
    assert (await parcels.subscriptions())[0].spec.examples == ["where is my parcel"]


async def test_an_agents_own_file_prunes_only_its_own(bus, kind, run, unique):
    mate = bus.acting_as(unique("agent"))
    for name in ("kept", "dropped"):
        await bus.subscribe(name, kind, examples=[name], group=kind)
    await bus.admit(kind, mate.agent)
    await mate.subscribe("theirs", kind, examples=["theirs"], group=kind)
    await bus.schedule("tick", {}, type=kind + "Tick", every="1h")
    file = json.dumps([{"name": "kept", "type": kind, "group": kind}])
    run("apply", "-", stdin=file)
    assert len(await bus.subscriptions()) == 2
    [record] = run("apply", "-", "--prune", "--json", stdin=file).records
    assert record["ended"] == ["subscription dropped", "schedule tick"]
    assert {each.name for each in (await bus.groups(kind))[0].members} == {"kept", "theirs"}
    twice = json.dumps([{"name": "kept"}, {"name": "kept", "agent": bus.agent}])
    assert "declared twice" in run("apply", "-", stdin=twice, status=1).err
