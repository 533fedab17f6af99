"""Who has a thread when one of its messages comes.

Nothing is stored for a thread as such. The log's index gives its earlier messages, the history says what the
group decided for the last of them, and a move after that is a record in the log. So all routers agree.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from sembus_core.log import LogReader, Published
from sembus_core.log.threads import ThreadId, ThreadRow, thread_rows
from sembus_router.history.picks import picks_in
from sembus_router.history.store import History
from sembus_router.sharing.progress import RoutingProgress
from sembus_router.subscriptions.follower import SubscriptionFollower
from sembus_router.threads.claims import Claims

_REMEMBERED = 200_000  # threads; of others the history is read
_FIRST_ROWS = 3
_FURTHER_ROWS = 256


class Holding(NamedTuple):
    """Ids of subscriptions, or 0 for nobody."""

    member: int = 0
    former: int = 0  # who had the thread before

    def passed_to(self, member: int) -> "Holding":
        return self if member == self.member else Holding(member, self.member)


@dataclass(slots=True)
class Standing:
    """A thread before its next message."""

    holding: Holding
    time_ns: int  # of its last message or move
    turn: int  # the revision of its last message, or 0
    since: list[ThreadRow]  # what handlers have published since, the latest first


class Threads:
    def __init__(
        self, log: LogReader, follower: SubscriptionFollower, history: History, progress: RoutingProgress
    ) -> None:
        self.claims = Claims(log, follower.state, history, progress)
        self._log = log
        self._moves = follower.moves
        self._history = history
        self._holders: dict[tuple[int, int], Holding] = {}  # by unit and a thread's last revision

    def remember(self, unit: int, turn: int, holding: Holding, earlier_turn: int) -> None:
        """Spares reading the history back."""
        self._holders.pop((unit, earlier_turn), None)
        self._holders[unit, turn] = holding
        if len(self._holders) > _REMEMBERED:
            self._holders = dict(islice(self._holders.items(), _REMEMBERED // 4, None))

    async def standing(
        self,
        unit: int,
        types: Collection[str] | None,
        thread: ThreadId,
        entry: Published,
        unsaved: dict[int, Holding],
    ) -> Standing:
        """How a group finds a thread at one of its messages.

        Args:
            unit: The group's id.
            types: What the group takes; None for every type.
            thread: The message's thread.
            entry: The message.
            unsaved: The holder after each earlier message of the same batch, by revision.
        """
        standing = Standing(Holding(), 0, 0, [])
        position = 0
        for row in self._earlier(thread, entry, made_at=-unit):
            holding = unsaved.get(row.revision) or self._holders.get((unit, row.revision))
            if holding is None and (types is None or row.type in types):
                holding = await self._recorded(unit, row.revision)
            if holding is not None:
                standing.holding = holding
                standing.time_ns = row.time_ns
                standing.turn = row.revision
                position = row.position
                break
            if row.follows is not None:
                standing.since.append(row)
        move = self._moves.last(unit, entry.artifact, entry.sequence)
        if move and move.sequence > position:
            standing.holding, standing.time_ns = standing.holding.passed_to(move.member), int(move.time * 1e9)
        return standing

    async def _recorded(self, unit: int, revision: int) -> Holding | None:
        pick = picks_in((await self._history.read([revision]))[revision]).get(unit)
        return Holding(pick.member, pick.former) if pick and pick.why != "waits" else None

    def _earlier(self, thread: ThreadId, entry: Published, made_at: int) -> Iterator[ThreadRow]:
        """A thread's artifacts since its group was made, the latest first."""
        before = (entry.sequence, entry.brief.revision)
        count = _FIRST_ROWS
        while True:
            rows = thread_rows(self._log.revisions.db, thread, before, count)
            for row in rows:
                if row.position < made_at:
                    return
                if row.revision != entry.brief.revision:  # a delayed message is routed after its own row
                    yield row
            if len(rows) < count:
                return
            before = rows[-1][:2]
            count = _FURTHER_ROWS
