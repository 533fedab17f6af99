import asyncio
import json

import pytest

from sembus import Forbidden, InvalidInput, NotFound
from sembus_core.protocol.changes import SubscriptionChange
from sembus_core.protocol.groups import ConfigureGroup, ListGroups
from sembus_core.settings import Settings
from sembus_router.api.groups import GroupApi
from sembus_router.subscriptions.follower import SubscriptionFollower
from tests.support.tickets import EXAMPLES


async def test_only_the_named_settings_change_and_none_clears(bus, kind, desk):
    await bus.subscribe("people", kind)
    await bus.configure_group(kind, fallback="people", winners=2, thread_idle="1h")
    await bus.configure_group(kind, winners=None, judge_share=0.5)
    [group] = await bus.groups(kind)
    assert (group.fallback, group.winners, group.judge_share, group.thread_idle) == ("people", 1, 0.5, 3600)
    assert (group.creator, group.types) == (bus.agent, [kind])
    assert [member.name for member in group.members] == sorted(EXAMPLES)


async def test_a_stranger_sees_a_group_without_its_examples_and_cannot_configure_it(own_log):
    follower = SubscriptionFollower(own_log[1], print)
    following = asyncio.create_task(follower.follow())
    member = {"name": "billing", "group": "desk", "examples": EXAMPLES["billing"]}
    await follower.change("maker", SubscriptionChange.checked(subscribe=member))
    api = GroupApi(Settings(operators="admin"), follower)

    async def examples_for(agent):
        return (await api.groups(ListGroups(), agent)).groups[0].members[0].examples

    assert await examples_for("stranger") == []
    assert await examples_for("maker") == await examples_for("admin") == EXAMPLES["billing"]
    with pytest.raises(Forbidden, match="who made the group"):
        await api.configure(ConfigureGroup(name="desk", winners=2), "stranger")
    assert (await api.configure(ConfigureGroup(name="desk", winners=2), "admin")).winners == 2
    following.cancel()


@pytest.mark.parametrize(
    ("settings", "error", "cause"),
    [
        ({}, InvalidInput, "name a setting"),
        ({"winners": 0}, InvalidInput, "winners"),
        ({"judge_share": 20}, InvalidInput, "judge_share"),
        ({"thread_idle": "soon"}, InvalidInput, "not a duration"),
        ({"fallback": "nobody"}, NotFound, "declare it first"),
        ({"judge": "billing"}, InvalidInput, "cannot judge"),
    ],
)
async def test_a_mistake_is_refused_when_it_is_declared(bus, kind, desk, settings, error, cause):
    with pytest.raises(error, match=cause):
        await bus.configure_group(kind, **settings)


async def test_a_group_that_is_made_anew_has_the_defaults(bus, kind):
    await bus.subscribe("only", kind, examples=EXAMPLES["billing"], group=kind)
    await bus.configure_group(kind, winners=3)
    await bus.unsubscribe("only")
    await bus.subscribe("only", kind, examples=EXAMPLES["billing"], group=kind)
    assert (await bus.groups(kind))[0].winners == 1


async def test_a_file_and_the_shell_configure_a_group(stack, bus, kind, desk):
    def run(*words, input=None):
        done = stack.cli(*words, input=input, agent=bus.agent)
        assert done.returncode == 0, done.stderr
        return done.stdout

    file = f"groups:\n  {kind}: {{fallback: billing, thread-idle: 2h}}\n"
    assert 'thread_idle becomes "2h"' in run("apply", "-", "--dry-run", input=file)
    run("apply", "-", input=file)
    changed = json.loads(run("configure-group", kind, "--winners", "2", "--fallback", "none", "--json"))
    assert (changed["fallback"], changed["winners"], changed["thread_idle"]) == (None, 2, 7200)
    assert "thread_idle: 7200" in run("subscriptions", "--yaml")
