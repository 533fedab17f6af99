"""Routes that write to the log, or read what was written."""

from typing import Any

from fastapi import APIRouter, Response
from fastapi import Request as HttpRequest
from pydantic import Field

from sembus import Artifact, Bus, Forbidden, Receipt
from sembus_core.protocol.artifacts import ArtifactName, Id, Unit
from sembus_core.protocol.base import Empty, Message, Request
from sembus_core.protocol.names import Name
from sembus_core.protocol.progress import ServiceStatus
from sembus_core.protocol.retention import ForgetReceipt
from sembus_core.protocol.search import IndexStatus, IngestReport, SearchResult
from sembus_core.status_client import statuses
from sembus_gateway.caller import CallerBus, CallerConnection, reply, trace_context_of

router = APIRouter()


class PublishMany(Request):
    artifacts: list[Artifact]


class Receipts(Message):
    receipts: list[Receipt] = Field(description="In the order of the artifacts")


class Forget(Request):
    id: Id | None = None
    producer: Name | None = None
    caused: bool = Field(default=False, description="Also what it led to; the reply is then a receipt")
    thread: str | None = Field(default=None, description="In place of `id`: a thread, and what it led to")


class Settle(Request):
    timeout: float = Field(default=30, ge=0, le=600)


class Ingest(Request):
    documents: list[dict[str, Any]] = Field(description="Each with `text`, and usually `id` and `title`")


class Note(Request):
    content: str
    confidence: Unit = 0.5
    breadcrumbs: dict[str, Any] | None = None
    private: bool = False
    supersedes: list[ArtifactName] | None = Field(default=None, description="What it corrects")


class NoteUpdate(Request):
    """What is left out stays as it is."""

    id: Id
    content: str
    confidence: Unit | None = None
    breadcrumbs: dict[str, Any] | None = None
    private: bool | None = None
    supersedes: list[ArtifactName] | None = None


class NoteQuery(Request):
    query: str
    agent: Name | None = Field(default=None, description="Whose notes; by default the caller's")
    where: dict[str, Any] | None = None
    top_k: int = 5


class Status(Message):
    agent: str = Field(description="Who the caller is")
    operator: bool
    trusting: bool = Field(description="No tokens are in use")
    services: list[ServiceStatus]


def as_callers(artifact: Artifact, bus: Bus, request: HttpRequest) -> Artifact:
    return all_as_callers([artifact], bus, request)[0]


def all_as_callers(artifacts: list[Artifact], bus: Bus, request: HttpRequest) -> list[Artifact]:
    for artifact in artifacts:
        if artifact.producer not in (None, bus.agent):
            raise Forbidden(f"{bus.agent} cannot publish as {artifact.producer}; leave `producer` out")
    context = trace_context_of(request)
    if not context:
        return artifacts
    return [each if each.traceparent else each.model_copy(update=context) for each in artifacts]


@router.post("/publish", response_model=Receipt, summary="Store one artifact.")
async def publish(bus: CallerBus, artifact: Artifact, request: HttpRequest) -> Response:
    return reply(await bus.publish(as_callers(artifact, bus, request)))


@router.post(
    "/publish-many",
    response_model=Receipts,
    summary="Store many in order. If any is invalid, none is stored.",
)
async def publish_many(bus: CallerBus, body: PublishMany, request: HttpRequest) -> Response:
    artifacts = all_as_callers(body.artifacts, bus, request)
    return reply(Receipts(receipts=await bus.publish_many(artifacts)))


@router.post("/ingest", response_model=IngestReport, summary="Store documents, all or none.")
async def ingest(bus: CallerBus, body: Ingest) -> Response:
    return reply(await bus.ingest(body.documents))


@router.post(
    "/forget",
    response_model=ForgetReceipt | Empty,
    summary="Take an artifact out of all results, and erase it.",
)
async def forget(bus: CallerBus, body: Forget, request: HttpRequest) -> Response:
    # The gateway's own credentials would allow it, so the check that NATS makes is made here.
    is_direct = not body.caused and body.thread is None  # else the router checks
    if is_direct and body.producer not in (None, bus.agent) and not request.app.state.policy.trusting:
        raise Forbidden(f"{bus.agent} cannot forget what {body.producer} published")
    return reply(await bus.forget(**dict(body)) or Empty())


@router.post("/settle", response_model=Empty, summary="Wait until all so far is routed and indexed.")
async def settle(bus: CallerBus, body: Settle | None = None) -> Response:
    await bus.settle((body or Settle()).timeout)
    return reply(Empty())


@router.post("/notes", response_model=Receipt, summary="Write a note.")
async def write_note(bus: CallerBus, note: Note) -> Response:
    return reply(await bus.notes.write(**dict(note)))


@router.post("/notes/update", response_model=Receipt, summary="Create or replace a note.")
async def update_note(bus: CallerBus, note: NoteUpdate) -> Response:
    return reply(await bus.notes.update(**dict(note)))


@router.post("/notes/search", response_model=SearchResult, summary="Search one agent's notes.")
async def search_notes(bus: CallerBus, body: NoteQuery) -> Response:
    agent = body.agent or bus.agent
    return reply(await bus.notes.peek(agent, body.query, where=body.where, top_k=body.top_k))


@router.get("/index-status", response_model=IndexStatus, summary="Count what is indexed.")
async def index_status(bus: CallerBus) -> Response:
    return reply(await bus.index_status())


@router.get("/status", response_model=Status, summary="Say who is calling, and how each service is.")
async def status(connection: CallerConnection, request: HttpRequest) -> Response:
    agent, trusting = connection.settings.agent, request.app.state.policy.trusting
    operator, services = connection.settings.is_operator(agent), await statuses(connection)
    return reply(Status(agent=agent, operator=operator, trusting=trusting, services=services))
