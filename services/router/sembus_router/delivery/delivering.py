"""Giving artifacts to subscriptions, and recording it. It is the one way, for all who deliver."""

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple, Protocol

from pydantic_core import to_json

from sembus_core import spans
from sembus_core.limits import MAX_CAUSAL_DEPTH
from sembus_core.log import Published
from sembus_core.nats import Outgoing
from sembus_core.pacing import Pace, paced
from sembus_core.protocol.base import Message
from sembus_core.protocol.deliveries import DeliveryRecord
from sembus_router.delivery.outbox import Outbox
from sembus_router.history.rows import Delivered, Ended, Queued, Row, Via
from sembus_router.history.store import History
from sembus_router.history.verdicts import scored_of
from sembus_router.matching.matcher import Decision
from sembus_router.subscriptions.state import Subscription, SubscriptionState

_TOO_LARGE = "with its envelope and passage it is too large to deliver; split it"

Encoded = dict[int, tuple[Message | None, bytes]]  # by the `id` of a part, which it keeps alive


class Match(NamedTuple):
    entry: Published
    subscription: Subscription
    decision: Decision | None = None
    via: Via = "match"
    source: int = 0  # the subscription that it is escalated from
    occasion: str = ""  # tells a deliberate second copy from a repeat

    def record(self) -> DeliveryRecord:
        artifact = self.entry.artifact
        decision = self.decision
        id = delivery_id(self.entry.ref, artifact.revision, self.subscription.id, self.source)
        if decision is None:
            return DeliveryRecord(id=id, subscription=self.subscription.spec.name, artifact=artifact)
        return DeliveryRecord(
            id=id,
            subscription=self.subscription.spec.name,
            artifact=artifact,
            score=decision.score,
            scores=decision.scores,
            probability=decision.probability,
            passage=decision.passage,
            degraded=decision.check == "degraded",
        )

    def encoded(self, parts: Encoded) -> tuple[str, bytes]:
        """The id and the JSON of `record`. `parts` holds artifacts and passages, which deliveries share."""
        artifact = self.entry.artifact
        decision = self.decision
        if decision is None:
            record = self.record()
            return record.id, record.encode()
        delivery = delivery_id(self.entry.ref, artifact.revision, self.subscription.id, self.source)
        own = {
            "id": delivery,
            "subscription": self.subscription.spec.name,
            "score": decision.score,
            "scores": [
                {"query": query.query, "field": query.field, "score": score, "threshold": threshold}
                for score, threshold, query in decision.by_query
            ],
            "probability": decision.probability,
            "degraded": decision.check == "degraded",
        }
        # The shared parts are spliced in before the object's closing brace, so each is encoded only once.
        shared = _json(artifact, parts), _json(decision.passage, parts)
        return delivery, b'%b,"artifact":%b,"passage":%b}' % (to_json(own)[:-1], *shared)

    def record_span(self) -> None:
        subscription = f"{self.subscription.agent}/{self.subscription.spec.name}"
        score = self.decision.score if self.decision else None
        outcome = {"subscription": subscription, "via": self.via, "score": score}
        spans.routed(self.entry.artifact, self.entry.time_ns, outcome)

    def row(self, sequence: int) -> Delivered:
        artifact = self.entry.artifact
        scored = scored_of(self.decision) if self.decision else None
        return Delivered(artifact.revision, self.subscription.id, sequence, self.via, scored, self.source)


def _json(part: Message | None, known: Encoded) -> bytes:
    if id(part) not in known:
        known[id(part)] = part, b"null" if part is None else part.encode()
    return known[id(part)][1]


def delivery_id(ref: str, revision: int, subscription: int, source: int = 0) -> str:
    return f"{ref}-{revision}-{subscription}" + (f"-{source}" if source else "")


class Collectors(Protocol):
    """Where the members of joins and batches wait."""

    async def add(self, arrivals: Sequence[tuple[Published, Subscription, str]]) -> None: ...


class Deliverer:
    def __init__(
        self,
        state: SubscriptionState,
        outbox: Outbox,
        history: History,
        collectors: Collectors,
        check_thread: Callable[[Published], Awaitable[Published]],
    ) -> None:
        """`check_thread` takes a thread from an artifact that falsely claims to be in it."""
        self._check_thread = check_thread
        self._state = state
        self._outbox = outbox
        self._history = history
        self._collectors = collectors

    async def deliver(
        self,
        matches: Sequence[Match],
        rows: Sequence[Row] = (),
        refused: Sequence[tuple[Published, str]] = (),
    ) -> None:
        """`rows` are recorded too, and `refused` goes to the rejected queue with its reason."""
        outbox = self._outbox
        started = time.time_ns()
        recorded = list(rows)
        rejected = list(refused)
        sent: list[Match] = []
        deliveries: list[Outgoing] = []
        dead: list[Outgoing] = []
        collected: list[Match] = []
        pace = Pace()
        parts = Encoded()
        # Each subscription's deliveries are stored together. Its worker then pulls once, and the server
        # saves its consumer less often.
        for match in sorted(matches, key=lambda match: match.subscription.id):
            if pace.is_due():
                await pace.pause()
            if match.entry.artifact.thread_owner:
                match = match._replace(entry=await self._check_thread(match.entry))
            artifact = match.entry.artifact
            subscription = match.subscription
            has_ended = subscription.id not in self._state.by_id
            if has_ended or artifact.depth >= MAX_CAUSAL_DEPTH:
                loop = f"{artifact.depth} handlers in a row led to it, which looks like a loop"
                reason = "its subscription ended" if has_ended else loop
                dead.append(outbox.dead(subscription.agent, match.record(), reason, "loop"))
                recorded += [match.row(0), Ended(artifact.revision, subscription.id, 0, "dead", reason)]
            elif subscription.collects:
                collected.append(match)
                recorded.append(match.row(0))
            else:
                delivery = self._delivery_for(match, parts)
                if delivery:
                    sent.append(match)
                    deliveries.append(delivery)
                else:
                    rejected.append((match.entry, _TOO_LARGE))
        refusals = [outbox.refused(entry, reason) for entry, reason in rejected]
        sequences = await outbox.store([*deliveries, *refusals, *dead])
        recorded += await paced(lambda each: Match.row(*each), zip(sent, sequences, strict=False))
        recorded += [
            Queued(entry.artifact.revision, "rejected", sequence)
            for (entry, _), sequence in zip(rejected, sequences[len(sent) :], strict=False)
        ]
        await self._history.write(recorded, started)
        if spans.is_on():
            for match in [*sent, *collected]:
                match.record_span()
        if collected:
            await self._collectors.add([(each.entry, each.subscription, each.via) for each in collected])

    def _delivery_for(self, match: Match, parts: Encoded) -> Outgoing | None:
        """None if it is too large."""
        id, body = match.encoded(parts)
        if not self._outbox.fits(body):
            return None
        degraded = match.decision is not None and match.decision.check == "degraded"
        thread = match.entry.artifact.thread_key
        return self._outbox.delivery(match.subscription.key, id + match.occasion, body, degraded, thread)
