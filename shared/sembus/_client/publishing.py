"""Writing to the log, and waiting for the services to catch up with it."""

import asyncio
import secrets
import time
from collections.abc import Iterable, Sequence
from typing import Unpack

from pydantic import BaseModel

from sembus._client.addresses import Addresses
from sembus._client.drafts import Envelope, Publishable, as_artifact, encode, one_artifact, store
from sembus._client.handling import current_delivery
from sembus._client.session import Session
from sembus._client.subscribing import Subscriptions
from sembus_core import spans
from sembus_core.errors import InvalidInput, SettleTimeout, TooLarge, Unavailable
from sembus_core.filters import decimal_paths
from sembus_core.limits import MAX_BATCH_BYTES, MAX_BATCH_DOCUMENTS
from sembus_core.nats import Outgoing
from sembus_core.protocol.artifacts import PUBLISH_IF, Artifact, ArtifactName, Receipt, check_payload, digest
from sembus_core.protocol.durations import DurationLike, seconds
from sembus_core.protocol.progress import RETRIEVAL_PROGRESS, ROUTER_PROGRESS, ProgressRequest
from sembus_core.protocol.retention import FORGET_CAUSED, ForgetCausedRequest, ForgetReceipt

__all__ = ["Envelope", "Publishable", "Publisher", "as_artifact"]

# Staged messages are erased after an hour; a commit must not come close to that.
_STAGING_LIMIT = 1800


class Publisher:
    def __init__(self, session: Session, subscriptions: Subscriptions) -> None:
        self._session = session
        self._subscriptions = subscriptions
        self._addresses = Addresses(session, subscriptions)

    async def publish(self, item: Publishable, /, **envelope: Unpack[Envelope]) -> Receipt:
        """Store one artifact. Once this returns, it is not lost, even while every service is down.

        Args:
            item: A pydantic model, a dict, a text or an `Artifact`.
            type: Its type, such as "Ticket". A dict or a text needs one; a model's is its class name.
            id: Its name among this agent's artifacts. Publishing the id again replaces the artifact.
            idempotency_key: A repeat of the current revision's key is neither routed nor indexed.
            if_revision: Store it only if its `id` is at this revision; 0 means new. This needs a router.
            thread: The conversation that it is part of.
            to: The member that gets it whatever its meaning, as NAME or AGENT/NAME, or the group that
                decides.
            visible_to: The agents that may get or find it, beside this one; by default all.
            text_fields: The payload's paths that carry meaning; by default its prose.
            tags: Free labels, which subscriptions and filters can ask for.
            confidence: From 0 to 1, by default 0.5. A search's profile can rank by it.
            delay: It is routed after this long.
            deliver_at: It is routed at this time, which needs a zone.
            created_at: When it was made, for imported history; by default now.
            caused_by: The artifacts or receipts that led to it. A handler's outputs have that set.
            supersedes: The artifacts that it corrects, above which it then ranks in searches.
            correlation_id: A label that handlers' outputs inherit.
            question: Whether an answer is wanted. `ask` and `stream` set it.
            reply_to: The question that it answers. `delivery.reply` sets it.
            hold: Of an answer: its member gets the thread's next message too.
            traceparent: W3C trace context, which handlers' outputs inherit.
            tracestate: Likewise.

        Returns:
            Its receipt: `producer`, `id` and `revision`.

        Raises:
            InvalidInput: It has no type, a model would not reach its handler equal, or `to` names nobody.
            TooLarge: The payload is over 1 MiB.
            Conflict: The id is at another revision than `if_revision`, and nothing was stored.
        """
        return (await self.store([one_artifact(item, envelope)]))[0]

    async def publish_many(
        self, items: Iterable[Publishable], /, **envelope: Unpack[Envelope]
    ) -> list[Receipt]:
        """Store many artifacts, in order and far faster than one by one.

        Args:
            items: Models, dicts, texts or `Artifact`s.
            **envelope: As for `publish`, but for `id`. An `Artifact` keeps the fields that it sets itself.

        Returns:
            Their receipts, in the same order.

        Raises:
            InvalidInput: An item is wrong, and then none is stored.
        """
        if isinstance(items, str | dict | BaseModel):
            raise InvalidInput("publish_many takes a list of items; use `publish` for one")
        if envelope.get("id") is not None:
            raise InvalidInput("with one id the items replace each other; give each as Artifact(id=...)")
        artifacts = [as_artifact(item, **envelope) for item in items]
        key = envelope.get("idempotency_key")
        if key is not None:
            # One key for the whole call must not make the items repeats of each other.
            artifacts = [
                each
                if each.id or each.idempotency_key != str(key)
                else each.model_copy(update={"id": digest(f"{each.type}.{key}.{position}")})
                for position, each in enumerate(artifacts)
            ]
        return await self.store(artifacts)

    async def forget(
        self,
        id: Artifact | ArtifactName | str | None = None,
        *,
        producer: str | None = None,
        caused: bool = False,
        thread: str | None = None,
    ) -> ForgetReceipt | None:
        """Take an artifact out of all results now, and have its text erased everywhere within a minute.

        Args:
            id: The artifact, its receipt or its id.
            producer: Whose artifact or thread it is; by default this agent's.
            caused: Also forget its answers, what handlers made of it, and what those led to.
            thread: In place of `id`: forget this thread's artifacts, and what they led to.

        Returns:
            With `caused` or `thread`, what was `forgotten`. Only an operator forgets other agents'
            artifacts; for anyone else the receipt lists those as `kept`.

        Raises:
            Forbidden: It is another agent's, and the caller may not forget that.
        """
        name = None if id is None else self._session.name_of(id, producer)
        if name is None or caused or thread is not None:
            named = dict(name) if name else {"producer": producer}
            receipt = await self._session.call(
                FORGET_CAUSED, ForgetCausedRequest.checked(**named, thread=thread)
            )
            self._session.wrote(receipt.position)
            return receipt
        connection = self._session.connection
        tombstone = Outgoing(
            connection.streams.log, connection.subjects.forget(name.producer), digest(name.id).encode()
        )
        self._session.wrote(await connection.store(tombstone))
        return None

    async def settle(self, timeout: DurationLike = 30) -> None:
        """Wait until all that anyone has published so far is routed and indexed, though not yet handled.

        Like publishing, it first declares this bus's handlers.

        Args:
            timeout: How long to wait.

        Raises:
            SettleTimeout: A service has not caught up in time. The message names it.
        """
        await self._subscriptions.declare_if_possible()
        timeout = seconds(timeout)
        deadline = time.monotonic() + timeout
        position = None
        for endpoint in (ROUTER_PROGRESS, RETRIEVAL_PROGRESS):
            while True:
                wait = min(max(deadline - time.monotonic(), 0), 5)
                request = ProgressRequest(position=position, wait=wait)
                try:
                    async with asyncio.timeout(wait + 2):
                        progress = await self._session.call(endpoint, request)
                    position = progress.position
                    lagging = progress.lagging
                except (Unavailable, TimeoutError) as error:
                    lagging = str(error) or "it does not answer"
                    await asyncio.sleep(min(wait, 0.1))
                if lagging is None:
                    break
                if time.monotonic() >= deadline:
                    raise SettleTimeout(f"the {endpoint.service} lags after {timeout:g} s: {lagging}")
        self._session.settled = max(self._session.settled, position or 0)

    async def store(self, artifacts: Sequence[Artifact]) -> list[Receipt]:
        await self._addresses.check(artifacts)
        with spans.sending(artifacts, self._session.agent) as traced:
            if len(traced) == 1 and traced[0].if_revision is not None:
                return [await self._store_if(traced[0])]
            ids, messages = self._encode(traced)
            await self._subscriptions.declare_if_possible()
            return await store(self._session, ids, messages)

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
        receipts = await store(self._session, ids, messages)
        if time.time() - started > _STAGING_LIMIT:
            raise Unavailable("the batch took over half an hour, so none of it counts; send smaller ones")
        commit = Outgoing(connection.streams.log, connection.subjects.commit(self._session.agent, batch), b"")
        self._session.wrote(await connection.store(commit))
        return receipts

    async def _store_if(self, artifact: Artifact) -> Receipt:
        [artifact] = self._as_outputs([artifact])
        # JSON would lose what the checks find in the payload: a NaN, or that a number is a Decimal.
        if check_payload(artifact.payload) and not artifact.decimal_fields:
            artifact = artifact.model_copy(update={"decimal_fields": decimal_paths(artifact.payload)})
        await self._subscriptions.declare_if_possible()
        receipt = await self._session.call(PUBLISH_IF, artifact.model_copy(update={"producer": None}))
        self._session.wrote(receipt.revision)
        return receipt

    def _encode(self, artifacts: Sequence[Artifact], batch: str = "") -> tuple[list[str], list[Outgoing]]:
        return encode(self._session, self._as_outputs(artifacts), batch)

    def _as_outputs(self, artifacts: Sequence[Artifact]) -> Sequence[Artifact]:
        """What a handler publishes inherits from its delivery."""
        delivery = current_delivery.get()
        if delivery is None:
            return artifacts
        return [delivery._output(artifact, self._session) for artifact in artifacts]
