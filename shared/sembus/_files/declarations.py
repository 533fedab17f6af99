"""Subscriptions, teachings, groups, admissions, schedules and retention, as `sembus apply` reads them."""

import graphlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from sembus._client.conditions import targets_first
from sembus._files.decoding import name_of
from sembus._files.records import loose
from sembus._files.yaml_files import read_yaml, write_yaml
from sembus_core.errors import InvalidInput
from sembus_core.protocol.artifacts import Artifact
from sembus_core.protocol.base import unknown
from sembus_core.protocol.coordination import ScheduleSpec
from sembus_core.protocol.durations import spelt
from sembus_core.protocol.groups import ConfigureGroup
from sembus_core.protocol.retention import RetainRequest
from sembus_core.protocol.routes import Route
from sembus_core.protocol.subscriptions import SubscriptionSpec
from sembus_core.protocol.teaching import AdmitRequest
from sembus_core.protocol.teaching import TextTeaching as Teaching

__all__ = ["Declarations", "Teaching", "as_yaml", "fields_of", "read_declarations"]

T = TypeVar("T")

_SECTIONS = ("subscriptions", "groups", "admit", "schedules", "retention")
_TIMING = ("name", "cron", "timezone", "every")
_OF_TICKS = (
    "type",
    "payload",
    "confidence",
    "tags",
    "correlation_id",
    "visible_to",
    "text_fields",
    "decimal_fields",
)


@dataclass(frozen=True)
class Declarations:
    subscriptions: list[SubscriptionSpec]
    admissions: list[AdmitRequest]
    schedules: list[ScheduleSpec] = field(default_factory=list)
    taught: dict[str, list[Teaching]] = field(default_factory=dict)  # by subscription
    retention: list[RetainRequest] = field(default_factory=list)
    groups: list[ConfigureGroup] = field(default_factory=list)
    others: list[Route] = field(default_factory=list)  # the subscriptions that name their `agent`

    def routes(self, agent: str) -> dict[tuple[str, str], Route]:
        """By agent and name, with escalations' targets first. `agent` is who applies the file."""
        own = [Route(spec=spec, taught=self.taught.get(spec.name, [])) for spec in self.subscriptions]
        routes: dict[tuple[str, str], Route] = {}
        targets = {}
        for route in [*own, *self.others]:
            key = route.agent or agent, route.spec.name
            if routes.setdefault(key, route) is not route:
                raise InvalidInput(f"subscription {'/'.join(key)!r} is declared twice; rename or remove one")
            owner, _, name = (route.spec.escalate_to or "").rpartition("/")
            targets[key] = owner or key[0], name
        graph = {key: {target} & routes.keys() for key, target in targets.items()}
        try:
            return {key: routes[key] for key in graphlib.TopologicalSorter(graph).static_order()}
        except graphlib.CycleError as error:
            circle = " to ".join("/".join(key) for key in reversed(error.args[1]))
            raise InvalidInput(
                f"escalation goes in a circle, from {circle}; remove one escalate_to"
            ) from None


def read_declarations(source: str | Path, *, encoding: str = "utf-8") -> Declarations:
    """All that the file declares, with escalations' targets first. Any mistake raises InvalidInput."""
    documents = read_yaml(source, encoding=encoding)
    try:
        parts = list(map(_sections, documents))
        routes = _named(parts, "subscription", _subscription)
        own = [route for route in routes if route.agent is None]
        declared = Declarations(
            targets_first(route.spec for route in own),
            [admission for sections in parts for admission in _admissions(sections.get("admit", {}))],
            _named(parts, "schedule", _schedule),
            {route.spec.name: route.taught for route in own if route.taught},
            [rule for sections in parts for rule in _retention(sections.get("retention", []))],
            _named(parts, "group", _group),
            [route for route in routes if route.agent],
        )
        if not any(vars(declared).values()):
            raise InvalidInput("it declares nothing; list some under `subscriptions:`")
    except InvalidInput as error:
        raise type(error)(f"{name_of(source)}: {error}") from None
    return declared


def as_yaml(declared: Declarations) -> str:
    """What `read_declarations` reads back as the same."""
    admitted: dict[str, list[str]] = {}
    for each in declared.admissions:
        admitted.setdefault(each.group, []).append(each.agent)
    subscriptions = [fields_of(spec) for spec in declared.subscriptions]
    for fields in subscriptions:
        taught = declared.taught.get(fields["name"])
        if taught:
            fields["taught"] = [
                each.model_dump(exclude=None if each.by_model else {"by_model"}) for each in taught
            ]
    groups = [each.model_dump(exclude_unset=True) for each in declared.groups]
    others = {"groups": groups, "admit": admitted, "schedules": list(map(fields_of, declared.schedules))}
    return write_yaml({"subscriptions": subscriptions} | {key: each for key, each in others.items() if each})


def fields_of(spec: SubscriptionSpec | ScheduleSpec) -> dict[str, Any]:
    """Those that are not at their default, as a file spells them."""
    fields = spec.model_dump(mode="json", exclude_defaults=True)
    fields |= {key: value for key, value in fields.pop("artifact", {}).items() if key in _OF_TICKS}
    for owner in (fields, fields.get("join", {}), fields.get("batch", {})):
        for key in owner.keys() & {"ack_wait", "deadline", "within", "wait", "every"}:
            if float(owner[key]).is_integer():
                owner[key] = spelt(owner[key])
    return fields


def _keys(mapping: dict[str, Any]) -> dict[str, Any]:
    """With keys in any case and with `-` for `_`, and without those that were left empty."""
    fields = {loose(key).replace(" ", "_"): value for key, value in mapping.items()}
    if len(fields) < len(mapping):
        raise InvalidInput("one key is given in two spellings; remove one")
    return {key: value for key, value in fields.items() if value is not None}


def _sections(document: Any) -> dict[str, Any]:
    if not isinstance(document, dict):
        return {"subscriptions": document}
    sections = _keys(document)
    if "name" in sections and "subscriptions" not in sections:
        return {"subscriptions": [document]}
    stray = sections.keys() - set(_SECTIONS)
    if stray:
        raise unknown("section", min(stray), _SECTIONS)
    return sections


def _named(documents: list[dict[str, Any]], what: str, read: Callable[[dict[str, Any]], T]) -> list[T]:
    """The entries of one section, of which each has a name of its own."""
    found: dict[str, T] = {}
    for entry in (entry for sections in documents for entry in _entries(sections.get(f"{what}s", []), what)):
        which = str(len(found) + 1)
        try:
            if not isinstance(entry, dict):
                raise InvalidInput("it has no keys; start it with `- name:`")
            name = _keys(entry).get("name")
            agent = _keys(entry).get("agent")
            if isinstance(name, str):
                which = repr(f"{agent}/{name}"[:160] if agent else name[:80])
            item = read(entry)
        except InvalidInput as error:
            raise type(error)(f"{what} {which}: {error}") from None
        if found.setdefault(which, item) is not item:
            raise InvalidInput(f"{what} {which} is declared twice; rename or remove one")
    return list(found.values())


def _entries(section: Any, what: str) -> list[Any]:
    if isinstance(section, list):
        return section
    if isinstance(section, dict) and all(isinstance(entry, dict) for entry in section.values()):
        return [{"name": name} | entry for name, entry in section.items()]
    raise InvalidInput(f"`{what}s:` takes a list; start each entry with `- name:`")


def _subscription(entry: dict[str, Any]) -> Route:
    empty = [key for key, value in entry.items() if value is None and _widens(key)]
    if empty:
        raise InvalidInput(f"{empty[0]} is empty, which would admit everything; fill it in or remove it")
    fields = _keys(entry)
    fields |= {key: _keys(fields[key]) for key in ("join", "batch") if isinstance(fields.get(key), dict)}
    taught = fields.pop("taught", [])
    if not isinstance(taught, list) or not all(isinstance(each, dict) for each in taught):
        raise InvalidInput(
            "`taught:` takes a list, as in `- {text: my card was charged twice, belongs: true}`"
        )
    agent = fields.pop("agent", None)
    spec = SubscriptionSpec.checked(**fields)
    return Route.checked(spec=spec, agent=agent, taught=[Teaching.checked(**_keys(each)) for each in taught])


def _schedule(entry: dict[str, Any]) -> ScheduleSpec:
    fields = _keys(entry)
    stray = fields.keys() - {*_TIMING, *_OF_TICKS}
    if stray:
        raise unknown("key", min(stray), (*_TIMING, *_OF_TICKS))
    timing = {key: fields.pop(key) for key in _TIMING if key in fields}
    return ScheduleSpec.checked(**timing, artifact=Artifact.checked(**{"payload": {}} | fields))


def _group(entry: dict[str, Any]) -> ConfigureGroup:
    """Here null clears a setting, so it is kept."""
    return ConfigureGroup.checked(**{loose(key).replace(" ", "_"): each for key, each in entry.items()})


def _widens(key: str) -> bool:
    return loose(key) in ("type", "where", "semantic match", "examples")


def _retention(section: Any) -> Iterator[RetainRequest]:
    if not isinstance(section, list) or not all(isinstance(entry, dict) for entry in section):
        raise InvalidInput("`retention:` takes a list, as in `- {type: Log, max_age: 30d}`")
    for position, entry in enumerate(section, 1):
        try:  # here null lifts a bound, so it is kept
            yield RetainRequest.checked(**{loose(key).replace(" ", "_"): each for key, each in entry.items()})
        except InvalidInput as error:
            raise InvalidInput(f"retention rule {position}: {error}") from None


def _admissions(section: Any) -> Iterator[AdmitRequest]:
    if not isinstance(section, dict):
        raise InvalidInput("`admit:` takes each group with its agents, as in `support: [billing-bot]`")
    for group, agents in section.items():
        for agent in agents if isinstance(agents, list) else [agents]:
            try:
                yield AdmitRequest.checked(group=group, agent=agent)
            except InvalidInput as error:
                raise InvalidInput(f"admit: {error}") from None
