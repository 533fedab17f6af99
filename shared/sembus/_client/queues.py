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
        """Entries of `rejected`, `unmatched` or `dead`, oldest first. Reading removes nothing.

        For the next page, pass the last entry's `sequence` as `after`, or with `newest_first` as `before`.
        `unresolved` leaves out what has been assigned. An operator sees every agent's, or one `agent`'s.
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
        """How many entries a built-in queue holds."""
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
        """Send dead deliveries back, by default all of this agent's, and say how many.

        `entries` chooses some: entries of `dead`, or their sequences.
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
        """Remove entries of a built-in queue, by default all of this agent's, and say how many.

        `entries` chooses some: entries, or their sequences. An operator may choose anybody's, name another
        `agent`, or ask for `all_agents`. The artifacts stay.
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
