"""A whole bus on this machine: a nats-server and each service, as child processes."""

import sys

from sembus_core.errors import Unavailable

if sys.platform == "win32":
    raise Unavailable("the services run on Linux and macOS; on Windows use WSL or `docker compose up`")
