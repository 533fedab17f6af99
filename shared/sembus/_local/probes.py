"""Readiness checks. Each returns None when its target is ready, and else the reason."""

import http.client
import json
import socket

from sembus._local.ports import LOOPBACK
from sembus_core.nats.refusals import FULL

_TIMEOUT_SECONDS = 2.0


def server_problem(port: int, host: str = LOOPBACK) -> str | None:
    """nats-server greets clients only once JetStream has recovered its streams."""
    try:
        with socket.create_connection((host, port), _TIMEOUT_SECONDS) as connection:
            greeting = connection.recv(4)
    except OSError:
        return "starting"
    return None if greeting == b"INFO" else "starting"


def service_problem(port: int, host: str = LOOPBACK) -> str | None:
    connection = http.client.HTTPConnection(host, port, timeout=_TIMEOUT_SECONDS)
    try:
        connection.request("GET", "/readyz")
        response = connection.getresponse()
        body = response.read().decode(errors="replace")
    except (OSError, http.client.HTTPException):
        return "starting"
    finally:
        connection.close()
    if response.status == 200:
        return None
    reason = _reason(body)
    # A bus with a full store has started: only through it can room be made.
    return None if reason.startswith(FULL) else reason


def _reason(body: str) -> str:
    try:
        return str(json.loads(body)["reason"])
    except (ValueError, KeyError, TypeError):
        return " ".join(body.split())
