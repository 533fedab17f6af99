"""The gateway's own refusals, such as of a token, in the form that the request's binding has for errors.

This imports no SDK, so a request that is refused loads none.
"""

from typing import Any

PREFIX = "/a2a/"

_INVALID_REQUEST = -32600
_CONTENT_TYPE_NOT_SUPPORTED = -32005
_RPC_STATUSES = {401: "UNAUTHENTICATED", 403: "PERMISSION_DENIED", 404: "NOT_FOUND", 503: "UNAVAILABLE"}


def refusal_body(path: str, status: int, code: str, message: str) -> dict[str, Any]:
    is_wrong_type = code == "unsupported_media_type"
    info = {
        "@type": "type.googleapis.com/google.rpc.ErrorInfo",
        "reason": "CONTENT_TYPE_NOT_SUPPORTED" if is_wrong_type else code.upper(),
        "domain": "a2a-protocol.org" if is_wrong_type else "sembus",
    }
    is_json_rpc = "/" not in path.removeprefix(PREFIX).rstrip("/")
    if is_json_rpc:
        number = _CONTENT_TYPE_NOT_SUPPORTED if is_wrong_type else _INVALID_REQUEST
        return {"jsonrpc": "2.0", "id": None, "error": {"code": number, "message": message, "data": [info]}}
    name = _RPC_STATUSES.get(status, "INVALID_ARGUMENT" if status < 500 else "INTERNAL")
    return {"error": {"code": status, "status": name, "message": message, "details": [info]}}
