"""Stored format: the log's records about subscriptions. The subject names the agent."""

from sembus_core.protocol.base import Message
from sembus_core.protocol.names import Name
from sembus_core.protocol.subscriptions import SubscriptionSpec
from sembus_core.protocol.teaching import AdmitRequest

TOPIC = "subscription"


class Taught(Message):
    name: Name
    text: str
    belongs: bool


class SubscriptionChange(Message):
    """Exactly one field is set."""

    subscribe: SubscriptionSpec | None = None
    unsubscribe: Name | None = None
    teach: Taught | None = None
    admit: AdmitRequest | None = None
