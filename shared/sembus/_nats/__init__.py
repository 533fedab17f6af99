"""The one place that speaks to NATS."""

from sembus._nats.link import Link
from sembus._nats.reader import StreamReader, StreamReplaced
from sembus._nats.streams import MESSAGE_ID, Outgoing, Stored, Stream

__all__ = ["MESSAGE_ID", "Link", "Outgoing", "Stored", "Stream", "StreamReader", "StreamReplaced"]
