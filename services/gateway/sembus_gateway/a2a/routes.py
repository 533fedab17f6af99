"""The card and both HTTP bindings of each group, under /a2a."""

import logging

from a2a.server.context import ServerCallContext
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.routes.common import DefaultServerCallContextBuilder
from a2a.utils.constants import (
    A2A_JSON_MEDIA_TYPE,
    AGENT_CARD_WELL_KNOWN_PATH,
    PROTOCOL_VERSION_1_0,
    VERSION_HEADER,
)
from a2a.utils.errors import VersionNotSupportedError
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, Router

from sembus_gateway.a2a.card import card_of
from sembus_gateway.a2a.handler import GroupHandler
from sembus_gateway.a2a.tasks import Tasks

# The SDK logs each refused request, with users' text.
logging.getLogger("a2a").setLevel(logging.CRITICAL)

_CARD_CACHING = "private, max-age=60"


class _Contexts(DefaultServerCallContextBuilder):
    def build(self, request: Request) -> ServerCallContext:
        context = super().build(request)
        context.state["request"] = request
        # The SDK looks for no version in the query, and would take any 1.x for 1.0.
        version = request.headers.get(VERSION_HEADER) or request.query_params.get(VERSION_HEADER, "")
        if version.split(".")[:2] != PROTOCOL_VERSION_1_0.split("."):
            raise VersionNotSupportedError(f"this agent speaks A2A 1.0; send `{VERSION_HEADER}: 1.0`")
        context.state["headers"][VERSION_HEADER] = PROTOCOL_VERSION_1_0
        return context


async def _card(request: Request) -> Response:
    group = await Tasks(request).group()
    behind_tls = request.headers.get("x-forwarded-proto") == "https"
    url = f"{'https' if behind_tls else 'http'}://{request.url.netloc}/a2a/{group.name}"
    card = card_of(group, url, needs_token=not request.app.state.policy.trusting)
    [route] = create_agent_card_routes(card, cache_control=_CARD_CACHING)
    response: Response = await route.endpoint(request)
    return response


def _negotiating(route: Route) -> Route:
    """A2A 1.0.0 has plain JSON, so only a client that names the later media type gets that."""

    async def endpoint(request: Request) -> Response:
        response: Response = await route.endpoint(request)
        named = request.headers.get("accept", "") + request.headers.get("content-type", "")
        if response.media_type == A2A_JSON_MEDIA_TYPE and A2A_JSON_MEDIA_TYPE not in named:
            response.headers["content-type"] = "application/json"
        return response

    return Route(route.path, endpoint, methods=route.methods)


def _routes() -> list[Route]:
    handler = GroupHandler()
    contexts = _Contexts()
    rest = create_rest_routes(handler, contexts, path_prefix="/{group}")
    return [
        *create_jsonrpc_routes(handler, "/{group}", contexts),
        *create_jsonrpc_routes(handler, "/{group}/", contexts),
        Route("/{group}" + AGENT_CARD_WELL_KNOWN_PATH, _card),
        *(_negotiating(route) for route in rest if isinstance(route, Route)),  # the others are for tenants
    ]


app = Router(_routes())
