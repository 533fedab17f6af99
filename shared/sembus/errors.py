"""Errors of the bus. A code is stable, and is the same in Python, over NATS and over HTTP."""

from sembus_core.errors import *  # noqa: F403
from sembus_core.errors import __all__ as __all__
