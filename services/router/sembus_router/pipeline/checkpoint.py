"""Stored format: how far routing has come. It holds numbers and names, and none of the users' text."""

from typing import NamedTuple

from pydantic import BaseModel, Field

from sembus_core.log import Published

# Each reads the log at its own pace, so that one which waits for the embedder or a fit holds up no other.
DELIVERING_LANES = ("plain", "degradable", "semantic", "taught")
# It trails the others, because only then is it known that nobody matched.
UNMATCHED_LANE = "unmatched"
LANES = (*DELIVERING_LANES, UNMATCHED_LANE)


class Cursor(NamedTuple):
    """All up to the sequence `after` is done; of a batch committed next, the revisions up to `within`."""

    after: int = 0
    within: int = 0

    def covers(self, sequence: int, revision: int) -> bool:
        return (sequence - 1, revision) <= self


class Winner(NamedTuple):
    sequence: int
    revision: int
    group: str
    id: int  # names the member


class Checkpoint(BaseModel):
    version: int = 1
    epoch: str  # of the log
    holder: str | None = None  # the replica that routes
    lanes: dict[str, Cursor] = Field(default_factory=lambda: dict.fromkeys(LANES, Cursor()))
    waiting: dict[str, str] = Field(default_factory=dict)  # why a lane or a replay stands still
    winners: list[Winner] = Field(default_factory=list)  # chosen, and perhaps not yet delivered
    replays: dict[int, int] = Field(default_factory=dict)  # by a subscription's `id`: how far it has come
    erased: int = 0  # the sequence of the last tombstone that was carried out

    @property
    def routed(self) -> int:
        return min(cursor.after for cursor in self.lanes.values())

    def lagging(self, position: int) -> str | None:
        """What has not yet reached a sequence, and why."""
        why = "".join(f"; {reason}" for reason in list(self.waiting.values())[:1])
        for lane, cursor in self.lanes.items():
            if cursor.after < position:
                return f"its {lane} lane is at record {cursor.after:,} of {position:,}{why}"
        for id, after in self.replays.items():
            if id <= position:
                return f"a replay is at record {after:,} of {id:,}{why}"
        return None

    def advance(self, lane: str, cursor: Cursor) -> None:
        self.lanes[lane] = max(cursor, self.lanes[lane])
        if self.winners and lane == "taught":
            self.winners = [won for won in self.winners if not cursor.covers(won.sequence, won.revision)]

    def is_done(self, lane: str, entry: Published) -> bool:
        return self.lanes[lane].covers(entry.sequence, entry.artifact.revision)
