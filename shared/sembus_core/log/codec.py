"""An artifact as a NATS message: the payload is the body, and every other field an optional header."""

import re
from collections.abc import Iterable
from contextlib import suppress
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
_LIST_OF_NAMES = (list, 'list, such as ["a","b"]')
# The headers that hold JSON, each with its type and an example.
_AS_JSON: dict[str, tuple[type, str]] = {
    "tags": _LIST_OF_NAMES,
    "visible_to": _LIST_OF_NAMES,
    "text_fields": _LIST_OF_NAMES,
    "decimal_fields": _LIST_OF_NAMES,
    "caused_by": (list, 'list, such as [{"producer":"a","id":"b","revision":1}]'),
    "supersedes": (list, 'list, such as [{"producer":"a","id":"b"}]'),
    "reply_to": (dict, 'object, such as {"producer":"a","id":"b","revision":1}'),
}
_PLAIN = re.compile(r"[!-$&-~]*")  # visible ASCII but the percent sign
_MEANT_AS_JSON = re.compile(r"\s*(\[\s*)*\{|\s*\[\s*\[")

# A delivery repeats the payload and adds the envelope and a passage, and must itself fit in a message.
_DELIVERY_ROOM_BYTES = 128 * 1024
# An import adds the id and the time that a bare publish left out, and must not fail for that.
_IMPORT_ROOM_BYTES = 128


def payload_limit(server_limit: int) -> int:
    return min(MAX_PAYLOAD_BYTES, max(server_limit - _DELIVERY_ROOM_BYTES, server_limit // 2))


def encode_artifact(artifact: Artifact, limit: int) -> tuple[bytes, dict[str, str]]:
    """The body and headers, or an error for anything that readers would reject."""
    if artifact.if_revision is not None:
        raise InvalidInput("`if_revision` holds for one artifact that is stored by itself; use `publish`")
    fields = {}
    for name, default in _DEFAULTS.items():
        value = getattr(artifact, name)
        if value != default:
            fields[name] = value
    has_decimals = check_payload(artifact.payload)
    if has_decimals:
        fields.setdefault("decimal_fields", decimal_paths(artifact.payload))
    _check_timing(fields)
    trace = _pop_trace(fields)
    try:
        body = to_json(artifact.payload)
        headers = {HEADERS[name]: _encode_header(value) for name, value in fields.items()} | trace
    except (PydanticSerializationError, UnicodeError) as error:
        raise InvalidInput(f"the artifact cannot be written as JSON in UTF-8: {error}") from None
    _check_size(body, {_FIELDS[header.lower()]: value for header, value in headers.items()}, limit)
    return body, headers


def fitting_causes(causes: Iterable[Receipt]) -> list[Receipt]:
    """The first causes, as many as `caused_by` has room for."""
    fitting = []
    size = len("[")
    for cause in causes:
        size += len(_encode_header(cause)) + len(",")
        if size > MAX_CAUSED_BY_BYTES:
            break
        fitting.append(cause)
    return fitting


def _pop_trace(fields: dict[str, Any]) -> dict[str, str]:
    """Take the W3C trace context out of the fields, and return what is valid of it."""
    if "traceparent" not in fields and "tracestate" not in fields:
        return {}
    return trace_context(fields.pop("traceparent", None), fields.pop("tracestate", None))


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
        lowered = header.lower()
        name = _FIELDS.get(lowered)
        if name:
            given[name] = value
            fields[name] = value if name == "tracestate" else _decode_header(name, value)
        elif lowered.startswith("sembus-") and lowered not in _NO_FIELDS:
            # Ignoring a misspelt Sembus-Visible-To would show the artifact to everyone.
            raise unknown("header", header, HEADERS.values())
    may_be_imported = "id" in given and "created_at" in given
    _check_size(body, given, limit, spare=_IMPORT_ROOM_BYTES if may_be_imported else 0)
    _check_timing(fields)
    fields.update(_pop_trace(fields))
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
    with suppress(ValueError):
        decoded = from_json(text)
        if isinstance(decoded, kind):
            return decoded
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
    size = len(headers.get("caused_by", ""))
    if size > MAX_CAUSED_BY_BYTES:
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
