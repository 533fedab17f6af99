"""Writing to the log, and waiting for the services to catch up with it."""

import asyncio
import secrets
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, TypedDict, Unpack

from pydantic import BaseModel

from sembus._client.handling import inherited
from sembus._client.models import decimal_fields_of, payload_of, wire_path
from sembus._client.session import Session
from sembus._client.subscribing import Subscriptions
from sembus_core.errors import InvalidInput, SettleTimeout, TooLarge, Unavailable
from sembus_core.limits import MAX_BATCH_BYTES, MAX_BATCH_DOCUMENTS
from sembus_core.log.codec import encode_artifact, payload_limit
from sembus_core.nats import Outgoing
from sembus_core.protocol.artifacts import Artifact, ArtifactName, Receipt, StoredArtifact, digest
from sembus_core.protocol.durations import DurationLike, seconds
from sembus_core.protocol.progress import RETRIEVAL_PROGRESS, ROUTER_PROGRESS, ProgressRequest

Publishable = BaseModel | dict[str, Any] | str
Named = Artifact | ArtifactName | dict[str, Any]

# These tell how a stored artifact came about, and do not hold for a copy that is published again.
_OF_ONE_PUBLISH = frozenset({"question", "reply_to", "deliver_at", "caused_by"})

# Staged messages are erased after an hour; a commit must not come close to that.
_STAGING_LIMIT = 1800


class Envelope(TypedDict, total=False):
    """The fields of an artifact beside its payload."""

    type: str | None
    id: str | None
    idempotency_key: str | None
    created_at: datetime | str | None
    confidence: float | None
    tags: Sequence[str] | None
    correlation_id: str | None
    visible_to: Sequence[str] | None
    text_fields: Sequence[str] | None
    traceparent: str | None
    tracestate: str | None
    caused_by: Named | Sequence[Named] | None
    supersedes: Named | Sequence[Named] | None
    delay: DurationLike | None
    deliver_at: datetime | str | None


def given(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}


def _own(item: Artifact) -> dict[str, Any]:
    names = item.model_fields_set - (_OF_ONE_PUBLISH if isinstance(item, StoredArtifact) else set())
    return given({name: getattr(item, name) for name in names})


def as_artifact(item: Publishable, **envelope: Any) -> Artifact:
    """An Artifact keeps the fields that it sets itself; `envelope` gives the others."""
    fields = given(envelope)
    if isinstance(item, Artifact):
        return Artifact.checked(**(fields | _own(item)))
    if isinstance(item, BaseModel):
        own = {
            "type": type(item).__name__,
            "payload": payload_of(item),
            "decimal_fields": decimal_fields_of(item),
        }
        artifact = Artifact.checked(**(given(own) | fields))
        paths = artifact.text_fields and [wire_path(type(item), path) for path in artifact.text_fields]
        return artifact.model_copy(update={"text_fields": paths}) if paths else artifact
    if not isinstance(item, dict | str):
        raise InvalidInput(f"cannot publish a {type(item).__name__}; give a pydantic model, a dict or a text")
    if "type" not in fields:
        raise InvalidInput('a dict or a text needs a type; add one, as in type="Ticket"')
    return Artifact.checked(**fields, payload=item)


class Publisher:
    def __init__(self, session: Session, subscriptions: Subscriptions) -> None:
        self._session = session
        self._subscriptions = subscriptions

    async def publish(self, item: Publishable, /, **envelope: Unpack[Envelope]) -> Receipt:
        """Store one artifact. Once this returns, it is not lost, even while every service is down."""
        if isinstance(item, Artifact):  # here the keywords are about this very artifact, so they win
            return (await self.store([Artifact.checked(**(_own(item) | given(envelope)))]))[0]
        return (await self.store([as_artifact(item, **envelope)]))[0]

    async def publish_many(
        self, items: Iterable[Publishable], /, **envelope: Unpack[Envelope]
    ) -> list[Receipt]:
        """Store many, pipelined and in order. If any is invalid, none is stored.

        The keywords hold for every item that is not an Artifact which sets that field itself.
        """
        if isinstance(items, str | dict | BaseModel):
            raise InvalidInput("publish_many takes a list of items; use `publish` for one")
        if envelope.get("id") is not None:
            raise InvalidInput("with one id the items replace each other; give each as Artifact(id=...)")
        artifacts = [as_artifact(item, **envelope) for item in items]
        if (key := envelope.get("idempotency_key")) is not None:
            # One key for the whole call must not make the items repeats of each other.
            artifacts = [
                each
                if each.id or each.idempotency_key != str(key)
                else each.model_copy(update={"id": digest(f"{each.type}.{key}.{position}")})
                for position, each in enumerate(artifacts)
            ]
        return await self.store(artifacts)

    async def forget(self, id: Artifact | ArtifactName | str, *, producer: str | None = None) -> None:
        """Take an artifact out of all results now, and have its text erased everywhere within a minute."""
        name = self._session.name_of(id, producer)
        connection = self._session.connection
        tombstone = Outgoing(
            connection.streams.log, connection.subjects.forget(name.producer), digest(name.id).encode()
        )
        self._session.wrote(await connection.store(tombstone))

    async def settle(self, timeout: DurationLike = 30) -> None:
        """Wait until all that anyone has published so far is routed and indexed, though not yet handled."""
        timeout = seconds(timeout)
        deadline = time.monotonic() + timeout
        position = None
        for endpoint in (ROUTER_PROGRESS, RETRIEVAL_PROGRESS):
            while True:
                wait = min(max(deadline - time.monotonic(), 0), 5)
                request = ProgressRequest(position=position, wait=wait)
                try:
                    progress = await asyncio.wait_for(self._session.call(endpoint, request), wait + 2)
                    position, lagging = progress.position, progress.lagging
                except (Unavailable, TimeoutError) as error:
                    lagging = str(error) or "it does not answer"
                    await asyncio.sleep(min(wait, 0.1))
                if lagging is None:
                    break
                if time.monotonic() >= deadline:
                    raise SettleTimeout(f"the {endpoint.service} lags after {timeout:g} s: {lagging}")
        self._session.settled = max(self._session.settled, position or 0)

    async def store(self, artifacts: Sequence[Artifact]) -> list[Receipt]:
        ids, messages = self._encode(artifacts)
        await self._subscriptions.declare_if_possible()
        return self._receipts(ids, await self._session.connection.store_many(messages))

    async def store_batch(self, artifacts: Sequence[Artifact]) -> list[Receipt]:
        """Store artifacts that take effect all together, or never."""
        if len(artifacts) > MAX_BATCH_DOCUMENTS:
            raise TooLarge(f"a batch has at most {MAX_BATCH_DOCUMENTS:,} documents; split it")
        if not artifacts:
            return []
        batch = secrets.token_hex(8)
        ids, messages = self._encode(artifacts, batch)
        if sum(len(message.body) for message in messages) > MAX_BATCH_BYTES:
            raise TooLarge(f"a batch has at most {MAX_BATCH_BYTES:,} bytes; split it")
        await self._subscriptions.declare_if_possible()
        connection = self._session.connection
        started = time.time()
        receipts = self._receipts(ids, await connection.store_many(messages))
        if time.time() - started > _STAGING_LIMIT:
            raise Unavailable("the batch took over half an hour, so none of it counts; send smaller ones")
        commit = Outgoing(connection.streams.log, connection.subjects.commit(self._session.agent, batch), b"")
        self._session.wrote(await connection.store(commit))
        return receipts

    def _encode(self, artifacts: Sequence[Artifact], batch: str = "") -> tuple[list[str], list[Outgoing]]:
        connection = self._session.connection
        limit = payload_limit(connection.nc.max_payload)
        ids, messages = [], []
        for number, item in enumerate(artifacts, 1):
            artifact = self._completed(item)
            try:
                body, headers = encode_artifact(artifact, limit)
            except InvalidInput as error:
                which = f"item {number}" + (f" (id {item.id[:80]!r})" if item.id else "")
                raise (type(error)(f"{which}: {error}") if len(artifacts) > 1 else error) from None
            subject = (
                connection.subjects.stage(self._session.agent, batch, artifact.type)
                if batch
                else connection.subjects.publish(self._session.agent, artifact.type)
            )
            ids.append(artifact.id or "")
            messages.append(Outgoing(connection.streams.log, subject, body, headers))
        return ids, messages

    def _completed(self, artifact: Artifact) -> Artifact:
        """Give it an id, so that the receipt can name it, and what it inherits from the delivery in hand."""
        update = inherited(artifact, self._session.agent)
        if not artifact.id:
            key = artifact.idempotency_key
            update["id"] = secrets.token_hex(12) if key is None else digest(f"{artifact.type}.{key}")
        return artifact.model_copy(update=update) if update else artifact

    def _receipts(self, ids: list[str], sequences: list[int]) -> list[Receipt]:
        self._session.wrote(max(sequences, default=0))
        return [
            Receipt(producer=self._session.agent, id=id, revision=sequence)
            for id, sequence in zip(ids, sequences, strict=True)
        ]
