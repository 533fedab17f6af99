"""Requests that improve a group from its traffic, and the record of what it has learned."""

from typing import Literal

from pydantic import Field

from sembus_core.protocol.base import Empty, Endpoint, Message, Request
from sembus_core.protocol.changes import Whole
from sembus_core.protocol.names import Name

TOPIC = "learning"


class LearnedMember(Whole):
    agent: str
    name: str
    refs: list[str]


class LearningChange(Whole):
    """Stored format. It names artifacts and holds none of their text. Without members it undoes learning."""

    version: Literal[1] = 1
    group: str
    members: list[LearnedMember] = Field(default_factory=list)


class GroupName(Request):
    group: Name


class LearnReport(Message):
    """What `learn` found."""

    group: str
    rows: int = Field(description="Unlabelled artifacts that were read")
    used: int = Field(description="Those that were labelled surely enough to learn from")
    before: float | None = Field(description="Accuracy on left-out examples, by the other examples alone")
    after: float | None = Field(description="The same with the traffic; null if no example can be left out")
    adopted: bool
    reason: str = Field(description="Why it was adopted, or not")
    teacher: str | None = Field(default=None, description="The model that helped to label")


class LearnProgress(Message):
    """How far `learn` has come."""

    stage: str | None = Field(default=None, description="Null if the router that answers is not learning it")
    done: int = 0
    total: int = 0


LEARN = Endpoint("router", "learn", GroupName, LearnReport, "Improve a group from its unlabelled traffic.")
LEARN_PROGRESS = Endpoint(
    "router", "learn_progress", GroupName, LearnProgress, "Say how far learning has come."
)
UNLEARN = Endpoint("router", "unlearn", GroupName, Empty, "Undo what a group has learned from traffic.")
