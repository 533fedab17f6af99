"""The built-in queues: `rejected`, `unmatched` and `dead`."""

from collections.abc import Iterable, Iterator
from typing import TypedDict, Unpack

from sembus._client.conditions import Kind, type_names
from sembus._client.session import Session
from sembus_core.errors import InvalidInput
from sembus_core.protocol import deliveries as wire
from sembus_core.protocol.deliveries import MAX_QUEUE_PAGE, QueueEntry, QueueName

Entries = QueueEntry | int | Iterable[QueueEntry | int]


class Selection(TypedDict, total=False):
    agent: str | None
    subscription: str | None
    type: Kind | None
    unresolved: bool


class Queues:
    def __init__(self, session: Session) -> None:
        self._call = session.call

    async def queue(
        self,
        name: QueueName,
        *,
        after: int = 0,
        before: int | None = None,
        limit: int = 100,
        newest_first: bool = False,
        **selection: Unpack[Selection],
    ) -> list[QueueEntry]:
        """Read entries of a built-in queue. Reading removes nothing.

        Args:
            name: "unmatched" (nobody took it), "dead" (its handling failed) or "rejected" (it cannot be
                read).
            after: For the next page, the last entry's `sequence`.
            before: The same, with `newest_first`.
            limit: How many entries.
            newest_first: By default the oldest come first.
            agent: Only this agent's. An operator otherwise sees everyone's.
            subscription: Only this subscription's.
            type: Only artifacts of this type.
            unresolved: Leave out what has been assigned since.

        Returns:
            The entries, each with its `reason`.

        Raises:
            Forbidden: `agent` is another, and the caller is no operator.
        """
        request = wire.QueueRequest.checked(
            queue=name,
            after=after,
            before=before,
            limit=limit,
            newest_first=newest_first,
            **_named(selection),
        )
        return (await self._call(wire.QUEUE, request)).entries

    async def count_queue(self, name: QueueName, **selection: Unpack[Selection]) -> int:
        """Count the entries of a built-in queue.

        Args:
            name: "unmatched", "dead" or "rejected".
            **selection: As for `queue`.

        Returns:
            How many there are.

        Raises:
            Forbidden: `agent` is another, and the caller is no operator.
        """
        request = wire.QueueSelection.checked(queue=name, **_named(selection))
        return (await self._call(wire.COUNT_QUEUE, request)).count

    async def retry(
        self,
        subscription: str | None = None,
        *,
        delivery_id: str | None = None,
        agent: str | None = None,
        entries: Entries | None = None,
    ) -> int:
        """Send dead deliveries back to their subscriptions, by default all of this agent's.

        Args:
            subscription: Only this subscription's.
            delivery_id: Only this delivery.
            agent: Whose they are, for an operator.
            entries: Only these entries of `dead`, or those with these sequences.

        Returns:
            How many were sent back.

        Raises:
            Forbidden: `agent` is another, and the caller is no operator.
        """
        count = 0
        for sequences in _pages(entries):
            request = wire.RetryRequest.checked(
                subscription=subscription, delivery_id=delivery_id, agent=agent, sequences=sequences
            )
            count += (await self._call(wire.RETRY, request)).count
        return count

    async def discard(
        self,
        name: QueueName,
        entries: Entries | None = None,
        *,
        all_agents: bool = False,
        **selection: Unpack[Selection],
    ) -> int:
        """Remove entries of a built-in queue, by default all of this agent's. The artifacts stay.

        Args:
            name: "unmatched", "dead" or "rejected".
            entries: Only these entries, or those with these sequences. An operator may choose anybody's.
            all_agents: Remove everyone's; for operators.
            **selection: As for `queue`.

        Returns:
            How many were removed.

        Raises:
            Forbidden: It names other agents, and the caller is no operator.
        """
        count = 0
        for sequences in _pages(entries):
            request = wire.DiscardRequest.checked(
                queue=name, sequences=sequences, all_agents=all_agents, **_named(selection)
            )
            count += (await self._call(wire.DISCARD, request)).count
        return count


def _named(selection: Selection) -> dict[str, object]:
    kind = selection.get("type")
    return {**selection, "type": type_names(kind)[0] if isinstance(kind, type) else kind}


def _pages(entries: Entries | None) -> Iterator[list[int] | None]:
    """No entries give no request, since a request without any would mean all."""
    if entries is None:
        yield None
        return
    if isinstance(entries, str):
        raise InvalidInput("give entries of the queue, or their sequences as numbers")
    several = [entries] if isinstance(entries, QueueEntry | int) else entries
    sequences = [each.sequence if isinstance(each, QueueEntry) else each for each in several]
    for start in range(0, len(sequences), MAX_QUEUE_PAGE):
        yield sequences[start : start + MAX_QUEUE_PAGE]
