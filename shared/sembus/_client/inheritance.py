"""What an artifact takes over from the delivery that led to it."""

from collections.abc import Sequence
from typing import Any

from sembus_core.log.codec import fitting_causes
from sembus_core.protocol.artifacts import Artifact, Receipt, StoredArtifact
from sembus_core.protocol.deliveries import DeliveryRecord


def readers_of(artifacts: Sequence[StoredArtifact]) -> list[str] | None:
    """The agents that may see them all; None for everyone."""
    readers = [{each.producer, *each.visible_to} for each in artifacts if each.visible_to is not None]
    return sorted(set.intersection(*readers)) if readers else None


def receipt_of(artifact: StoredArtifact) -> Receipt:
    return Receipt(producer=artifact.producer, id=artifact.id, revision=artifact.revision)


def inheriting(artifact: Artifact, record: DeliveryRecord, inherit_visibility: bool, own: bool) -> Artifact:
    """`own` says that the subscription is the producer's."""
    causes = record.artifacts or [record.artifact]
    # Of a batch's many conversations, the output belongs to none.
    correlations = {cause.correlation_id for cause in causes} - {None}
    fields: dict[str, Any] = {
        "correlation_id": artifact.correlation_id or (correlations.pop() if len(correlations) == 1 else None),
        "caused_by": fitting_causes(dict.fromkeys([*artifact.caused_by, *map(receipt_of, causes)])),
        "origin": record.subscription if own else None,
        "depth": max(cause.depth for cause in causes) + 1,
    }
    traced = next((cause for cause in causes if cause.traceparent), None)
    if traced and not artifact.traceparent:
        fields |= {"traceparent": traced.traceparent, "tracestate": traced.tracestate}
    if artifact.visible_to is None and inherit_visibility:
        fields["visible_to"] = readers_of(causes)
    threads = {(cause.thread, cause.thread_owner or cause.producer) for cause in causes if cause.thread}
    if len(threads) == 1:
        thread, owner = threads.pop()
        if artifact.thread in (None, thread):
            fields |= {"thread": thread, "thread_owner": owner}
    return artifact.model_copy(update=fields)
