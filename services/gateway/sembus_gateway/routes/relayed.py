"""Routes that hand a request to a service unchanged."""

from typing import Any

from fastapi import APIRouter, Response

from sembus_core.protocol import calibration, consensus, cortex, deliveries, search, subscriptions, teaching
from sembus_core.protocol.base import Empty, Endpoint
from sembus_gateway.caller import Caller, reply

ENDPOINTS: dict[str, Endpoint[Any, Any]] = {
    "subscriptions": subscriptions.SUBSCRIBE,
    "retry": deliveries.RETRY,
    "explain": teaching.EXPLAIN,
    "teach": teaching.TEACH,
    "admit": teaching.ADMIT,
    "backtest": teaching.BACKTEST,
    "recent": teaching.RECENT,
    "calibrate": calibration.CALIBRATE,
    "search": search.SEARCH,
    "context": search.CONTEXT,
    "reindex": search.REINDEX,
    "cortex/configure": cortex.CONFIGURE,
    "cortex/settings": cortex.SETTINGS,
    "cortex/register": cortex.REGISTER,
    "cortex/remove": cortex.REMOVE,
    "cortex/influence": cortex.INFLUENCE,
    "cortex/observe": cortex.OBSERVE,
    "cortex/state": cortex.STATE,
    "cortex/feedback": cortex.FEEDBACK,
    "cortex/context": cortex.CONTEXT,
    "cortex/who-knows": cortex.WHO_KNOWS,
    "consensus/register": consensus.REGISTER_VOTER,
    "consensus/remove": consensus.UNREGISTER_VOTER,
    "consensus/voters": consensus.VOTERS,
    "consensus/propose": consensus.PROPOSE,
    "consensus/vote": consensus.VOTE,
    "consensus/get": consensus.GET_PROPOSAL,
    "consensus/list": consensus.PROPOSALS,
}

router = APIRouter()


def _add(path: str, endpoint: Endpoint[Any, Any]) -> None:
    async def post(bus: Caller, body: Any) -> Response:
        return reply(await bus._session.call(endpoint, body))

    async def get(bus: Caller) -> Response:
        return await post(bus, Empty())

    post.__annotations__["body"] = endpoint.request
    reads = endpoint.request is Empty
    router.add_api_route(
        f"/{path}",
        get if reads else post,
        methods=["GET" if reads else "POST"],
        response_model=endpoint.response,
        summary=endpoint.summary,
        operation_id=f"{endpoint.service}_{endpoint.name}",
    )


for _path, _endpoint in ENDPOINTS.items():
    _add(_path, _endpoint)
