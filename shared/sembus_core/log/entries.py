"""What readers of the log see. `sequence` is where an entry takes effect: for a staged one, its commit."""

from dataclasses import dataclass
from datetime import datetime

from sembus_core.protocol.artifacts import StoredArtifact


@dataclass(frozen=True, slots=True)
class Published:
    """A new revision. If two of one `ref` arrive out of order, the higher revision is the current one."""

    sequence: int
    ref: str
    artifact: StoredArtifact
    time_ns: int = 0  # the stream's timestamp of `sequence`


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
