"""The artifact log: how it is written, and what its records add up to."""

from sembus_core.log.entries import Entry, Event, Forgotten, Page, Published, Rejected
from sembus_core.log.reader import LogReader

__all__ = ["Entry", "Event", "Forgotten", "LogReader", "Page", "Published", "Rejected"]
