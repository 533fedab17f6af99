"""Joins, batches, schedules and questions."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from sembus_core.errors import InvalidInput
from sembus_core.protocol.artifacts import Artifact, NonEmpty, Receipt, StoredArtifact, UtcTime
from sembus_core.protocol.base import Empty, Endpoint, Message, Request, refusal, type_name
from sembus_core.protocol.deliveries import Verdict
from sembus_core.protocol.durations import Duration
from sembus_core.protocol.names import Name, TypeName

MAX_BATCH_SIZE = 1_000
MAX_JOINED_TYPES = 16
MAX_WAITING_MEMBERS = 500_000  # of one subscription's open joins or batches
MAX_TIMERS = 1_000_000
MAX_SCHEDULES = 1_000  # of one agent
MAX_OPEN_QUESTIONS = 100_000  # of one client
MAX_WATCHED_PER_REQUEST = 256
MAX_WAIT_SECONDS = 10 * 365 * 86400

Wait = Annotated[Duration, Field(gt=0, le=MAX_WAIT_SECONDS)]
KeyPath = Annotated[str, Field(min_length=1, max_length=1_000)]


class _Option(Request):
    """Users make these themselves, so a mistake raises the bus's own error."""

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise refusal(error) from None


class Join(_Option):
    """One artifact of each of the subscription's types with the same key, as one delivery."""

    by: KeyPath | dict[TypeName, KeyPath] = Field(description="A payload or envelope path, or one by type")
    within: Wait | None = Field(
        default=None, description="Seconds that a join stays open; by default for ever"
    )
    on_timeout: Literal["dead", "deliver"] = "dead"

    @model_validator(mode="before")
    @classmethod
    def _type_names(cls, data: Any) -> Any:
        by = data.get("by") if isinstance(data, dict) else None
        if isinstance(by, dict):
            return data | {"by": {type_name(kind): path for kind, path in by.items()}}
        return data


class Batch(_Option):
    """Up to `size` artifacts as one delivery."""

    size: int = Field(ge=1, le=MAX_BATCH_SIZE)
    wait: Wait | None = Field(default=None, description="Seconds after its first member; by default for ever")
    by: KeyPath | None = Field(default=None, description="A path; each of its values has its own batch")


class ScheduleSpec(Request):
    name: Name
    artifact: Artifact = Field(description="What each tick publishes. The bus gives it its id and time")
    cron: Annotated[NonEmpty, Field(max_length=1_000)] | None = None
    timezone: Annotated[NonEmpty, Field(max_length=100)] = "UTC"
    every: Annotated[Wait, Field(ge=0.1)] | None = Field(default=None, description="Seconds")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.cron is None) == (self.every is None):
            raise InvalidInput('a schedule has either `cron`, such as "0 3 * * *", or `every`; give one')
        own = self.artifact
        if own.id or own.idempotency_key or own.created_at or own.deliver_at or own.delay:
            raise InvalidInput("each tick gets its own id, key and time; leave them out")
        return self


class ScheduleInfo(Message):
    agent: str
    name: str
    spec: ScheduleSpec
    next_tick: UtcTime | None
    last_tick: UtcTime | None = None


class ScheduleList(Message):
    schedules: list[ScheduleInfo]


class ListSchedules(Request):
    all_agents: bool = Field(default=False, description="Every agent's; for operators")


class UnscheduleRequest(Request):
    name: Name
    owner: Name | None = Field(default=None, description="Another agent's; for operators")


class AnswerRequest(Request):
    question: Receipt = Field(description="The caller's own. A repeat under the same key counts as the first")
    wait: float = Field(default=0, ge=0, le=10, description="Seconds to wait while the status is `open`")
    all: bool = Field(default=False, description="Stay `open` until every taker has finished")


class Answer(Message):
    status: Literal["answered", "open", "no_match", "no_answer", "cancelled"]
    artifact: StoredArtifact | None = Field(default=None, description="The first answer")
    artifacts: list[StoredArtifact] = Field(
        default_factory=list, description="With `all`: the answers so far"
    )
    near_misses: list[Verdict] = Field(default_factory=list)
    reason: str | None = None


class Watched(Request):
    question: Receipt = Field(description="The caller's own")
    all: bool = Field(default=False, description="Every answer, and not only the first")
    parts: bool = Field(default=False, description="Also the parts of a streamed answer")


class WatchRequest(Request):
    listener: Name = Field(description="A random name of the caller's choice")
    first: bool = Field(default=True, description="If false, an unknown listener is `not_found`")
    add: list[Watched] = Field(default_factory=list, max_length=MAX_WATCHED_PER_REQUEST)
    drop: list[int] = Field(default_factory=list, description="The revisions of questions")


class NewsRequest(Request):
    listener: Name
    wait: float = Field(default=0, ge=0, le=30, description="Seconds to wait for some")


class AnswerPart(Message):
    question: int = Field(description="The revision on its receipt")
    subscription: str
    attempt: int
    index: int = Field(description="From 0, which starts the answer again")
    text: str


class Part(Message):
    """A piece of an answer, as its reader gets it."""

    text: str
    subscription: str = Field(description="Who writes it")
    attempt: int = Field(description="Rises when the answer starts again")
    answer: StoredArtifact | None = Field(default=None, description="In the last part: the stored answer")


class News(Message):
    parts: list[AnswerPart]
    answers: dict[int, Answer] = Field(description="By the revision on the question's receipt")


SCHEDULE = Endpoint("router", "schedule", ScheduleSpec, ScheduleInfo, "Declare or replace a schedule.")
SCHEDULES = Endpoint("router", "schedules", ListSchedules, ScheduleList, "List schedules.")
UNSCHEDULE = Endpoint("router", "unschedule", UnscheduleRequest, Empty, "End a schedule.")
ANSWER = Endpoint("router", "answer", AnswerRequest, Answer, "Wait for a question's first answer.")
WATCH = Endpoint("router", "watch", WatchRequest, Empty, "Choose the questions that a listener hears of.")
NEWS = Endpoint("router", "news", NewsRequest, News, "Wait for the parts and answers of watched questions.")
