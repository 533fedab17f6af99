"""Stored format: the log's records about subscriptions. The subject names the agent.

They share no model and no limit with the requests, so that a stricter request leaves old records readable.
"""

from datetime import datetime
from typing import Any, Literal

from pydantic import ConfigDict

from sembus_core.protocol.base import Message

TOPIC = "subscription"


class Whole(Message):
    """Read whole or not at all: an unknown key may be a condition."""

    model_config = ConfigDict(extra="forbid")


class StoredQuery(Whole):
    query: str
    threshold: float | None = None
    field: str | None = None


class Declaration(Whole):
    name: str
    type: list[str] | None = None
    from_agents: list[str] | None = None
    tags: list[str] | None = None
    where: dict[str, Any] | None = None
    semantic_match: list[StoredQuery] | None = None
    semantic_exclude: list[StoredQuery] | None = None
    semantic_threshold: float | None = None
    examples: tuple[str, ...] = ()
    counter_examples: tuple[str, ...] = ()
    group: str | None = None
    on_degraded: Literal["wait", "deliver"] = "wait"
    start: Literal["now", "beginning"] | datetime = "now"
    self_trigger: bool = False
    ack_wait: float = 30


class Taught(Whole):
    name: str
    text: str
    belongs: bool


class Admission(Whole):
    group: str
    agent: str


class SubscriptionChange(Whole):
    """Exactly one change is set."""

    version: Literal[1] = 1
    subscribe: Declaration | None = None
    unsubscribe: str | None = None
    teach: Taught | None = None
    admit: Admission | None = None
