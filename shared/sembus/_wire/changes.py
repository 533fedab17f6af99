"""Stored format: the log's records about subscriptions. The subject names the agent."""

from sembus._wire.base import Message
from sembus._wire.names import Name
from sembus._wire.subscriptions import SubscriptionSpec
from sembus._wire.teaching import AdmitRequest

TOPIC = "subscription"


class Taught(Message):
    name: Name
    text: str
    belongs: bool


class Change(Message):
    """Exactly one field is set."""

    subscribe: SubscriptionSpec | None = None
    unsubscribe: Name | None = None
    teach: Taught | None = None
    admit: AdmitRequest | None = None
