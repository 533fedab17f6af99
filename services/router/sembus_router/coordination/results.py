"""Delivering the joins and batches that have closed."""

from collections.abc import Iterable

from sembus_core.nats import Outgoing
from sembus_core.protocol.deliveries import JoinedRecord
from sembus_router.coordination.collecting import Result
from sembus_router.delivery.outbox import JOINED, Outbox
from sembus_router.history.rows import Ended, Joined, Row
from sembus_router.history.store import History
from sembus_router.subscriptions.state import Subscription

_NO_COPY = 0  # the sequence in the history of a member that was never delivered


def joined_id(first: int, subscription: int) -> str:
    """Each artifact is used once, so the first member names a join or a batch."""
    return f"{JOINED}-{first}-{subscription}"


async def deliver_results(
    outbox: Outbox, history: History, results: Iterable[tuple[Subscription, Result]]
) -> None:
    sent: list[tuple[int, list[int]]] = []
    deliveries: list[Outgoing] = []
    dead: list[Outgoing] = []
    rows: list[Row] = []
    for subscription, (kind, revisions, reason) in results:
        if kind == "removed":
            rows.append(Ended(revisions[0], subscription.id, _NO_COPY, "discarded", reason))
            continue
        record = JoinedRecord(
            members=revisions,
            id=joined_id(revisions[0], subscription.id),
            subscription=subscription.spec.name,
            partial=kind != "whole",
        )
        if kind == "dead":
            dead.append(outbox.dead(subscription.agent, record, reason, "open"))
            rows += [Ended(revision, subscription.id, _NO_COPY, "dead", reason) for revision in revisions]
        else:
            sent.append((subscription.id, revisions))
            deliveries.append(outbox.delivery(subscription.key, record.id, record.encode()))
    sequences = await outbox.store([*deliveries, *dead])
    for (id, revisions), sequence in zip(sent, sequences, strict=False):
        rows += [Joined(revision, id, sequence, revisions[0]) for revision in revisions]
    await history.write(rows)
