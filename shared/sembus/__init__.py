"""A message bus for AI agents that routes by meaning."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sembus.errors import *  # noqa: F403

if TYPE_CHECKING:
    from sembus._client.bus import Bus
    from sembus._client.delivery import Delivery
    from sembus._client.retrying import RetryAfter
    from sembus._client.subscription import Subscription
    from sembus._client.sync import SyncBus
    from sembus_core.cortex import StateVectorPacket, TransferType
    from sembus_core.protocol.artifacts import Artifact, Receipt
    from sembus_core.protocol.consensus import ConsensusLevel
    from sembus_core.protocol.coordination import Batch, Join, Part
    from sembus_core.protocol.groups import Choice

# ruff: noqa: F405
__all__ = [
    "Artifact",
    "Batch",
    "Bus",
    "Choice",
    "Conflict",
    "ConsensusLevel",
    "Delivery",
    "Forbidden",
    "InvalidInput",
    "Join",
    "NoAnswer",
    "NoMatch",
    "NotFound",
    "Overloaded",
    "Part",
    "Receipt",
    "RetryAfter",
    "SembusError",
    "SettleTimeout",
    "StateVectorPacket",
    "StoreFull",
    "Subscription",
    "SyncBus",
    "TooLarge",
    "TransferType",
    "Unavailable",
]

# Imported on first use, so that `sembus --help` starts at once.
_HOMES = {
    "Artifact": "sembus_core.protocol.artifacts",
    "Batch": "sembus_core.protocol.coordination",
    "Bus": "sembus._client.bus",
    "Choice": "sembus_core.protocol.groups",
    "ConsensusLevel": "sembus_core.protocol.consensus",
    "Delivery": "sembus._client.delivery",
    "Join": "sembus_core.protocol.coordination",
    "Part": "sembus_core.protocol.coordination",
    "RetryAfter": "sembus._client.retrying",
    "Receipt": "sembus_core.protocol.artifacts",
    "StateVectorPacket": "sembus.cortex",
    "Subscription": "sembus._client.subscription",
    "SyncBus": "sembus._client.sync",
    "TransferType": "sembus.cortex",
}

if not TYPE_CHECKING:  # a type checker should still catch a misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'sembus' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)
