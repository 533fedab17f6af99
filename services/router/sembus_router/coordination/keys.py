"""What an artifact is joined or batched by. Keys are compared as text, so 42, 42.0 and "42" are one key."""

import re
from typing import Any, NamedTuple

from sembus_core.protocol.artifacts import StoredArtifact, digest

_NUMBER = re.compile(r"-?\d[\d.e+-]*")
_BOOLEANS = {"true": "True", "false": "False"}


class Key(NamedTuple):
    """Stored as digests, so that no user's text waits in a join."""

    digest: str | None
    problem: str = ""  # why there is no key
    former: str | None = None  # the digest under which format 2 stored this key's number or boolean


def key_of(artifact: StoredArtifact, path: str) -> Key:
    envelope = artifact.envelope() if path.startswith("@") else {}
    value = envelope[path] if path in envelope else _value_at(artifact.payload, path)
    if isinstance(value, list | dict):
        return Key(None, f"its {path!r} is a list or an object; a key is a text, a number or a boolean")
    text = _as_text(value)
    if not text.strip():
        return Key(None, f"it has no {path!r} to go by; publish it with one")
    former = text if _NUMBER.fullmatch(text) else _BOOLEANS.get(text)
    return Key(digest(repr(text)), former=former and digest(former))


def _as_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value if isinstance(value, str) else repr(value)


def _value_at(value: Any, path: str) -> Any:
    """A name may hold dots itself, as column names do."""
    if isinstance(value, list):
        value = {str(place): item for place, item in enumerate(value)}
    if not isinstance(value, dict):
        return None
    if path in value:
        return value[path]
    for at, character in enumerate(path):
        if character == "." and path[:at] in value:
            found = _value_at(value[path[:at]], path[at + 1 :])
            if found is not None:
                return found
    return None
