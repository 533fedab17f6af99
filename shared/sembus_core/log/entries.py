"""What readers of the log see. `sequence` is where an entry takes effect: for a staged one, its commit."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple, Self

from sembus_core.protocol.artifacts import StoredArtifact


class Brief(NamedTuple):
    """What the log's own fold needs of an artifact that everyone may see at once."""

    type: str
    producer: str
    id: str
    revision: int
    idempotency_key: str | None
    visible_to: None = None
    deliver_at: None = None


@dataclass(slots=True)
class Published:
    """A new revision. If two of one `ref` arrive out of order, the higher revision is the current one."""

    sequence: int
    ref: str
    artifact: StoredArtifact
    time_ns: int = 0  # the stream's timestamp of `sequence`
    # Every router follows all artifacts and routes some, so most are built only when first used.
    # `brief` gives the type and the revision without that.
    brief: Brief | StoredArtifact = field(init=False, compare=False, repr=False)
    _build: Callable[[], StoredArtifact] = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        self.brief = self.artifact

    def read_once(self) -> StoredArtifact:
        """The artifact, without keeping it: entries stay in memory, and it takes more room than they do."""
        return self._build() if isinstance(self.brief, Brief) else self.artifact

    @classmethod
    def deferred(cls, ref: str, time_ns: int, brief: Brief, build: Callable[[], StoredArtifact]) -> Self:
        """`artifact` is left unset, so its first use calls `__getattr__`, which builds it."""
        self = cls.__new__(cls)
        self.sequence = brief.revision
        self.ref = ref
        self.time_ns = time_ns
        self.brief = brief
        self._build = build
        return self

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name != "artifact":
                raise AttributeError(name)
            self.artifact = self._build()
            return self.artifact


@dataclass(frozen=True, slots=True)
class Forgotten:
    """A tombstone, for every earlier record of `ref`."""

    sequence: int
    ref: str
    expired: bool = False  # by a retention rule, which leaves teachings and waiting deliveries


@dataclass(frozen=True, slots=True)
class Event:
    """A record that a service wrote on behalf of `agent`. With a `ref`, it is erased with that artifact."""

    sequence: int
    ref: str | None
    topic: str
    agent: str
    body: bytes
    time: datetime


@dataclass(frozen=True, slots=True)
class Rejected:
    """A message that cannot be read."""

    sequence: int
    ref: str
    producer: str
    id: str
    subject: str
    body: bytes
    reason: str


Entry = Published | Forgotten | Event | Rejected


@dataclass(frozen=True, slots=True)
class Page:
    """The entries that follow the previous page, up to the sequence `position`."""

    entries: list[Entry]
    position: int

    def parts(self, size: int) -> list["Page"]:
        """Pages of about that size. Entries of one sequence stay together."""
        pages: list[Page] = []
        run: list[Entry] = []
        for entry in self.entries:
            if len(run) >= size and entry.sequence > run[-1].sequence:
                pages.append(Page(run, run[-1].sequence))
                run = []
            run.append(entry)
        return [*pages, Page(run, self.position)]
