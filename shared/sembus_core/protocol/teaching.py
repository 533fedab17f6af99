"""Requests that teach subscriptions and ask them why."""

from typing import Self

from pydantic import Field, model_validator

from sembus_core.errors import InvalidInput
from sembus_core.limits import MAX_EXAMPLES
from sembus_core.protocol.artifacts import Artifact, ArtifactName, StoredArtifact
from sembus_core.protocol.base import Empty, Endpoint, Message, Request
from sembus_core.protocol.deliveries import Verdict
from sembus_core.protocol.names import Name
from sembus_core.protocol.subscriptions import Phrase, SubscriptionInfo, SubscriptionSpec
from sembus_core.times import GivenTime


class Owned(Request):
    name: Name
    owner: Name | None = Field(default=None, description="The subscription's agent; another's for operators")


class UnteachRequest(Owned):
    """What was taught: an artifact or a text."""

    artifact: ArtifactName | None = None
    text: Phrase | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.artifact is None) == (self.text is None):
            raise InvalidInput("give either an artifact or a text")
        return self


class TeachRequest(UnteachRequest):
    """An example for a subscription: a stored artifact (erased with it) or a plain text."""

    revision: int | None = Field(default=None, description="Of the artifact; by default the current one")
    belongs: bool = True


class TextTeaching(Request):
    text: Phrase
    belongs: bool = True
    by_model: bool = Field(default=False, description="A language model wrote it")


class TeachManyRequest(Owned):
    teachings: list[TextTeaching] = Field(max_length=MAX_EXAMPLES, description="What is known is skipped")


class Taught(Message):
    """One thing that a subscription was taught."""

    text: str | None = Field(description="Null if it is of an artifact that the caller may not see")
    belongs: bool
    from_artifact: bool = Field(description="Then it is erased with that artifact")
    by_model: bool = Field(default=False, description="By a judge or a language model; below people's word")


class TaughtList(Message):
    teachings: list[Taught] = Field(description="Oldest first, with the latest word on each text")


class Expelled(Message):
    subscriptions: list[str] = Field(description="The agent's members, now outside the group and paused")


class AdmitRequest(Request):
    group: Name
    agent: Name


class ExplainRequest(Request):
    """A stored artifact, a draft of one, or a bare text, which is judged on meaning alone."""

    stored: ArtifactName | None = None
    draft: Artifact | None = None
    text: str | None = None
    all_agents: bool = Field(default=False, description="For every agent's subscriptions; for operators")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if sum(source is not None for source in (self.stored, self.draft, self.text)) != 1:
            raise InvalidInput("give one of a stored artifact, a draft and a text")
        return self


class Explanation(Message):
    verdicts: list[Verdict] = Field(description="Matches first, then by score")


class BacktestRequest(Request):
    draft: SubscriptionSpec
    owner: Name | None = Field(default=None, description="Whose draft it is; another's for operators")
    since: GivenTime | None = None
    last: int | None = Field(default=None, ge=1, description="Look only at the log's last so many records")
    limit: int = Field(default=20, ge=0, le=1000, description="How many matches and near misses to show")
    follow: list[int] = Field(
        default_factory=list, max_length=1000, description="Revisions of which to say who else would get them"
    )


class BacktestRow(Message):
    artifact: StoredArtifact
    verdict: Verdict


class Backtest(Message):
    examined: int = Field(description="Current artifacts that pass the draft's cheap checks")
    matched: int
    matches: list[BacktestRow] = Field(description="The best first")
    near_misses: list[BacktestRow]
    histogram: list[int] = Field(description="How many scores fall in each twentieth of [0, 1]")
    elsewhere: dict[int, list[str]] = Field(
        default_factory=dict,
        description="By followed revision: the other members of its group that would get it, as AGENT/NAME",
    )


class RecentRequest(Request):
    limit: int = Field(default=50, ge=1, le=1000, description="How many of the log's last records to look at")
    after: int = Field(default=0, ge=0, description="Leave out the records up to this sequence")
    all_agents: bool = Field(default=False, description="For every agent's subscriptions; for operators")


class Routed(Message):
    artifact: StoredArtifact
    matches: list[Verdict]


class Recent(Message):
    routed: list[Routed] = Field(description="Oldest first")
    position: int


RECENT = Endpoint(
    "router", "recent", RecentRequest, Recent, "Show the latest artifacts, and who would get each now."
)
TEACH = Endpoint("router", "teach", TeachRequest, SubscriptionInfo, "Add an example or a counter-example.")
TEACH_MANY = Endpoint("router", "teach_many", TeachManyRequest, Empty, "Teach several texts.")
TAUGHT = Endpoint("router", "taught", Owned, TaughtList, "List what a subscription was taught.")
UNTEACH = Endpoint("router", "unteach", UnteachRequest, Empty, "Take a teaching back.")
EXPEL = Endpoint("router", "expel", AdmitRequest, Expelled, "Take an agent out of a group.")
ADMIT = Endpoint("router", "admit", AdmitRequest, Empty, "Let another agent join a group.")
EXPLAIN = Endpoint("router", "explain", ExplainRequest, Explanation, "Say who would get this, and why.")
BACKTEST = Endpoint(
    "router", "backtest", BacktestRequest, Backtest, "Try a draft on the log; deliver nothing."
)
