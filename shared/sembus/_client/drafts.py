"""What users publish, as artifacts and then as messages for the log."""

import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, TypedDict

from pydantic import BaseModel

from sembus._client.bursts import store_in_steps
from sembus._client.models import decimal_fields_of, payload_of, wire_path
from sembus._client.session import Session
from sembus_core.errors import InvalidInput
from sembus_core.log.codec import encode_artifact, payload_limit
from sembus_core.nats import Outgoing
from sembus_core.protocol.artifacts import Artifact, ArtifactName, Receipt, StoredArtifact, digest
from sembus_core.protocol.base import type_name
from sembus_core.protocol.durations import DurationLike, seconds

Publishable = BaseModel | dict[str, Any] | str
Named = Artifact | ArtifactName | dict[str, Any]

# These tell how a stored artifact came about, and do not hold for a copy that is published again.
_OF_ONE_PUBLISH = frozenset(
    {"question", "reply_to", "deliver_at", "caused_by", "thread", "thread_owner", "to", "hold"}
)


class Labels(TypedDict, total=False):
    """The fields beside the payload that many artifacts can share."""

    type: str | None
    confidence: float | None
    tags: Sequence[str] | None
    correlation_id: str | None
    visible_to: Sequence[str] | None
    text_fields: Sequence[str] | None
    thread: str | None
    to: str | None


class Envelope(Labels, total=False):
    """The fields of an artifact beside its payload."""

    id: str | None
    idempotency_key: str | None
    if_revision: int | None
    created_at: datetime | str | None
    traceparent: str | None
    tracestate: str | None
    caused_by: Named | Sequence[Named] | None
    supersedes: Named | Sequence[Named] | None
    question: bool | None
    reply_to: Named | None
    hold: bool | None
    delay: DurationLike | None
    deliver_at: datetime | str | None


def _given(keywords: Mapping[str, Any]) -> dict[str, Any]:
    fields = {name: value for name, value in keywords.items() if value is not None}
    return fields | {"delay": seconds(fields["delay"])} if "delay" in fields else fields


def _own(item: Artifact) -> dict[str, Any]:
    names = item.model_fields_set - (_OF_ONE_PUBLISH if isinstance(item, StoredArtifact) else set())
    return _given({name: getattr(item, name) for name in names})


def as_artifact(item: Publishable, **envelope: Any) -> Artifact:
    """An Artifact keeps the fields that it sets itself; `envelope` gives the others."""
    fields = _given(envelope)
    if isinstance(item, Artifact):
        return Artifact.checked(**(fields | _own(item)))
    if isinstance(item, BaseModel):
        own = {"payload": payload_of(item), "decimal_fields": decimal_fields_of(item)}
        artifact = Artifact.checked(**{"type": type_name(type(item)), **fields, **own})
        paths = artifact.text_fields and [wire_path(type(item), path) for path in artifact.text_fields]
        return artifact.model_copy(update={"text_fields": paths}) if paths else artifact
    if not isinstance(item, dict | str):
        raise InvalidInput(f"cannot publish a {type(item).__name__}; give a pydantic model, a dict or a text")
    if "type" not in fields:
        raise InvalidInput('a dict or a text needs a type; add one, as in type="Ticket"')
    return Artifact.checked(**fields, payload=item)


def one_artifact(item: Publishable, envelope: Mapping[str, Any], default_type: str | None = None) -> Artifact:
    """Here the keywords are about this very item, so they win. `default_type` is for a dict or a text."""
    if isinstance(item, Artifact):
        return Artifact.checked(**(_own(item) | _given(envelope)))
    defaults = {} if isinstance(item, BaseModel) else {"type": default_type}
    return as_artifact(item, **(defaults | _given(envelope)))


def encode(
    session: Session, artifacts: Sequence[Artifact], batch: str = ""
) -> tuple[list[str], list[Outgoing]]:
    """Each one's id, so that a receipt can name it, and its message."""
    connection = session.connection
    limit = payload_limit(connection.nc.max_payload)
    ids, messages = [], []
    for number, item in enumerate(artifacts, 1):
        key = item.idempotency_key
        id = item.id or (secrets.token_hex(12) if key is None else digest(f"{item.type}.{key}"))
        try:
            body, headers = encode_artifact(item if item.id else item.model_copy(update={"id": id}), limit)
        except InvalidInput as error:
            which = f"item {number}" + (f" (id {item.id[:80]!r})" if item.id else "")
            raise (type(error)(f"{which}: {error}") if len(artifacts) > 1 else error) from None
        subject = (
            connection.subjects.stage(session.agent, batch, item.type)
            if batch
            else connection.subjects.publish(session.agent, item.type)
        )
        ids.append(id)
        messages.append(Outgoing(connection.streams.log, subject, body, headers))
    return ids, messages


async def store(session: Session, ids: Sequence[str], messages: Sequence[Outgoing]) -> list[Receipt]:
    sequences = await store_in_steps(session, messages)
    session.wrote(max(sequences, default=0))
    return [
        Receipt(producer=session.agent, id=id, revision=sequence)
        for id, sequence in zip(ids, sequences, strict=True)
    ]
