"""An artifact as a NATS message: the payload is the body, and every other field an optional header."""

import json
import re
from typing import Any
from urllib.parse import quote, unquote

from pydantic_core import PydanticSerializationError, from_json, to_json

from sembus_core.errors import InvalidInput, TooLarge
from sembus_core.limits import MAX_HEADER_BYTES, MAX_PAYLOAD_BYTES
from sembus_core.protocol.artifacts import Artifact, check_payload
from sembus_core.protocol.base import VERSION_HEADER, check_version, unknown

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
}
_FIELDS = {header.lower(): name for name, header in HEADERS.items()}
_DEFAULTS = {name: Artifact.model_fields[name].get_default(call_default_factory=True) for name in HEADERS}
_LISTS = frozenset({"tags", "visible_to", "text_fields"})
_PLAIN = re.compile(r"[!-$&-~]*")  # visible ASCII but the percent sign
_MEANT_AS_JSON = re.compile(r"\s*(\[\s*)*\{|\s*\[\s*\[")

# A delivery repeats the payload and adds the envelope and a passage, and must itself fit in a message.
_DELIVERY_ROOM = 128 * 1024


def payload_limit(server_limit: int) -> int:
    return min(MAX_PAYLOAD_BYTES, max(server_limit - _DELIVERY_ROOM, server_limit // 2))


def encode_artifact(artifact: Artifact, limit: int) -> tuple[bytes, dict[str, str]]:
    """The body and headers, or an error for anything that readers would reject."""
    check_payload(artifact.payload)
    try:
        body = to_json(artifact.payload)
        headers = {
            header: _encode_header(value)
            for name, header in HEADERS.items()
            if (value := getattr(artifact, name)) != _DEFAULTS[name]
        }
    except (PydanticSerializationError, UnicodeError) as error:
        raise InvalidInput(f"the artifact cannot be written as JSON in UTF-8: {error}") from None
    _check_size(body, sum(map(len, headers.values())), limit)
    return body, headers


def _encode_header(value: Any) -> str:
    if isinstance(value, list):
        text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    else:
        text = value.isoformat() if hasattr(value, "isoformat") else str(value)
    return text if _PLAIN.fullmatch(text) else quote(text, safe='[]",:/')


def decode_fields(body: bytes, headers: dict[str, str], limit: int) -> dict[str, Any]:
    """The fields that a message gives, still to be validated as an artifact."""
    fields: dict[str, Any] = {}
    size = 0
    check_version(header_value(headers, VERSION_HEADER))
    for header, value in headers.items():
        if name := _FIELDS.get(lowered := header.lower()):
            fields[name] = _decode_header(name, value)
            size += len(value)
        elif lowered.startswith("sembus-") and lowered != VERSION_HEADER.lower():
            # Ignoring a misspelt Sembus-Visible-To would show the artifact to everyone.
            raise unknown("header", header, HEADERS.values())
    _check_size(body, size, limit)
    fields["payload"] = _decode_payload(body)
    return fields


def header_value(headers: dict[str, str], name: str) -> str | None:
    """Header names are matched in any case, as people type them."""
    name = name.lower()
    return next((value for header, value in headers.items() if header.lower() == name), None)


def _decode_header(name: str, value: str) -> Any:
    try:
        text = unquote(value, errors="strict")
    except UnicodeError:
        raise InvalidInput(f"the header {HEADERS[name]} is not percent-encoded UTF-8") from None
    if name not in _LISTS:
        return text
    try:
        if isinstance(items := from_json(text), list):
            return items
    except ValueError:
        pass
    raise InvalidInput(f'the header {HEADERS[name]} must be a JSON list, such as ["a","b"]')


def _decode_payload(body: bytes) -> dict[str, Any]:
    try:
        text = body.decode("utf-8-sig")
    except UnicodeError:
        raise InvalidInput("the body is not UTF-8; send a JSON object or text in UTF-8") from None
    if not text.strip():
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
    check_payload(value)
    return value


def _check_size(body: bytes, header_bytes: int, limit: int) -> None:
    if len(body) > limit:
        raise TooLarge(f"the payload has {len(body):,} bytes and the limit is {limit:,}; split it")
    if header_bytes > MAX_HEADER_BYTES:
        raise TooLarge(
            f"id, tags and the other envelope fields have {header_bytes:,} bytes "
            f"and the limit is {MAX_HEADER_BYTES:,}; move long text into the payload"
        )
