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
from sembus_core.protocol.subscriptions import SUBSCRIBE, SubscriptionSpec
from sembus_core.protocol.teaching import AdmitRequest


async def declare(bus: Bus, spec: SubscriptionSpec) -> None:
    """What goes is printed whole, so that it can be put back."""
    if dropped := (await bus._session.call(SUBSCRIBE, spec)).dropped:
        output.warn(dropped_notice(spec.name, dropped, output.to_json))


async def declarations_of(bus: Bus) -> Declarations:
    found = await bus.subscriptions()
    taught = {}
    for info in (info for info in found if info.taught):
        teachings = await bus.taught(info.name)
        taught[info.name] = [
            Teaching(text=each.text, belongs=each.belongs) for each in teachings if each.text
        ]
        if hidden := len(teachings) - len(taught[info.name]):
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


def differences(present: Declarations, wanted: Declarations) -> Iterator[str]:
    """What applying would change, a line for each."""
    for what, before, after in (
        ("subscription", present.subscriptions, wanted.subscriptions),
        ("schedule", present.schedules, wanted.schedules),
    ):
        known = {spec.name: fields_of(spec) for spec in before}
        for spec in after:
            if spec.name not in known:
                yield f"+ {what} {spec.name}"
            else:
                yield from (
                    f"~ {what} {spec.name}: {each}" for each in _changes(known[spec.name], fields_of(spec))
                )
    for name, teachings in wanted.taught.items():
        if new := set(teachings) - set(present.taught.get(name, ())):
            yield f"+ {output.count(len(new), 'teaching')} for {name}"
    for admission in wanted.admissions:
        if admission not in present.admissions:
            yield f"+ {admission.agent} in the group {admission.group}"


async def retention_differences(bus: Bus, wanted: Declarations) -> list[str]:
    present = {rule.type: rule.model_dump(exclude_none=True) for rule in await bus.retention()}
    lines = []
    for rule in wanted.retention:
        old = present.get(rule.type, {"type": rule.type, "searchable": True})
        changes = _changes(old, old | rule.model_dump(exclude_unset=True))
        lines += [f"~ retention of {rule.type}: {each}" for each in changes]
    return lines


async def group_differences(bus: Bus, wanted: Declarations) -> list[str]:
    present = {group.name: group for group in await bus.groups()}
    lines = []
    for request in wanted.groups:
        old = present.get(request.name, GroupSettings())
        changes = _changes(settings_of(old), settings_of(old.changed(request.changes)))
        lines += [f"~ group {request.name}: {each}" for each in changes]
    return lines


def _changes(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for key in old | new:
        was, now = old.get(key), new.get(key)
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


async def apply(bus: Bus, declared: Declarations) -> None:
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

    sections = (declared.subscriptions, declared.groups, declared.schedules, declared.retention)
    with output.progress("Applying", sum(map(len, sections))) as advance:
        for spec in declared.subscriptions:
            with step(f"subscription {spec.name!r}"):
                await declare(bus, spec)
                if teachings := declared.taught.get(spec.name):
                    await teach_many(
                        bus._session, spec.name, [(each.text, each.belongs) for each in teachings]
                    )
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
