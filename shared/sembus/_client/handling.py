"""The delivery whose handler is running, for the calls that it makes."""

from contextvars import ContextVar

from sembus._client.delivery import Delivery

current_delivery: ContextVar[Delivery | None] = ContextVar("current_delivery", default=None)
