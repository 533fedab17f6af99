"""Routes that list and end subscriptions, and read the built-in queues."""

from fastapi import APIRouter, Response

from sembus_core.protocol.deliveries import QUEUE, QueueName, QueuePage, QueueRequest
from sembus_core.protocol.names import Address, Name
from sembus_core.protocol.subscriptions import (
    SUBSCRIPTIONS,
    UNSUBSCRIBE,
    ListSubscriptions,
    SubscriptionList,
    Unsubscribed,
    UnsubscribeRequest,
)
from sembus_gateway.caller import CallerConnection, reply

router = APIRouter()


@router.get("/subscriptions", response_model=SubscriptionList, summary="List subscriptions.")
async def subscriptions(
    connection: CallerConnection,
    all_agents: bool = False,
    name: Name | None = None,
    owner: Name | None = None,
    counts: bool = True,
) -> Response:
    request = ListSubscriptions(all_agents=all_agents, name=name, owner=owner, counts=counts)
    return reply(await connection.call(SUBSCRIPTIONS, request))


@router.delete("/subscriptions/{name}", response_model=Unsubscribed, summary="End a subscription.")
async def unsubscribe(
    connection: CallerConnection, name: Name, owner: Name | None = None, move_to: Address | None = None
) -> Response:
    return reply(
        await connection.call(UNSUBSCRIBE, UnsubscribeRequest(name=name, owner=owner, move_to=move_to))
    )


@router.get("/queues/{queue}", response_model=QueuePage, summary=QUEUE.summary)
async def read_queue(
    connection: CallerConnection,
    queue: QueueName,
    after: int = 0,
    before: int | None = None,
    limit: int = 100,
    last: int | None = None,
    newest_first: bool = False,
    unresolved: bool = False,
    agent: str | None = None,
    subscription: str | None = None,
    type: str | None = None,
) -> Response:
    selection = {"queue": queue, "unresolved": unresolved, "agent": agent, "subscription": subscription}
    page = {"after": after, "before": before, "limit": limit, "last": last, "newest_first": newest_first}
    return reply(await connection.call(QUEUE, QueueRequest.checked(**selection, type=type, **page)))
