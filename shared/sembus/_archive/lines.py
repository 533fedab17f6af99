"""Stored format: the lines of an export. The first names the format, and the last counts the others."""

from typing import Any, Literal, get_args

from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.base import Message
from sembus_core.protocol.changes import SubscriptionChange
from sembus_core.protocol.consensus_records import AnyRecord
from sembus_core.protocol.cortex import AnyChange
from sembus_core.protocol.names import Name

Kind = Literal["artifact", "cortex", "subscription", "event", "consensus"]


class OtherEvent(Message):
    """An event of the log as it is stored, such as a schedule or a retention rule."""

    topic: Name
    body: str


class Original(Message):
    """The message that an artifact came in, where writing the artifact anew would go past a limit."""

    body: str
    headers: dict[str, str]


class Line(Message):
    """One of the fields before `agent` is set."""

    sembus_export: int | None = None
    artifact: StoredArtifact | None = None
    cortex: AnyChange | None = None
    subscription: SubscriptionChange | None = None
    event: OtherEvent | None = None
    consensus: AnyRecord | None = None
    end: int | None = None
    agent: Name | None = None  # on whose behalf a change was made
    about: str | None = None  # the ref of the artifact that it is forgotten with
    original: Original | None = None

    @property
    def kind(self) -> Kind | None:
        return next((kind for kind in get_args(Kind) if getattr(self, kind) is not None), None)

    def encode(self) -> bytes:
        own: dict[str, Any] = {name: True for name, value in self if value is not None}
        return self.model_dump_json(include=own).encode() + b"\n"
