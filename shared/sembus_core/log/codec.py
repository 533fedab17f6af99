"""An artifact as a NATS message: the payload is the body, and every other field an optional header."""

import re
from collections.abc import Iterable
from typing import Any
from urllib.parse import quote, unquote

from pydantic_core import PydanticSerializationError, from_json, to_json

from sembus_core.errors import InvalidInput, TooLarge
from sembus_core.filters import decimal_paths
from sembus_core.limits import MAX_CAUSED_BY_BYTES, MAX_HEADER_BYTES, MAX_PAYLOAD_BYTES
from sembus_core.log.tracing import trace_context
from sembus_core.protocol.artifacts import Artifact, Receipt, check_payload
from sembus_core.protocol.base import VERSION_HEADER, Message, check_version, unknown

HEADERS = {
    "id": "Sembus-Id",
    "idempotency_key": "Sembus-Idempotency-Key",
    "created_at": "Sembus-Created-At",
    "confidence": "Sembus-Confidence",
    "tags": "Sembus-Tags",
    "correlation_id": "Sembus-Correlation-Id",
    "visible_to": "Sembus-Visible-To",
    "text_fields": "Sembus-Text-Fields",
    "origin": "Sembus-Origin",
    "depth": "Sembus-Depth",
    "traceparent": "traceparent",
    "tracestate": "tracestate",
    "caused_by": "Sembus-Caused-By",
    "supersedes": "Sembus-Supersedes",
    "question": "Sembus-Question",
    "reply_to": "Sembus-Reply-To",
    "deliver_at": "Sembus-Deliver-At",
    "delay": "Sembus-Delay",
    "decimal_fields": "Sembus-Decimal-Fields",
    "thread": "Sembus-Thread",
    "thread_owner": "Sembus-Thread-Owner",
    "to": "Sembus-To",
    "hold": "Sembus-Hold",
}
# Of a conditional write: the position that its writer had read, and for an event the topic that it rests on.
SEEN_HEADER = "Sembus-Seen"
_SEEN = re.compile(r"([0-9]{1,18})(?: ([A-Za-z0-9_-]+))?")
_NO_FIELDS = (VERSION_HEADER.lower(), SEEN_HEADER.lower())
_FIELDS = {header.lower(): name for name, header in HEADERS.items()}
_DEFAULTS = {name: Artifact.model_fields[name].get_default(call_default_factory=True) for name in HEADERS}
_TRACE = ("traceparent", "tracestate")
# The headers that hold JSON, each with its type and an example.
_AS_JSON: dict[str, tuple[type, str]] = {
    **dict.fromkeys(
        ("tags", "visible_to", "text_fields", "decimal_fields"), (list, 'list, such as ["a","b"]')
    ),
    "caused_by": (list, 'list, such as [{"producer":"a","id":"b","revision":1}]'),
    "supersedes": (list, 'list, such as [{"producer":"a","id":"b"}]'),
    "reply_to": (dict, 'object, such as {"producer":"a","id":"b","revision":1}'),
}
_PLAIN = re.compile(r"[!-$&-~]*")  # visible ASCII but the percent sign
_MEANT_AS_JSON = re.compile(r"\s*(\[\s*)*\{|\s*\[\s*\[")

# A delivery repeats the payload and adds the envelope and a passage, and must itself fit in a message.
_DELIVERY_ROOM = 128 * 1024


def payload_limit(server_limit: int) -> int:
    return min(MAX_PAYLOAD_BYTES, max(server_limit - _DELIVERY_ROOM, server_limit // 2))


def encode_artifact(artifact: Artifact, limit: int) -> tuple[bytes, dict[str, str]]:
    """The body and headers, or an error for anything that readers would reject."""
    if artifact.if_revision is not None:
        raise InvalidInput("`if_revision` holds for one artifact that is stored by itself; use `publish`")
    fields = {
        name: value for name, default in _DEFAULTS.items() if (value := getattr(artifact, name)) != default
    }
    if check_payload(artifact.payload):
        fields.setdefault("decimal_fields", decimal_paths(artifact.payload))
    _check_timing(fields)
    trace = trace_context(*(fields.pop(name, None) for name in _TRACE)) if fields.keys() & _TRACE else {}
    try:
        body = to_json(artifact.payload)
        headers = {HEADERS[name]: _encode_header(value) for name, value in fields.items()} | trace
    except (PydanticSerializationError, UnicodeError) as error:
        raise InvalidInput(f"the artifact cannot be written as JSON in UTF-8: {error}") from None
    _check_size(body, {_FIELDS[header.lower()]: value for header, value in headers.items()}, limit)
    return body, headers


def fitting_causes(causes: Iterable[Receipt]) -> list[Receipt]:
    """The first causes, as many as `caused_by` has room for."""
    fitting, size = [], 1
    for cause in causes:
        size += len(_encode_header([cause])) - 1
        if size > MAX_CAUSED_BY_BYTES:
            break
        fitting.append(cause)
    return fitting


def _encode_header(value: Any) -> str:
    if isinstance(value, list | bool | Message):
        text = to_json(value).decode()
    else:
        text = value.isoformat() if hasattr(value, "isoformat") else str(value)
    return text if _PLAIN.fullmatch(text) else quote(text, safe='[]",:/')


def decode_fields(body: bytes, headers: dict[str, str], limit: int) -> dict[str, Any]:
    """The fields that a message gives, still to be validated as an artifact."""
    fields: dict[str, Any] = {}
    given: dict[str, str] = {}
    check_version(header_value(headers, VERSION_HEADER))
    for header, value in headers.items():
        if name := _FIELDS.get(lowered := header.lower()):
            given[name] = value
            fields[name] = value if name == "tracestate" else _decode_header(name, value)
        elif lowered.startswith("sembus-") and lowered not in _NO_FIELDS:
            # Ignoring a misspelt Sembus-Visible-To would show the artifact to everyone.
            raise unknown("header", header, HEADERS.values())
    # An import adds the id and the time that a bare publish left out.
    _check_size(body, given, limit, spare=128 if {"id", "created_at"} <= given.keys() else 0)
    _check_timing(fields)
    if fields.keys() & _TRACE:
        fields |= trace_context(*(fields.pop(name, None) for name in _TRACE))
    fields["payload"] = decode_payload(body)
    return fields


def seen_in(headers: dict[str, str]) -> tuple[int, str | None] | None:
    """The position and the topic that a conditional write rests on."""
    found = _SEEN.fullmatch(headers.get(SEEN_HEADER, ""))
    return (int(found[1]), found[2]) if found else None


def header_value(headers: dict[str, str], name: str) -> str | None:
    """Header names are matched in any case, as people type them."""
    name = name.lower()
    return next((value for header, value in headers.items() if header.lower() == name), None)


def _decode_header(name: str, value: str) -> Any:
    try:
        text = unquote(value, errors="strict")
    except UnicodeError:
        raise InvalidInput(f"the header {HEADERS[name]} is not percent-encoded UTF-8") from None
    if name not in _AS_JSON:
        return text
    kind, example = _AS_JSON[name]
    try:
        if isinstance(items := from_json(text), kind):
            return items
    except ValueError:
        pass
    raise InvalidInput(f"the header {HEADERS[name]} must be a JSON {example}")


def decode_payload(body: bytes, check: bool = True) -> dict[str, Any]:
    try:
        text = body.decode().removeprefix("\ufeff")
    except UnicodeError:
        raise InvalidInput("the body is not UTF-8; send a JSON object or text in UTF-8") from None
    if not text or text.isspace():
        raise InvalidInput("the body is empty; send a JSON object or text")
    try:
        value = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        if _MEANT_AS_JSON.match(text):
            raise InvalidInput(f"the body is not valid JSON ({error}); mend it and publish again") from None
        return {"text": text}
    if isinstance(value, list):
        raise InvalidInput("the body is a JSON array; send an object, or one message for each item")
    if not isinstance(value, dict):
        return {"text": value if isinstance(value, str) else text}
    if check:
        check_payload(value)
    return value


def _check_timing(fields: dict[str, Any]) -> None:
    if "delay" in fields and "deliver_at" in fields:
        raise InvalidInput("both `delay` and `deliver_at` say when to deliver; give one of them")


def _check_size(body: bytes, headers: dict[str, str], limit: int, spare: int = 0) -> None:
    """`headers` are by field. What a handler's output inherits takes no room from what the user gives."""
    header_bytes = sum(
        len(value) for name, value in headers.items() if name not in ("caused_by", "tracestate")
    )
    if (size := len(headers.get("caused_by", ""))) > MAX_CAUSED_BY_BYTES:
        raise TooLarge(
            f"caused_by has {size:,} bytes and the limit is {MAX_CAUSED_BY_BYTES:,}; name fewer causes"
        )
    if len(body) > limit:
        raise TooLarge(f"the payload has {len(body):,} bytes and the limit is {limit:,}; split it")
    if header_bytes > MAX_HEADER_BYTES + spare:
        raise TooLarge(
            f"id, tags and the other envelope fields have {header_bytes:,} bytes "
            f"and the limit is {MAX_HEADER_BYTES:,}; move long text into the payload"
        )
