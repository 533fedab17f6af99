"""An agent's declarations: reading them from a bus, comparing them with a file's, and applying those."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sembus import Bus
from sembus._cli import output
from sembus._client.conditions import dropped_notice
from sembus._client.teaching import teach_many
from sembus._files.declarations import Declarations, Teaching, fields_of
from sembus_core.errors import SembusError
from sembus_core.protocol.coordination import SCHEDULE
from sembus_core.protocol.durations import spelt
from sembus_core.protocol.groups import ConfigureGroup, GroupSettings
from sembus_core.protocol.routes import SUBSCRIBE_FOR, OwnedSpec, Route
from sembus_core.protocol.subscriptions import (
    SUBSCRIBE,
    SUBSCRIPTIONS,
    ListSubscriptions,
    SubscriptionInfo,
    SubscriptionSpec,
)
from sembus_core.protocol.teaching import AdmitRequest


async def declare(bus: Bus, spec: SubscriptionSpec, owner: str | None = None) -> None:
    """What goes is printed whole, so that it can be put back."""
    if owner is None:
        info = await bus._session.call(SUBSCRIBE, spec)
    else:
        info = await bus._session.call(SUBSCRIBE_FOR, OwnedSpec(spec=spec, agent=owner))
    if info.dropped:
        output.warn(dropped_notice(spec.name, info.dropped, output.to_json))


async def declarations_of(bus: Bus) -> Declarations:
    found = await bus.subscriptions()
    taught = {}
    for info in (info for info in found if info.taught):
        teachings = await bus.taught(info.name)
        taught[info.name] = [
            Teaching(text=each.text, belongs=each.belongs, by_model=each.by_model)
            for each in teachings
            if each.text
        ]
        hidden = len(teachings) - len(taught[info.name])
        if hidden:
            output.warn(
                f"{info.name}: {output.count(hidden, 'teaching')} left out, which {bus.agent} may not see"
            )
    admitted = sorted(
        {(info.spec.group, agent) for info in found for agent in info.admitted if agent != bus.agent}
    )
    return Declarations(
        [info.spec for info in found],
        [AdmitRequest.checked(group=group, agent=agent) for group, agent in admitted],
        [info.spec for info in await bus.schedules()],
        taught,
        groups=[
            ConfigureGroup.checked(name=group.name, **settings_of(group))
            for group in await bus.groups()
            if group.creator == bus.agent and settings_of(group)
        ],
    )


def settings_of(group: GroupSettings) -> dict[str, Any]:
    """Those that are not at their default, as a person writes them."""
    settings = group.model_dump(include=set(GroupSettings.model_fields), exclude_defaults=True)
    for name in settings.keys() & {"judge_timeout", "thread_idle"}:
        settings[name] = spelt(settings[name])
    return settings


async def subscriptions_for(bus: Bus, declared: Declarations) -> list[SubscriptionInfo]:
    """Those on the bus that the file can speak of: everyone's, if it names other agents."""
    request = ListSubscriptions(all_agents=_names_others(bus, declared), counts=False)
    return (await bus._session.call(SUBSCRIPTIONS, request)).subscriptions


async def pruned(bus: Bus, declared: Declarations) -> list[SubscriptionInfo]:
    """What the file no longer names: of its agents, and with several agents also of its groups."""
    routes = declared.routes(bus.agent)
    agents = {agent for agent, _ in routes} or {bus.agent}
    groups = {route.spec.group for route in routes.values()} - {None}
    gone = [
        info
        for info in await subscriptions_for(bus, declared)
        if (info.agent, info.name) not in routes and (info.agent in agents or info.spec.group in groups)
    ]
    # A subscription cannot end while another escalates to it.
    ending = Declarations([], [], others=[Route(spec=info.spec, agent=info.agent) for info in gone])
    by_key = {(info.agent, info.name): info for info in gone}
    return [by_key[key] for key in reversed(ending.routes(bus.agent))]


async def pruned_schedules(bus: Bus, declared: Declarations) -> list[str]:
    if declared.others and not declared.subscriptions and not declared.schedules:
        return []  # the file says nothing of this agent
    named = {spec.name for spec in declared.schedules}
    return [info.spec.name for info in await bus.schedules() if info.spec.name not in named]


async def differences(bus: Bus, wanted: Declarations, prune: bool) -> list[str]:
    """What applying would change, a line for each."""
    present = await subscriptions_for(bus, wanted)
    lines = await _route_differences(bus, present, wanted)
    schedules = {info.spec.name: fields_of(info.spec) for info in await bus.schedules()}
    for spec in wanted.schedules:
        lines += _difference(f"schedule {spec.name}", schedules.get(spec.name), fields_of(spec))
    admitted = {(info.spec.group, agent) for info in present for agent in info.admitted}
    for admission in wanted.admissions:
        if (admission.group, admission.agent) not in admitted:
            lines.append(f"+ {admission.agent} in the group {admission.group}")
    if wanted.groups:
        lines += await _group_differences(bus, wanted)
    if wanted.retention:
        lines += await _retention_differences(bus, wanted)
    if prune:
        lines += [
            f"- subscription {_address(bus, info.agent, info.name)}" for info in await pruned(bus, wanted)
        ]
        lines += [f"- schedule {name}" for name in await pruned_schedules(bus, wanted)]
    return lines


async def _route_differences(bus: Bus, present: list[SubscriptionInfo], wanted: Declarations) -> list[str]:
    known = {(info.agent, info.name): info for info in present}
    declared: list[str] = []
    taught: list[str] = []
    for (agent, name), route in wanted.routes(bus.agent).items():
        old = known.get((agent, name))
        address = _address(bus, agent, name)
        spec = route.spec.in_place_of(old.spec) if old else route.spec
        declared += _difference(
            f"subscription {address}", fields_of(old.spec) if old else None, fields_of(spec)
        )
        new = {(each.text, each.belongs) for each in route.taught}
        if new and old and old.taught:
            new -= {(each.text, each.belongs) for each in await bus.taught(name, owner=agent)}
        if new:
            taught.append(f"+ {output.count(len(new), 'teaching')} for {address}")
    return declared + taught


def _difference(what: str, old: dict[str, Any] | None, new: dict[str, Any]) -> list[str]:
    return [f"+ {what}"] if old is None else [f"~ {what}: {each}" for each in _changes(old, new)]


def _names_others(bus: Bus, declared: Declarations) -> bool:
    return any(route.agent != bus.agent for route in declared.others)


def _address(bus: Bus, agent: str, name: str) -> str:
    return name if agent == bus.agent else f"{agent}/{name}"


async def _retention_differences(bus: Bus, wanted: Declarations) -> list[str]:
    present = {rule.type: rule.model_dump(exclude_none=True) for rule in await bus.retention()}
    lines = []
    for rule in wanted.retention:
        old = present.get(rule.type, {"type": rule.type, "searchable": True})
        changes = _changes(old, old | rule.model_dump(exclude_unset=True))
        lines += [f"~ retention of {rule.type}: {each}" for each in changes]
    return lines


async def _group_differences(bus: Bus, wanted: Declarations) -> list[str]:
    present = {group.name: group for group in await bus.groups()}
    lines = []
    for request in wanted.groups:
        old = present.get(request.name, GroupSettings())
        changes = _changes(settings_of(old), settings_of(old.changed(request.changes)))
        lines += [f"~ group {request.name}: {each}" for each in changes]
    return lines


def _changes(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for key in old | new:
        was = old.get(key)
        now = new.get(key)
        if was == now:
            continue
        if isinstance(was, list) and isinstance(now, list):
            yield from (f"{key} loses {output.to_json(each)}" for each in was if each not in now)
            yield from (f"{key} gains {output.to_json(each)}" for each in now if each not in was)
            if all(each in now for each in was) and all(each in was for each in now):
                yield f"{key} changes its order"
        elif now is None:
            yield f"{key} is dropped; it was {output.to_json(was)}"
        else:
            yield f"{key} becomes {output.to_json(now)}" + (
                "" if was is None else f"; it was {output.to_json(was)}"
            )


async def apply(bus: Bus, declared: Declarations, prune: bool = False) -> list[str]:
    """Returns what `prune` ended."""
    routes = declared.routes(bus.agent)
    if _names_others(bus, declared):
        await subscriptions_for(bus, declared)  # refuses whoever is no operator, before anything changes
    done = 0

    @contextmanager
    def step(what: str) -> Iterator[None]:
        nonlocal done
        try:
            yield
        except SembusError as error:
            applied = f" (the {done:,} before it are applied)" if done else ""
            raise type(error)(f"{what}: {error}{applied}") from None
        done += 1
        advance(1)

    sections = (routes, declared.groups, declared.schedules, declared.retention)
    with output.progress("Applying", sum(map(len, sections))) as advance:
        for (agent, name), route in routes.items():
            with step(f"subscription {_address(bus, agent, name)!r}"):
                await declare(bus, route.spec, route.agent)
                for by_model in (True, False):
                    lessons = [
                        (each.text, each.belongs) for each in route.taught if each.by_model == by_model
                    ]
                    await teach_many(bus._session, name, lessons, owner=route.agent, by_model=by_model)
        # These come after, because a group exists only once it has a member.
        for admission in declared.admissions:
            await bus.admit(admission.group, admission.agent)
        for group in declared.groups:
            with step(f"group {group.name!r}"):
                await bus.configure_group(group.name, **group.changes)
        for schedule in declared.schedules:
            with step(f"schedule {schedule.name!r}"):
                await bus._session.call(SCHEDULE, schedule)
        for rule in declared.retention:
            with step(f"retention of {rule.type}"):
                await bus.retain(**rule.model_dump(exclude_unset=True))
    return await _prune(bus, declared) if prune else []


async def _prune(bus: Bus, declared: Declarations) -> list[str]:
    ended = []
    for info in await pruned(bus, declared):
        await bus.unsubscribe(info.name, owner=info.agent)
        ended.append(f"subscription {_address(bus, info.agent, info.name)}")
    for name in await pruned_schedules(bus, declared):
        await bus.unschedule(name)
        ended.append(f"schedule {name}")
    return ended
