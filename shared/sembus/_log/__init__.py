"""The artifact log: how it is written, and what its records add up to."""

from sembus._log.entries import Entry, Event, Forgotten, Page, Published, Rejected
from sembus._log.journal import Journal

__all__ = ["Entry", "Event", "Forgotten", "Journal", "Page", "Published", "Rejected"]
