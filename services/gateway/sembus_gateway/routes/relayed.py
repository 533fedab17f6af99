"""Routes that hand a request to a service unchanged. A new endpoint gets one by itself."""

from typing import Any

from fastapi import APIRouter, Request, Response

from sembus_core.protocol.base import Empty, Endpoint
from sembus_gateway.asyncapi import endpoints
from sembus_gateway.caller import CallerConnection, reply
from sembus_gateway.hanging_up import unless_caller_hangs_up

_RENAMED = {"subscribe": "subscriptions", "consensus/unregister": "consensus/remove"}
# These have a route of their own, or only make sense as a step of a client's call.
_NOT_RELAYED = {
    *("subscriptions", "unsubscribe", "queue", "index-status", "status", "consensus/status"),
    *("fail", "decline", "send", "attempts", "holding", "delivery", "watch", "news", "check-address"),
    *("members", "progress", "reading", "documents", "embed", "candidates"),
    *(f"cortex/{name}" for name in ("fit", "load", "projections", "send", "receive", "ack", "apply")),
}

router = APIRouter()


def _add(endpoint: Endpoint[Any, Any]) -> None:
    async def post(request: Request, connection: CallerConnection, body: Any) -> Response:
        return reply(await unless_caller_hangs_up(request, connection.call(endpoint, body)))

    async def get(request: Request, connection: CallerConnection) -> Response:
        return await post(request, connection, Empty())

    post.__annotations__["body"] = endpoint.request
    reads = endpoint.request is Empty
    prefix = "consensus/" if endpoint.service == "consensus" else ""
    path = prefix + endpoint.name.replace("cortex_", "cortex/").replace("_", "-")
    if path not in _NOT_RELAYED:
        router.add_api_route(
            f"/{_RENAMED.get(path, path)}",
            get if reads else post,
            methods=["GET" if reads else "POST"],
            response_model=endpoint.response,
            summary=endpoint.summary,
            operation_id=f"{endpoint.service}_{endpoint.name}",
        )


for _endpoint in endpoints():
    _add(_endpoint)
