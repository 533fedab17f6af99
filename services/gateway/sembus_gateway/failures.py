"""Errors as HTTP responses. Each keeps the bus's code."""

import json
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic_core import to_jsonable_python
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from sembus_core.errors import NoMatch, SembusError
from sembus_core.protocol.base import Failure, refusal
from sembus_gateway.a2a import refusals


class Unauthenticated(SembusError):
    code = "unauthenticated"


class WrongContentType(SembusError):
    code = "unsupported_media_type"


_STATUS = {
    "invalid_input": 400,
    "unauthenticated": 401,
    "conflict": 409,
    "forbidden": 403,
    "not_found": 404,
    "settle_timeout": 408,
    "too_large": 413,
    "unsupported_media_type": 415,
    "no_match": 422,
    "no_answer": 424,
    "overloaded": 429,
    "unavailable": 503,
    "store_full": 507,
}
DOCUMENTED: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Failure, "description": "The request is refused, and nothing was changed"},
    "5XX": {"model": Failure, "description": "A service is down, or the store is full"},
}


def failure(error: SembusError) -> Response:
    headers = {"WWW-Authenticate": "Bearer"} if isinstance(error, Unauthenticated) else None
    extra = {"near_misses": to_jsonable_python(error.near_misses)} if isinstance(error, NoMatch) else {}
    return _Refusal(_STATUS.get(error.code, 500), error.code, str(error), headers, **extra)


def answer_errors(app: FastAPI) -> None:
    @app.exception_handler(SembusError)
    async def own(_: Request, error: SembusError) -> Response:
        return failure(error)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Response:
        problems = list(error.errors())
        if problems[0]["type"] == "json_invalid":
            cause = f"{problems[0]['ctx']['error']} at character {problems[0]['loc'][1] + 1}"
            return _Refusal(400, "invalid_input", f"the body is not valid JSON ({cause})")
        return failure(refusal([each | {"loc": each["loc"][1:] or each["loc"]} for each in problems]))

    @app.exception_handler(HTTPException)
    async def other(_: Request, error: HTTPException) -> Response:
        code = {status: code for code, status in _STATUS.items()}.get(error.status_code, "invalid_input")
        return _Refusal(error.status_code, code, f"{error.detail}; see /openapi.json", error.headers)


class _Refusal(Response):
    media_type = "application/json"

    def __init__(self, status: int, code: str, message: str, headers: Any = None, **extra: Any) -> None:
        super().__init__(json.dumps({"code": code, "message": message, **extra}), status, headers)
        self._code = code
        self._message = message

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"].startswith(refusals.PREFIX):
            body = refusals.refusal_body(scope["path"], self.status_code, self._code, self._message)
            self.body = json.dumps(body).encode()
            self.headers["content-length"] = str(len(self.body))
        await super().__call__(scope, receive, send)
