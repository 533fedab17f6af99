"""The delivery whose handler is running, and what that handler's artifacts inherit from it."""

import logging
from collections.abc import Sequence
from contextvars import ContextVar
from typing import Any

from sembus._client.delivery import Delivery
from sembus_core.log.codec import fitting_causes
from sembus_core.protocol.artifacts import Artifact, Receipt, StoredArtifact

logger = logging.getLogger("sembus")


class Visibility:
    """Who may see what one handler publishes without a `visible_to` of its own."""

    def __init__(self, inherit: bool | None) -> None:
        self._inherit = inherit
        self._warned = False

    def of_output(self, delivery: Delivery) -> list[str] | None:
        readers = readers_of([delivery.artifact])
        if self._inherit:
            return readers
        if readers is not None and self._inherit is None and not self._warned:
            self._warned = True
            logger.warning(
                "the handler %s publishes to everyone what it makes of a restricted artifact; give it "
                "inherit_visibility=True, or inherit_visibility=False if that is meant",
                delivery.subscription,
            )
        return None


def readers_of(artifacts: Sequence[StoredArtifact]) -> list[str] | None:
    """The agents that may see them all; None for everyone."""
    each = [{one.producer, *one.visible_to} for one in artifacts if one.visible_to is not None]
    return sorted(set.intersection(*each)) if each else None


def receipt_of(artifact: StoredArtifact) -> Receipt:
    return Receipt(producer=artifact.producer, id=artifact.id, revision=artifact.revision)


current_delivery: ContextVar[Delivery | None] = ContextVar("current_delivery", default=None)
current_visibility: ContextVar[Visibility] = ContextVar("current_visibility")


def inherited(artifact: Artifact, agent: str) -> dict[str, Any]:
    """The fields that an artifact takes from the delivery in hand, if there is one."""
    if (delivery := current_delivery.get()) is None:
        return {}
    cause = delivery.artifact
    fields: dict[str, Any] = {
        "correlation_id": artifact.correlation_id or cause.correlation_id,
        "caused_by": fitting_causes(dict.fromkeys([*artifact.caused_by, *map(receipt_of, [cause])])),
        "origin": delivery.subscription if delivery._session.agent == agent else None,
        "depth": cause.depth + 1,
    }
    if not artifact.traceparent:
        fields |= {"traceparent": cause.traceparent, "tracestate": cause.tracestate}
    if artifact.visible_to is None:
        fields["visible_to"] = current_visibility.get().of_output(delivery)
    return fields
