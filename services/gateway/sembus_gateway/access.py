"""Who is calling, decided before any body is read."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sembus_core.errors import Forbidden, SembusError, TooLarge
from sembus_core.protocol.names import check_name
from sembus_core.settings import is_loopback, read_auth_file
from sembus_gateway.failures import Unauthenticated, WrongContentType, failure

API = "/v1"
_GUARDED = (API, "/mcp", "/a2a")
_JSON = ("application/json", "application/a2a+json")
MAX_BODY_BYTES = 8 * 1024 * 1024


@dataclass(frozen=True)
class Policy:
    tokens: Sequence[tuple[str, str]] = field(repr=False)  # agent and token
    trusting: bool  # names are taken on trust, which is only safe on loopback
    auth_file: Path | None = None  # more tokens, which change while the gateway runs

    def admitted(self) -> str:
        """The file's agent:token pairs, with commas."""
        return read_auth_file(self.auth_file).get("http_tokens", "") if self.auth_file else ""

    def caller(self, headers: Mapping[str, str]) -> str:
        host = headers.get("host", "")
        foreign = headers.get("origin", f"://{host}").partition("://")[2] != host
        if foreign or headers.get("sec-fetch-site", "none") not in ("none", "same-origin"):
            raise Forbidden("a page from another origin may not use the gateway")
        if not self.trusting:
            return self._bearer(headers.get("authorization", ""))
        # A page whose own name resolves to this machine would otherwise count as the same origin.
        if not is_loopback(host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]):
            raise Forbidden("without tokens the gateway answers as localhost only; set SEMBUS_HTTP_TOKENS")
        return check_name(headers.get("sembus-agent", "local"))

    def _bearer(self, authorization: str) -> str:
        if not self.tokens and not self.auth_file:
            raise Unauthenticated("the gateway needs tokens and has none; set SEMBUS_HTTP_TOKENS=agent:token")
        scheme, _, given = authorization.partition(" ")
        admitted = [pair.partition(":")[::2] for pair in self.admitted().split(",")]
        for agent, token in (*self.tokens, *admitted):
            if (
                token
                and secrets.compare_digest(given.strip().encode(), token.encode())
                and scheme.lower() == "bearer"
            ):
                return agent
        raise Unauthenticated("the token is missing or unknown; send `Authorization: Bearer TOKEN`")


class AccessMiddleware:
    def __init__(self, app: ASGIApp, policy: Policy) -> None:
        self._app = app
        self._policy = policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or not scope["path"].startswith(_GUARDED):
            return await self._app(scope, receive, send)
        headers = Headers(scope=scope)
        try:
            admitted = self._policy.admitted()
            scope["agent"] = self._policy.caller(headers)
            _check_body(headers)
        except SembusError as error:
            return await failure(error)(scope, receive, send)
        begun = revoked = False

        async def send_unless_revoked(message: Message) -> None:
            """A long poll or a stream can outlast its caller's token."""
            nonlocal begun, revoked
            if revoked:
                raise ConnectionAbortedError
            try:
                if self._policy.admitted() != admitted:
                    self._policy.caller(headers)
            except SembusError as error:
                revoked = True
                if not begun:
                    await failure(error)(scope, receive, send)
                raise ConnectionAbortedError from None
            begun = True
            await send(message)

        try:
            await self._app(scope, receive, send_unless_revoked)
        except Exception:
            if not revoked:
                raise


def _check_body(headers: Headers) -> None:
    size = int(headers.get("content-length", 0))
    if size > MAX_BODY_BYTES:
        raise TooLarge(f"the body has {size:,} bytes and the limit is {MAX_BODY_BYTES:,}; send less")
    is_json = headers.get("content-type", "").partition(";")[0].strip().lower() in _JSON
    if (size or "transfer-encoding" in headers) and not is_json:
        raise WrongContentType("the body must be JSON; send `Content-Type: application/json`")
