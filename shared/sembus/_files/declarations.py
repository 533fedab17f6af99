"""Subscriptions and admissions, as `sembus apply` reads them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sembus._files.decoding import name_of
from sembus._files.records import loose
from sembus._files.yaml_files import read_yaml
from sembus_core.errors import InvalidInput
from sembus_core.protocol.base import unknown
from sembus_core.protocol.subscriptions import SubscriptionSpec
from sembus_core.protocol.teaching import AdmitRequest

_SECTIONS = ("subscriptions", "admit")


@dataclass(frozen=True)
class Declarations:
    subscriptions: list[SubscriptionSpec]
    admissions: list[AdmitRequest]


def read_declarations(source: str | Path, *, encoding: str = "utf-8") -> Declarations:
    """All that the file declares. Any mistake in it raises InvalidInput."""
    documents = read_yaml(source, encoding=encoding)
    specs: dict[str, SubscriptionSpec] = {}
    admissions: list[AdmitRequest] = []
    try:
        for sections in map(_sections, documents):
            for entry in _entries(sections.get("subscriptions", [])):
                spec = _spec(entry, len(specs) + 1)
                if specs.setdefault(spec.name, spec) is not spec:
                    raise InvalidInput(f"subscription {spec.name!r} is declared twice; rename or remove one")
            admissions += _admissions(sections.get("admit", {}))
        if not (specs or admissions):
            raise InvalidInput("it declares nothing; list some under `subscriptions:`")
    except InvalidInput as error:
        raise type(error)(f"{name_of(source)}: {error}") from None
    return Declarations(list(specs.values()), admissions)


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
    if stray := sections.keys() - set(_SECTIONS):
        raise unknown("section", min(stray), _SECTIONS)
    return sections


def _entries(section: Any) -> list[Any]:
    if isinstance(section, list):
        return section
    if isinstance(section, dict) and all(isinstance(entry, dict) for entry in section.values()):
        return [{"name": name} | entry for name, entry in section.items()]
    raise InvalidInput("`subscriptions:` takes a list; start each entry with `- name:`")


def _spec(entry: Any, position: int) -> SubscriptionSpec:
    which = str(position)
    try:
        if not isinstance(entry, dict):
            raise InvalidInput("it has no keys; start it with `- name:`")
        fields = _keys(entry)
        if isinstance(fields.get("name"), str):
            which = repr(fields["name"][:80])
        if empty := [key for key, value in entry.items() if value is None and _widens(key)]:
            raise InvalidInput(f"{empty[0]} is empty, which would admit everything; fill it in or remove it")
        return SubscriptionSpec.checked(**fields)
    except InvalidInput as error:
        raise type(error)(f"subscription {which}: {error}") from None


def _widens(key: str) -> bool:
    return loose(key) in ("type", "where", "semantic match", "examples")


def _admissions(section: Any) -> Iterator[AdmitRequest]:
    if not isinstance(section, dict):
        raise InvalidInput("`admit:` takes each group with its agents, as in `support: [billing-bot]`")
    for group, agents in section.items():
        for agent in agents if isinstance(agents, list) else [agents]:
            try:
                yield AdmitRequest.checked(group=group, agent=agent)
            except InvalidInput as error:
                raise InvalidInput(f"admit: {error}") from None
