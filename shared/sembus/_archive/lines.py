"""Stored format: the lines of an export. The first names the format, and the last counts the others."""

from typing import Any, Literal

from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.base import Message
from sembus_core.protocol.changes import SubscriptionChange
from sembus_core.protocol.consensus import AnyRecord
from sembus_core.protocol.cortex import AnyChange
from sembus_core.protocol.names import Name


class Line(Message):
    """One of the fields before `agent` is set."""

    sembus_export: int | None = None
    artifact: StoredArtifact | None = None
    cortex: AnyChange | None = None
    subscription: SubscriptionChange | None = None
    consensus: AnyRecord | None = None
    end: int | None = None
    agent: Name | None = None  # on whose behalf a change was made
    about: str | None = None  # the ref of the artifact that it is forgotten with

    @property
    def kind(self) -> "Kind | None":
        return next((kind for kind in KINDS if getattr(self, kind) is not None), None)

    def encode(self) -> bytes:
        own: dict[str, Any] = {name: True for name, value in self if value is not None}
        return self.model_dump_json(include=own).encode() + b"\n"


Kind = Literal["artifact", "cortex", "subscription", "consensus"]
KINDS: tuple[Kind, ...] = ("artifact", "cortex", "subscription", "consensus")
