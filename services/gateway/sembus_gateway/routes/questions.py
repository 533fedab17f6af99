"""Routes that publish a question, and wait for its answer."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from sembus import Artifact, Part
from sembus_core.protocol.artifacts import StoredArtifact
from sembus_core.protocol.base import Message
from sembus_core.read_ahead import in_batches
from sembus_gateway.caller import CallerBus, reply
from sembus_gateway.events import EVENTS, HEARTBEAT, HEARTBEAT_SECONDS, event, event_stream
from sembus_gateway.hanging_up import unless_caller_hangs_up
from sembus_gateway.routes.artifacts import as_callers

router = APIRouter()

Timeout = Annotated[float, Query(ge=0, le=600, description="Seconds")]


class Answers(Message):
    artifacts: list[StoredArtifact]


@router.post(
    "/ask", response_model=StoredArtifact, summary="Publish a question, and return its first answer."
)
async def ask(bus: CallerBus, question: Artifact, request: Request, timeout: Timeout = 30) -> Response:
    asking = bus.ask(as_callers(question, bus, request), timeout=timeout)
    return reply(await unless_caller_hangs_up(request, asking))


@router.post("/ask-all", response_model=Answers, summary="Publish a question, and return all its answers.")
async def ask_all(bus: CallerBus, question: Artifact, request: Request, timeout: Timeout = 30) -> Response:
    asking = bus.ask_all(as_callers(question, bus, request), timeout=timeout)
    return reply(Answers(artifacts=await unless_caller_hangs_up(request, asking)))


@router.post(
    "/stream",
    response_model=Part,
    summary="Publish a question, and send its answer's parts as events. Hanging up cancels it.",
    **EVENTS,
)
async def stream(bus: CallerBus, question: Artifact, request: Request, timeout: Timeout = 30) -> Response:
    return event_stream(_events(bus.stream(as_callers(question, bus, request), timeout=timeout)))


async def _events(parts: AsyncGenerator[Part]) -> AsyncGenerator[bytes]:
    async with aclosing(in_batches(parts, HEARTBEAT_SECONDS)) as batches:
        async for batch in batches:
            yield b"".join(map(event, batch)) or HEARTBEAT
