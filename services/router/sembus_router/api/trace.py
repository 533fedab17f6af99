"""Requests about what was recorded for an artifact."""

import asyncio
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from sembus_core.nats.streams import nanoseconds
from sembus_core.protocol.artifacts import Receipt, StoredArtifact, ref_of
from sembus_core.protocol.deliveries import Verdict
from sembus_core.protocol.history import (
    MAX_CAUSED,
    Trace,
    TracedDelivery,
    TraceRequest,
    Traces,
    TracesRequest,
)
from sembus_core.protocol.working import DeclineNote
from sembus_router.api.assignments import with_unrecorded
from sembus_router.api.places import place_of, routed_revision
from sembus_router.coordination.results import joined_id
from sembus_router.delivery.delivering import delivery_id
from sembus_router.delivery.states import Outcome, RecordedDelivery, deliveries_in
from sembus_router.history.picks import awaits_judge, is_listener, picked_reason
from sembus_router.history.rows import Caused, Delivered, Missed, Queued, Released, Timed
from sembus_router.history.verdicts import names_of, near_misses, passage_of
from sembus_router.matching.evidence import evidence_of
from sembus_router.matching.reasons import reason_of
from sembus_router.parts import Pipeline

_ROUTING_WAIT_SECONDS = 2.0  # so that the trace of what was just published is seldom half done
_HELD_IN_THREAD = "it waits for its turn in its thread"
_HELD_UNDER_LIMIT = "it waits for room under its subscription's limits"


class TraceApi:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._log = pipeline.log
        self._state = pipeline.state
        self._is_operator = pipeline.connection.settings.is_operator

    async def trace(self, request: TraceRequest, caller: str) -> Trace:
        pipeline = self._pipeline
        await pipeline.follower.catch_up()
        artifact = await routed_revision(self._log, request.artifact, caller, request.revision)
        end = self._log.position
        progress = pipeline.progress
        await progress.until(lambda: pipeline.lease.checkpoint.shares[0].upkeep >= end, _ROUTING_WAIT_SECONDS)
        place = await place_of(pipeline, artifact)
        if place.sequence:
            await progress.reach(artifact.type, place.sequence, _ROUTING_WAIT_SECONDS)
        return (await self.of([artifact], caller))[0]

    async def traces(self, request: TracesRequest, caller: str) -> Traces:
        await self._pipeline.follower.catch_up()
        found = await self._log.artifacts(request.revisions)
        artifacts = [found[revision] for revision in request.revisions if revision in found]
        visible = [artifact for artifact in artifacts if self._is_visible(artifact, caller)]
        return Traces(traces=await self.of(visible, caller))

    async def of(self, artifacts: Sequence[StoredArtifact], caller: str) -> list[Trace]:
        pipeline = self._pipeline
        # First, so that the rows of what counts as routed are all there.
        places = await asyncio.gather(*(place_of(pipeline, each) for each in artifacts))
        since_ns = pipeline.history.kept_from_ns
        first = pipeline.lease.checkpoint.history_from
        routed = []
        kept = []  # whether the history still has all its rows
        for artifact, place in zip(artifacts, places, strict=True):
            routed.append(0 < place.sequence <= pipeline.progress.routed(artifact.type))
            kept.append(place.stored_ns >= since_ns and artifact.revision > first)
        rows = await pipeline.history.read(each.revision for each in artifacts)
        for artifact in artifacts:
            rows[artifact.revision] = await with_unrecorded(pipeline, artifact, rows[artifact.revision])
        shown = [
            (artifact, delivery)
            for artifact in artifacts
            for delivery in deliveries_in(rows[artifact.revision])
            if self._is_shown(artifact, delivery, caller)
        ]
        outcomes = await pipeline.outcomes.of([delivery for _, delivery in shown])
        deliveries: dict[int, list[TracedDelivery]] = {}
        for (artifact, delivery), outcome in zip(shown, outcomes, strict=True):
            deliveries.setdefault(artifact.revision, []).append(
                await self._traced(artifact, rows[artifact.revision], delivery, outcome, caller)
            )
        return [
            Trace(
                artifact=artifact,
                status=self._status(artifact, rows[artifact.revision], done, complete),
                deliveries=deliveries.get(artifact.revision, []),
                near_misses=self.near_misses(artifact, rows[artifact.revision], caller),
                caused=await self._caused(rows[artifact.revision], caller),
                complete=complete,
            )
            for artifact, done, complete in zip(artifacts, routed, kept, strict=True)
        ]

    def near_misses(self, artifact: StoredArtifact, rows: list[Timed], caller: str) -> list[Verdict]:
        """A producer learns how near others' subscriptions came, but not what they ask for."""
        shown = []
        for miss in near_misses(self._state, rows, artifact):
            if self._is_operator(caller) or caller == miss.agent:
                shown.append(miss)
            elif caller == artifact.producer:
                shown.append(miss.model_copy(update={"scores": []}))
        return shown

    def _is_shown(self, artifact: StoredArtifact, delivery: RecordedDelivery, caller: str) -> bool:
        """A delivery is shown to its subscriber, to the artifact's producer and to operators."""
        names = names_of(self._state, delivery.origin.subscription)
        if names is None:
            return False
        subscriber, _, _ = names
        return self._is_operator(caller) or caller in (subscriber, artifact.producer)

    def _is_visible(self, artifact: StoredArtifact, caller: str) -> bool:
        ref = ref_of(artifact.producer, artifact.id)
        return artifact.is_visible_to(caller) and self._log.is_visible(ref, caller)

    async def _traced(
        self,
        artifact: StoredArtifact,
        rows: list[Timed],
        delivery: RecordedDelivery,
        outcome: Outcome,
        caller: str,
    ) -> TracedDelivery:
        row = delivery.origin
        ref = ref_of(artifact.producer, artifact.id)
        agent, name, group = names_of(self._state, row.subscription) or ("", "", None)
        known = self._state.by_id.get(row.subscription)
        own = self._is_operator(caller) or agent == caller
        fields: dict[str, Any] = {"id": delivery_id(ref, row.revision, row.subscription, row.source)}
        if delivery.first:
            fields["id"] = joined_id(delivery.first, row.subscription)
        if outcome.note:
            fields["detail"] = await self._with_note(outcome)
        is_kept_back = outcome.state == "waiting" and 0 in delivery.copies
        if is_kept_back and known and (delivery.first or not known.collects):
            fields["detail"] = _HELD_IN_THREAD if artifact.thread else _HELD_UNDER_LIMIT
        elif is_kept_back and known:
            lacking = (await self._pipeline.collectors.open_in(known)).waits_for(ref)
            detail = f"its join waits for {', '.join(lacking)}" if lacking else "its batch is still open"
            fields |= {"id": None, "waits_for": lacking, "detail": detail}
        scored = row.scored
        if own and scored:
            fields |= {
                "check": scored.check,
                "score": scored.score,
                "threshold": scored.threshold,
                "probability": scored.probability,
                "passage": passage_of(scored, artifact),
                "evidence": scored.grounds and evidence_of(scored.grounds, artifact, known),
            }
        return TracedDelivery(
            **{"detail": outcome.detail, **fields},
            agent=agent,
            subscription=name,
            group=group,
            via="match" if row.via == "retry" or row.via == "unrecorded" else row.via,
            reason=picked_reason(self._state, row, rows) or self._reason(row, artifact, own),
            state=outcome.state,
            attempts=outcome.attempts,
            delivered_at=_time(delivery.time_ns),
            finished_at=_time(outcome.finished_ns),
        )

    async def _with_note(self, outcome: Outcome) -> str | None:
        """With the worker's own words, unless they have been erased."""
        message = (await self._log.messages.at([outcome.note])).get(outcome.note)
        reason = DeclineNote.decode(message.body).reason if message else ""
        return f"{reason}; {outcome.detail}" if reason else outcome.detail

    def _reason(self, row: Delivered, artifact: StoredArtifact, own: bool) -> str:
        source = names_of(self._state, row.source)
        if source:
            _, name, _ = source
            if row.via == "handover":
                return f"{name} ended, and handed its work over"
            return f"{name} did not acknowledge it by its deadline"
        if row.via == "decline":
            return "a likelier member declined it"
        if row.via == "assign":
            return "it was assigned"
        return reason_of(row.scored, True, artifact) if own and row.scored else "it matched"

    def _status(self, artifact: StoredArtifact, rows: list[Timed], routed: bool, complete: bool) -> Any:
        kinds = {type(row) for _, row in rows}
        if Delivered not in kinds and any(
            isinstance(row, Queued) and row.queue == "rejected" for _, row in rows
        ):
            return "rejected"
        if artifact.deliver_at and kinds.isdisjoint((Delivered, Missed, Released)):
            if self._log.current(ref_of(artifact.producer, artifact.id)) != artifact.revision:
                return "cancelled"
            if nanoseconds(artifact.deliver_at.timestamp()) > time.time_ns():
                return "delayed"
        if not routed or awaits_judge(rows):
            return "routing"
        if Queued in kinds and all(is_listener(row) for _, row in rows if isinstance(row, Delivered)):
            return "unmatched"
        return "routed" if Delivered in kinds or artifact.reply_to or not complete else "unmatched"

    async def _caused(self, rows: list[Timed], caller: str) -> list[Receipt]:
        effects = sorted({row.effect for _, row in rows if isinstance(row, Caused)})[:MAX_CAUSED]
        found = (await self._log.artifacts(effects)).values()
        return [
            Receipt(producer=each.producer, id=each.id, revision=each.revision)
            for each in sorted(found, key=lambda each: each.revision)
            if self._is_visible(each, caller)
        ]


def _time(time_ns: int | None) -> datetime | None:
    return datetime.fromtimestamp(time_ns / 1e9, UTC) if time_ns else None
