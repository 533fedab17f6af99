"""Groups: their settings, and the requests that change and list them."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from sembus_core.errors import InvalidInput
from sembus_core.limits import MAX_DELAY_SECONDS
from sembus_core.protocol.base import Empty, Endpoint, Message, Request
from sembus_core.protocol.changes import Whole
from sembus_core.protocol.durations import Duration
from sembus_core.protocol.names import Address, Name, TypeName

TOPIC = "group"
MAX_WINNERS = 8
MAX_JUDGE_SECONDS = 600
MAX_CANDIDATES = 5
MAX_DEFERRED = 2_000
SHOWN_EXAMPLES = 5
CHOICE_TYPE = "Choice"


class GroupSettings(Message):
    """What a group decides beyond the score. A subscription without an agent is the creator's."""

    fallback: str | None = Field(default=None, description="The subscription that gets what no member takes")
    winners: int = Field(default=1, description="How many members a message with several requests may reach")
    judge: str | None = Field(default=None, description="The subscription that is asked in case of doubt")
    judge_share: float = Field(
        default=0.2, description="The most of the traffic that the judge is asked about"
    )
    judge_timeout: float = Field(default=10, description="Seconds after which the group's own choice stands")
    thread_idle: float = Field(default=86_400, description="Seconds after which an idle thread starts afresh")

    def changed(self, changes: Mapping[str, Any]) -> "GroupSettings":
        """With some settings replaced, where None means the default. Raises ValueError for unknown ones."""
        fields = self.model_dump(include=set(GroupSettings.model_fields)) | dict(changes)
        given = {name: value for name, value in fields.items() if value is not None}
        return GroupSettings.model_validate(given, extra="forbid")


class GroupMember(Message):
    agent: str
    name: str
    types: list[str] | None = Field(default=None, description="What it takes; null for every type")
    description: str | None = None
    examples: list[str] = Field(
        default_factory=list,
        description=f"The first {SHOWN_EXAMPLES}; shown to its agent, the group's creator and operators",
    )


class GroupInfo(GroupSettings):
    """A group as the router knows it."""

    name: str
    creator: str
    types: list[str] | None = Field(description="What its members take; null for every type")
    members: list[GroupMember]


class GroupList(Message):
    groups: list[GroupInfo]


class ListGroups(Request):
    name: Name | None = Field(default=None, description="Only this group")


class ConfigureGroup(Request):
    """A setting that is left out stays as it is, and null returns it to its default."""

    name: Name
    fallback: Address | None = None
    winners: Annotated[int, Field(ge=1, le=MAX_WINNERS, strict=True)] | None = None
    judge: Address | None = None
    judge_share: Annotated[float, Field(ge=0, le=1)] | None = None
    judge_timeout: Annotated[Duration, Field(gt=0, le=MAX_JUDGE_SECONDS)] | None = None
    thread_idle: Annotated[Duration, Field(gt=0, le=MAX_DELAY_SECONDS)] | None = None

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not self.changes:
            raise InvalidInput(f"name a setting to change: {', '.join(GroupSettings.model_fields)}")
        return self

    @property
    def changes(self) -> dict[str, Any]:
        return self.model_dump(exclude_unset=True, exclude={"name"})

    def encode(self) -> bytes:
        return self.model_dump_json(exclude_unset=True).encode()


class Candidate(Message):
    """A member that a judge may choose."""

    subscription: str = Field(description="What the judge answers to choose it")
    description: str | None = None
    examples: list[str] = Field(default_factory=list)


class Choice(Message):
    """What a judge is asked. It answers with a candidate's `subscription`, or with None for nobody."""

    text: str
    candidates: list[Candidate] = Field(description="The likeliest first")
    group: str


class AddressCheck(Request):
    to: Address
    type: TypeName


class GroupChange(Whole):
    """Stored format. It holds only what changes, so two at once do not undo each other."""

    version: Literal[3] = 3
    group: str
    creator: str  # the change is void if the name has passed to another agent meanwhile
    changes: dict[str, str | int | float | None]


CONFIGURE_GROUP = Endpoint(
    "router", "configure_group", ConfigureGroup, GroupInfo, "Change a group's settings."
)
CHECK_ADDRESS = Endpoint("router", "check_address", AddressCheck, Empty, "Refuse a `to` that reaches nobody.")
GROUPS = Endpoint("router", "groups", ListGroups, GroupList, "List groups, with their members and settings.")
