"""Stored format: who routes which share, and how far each has come. It holds none of the users' text."""

from datetime import datetime
from typing import Literal, NamedTuple, Self

from pydantic import BaseModel, Field
from pydantic_core import from_json

from sembus_core.log.entries import Published
from sembus_core.protocol.base import check_version
from sembus_router.sharing.first_format import from_version_1
from sembus_router.subscriptions.shares import SHARES


class Cursor(NamedTuple):
    """All up to the sequence `after` is done; of a batch committed next, the revisions up to `within`."""

    after: int = 0
    within: int = 0

    @classmethod
    def at(cls, entry: Published) -> "Cursor":
        return cls(entry.sequence - 1, entry.brief.revision)

    def covers(self, sequence: int, revision: int) -> bool:
        return (sequence - 1, revision) <= self


class Winner(NamedTuple):
    sequence: int
    revision: int
    group: str
    subscription: int  # 0 if the artifact was deferred


class Deferred(NamedTuple):
    """An artifact that waits for its group's judge, or behind one of its thread that does."""

    sequence: int
    revision: int
    unit: int
    thread: str | None  # its key
    judge: int = 0
    candidates: tuple[int, ...] = ()
    until_ms: int = 0  # when the judge's time is over
    winners: tuple[int, ...] = ()  # chosen, and perhaps not yet delivered


class Behind(NamedTuple):
    """Units that have not come as far as the rest of their share."""

    cursor: Cursor
    units: list[int]
    types: list[str] | None


class ShareProgress(BaseModel):
    """Only the router that holds the share changes it."""

    holder: str | None = None
    after: int = 0
    behind: list[Behind] = Field(default_factory=list)
    unmatched: int = 0  # how far it is decided whether anybody matched
    waiting: str | None = None  # why something stands still
    winners: list[Winner] = Field(default_factory=list)  # chosen, and perhaps not yet delivered
    deferred: list[Deferred] = Field(default_factory=list)  # in the order of the log
    replays: dict[int, int] = Field(default_factory=dict)  # by subscription: how far each has come
    acks: tuple[str, int] = ("", 0)  # the epoch of the acknowledgements, and its first chunk not yet read
    # The first share also has the work that concerns the whole bus.
    upkeep: int = 0
    ticks: dict[int, datetime] = Field(default_factory=dict)  # by schedule: the last that was published

    def routed(self, type: str | None = None) -> int:
        """How far the subscriptions that want a type have come; by default all."""
        wanting = (each for each in self.behind if type is None or each.types is None or type in each.types)
        return min((each.cursor.after for each in wanting), default=self.after)

    def cursor_of(self, unit: int) -> Cursor:
        return next((each.cursor for each in self.behind if unit in each.units), Cursor(self.after))

    def rewind(self, end: int) -> None:
        """After a power loss the log may have lost its end, and have grown anew from there."""
        self.after = min(self.after, end)
        self.unmatched = min(self.unmatched, end)
        self.upkeep = min(self.upkeep, end)
        self.behind = [each for each in self.behind if each.cursor.after < end]
        self.winners = [each for each in self.winners if each.sequence <= end]
        self.deferred = [each for each in self.deferred if each.sequence <= end]


class Router(NamedTuple):
    beat: int  # a heartbeat, which rises while the router lives
    reads_all: bool  # False if the log has declarations that are too new for this router


class Checkpoint(BaseModel):
    version: Literal[2]
    epoch: str  # of the log
    mark: tuple[int, int] = (0, 0)  # the sequence and time of a record that no share has passed
    routers: dict[str, Router] = Field(default_factory=dict)
    shares: list[ShareProgress]
    # How far version 1, which kept no history, had delivered for each kind of subscription.
    delivered: dict[str, Cursor] = Field(default_factory=dict)

    @classmethod
    def empty(cls, epoch: str) -> Self:
        return cls(version=2, epoch=epoch, shares=[ShareProgress() for _ in range(SHARES)])

    @classmethod
    def decode(cls, body: bytes) -> Self:
        stored = from_json(body)
        if stored["version"] != 2:
            check_version(str(stored["version"]))
        if stored["version"] == 1:
            stored = from_version_1(stored)
        return cls.model_validate(stored)

    def encode(self) -> bytes:
        return self.model_dump_json(exclude_defaults=True).encode()

    @property
    def routed(self) -> int:
        """The position up to which every share has routed, and decided what is unmatched."""
        slowest = min(min(share.routed(), share.unmatched) for share in self.shares)
        return min(slowest, self.shares[0].upkeep)

    @property
    def routed_for_good(self) -> int:
        """The position up to which neither routing nor any replay still needs the log."""
        return min([self.routed, *(after for share in self.shares for after in share.replays.values())])

    @property
    def history_from(self) -> int:
        """The last sequence that a bus of format 1 had routed; 0 for any other bus."""
        return max((cursor.after + bool(cursor.within) for cursor in self.delivered.values()), default=0)

    def due_to(self, router: str) -> set[int]:
        """Shares are dealt out in turn. A router that cannot read all records gets none while others can."""
        able = sorted(name for name, each in self.routers.items() if each.reads_all)
        if not able:
            able = sorted(self.routers)
        if router not in able:
            return set()
        return set(range(able.index(router), SHARES, len(able)))

    def remove(self, router: str) -> None:
        self.routers.pop(router, None)
        for share in self.shares:
            if share.holder == router:
                share.holder = None
