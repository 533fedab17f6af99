"""The request that reads a thread back, with each question followed by what it led to."""

from collections.abc import Iterable

from sembus_core.log import LogReader
from sembus_core.log.database import State
from sembus_core.log.revisions import LAST
from sembus_core.log.threads import ThreadId, ThreadRow, thread_rows
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.threads import Thread, ThreadRequest
from sembus_router.threads.claims import Claims

# Of a longer thread, so many of its latest artifacts are put in order, and so many before `before`.
_ORDERED_ROWS = 4_000

Order = tuple[int, int]  # the revision of the message that began an exchange, and its own


def conversation_order(rows: Iterable[ThreadRow]) -> dict[int, Order]:
    """By revision. An answer follows its question, also if the next question came first."""
    order: dict[int, Order] = {}
    for row in sorted(rows):
        cause = row.follows or row.revision
        began = order[cause][0] if cause in order else min(cause, row.revision)
        order[row.revision] = began, row.revision
    return order


class ThreadReader:
    def __init__(self, log: LogReader, claims: Claims) -> None:
        self._log = log
        self._claims = claims

    async def read(self, request: ThreadRequest, caller: str) -> Thread:
        await self._log.catch_up()
        thread = ThreadId.of(request.thread, request.owner or caller)
        unread = self._in_order(thread, request.before, caller)
        found: list[StoredArtifact] = []
        while unread and len(found) < request.limit:
            wanted = request.limit - len(found)
            revisions = unread[-wanted:]
            unread = unread[:-wanted]
            artifacts = await self._log.artifacts(revisions)
            found[:0] = await self._claims.among(thread, [artifacts[r] for r in revisions if r in artifacts])
        return Thread(artifacts=found)

    def _in_order(self, thread: ThreadId, before: int | None, caller: str) -> list[int]:
        """The current revisions that the caller may see."""
        db = self._log.revisions.db
        rows = set(thread_rows(db, thread, (LAST, LAST), _ORDERED_ROWS))
        if before and len(rows) == _ORDERED_ROWS:
            rows.update(thread_rows(db, thread, (before, LAST), _ORDERED_ROWS))
        order = conversation_order(rows)
        end = order.get(before, (before, before)) if before else (LAST, LAST)
        shown = (row.revision for row in rows if row.state == State.CURRENT and row.is_visible_to(caller))
        return sorted((revision for revision in shown if order[revision] < end), key=order.__getitem__)
