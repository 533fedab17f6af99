"""Reading artifacts back from the log."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from sembus_core.filters import as_json, compile_filter
from sembus_core.limits import MAX_LISTED_TYPES, MAX_PAGE
from sembus_core.protocol.artifacts import Id, StoredArtifact, UtcTime, listed
from sembus_core.protocol.base import Endpoint, Message, Request
from sembus_core.protocol.names import Name, TypeName

Revision = Annotated[int, Field(ge=1, lt=2**63)]
_Sequence = Annotated[int, Field(ge=0, lt=2**63)]
_Place = tuple[_Sequence, _Sequence]  # where a revision took effect in the log, and the revision


class _Named(Request):
    id: Id
    producer: Name | None = Field(default=None, description="By default the caller")


class GetRequest(_Named):
    revision: Revision | None = Field(default=None, description="By default the current one")


class RevisionsRequest(_Named):
    before: Revision | None = Field(default=None, description="Only revisions below this one")
    limit: int = Field(default=100, ge=1, le=MAX_PAGE)


class RevisionInfo(Message):
    revision: int
    type: str
    stored_at: UtcTime


class RevisionList(Message):
    revisions: list[RevisionInfo] = Field(description="Newest first")


class Selection(Request):
    type: (
        Annotated[list[TypeName], BeforeValidator(listed), Field(min_length=1, max_length=MAX_LISTED_TYPES)]
        | None
    ) = None
    where: dict[str, Any] | None = None

    @field_validator("where", mode="before")
    @classmethod
    def _compiles(cls, where: Any) -> Any:
        if where is not None:
            where = as_json(where)
            compile_filter(where)
        return where


class ListRequest(Selection):
    newest_first: bool = False
    limit: int = Field(
        default=100, ge=1, le=MAX_PAGE, description="A page may have fewer, and not be the last"
    )
    cursor: str | None = Field(default=None, description="From the page before, with the same other fields")


class ArtifactPage(Message):
    artifacts: list[StoredArtifact]
    cursor: str | None = Field(description="Null on the last page")


class Count(Message):
    count: int


class CandidatesRequest(Selection):
    start: _Place = Field(description="Only places beyond this one")
    until: _Sequence = Field(description="Only places up to this position")
    backwards: bool = False
    limit: int = Field(ge=1, le=MAX_PAGE + 1)


class Candidates(Message):
    passing: list[_Place]
    undecided: list[_Place] = Field(description="Only their payloads can tell")
    position: int = Field(description="How far the log is indexed")
    unindexed: list[str] = Field(description="Types of which the index may lack artifacts")


GET = Endpoint("router", "get", GetRequest, StoredArtifact, "Get an artifact by its id.")
REVISIONS = Endpoint("router", "revisions", RevisionsRequest, RevisionList, "List an artifact's revisions.")
LIST = Endpoint("router", "list", ListRequest, ArtifactPage, "List current artifacts, a page at a time.")
COUNT = Endpoint("router", "count", Selection, Count, "Count current artifacts.")
CANDIDATES = Endpoint(
    "retrieval", "candidates", CandidatesRequest, Candidates, "For services: find what may pass a filter."
)
