"""Loopback ports."""

import errno
import secrets
import socket

from sembus_core.errors import InvalidInput, Unavailable

LOOPBACK = "127.0.0.1"

# Below every system's ephemeral range, so no outgoing connection takes a port while its owner restarts.
_SPARE = range(10_000, 32_000)
_handed_out: set[int] = set()


def _refusal(port: int, host: str) -> OSError | None:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        return error
    return None


def require_free(port: int, flag: str, host: str = LOOPBACK) -> None:
    """Refuse a port that cannot be listened on, naming the flag that moves it."""
    if not 0 < port < 65536:
        raise InvalidInput(f"port {port} is out of range (1 to 65535); choose another with {flag}")
    error = _refusal(port, host)
    if error is None:
        return
    if error.errno == errno.EADDRINUSE:
        raise Unavailable(f"port {port} is in use; stop what listens there, or choose another with {flag}")
    raise InvalidInput(f"cannot listen on {host}:{port} ({error.strerror}); check --host and {flag}")


def free_port(count: int = 1) -> int:
    """The first of `count` consecutive free ports, none of which this process has handed out before."""
    for _ in range(1000):
        first = secrets.choice(_SPARE)
        ports = range(first, first + count)
        if _handed_out.isdisjoint(ports) and not any(_refusal(port, LOOPBACK) for port in ports):
            _handed_out.update(ports)
            return first
    raise Unavailable(f"no free port on {LOOPBACK}; stop some servers and try again")
