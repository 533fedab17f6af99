"""The one place that speaks to NATS."""

from sembus_core.nats.connection import Connection
from sembus_core.nats.jetstream import StreamReplaced
from sembus_core.nats.reader import StreamReader
from sembus_core.nats.streams import MESSAGE_ID, Outgoing, Stored, Stream

__all__ = ["MESSAGE_ID", "Connection", "Outgoing", "Stored", "Stream", "StreamReader", "StreamReplaced"]
