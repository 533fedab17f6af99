"""How far the index has come, for those who wait for it on the event loop."""

import time

from sembus_core.position import Position
from sembus_retrieval.storage.index import Index
from sembus_retrieval.storage.vectors.models import Model

OPENING = "opening the index"
# Vectors that are further behind than this many artifacts are not worth waiting for in a search.
_WORTH_WAITING = 2_000
_OUT_OF_ORDER = 100_000  # rows
_VECTOR_WAIT_SECONDS = 5  # for the vectors of what a client has settled
_FIELD_WAIT_SECONDS = 20  # for the vectors of a new field


class IndexProgress(Position):
    """Artifacts are stored up to `value`, found by word up to `committed`, and by meaning to `embedded`."""

    def __init__(self) -> None:
        super().__init__("the retrieval service")
        self.committed = self.embedded = self._measured = 0
        self.changes = self.artifacts = self.failed = self.forgotten_at = self.expired_at = 0
        self.far_behind = self.unerased = False
        self.model: Model | None = None
        # As in `SearchableTypes`.
        self.left_out = frozenset[str]()
        self.changing: dict[str, int] = {}
        self.unready: str | None = OPENING
        self.outage: str | None = None  # why no vectors are being computed
        # The fields that still lack vectors, and when each was begun.
        self.rebuilding: dict[str | None, float] = {}

    def measure(self, index: Index) -> None:
        """On the index's thread, after each change."""
        fields = index.fields
        columns = index.columns
        # A field's first index is built in the background, and holds up nobody but those who search it.
        firsts = [field.first_unembedded(field.backlog if field.path else 0) for field in fields]
        waiting = [row for row in firsts if row is not None]
        # A row that was indexed ahead of a burst stands before rows with lower revisions.
        lowest = (int(columns.revisions[row : row + _OUT_OF_ORDER].min()) for row in waiting)
        self.embedded = min([index.position, *(revision - 1 for revision in lowest)])
        self.far_behind = bool(waiting) and len(columns) - min(waiting) > _WORTH_WAITING
        self.rebuilding = {each.path: each.made_at for each in fields if each.catching_up}
        if not any(field.words.changed for field in fields):
            self.committed = index.position
        self.artifacts = columns.count
        self.failed = len(fields.main.failures)
        self.unerased = index.store.unerased
        self.forgotten_at = index.forgotten_at
        self.expired_at = index.expired_at
        self.model = index.models.current
        self.left_out = index.searchable.left_out
        self.changing = index.searchable.changing
        self._measured = index.position
        self.changes += 1

    def announce(self) -> None:
        """On the event loop, after `measure`. An index that is built again starts from 0."""
        self.value = self._measured
        self.advance()

    def note_unready(self, reason: str | None) -> None:
        self.unready = reason
        self.advance()

    def note_outage(self, reason: str | None) -> None:
        self.outage = reason
        self.advance()

    async def changed(self, since: int, timeout: float | None) -> bool:
        return await self.until(lambda: self.changes != since, timeout)

    async def lagging(self, sequence: int, timeout: float) -> str | None:
        """Why the index does not hold the log up to there, if it still does not at the timeout."""
        if sequence > max(self.end, self.value):
            self.end = sequence
            self.advance()
        if await self.until(lambda: self.unready is None and self.value >= sequence, timeout):
            return None
        return self.unready or f"it has indexed {self.value} of {sequence} records"

    async def await_vectors(self, sequence: int) -> None:
        """Another replica may have confirmed them, so this one can be a little behind."""
        await self.until(lambda: self.embedded >= sequence or self.far_behind, _VECTOR_WAIT_SECONDS)

    async def await_rebuilding(self, path: str | None) -> None:
        await self.until(lambda: path not in self.rebuilding or self.outage, _FIELD_WAIT_SECONDS)

    async def await_field(self, path: str) -> None:
        """Counted from the field's first search, so that a large one is not waited for again and again."""
        left = self.rebuilding.get(path, 0) + _FIELD_WAIT_SECONDS - time.monotonic()
        await self.until(lambda: path not in self.rebuilding, max(left, 0))
