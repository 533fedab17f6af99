"""The report on how well a group has routed its traffic."""

from datetime import date

from pydantic import Field

from sembus_core.protocol.base import Endpoint, Message, Request
from sembus_core.protocol.names import Name
from sembus_core.protocol.reviews import Member

MAX_CLUSTERED = 3_000
MAX_CLUSTERED_AMONG = 20_000
MAX_QUALITY_ROWS = 100


class QualityRequest(Request):
    group: Name
    days: int = Field(default=30, ge=1, le=3_660, description="Today in UTC, and the days before it")
    limit: int = Field(default=10, ge=0, le=MAX_QUALITY_ROWS, description="Of confusions, and of clusters")
    clusters: bool = Field(default=True, description="False spares the embedder, and answers sooner")


class Shares(Message):
    """Each share is of `traffic`. A message counts on the day on which it was routed."""

    traffic: int = Field(description="The messages that the group decided on")
    refused: float = Field(description="No member took it, so it went to the fallback or was unmatched")
    declined: float = Field(description="A member declined it")
    judged: float = Field(description="The judge was asked")
    corrected: float = Field(description="An assignment, a reroute or a review said that it was another's")


class QualityDay(Shares):
    day: date = Field(description="In UTC")


class Accuracy(Message):
    """How often the group's first choice was right, in the random sample that people reviewed."""

    reviewed: int
    estimate: float
    low: float = Field(description="Of the 95% Wilson interval")
    high: float


class Sample(Message):
    """A message that stands for others. Only those that the caller may see are shown."""

    producer: str
    id: str
    revision: int
    text: str = Field(description="Its start")


class Confusion(Message):
    went_to: Member
    belongs_to: Member | None = Field(description="Where it ended; null if a reviewer said nobody")
    count: int
    examples: list[Sample]


class Cluster(Message):
    """Messages about one thing, which no member took, or which fit their member poorly."""

    size: int
    refused: int = Field(description="How many of them no member has")
    words: list[str] = Field(description="What sets it apart from the other messages that were clustered")
    nearest: Member | None = Field(description="The member that most often took them, or came closest")
    examples: list[Sample] = Field(description="The most typical first")
    revisions: list[int] = Field(description="Of all its messages, the most typical first")


class Quality(Message):
    """What the history records of a group's routing."""

    group: str
    total: Shares
    days: list[QualityDay] = Field(description="Oldest first; only those with traffic")
    accuracy: Accuracy | None = Field(description="Null until a random sample is reviewed")
    confusions: list[Confusion] = Field(description="The most frequent first")
    clusters: list[Cluster] = Field(description="The largest first")
    clustered: int = Field(description="How many refused or poorly fitting messages were read")


QUALITY = Endpoint("router", "quality", QualityRequest, Quality, "Report how well a group has routed.")
