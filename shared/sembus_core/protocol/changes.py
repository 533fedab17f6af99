"""Stored format: the log's records about subscriptions, schedules and delays. The subject names the agent.

They share no model and no limit with the requests, so that a stricter request leaves old records readable.
"""

from datetime import datetime
from typing import Any, Literal

from pydantic import ConfigDict

from sembus_core.protocol.base import Message

TOPIC = "subscription"
SCHEDULE_TOPIC = "schedule"
DUE_TOPIC = "due"


class Whole(Message):
    """Read whole or not at all: an unknown key may be a condition."""

    model_config = ConfigDict(extra="forbid")


class StoredQuery(Whole):
    query: str
    threshold: float | None = None
    field: str | None = None


class StoredJoin(Whole):
    by: str | dict[str, str]
    within: float | None = None
    on_timeout: Literal["dead", "deliver"] = "dead"


class StoredBatch(Whole):
    size: int
    wait: float | None = None
    by: str | None = None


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
    examples_field: str | None = None
    join: StoredJoin | None = None
    batch: StoredBatch | None = None
    deadline: float | None = None
    escalate_to: str | None = None
    description: str | None = None
    max_attempts: int = 5
    backoff: float = 0.5
    rate_limit: str | None = None
    max_in_flight: int | None = None


class Taught(Whole):
    name: str
    text: str
    belongs: bool
    by_model: bool = False  # a judge's answer, or an example that a language model wrote


class Untaught(Whole):
    """Names the text by its digest, so that it does not outlive a `forget`."""

    name: str
    digest: str


class Admission(Whole):
    group: str
    agent: str


class SubscriptionChange(Whole):
    """Exactly one change is set. A record without a version is of version 1."""

    version: Literal[1, 2, 3] = 3
    subscribe: Declaration | None = None
    unsubscribe: str | None = None
    teach: Taught | None = None
    admit: Admission | None = None
    unteach: Untaught | None = None
    expel: Admission | None = None
    pause: str | None = None
    resume: str | None = None


class StoredSchedule(Whole):
    artifact: dict[str, Any]
    cron: str | None = None
    timezone: str = "UTC"
    every: float | None = None


class ScheduleChange(Whole):
    version: Literal[2, 3] = 3
    name: str
    schedule: StoredSchedule | None  # None ends it
    # An export gives these, so that the schedule keeps its rhythm on the new bus.
    declared_at: datetime | None = None
    last_tick: datetime | None = None


class Due(Whole):
    """Delayed artifacts are routed at this place in the log, unless another such record came after `seen`."""

    version: Literal[2] = 2
    seen: int
    revisions: list[int]
