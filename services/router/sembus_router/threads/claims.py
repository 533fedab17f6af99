"""Whose thread an artifact is in. Its `thread_owner` is only its producer's claim.

The claim is true if the producer got a delivery of one of the artifact's causes, and that cause is in the
thread. Where the history cannot say, it is enough that the producer subscribes to the cause and may see it.
"""

from collections.abc import Sequence

from cachetools import LRUCache

from sembus_core.log import LogReader, Published
from sembus_core.log.threads import ThreadId, ThreadRow, thread_row
from sembus_core.protocol.artifacts import Receipt, StoredArtifact
from sembus_router.history.picks import awaits_judge
from sembus_router.history.rows import Assigning, Delivered, Missed, Timed
from sembus_router.history.store import History
from sembus_router.history.verdicts import names_of
from sembus_router.sharing.progress import RoutingProgress
from sembus_router.subscriptions.directory import takes_type
from sembus_router.subscriptions.state import SubscriptionState

_REMEMBERED = 20_000  # artifacts
_CAUSES_TRIED = 64  # for one artifact, with those of its causes
_NO_THREAD = {"thread": None, "thread_owner": None, "hold": False}


def thread_of(artifact: StoredArtifact) -> ThreadId | None:
    """The thread that an artifact claims to be in."""
    if artifact.thread is None:
        return None
    return ThreadId.of(artifact.thread, artifact.thread_owner or artifact.producer)


def is_claim(artifact: StoredArtifact) -> bool:
    return artifact.thread_owner not in (None, artifact.producer)


class Claims:
    def __init__(
        self, log: LogReader, state: SubscriptionState, history: History, progress: RoutingProgress
    ) -> None:
        self._log = log
        self._state = state
        self._history = history
        self._progress = progress
        self._proven: LRUCache[int, bool] = LRUCache(_REMEMBERED)  # by revision

    async def checked(self, entry: Published) -> Published:
        """The entry, without its thread if its claim is false."""
        artifact = entry.artifact
        if not is_claim(artifact):
            return entry
        thread = thread_of(artifact)
        if thread and await self.is_in(thread, artifact):
            return entry
        return Published(entry.sequence, entry.ref, artifact.model_copy(update=_NO_THREAD), entry.time_ns)

    async def among(self, thread: ThreadId, artifacts: Sequence[StoredArtifact]) -> list[StoredArtifact]:
        """Of artifacts that the index lists for a thread, those that really are in it."""
        return [each for each in artifacts if await self.is_in(thread, each)]

    async def is_in(self, thread: ThreadId, artifact: StoredArtifact, seen: set[int] | None = None) -> bool:
        """For an artifact that claims to be in the thread, or that answers one of the thread."""
        if artifact.producer == thread.owner or artifact.revision in self._proven:
            return True
        seen = set() if seen is None else seen
        for cause in filter(None, (artifact.reply_to, *reversed(artifact.caused_by))):
            if (
                cause.revision < artifact.revision
                and cause.revision not in seen
                and len(seen) < _CAUSES_TRIED
            ):
                seen.add(cause.revision)
                if await self._joins_through(thread, artifact, cause, seen):
                    return True
        return False

    async def _joins_through(
        self, thread: ThreadId, artifact: StoredArtifact, cause: Receipt, seen: set[int]
    ) -> bool:
        row = thread_row(self._log.revisions.db, thread, cause.revision)
        if row is None:
            # An answer stays in its thread when the owner's question is forgotten.
            is_forgotten = cause.producer == thread.owner and self._log.is_forgotten(
                cause.ref, cause.revision
            )
            return is_forgotten and self._was_given(await self._rows(cause), artifact.producer)
        # Asked first, so that the rows of what counts as routed are all there.
        is_routed = self._progress.routed(row.type) >= row.position
        rows = await self._rows(cause)
        was_given = self._was_given(rows, artifact.producer)
        # A copy is stored before its row, rows expire, and an import has none.
        history_knows = is_routed and _has_verdicts(rows) and not awaits_judge(rows)
        if not was_given and (history_knows or not self._could_be_given(row, artifact.producer)):
            return False
        if row.follows is not None:
            earlier = await self._log.artifact(cause.revision)
            if earlier is None or not await self.is_in(thread, earlier, seen):
                return False
        if was_given:
            self._proven[artifact.revision] = True
        return True

    async def _rows(self, cause: Receipt) -> list[Timed]:
        return (await self._history.read([cause.revision]))[cause.revision]

    def _was_given(self, rows: list[Timed], agent: str) -> bool:
        takers = (row.subscription for _, row in rows if isinstance(row, Delivered | Assigning))
        names = (names_of(self._state, taker) for taker in takers)
        return any(each and each[0] == agent for each in names)

    def _could_be_given(self, cause: ThreadRow, agent: str) -> bool:
        own = (each for each in self._state.members.values() if each.agent == agent)
        return cause.is_visible_to(agent) and any(takes_type(each, cause.type) for each in own)


def _has_verdicts(rows: list[Timed]) -> bool:
    return any(isinstance(row, Delivered | Missed) for _, row in rows)
