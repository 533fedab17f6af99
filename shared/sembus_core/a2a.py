"""An A2A message's parts as a payload, and back. Only the gateway's A2A side and `attach` import this.

The text parts become `text`, and the fields of a data part become the payload's own. Files, and data that
does not fit, stay in `parts` as they came. A URL is passed on, and never fetched.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from a2a.types import Message, Part
from google.protobuf.json_format import MessageToDict, ParseDict, ParseError

from sembus_core.protocol.artifacts import Artifact

DEFAULT_TYPE = "Message"
MESSAGE_TAG = "a2a-message:"  # before the id that the sender gave its message

_TEXT = "text"
_PARTS = "parts"
_EXTRAS = "a2a"  # the message's own fields, if it has any
_RESERVED = {_TEXT, _PARTS, _EXTRAS}
_MESSAGE_FIELDS = ("metadata", "extensions", "referenceTaskIds")
_LARGEST_EXACT_INTEGER = 2**53


def is_text(part: Part) -> bool:
    """A text with a file's name is a file."""
    return part.HasField("text") and not part.filename


def payload_of(parts: Sequence[Part]) -> dict[str, Any]:
    texts = [part.text for part in parts if is_text(part)]
    payload: dict[str, Any] = {_TEXT: "\n".join(texts)} if texts else {}
    others = [_with_integers(MessageToDict(part)) for part in parts if not is_text(part)]
    merged = next(filter(_is_plain_data, others), None)
    if merged:
        others.remove(merged)
        payload |= merged["data"]
    if others:
        payload[_PARTS] = others
    return payload


def _with_integers(value: Any) -> Any:
    """The SDK reads every number as a float, and an order 17 must not arrive as 17.0."""
    if isinstance(value, dict):
        return {key: _with_integers(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_with_integers(each) for each in value]
    if isinstance(value, float) and value.is_integer() and abs(value) <= _LARGEST_EXACT_INTEGER:
        return int(value)
    return value


def _is_plain_data(part: dict[str, Any]) -> bool:
    """Whether nothing is lost when its fields become the payload's."""
    data = part.get("data")
    if not isinstance(data, dict) or not data or _RESERVED & data.keys():
        return False
    return part in ({"data": data}, {"data": data, "mediaType": "application/json"})


def parts_of(payload: dict[str, Any]) -> list[Part]:
    """At least one part, for any payload."""
    fields = dict(payload)
    parts = []
    if isinstance(fields.get(_TEXT), str):
        parts.append(Part(text=fields.pop(_TEXT)))
    kept = _parsed_parts(fields.get(_PARTS))
    if kept:
        del fields[_PARTS]
    if fields or not (parts or kept):
        parts.append(ParseDict({"data": fields, "mediaType": "application/json"}, Part()))
    return parts + kept


def _parsed_parts(value: Any) -> list[Part]:
    """Empty where `parts` is a field of the user's own, such as a list of spare parts."""
    if not isinstance(value, list) or not all(isinstance(each, dict) for each in value):
        return []
    try:
        parts = [ParseDict(each, Part()) for each in value]
    except ParseError:
        return []
    return parts if all(part.WhichOneof("content") for part in parts) else []


def message_payload(message: Message) -> dict[str, Any]:
    payload = payload_of(message.parts)
    if message.metadata or message.extensions or message.reference_task_ids:
        whole = _with_integers(MessageToDict(message))
        payload[_EXTRAS] = {name: whole[name] for name in _MESSAGE_FIELDS if name in whole}
    return payload


def message_of(artifact: Artifact) -> Message:
    """The message that an artifact holds, without its role, task and context."""
    message = Message(message_id=tagged(artifact.tags, MESSAGE_TAG))
    payload = dict(artifact.payload)
    if message.message_id and isinstance(payload.get(_EXTRAS), dict):
        ParseDict(payload.pop(_EXTRAS), message, ignore_unknown_fields=True)
    message.parts.extend(parts_of(payload))
    return message


def text_fields_of(payload: dict[str, Any]) -> list[str] | None:
    """The fields that carry meaning. A file's bytes and a message's metadata do not."""
    if _PARTS not in payload and _EXTRAS not in payload:
        return None
    own = [name for name in payload if name not in (_PARTS, _EXTRAS)]
    return [*own, f"{_PARTS}.text", f"{_PARTS}.data", f"{_PARTS}.filename"]


def tagged(tags: Iterable[str], prefix: str) -> str:
    """What follows the prefix in the first tag that has it; empty if none does."""
    return next((tag.removeprefix(prefix) for tag in tags if tag.startswith(prefix)), "")
