"""Requests to the retrieval service."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from sembus_core.errors import InvalidInput
from sembus_core.limits import MAX_QUERY_CHARS
from sembus_core.protocol.artifacts import ArtifactName, Id, StoredArtifact, Unit, listed
from sembus_core.protocol.base import Endpoint, Message, Request, unknown
from sembus_core.protocol.names import Name, TypeName
from sembus_core.protocol.passages import Passage
from sembus_core.times import GivenTime

MAX_TOP_K = 100
MAX_PASSAGES = 10
MAX_CONTEXT_PAGE = 2_000
MAX_DOCUMENTS_PER_REQUEST = 2_000
MODES = ("hybrid", "semantic", "lexical")


class Profile(Request):
    """A hit scores `w_s * relevance + w_c * confidence + w_r * 2 ** (-age in hours / half_life)`."""

    w_s: float = Field(default=0, ge=0, le=1e6, description="The weight of relevance")
    w_c: float = Field(default=0, ge=0, le=1e6, description="The weight of confidence")
    w_r: float = Field(default=0, ge=0, le=1e6, description="The weight of recency")
    half_life: float | None = Field(default=None, ge=1e-6, description="In hours")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if not (self.w_s or self.w_c or self.w_r):
            raise InvalidInput("every weight is 0; give w_s, w_c or w_r")
        if self.w_r and self.half_life is None:
            raise InvalidInput("w_r needs a half_life, in hours")
        return self


PROFILES = {
    "recent": Profile(w_s=0.3, w_c=0.1, w_r=0.6, half_life=24),
    "quality": Profile(w_s=0.4, w_c=0.5, w_r=0.1, half_life=720),
    "balanced": Profile(w_s=0.34, w_c=0.33, w_r=0.33, half_life=168),
    "similarity": Profile(w_s=1),
}


def _named_profile(value: object) -> object:
    if not isinstance(value, str):
        return value
    if value not in PROFILES:
        raise unknown("profile", value, PROFILES)
    return PROFILES[value]


def _known_mode(value: object) -> object:
    if isinstance(value, str) and value not in MODES:
        raise unknown("mode", value, MODES)
    return value


def _not_blank(query: str) -> str:
    if not query.strip():
        raise InvalidInput("it is empty; say what to look for")
    return query


Mode = Annotated[Literal["hybrid", "semantic", "lexical"], BeforeValidator(_known_mode)]
ProfileOrName = Annotated[Profile, BeforeValidator(_named_profile, json_schema_input_type=Profile | str)]


class Fresh(Request):
    after: int | None = Field(
        default=None,
        ge=0,
        description="A log sequence that the answer must reflect; by default the log's end",
    )


class Question(Fresh):
    query: Annotated[str, Field(max_length=MAX_QUERY_CHARS), AfterValidator(_not_blank)]
    type: Annotated[list[TypeName], BeforeValidator(listed), Field(min_length=1)] | None = None
    where: dict[str, Any] | None = Field(default=None, description="A filter, as in subscriptions")
    field: Annotated[str, Field(min_length=1, max_length=1_000)] | None = Field(
        default=None, description="Match only the text at this dotted path"
    )
    min_similarity: Unit | None = Field(
        default=None, description="Limits only matches by meaning; 0.3 with the default model"
    )
    settled: int = Field(default=0, ge=0, description="A log sequence up to which vectors are waited for")


class SearchRequest(Question):
    mode: Mode = "hybrid"
    top_k: int = Field(default=5, ge=1, le=MAX_TOP_K)
    passages: int = Field(default=1, ge=1, le=MAX_PASSAGES, description="How many each hit cites")
    profile: ProfileOrName | None = Field(default=None, description=f"{', '.join(PROFILES)}, or weights")
    now: GivenTime | None = Field(default=None, description="The time from which a profile counts age")


class Terms(Message):
    """What a profile weighs, each from 0 to 1, and the weights."""

    relevance: float
    confidence: float
    recency: float
    profile: Profile


class Hit(Message):
    artifact: StoredArtifact
    score: float = Field(description="Orders the hits of one answer, and says nothing of their worth")
    passage: Passage
    highlights: list[tuple[int, int]] = Field(
        description="Ranges of `passage.text` that match the query's words"
    )
    similarity: float | None = Field(description="The cosine of the closest passage, from 0 to 1")
    bm25: float | None
    semantic_rank: int | None = Field(description="From 1; null if it is not among the best 100 by meaning")
    lexical_rank: int | None = Field(description="From 1; null if it is not among the best 100 by word")
    terms: Terms | None = Field(description="Null without a profile")
    passages: list[Passage] = Field(default_factory=list, description="Best first; the first is `passage`")
    superseded_by: ArtifactName | None = Field(default=None, description="Its correction, which is above it")


class Stale(ArtifactName):
    """A replaced revision that would have matched, while its replacement has no vectors yet."""

    revision: int


class SearchResult(Message):
    hits: list[Hit]
    stale: list[Stale]
    degraded: bool = Field(description="Meaning was unavailable, or vectors are still being rebuilt")
    position: int = Field(description="The log sequence that was waited for")
    no_match: bool = Field(default=False, description="No hit is close in meaning or has the query's words")


class ContextRequest(Question):
    skip: int = Field(default=0, ge=0, lt=2**31)
    count: int = Field(default=10, ge=1, le=MAX_CONTEXT_PAGE)


class ContextPage(Message):
    artifacts: list[StoredArtifact]
    position: int
    degraded: bool = Field(default=False, description="Meaning is unavailable, or some vectors are missing")


class DocumentsRequest(Fresh):
    """About artifacts of the caller's own."""

    digests: list[str] = Field(
        max_length=MAX_DOCUMENTS_PER_REQUEST, description="Of their ids, as in tombstones"
    )
    wait: float = Field(default=0, ge=0, le=10, description="Seconds to wait for their vectors")


class DocumentState(Message):
    revision: int
    idempotency_key: str | None
    chunks: int
    pending: bool = Field(description="Its vectors are on their way")
    error: str | None = Field(description="Why it has no vectors")


class DocumentStates(Message):
    documents: list[DocumentState | None]


class IngestedDocument(Message):
    id: str
    revision: int
    unchanged: bool = Field(description="The bus already had this content, so nothing was published")
    replaced: bool = Field(default=False, description="The bus had other content under this id")
    chunks: int | None = Field(description="Null if the retrieval service did not answer")
    error: str | None = Field(description="Why it cannot be found by meaning")


class IngestReport(Message):
    documents: list[IngestedDocument]

    @property
    def failed(self) -> list[IngestedDocument]:
        """Those that are stored but have no vectors."""
        return [document for document in self.documents if document.error]


class MissingVectors(ArtifactName):
    error: str


class IndexStatus(Message):
    artifacts: int
    chunks: int = Field(description="Passages of those artifacts")
    vectors: int = Field(description="Passages that have a vector of `model`")
    pending: int = Field(description="Artifacts that wait for vectors")
    failed: int = Field(description="Artifacts that the embedder failed on")
    model: str | None
    dimension: int | None
    engines: list[str] = Field(description="What computed the vectors")
    compressed: bool
    fields: list[str] = Field(description="Fields that have an index of their own")
    failures: list[MissingVectors] = Field(
        description="Up to 100 that the embedder failed on, or is away for"
    )
    outage: str | None = Field(description="Why no vectors are being computed, if none are")
    position: int = Field(description="How far the log is indexed")


class ReindexRequest(Request):
    id: Id | None = Field(default=None, description="By default, everything")
    producer: Name | None = Field(default=None, description="By default, the caller")


SEARCH = Endpoint(
    "retrieval", "search", SearchRequest, SearchResult, "Find artifacts by meaning and by word."
)
CONTEXT = Endpoint("retrieval", "context", ContextRequest, ContextPage, "List similar artifacts, best first.")
DOCUMENTS = Endpoint(
    "retrieval", "documents", DocumentsRequest, DocumentStates, "Say what is indexed of some."
)
INDEX_STATUS = Endpoint("retrieval", "index-status", Fresh, IndexStatus, "Count what is indexed.")
REINDEX = Endpoint("retrieval", "reindex", ReindexRequest, IndexStatus, "Compute vectors again.")
