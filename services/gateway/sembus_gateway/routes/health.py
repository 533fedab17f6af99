"""Routes that say who is calling, and how NATS and every replica are."""

import asyncio

from fastapi import APIRouter, Request, Response
from pydantic import Field

from sembus_core.errors import NotFound, SembusError
from sembus_core.nats import Connection
from sembus_core.protocol.base import Message
from sembus_core.protocol.progress import ServiceStatus
from sembus_core.status_client import statuses
from sembus_gateway.caller import CallerConnection, reply

_NATS_SECONDS = 4.0

router = APIRouter()


class Caller(Message):
    agent: str
    operator: bool
    trusting: bool = Field(description="No tokens are in use")


class ReplicaHealth(ServiceStatus):
    replica: str | None = Field(default=None, description="Null where no replica of the service answers")


class Health(Message):
    nats: str | None = Field(description="What is wrong with NATS; null if nothing is")
    replicas: list[ReplicaHealth] = Field(description="Empty while NATS is away, since nobody can be asked")


@router.get("/caller", response_model=Caller, summary="Say who is calling. It asks no service.")
async def caller(connection: CallerConnection, request: Request) -> Response:
    settings = connection.settings
    trusting = request.app.state.policy.trusting
    return reply(
        Caller(agent=settings.agent, operator=settings.is_operator(settings.agent), trusting=trusting)
    )


@router.get("/health", response_model=Health, summary="Say how NATS and every replica of each service are.")
async def health(connection: CallerConnection) -> Response:
    trouble = await _trouble_with_nats(connection)
    if trouble:
        return reply(Health(nats=trouble, replicas=[]))
    found = await statuses(connection, every_replica=True)
    if not all(each.ready for each in found):
        trouble = await _trouble_with_nats(connection)  # NATS may have gone meanwhile
    replicas = [] if trouble else [ReplicaHealth(**dict(each)) for each in found]
    return reply(Health(nats=trouble, replicas=replicas))


async def _trouble_with_nats(connection: Connection) -> str | None:
    """The log is asked for, because a frozen server, or one without a majority, keeps its connections."""
    if not connection.nc.is_connected:
        return str(connection.lost())
    try:
        async with asyncio.timeout(_NATS_SECONDS):
            await connection.jetstream.state(connection.streams.log)
    except NotFound:
        return None  # no service has made the log yet
    except TimeoutError:
        return str(connection.lost())
    except SembusError as error:
        return str(error)
    return None
